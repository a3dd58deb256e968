#!/usr/bin/env python3
"""record.py rg|cpp|go|python FOLDER: records a real CPU profile as raw stacks, into FOLDER/NAME.txt.

It builds the program as FOLDER/bin/NAME, and runs it under perf, on x86-64 or arm64 Linux. The work is seeded, but
sampling is not, so compare tools on one recording only. For the scoreboard, it also writes:

    NAME.script              the text of `perf script`, except for python
    NAME.copies, NAME.maps   copies of the stacks of rg and python, on x86-64
"""

import os
import subprocess
import sys
from pathlib import Path

import copies
import interpreter
import ripgrep
import stacks

HERE = Path(__file__).resolve().parent
HERTZ = 20_000


def build(name: str, folder: Path) -> list[str]:
    """Builds the program with debug info and frame pointers, and returns the command that exercises it."""
    program = str(folder / "bin" / name)
    if name == "rg":
        ripgrep.build(folder)
        return [sys.executable, str(HERE / "ripgrep.py"), str(folder)]
    if name == "cpp":
        flags = ["-std=c++20", "-O2", "-g", "-fno-omit-frame-pointer", "-static-libstdc++"]
        subprocess.run(["g++", *flags, str(HERE / "library.cpp"), "-o", program], check=True)
        return [program]
    subprocess.run(["go", "build", "-o", program, "cmd/gofmt"], check=True)
    root = subprocess.run(["go", "env", "GOROOT"], check=True, capture_output=True, text=True).stdout.strip()
    # gofmt fails on the broken files that Go keeps as test data.
    return ["sh", "-c", '"$0" -s -l "$1/src/net/" >/dev/null 2>&1 || true', program, root]


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in ("rg", "cpp", "go", "python"):
        sys.exit(__doc__)
    name, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    os.environ.pop("DEBUGINFOD_URLS", None)
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    if name == "python":
        interpreter.record(folder, folder / "python.txt")
        copies.record([interpreter.PYTHON, interpreter.__file__, "2"], folder / name)
        return
    recording = folder / f"{name}.perf.data"
    perf = ["perf", "record", "-e", "cpu-clock:u", "-g", "-F", str(HERTZ), "-N", "-B", "-o", str(recording), "--"]
    subprocess.run(perf + build(name, folder), check=True)
    stacks.convert(recording, str(folder / "bin" / name), folder / f"{name}.txt")
    with (folder / f"{name}.script").open("wb") as script:
        subprocess.run(["perf", "script", "--no-inline", "-i", str(recording)], stdout=script, check=True)
    if name == "rg":
        copies.record(ripgrep.one_search(folder), folder / name)


main()
