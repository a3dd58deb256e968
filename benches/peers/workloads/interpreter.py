"""Records CPython: a C program with many libraries, whose debug files Debian ships compressed, in python3.11-dbg.

It has no frame pointers, so gperftools' profiler takes the stacks. Run as a script, this file is the work to record,
for as many seconds of CPU time as its argument says.
"""

import bz2
import decimal
import difflib
import hashlib
import json
import lzma
import os
import pickle
import re
import sqlite3
import struct
import subprocess
import sys
import sysconfig
import time
import tokenize
import unicodedata
import zlib
from pathlib import Path
from xml.etree import ElementTree

SECONDS = 20
PYTHON = os.environ.get("PYTHON", "/usr/bin/python3")


def record(folder: Path, out: Path) -> None:
    """`$PYTHON` is the interpreter to record, if it is not the system's."""
    recording = folder / "python.prof"
    settings = {"CPUPROFILE": str(recording), "CPUPROFILE_FREQUENCY": "4000", "CPUPROFILE_REALTIME": "1"}
    environment = os.environ | settings | {"LD_PRELOAD": "libprofiler.so.0"}
    subprocess.run([PYTHON, __file__, str(SECONDS)], env=environment, check=True)

    # A header of five words, each stack with its count and depth, an end mark, and the memory map.
    data, at, lines = recording.read_bytes(), 5 * 8, []
    while True:
        count, depth = struct.unpack_from("=QQ", data, at)
        leaf, *callers = struct.unpack_from(f"={depth}Q", data, at + 16)
        at += 16 + 8 * depth
        if count == 0:
            break
        # The format has only return addresses, so the exact leaf gets 1 added.
        lines += ["1 @ " + " ".join(map(hex, [leaf + 1, *callers]))] * count
    maps = [line for line in data[at:].decode().splitlines() if re.match(r"\S+ r-xp .* /", line)]
    out.write_text("\n".join([f"samples profile: total {len(lines)}", *lines, "", "--- Memory map: ---", *maps, ""]))
    print(f"{out}: {len(lines)} samples, {len(set(lines))} stacks, {len(maps)} files")


def exercise(path: Path, database: sqlite3.Connection) -> None:
    with tokenize.open(path) as file:
        text = file.read()
    compile(text, path.name, "exec")
    words = re.findall(r"\w+", unicodedata.normalize("NFKD", text))[:3000]
    table = json.loads(json.dumps({word: [len(word), hash(word) / 7] for word in sorted(words)}))
    stored = pickle.dumps(pickle.loads(pickle.dumps(table)))[:4000]
    for codec in (bz2, lzma, zlib):
        hashlib.sha3_256(codec.decompress(codec.compress(stored))).hexdigest()
    sum(decimal.Decimal(size).sqrt() for size, _ in table.values())
    ElementTree.tostring(ElementTree.fromstring("<r>" + "".join(f'<w n="{word}"/>' for word in table) + "</r>"))
    difflib.SequenceMatcher(None, words[:300], words[100:400]).ratio()
    database.executemany("insert or replace into words values (?, ?)", ((word, len(word)) for word in table))


def main() -> None:
    database = sqlite3.connect(":memory:")
    database.execute("create table words (word text primary key, size int)")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    while time.process_time() < float(sys.argv[1]):
        sources.append(sources.pop(0))
        exercise(sources[0], database)


if __name__ == "__main__":
    main()
