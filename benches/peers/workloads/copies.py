"""Records copies of one process's stack, for an unwinder to walk, on x86-64.

NAME.maps has the process's mappings. NAME.copies has, for each sample, rip, rsp, rbp and the length of its copy, as
little-endian words, and then the copy.
"""

import platform
import struct
import subprocess
from pathlib import Path

import stacks

HERTZ = 4000
STACK_BYTES = 16384
REGISTERS = 20  # as many as perf takes by default
RBP, RSP, RIP = 6, 7, 8


def record(command: list[str], name: Path) -> None:
    if platform.machine() != "x86_64":
        return
    recording = name.with_suffix(".copies.data")
    perf = f"perf record -e cpu-clock:u --call-graph dwarf,{STACK_BYTES} -F {HERTZ} -m 16M -N -B -o".split()
    subprocess.run([*perf, str(recording), "--", *command], stdout=subprocess.DEVNULL, check=True)
    data = recording.read_bytes()
    recording.unlink()
    maps, samples = stacks.read(data)
    _, first_pid, _ = samples[0]
    name.with_suffix(".maps").write_text("".join(segment.line_at(start) + "\n" for start, segment in maps[first_pid]))
    with name.with_suffix(".copies").open("wb") as out:
        for chain in (chain for _, pid, chain in samples if pid == first_pid):
            (depth,) = struct.unpack_from("<Q", data, chain)
            _abi, *registers, room = struct.unpack_from(f"<{REGISTERS + 2}Q", data, chain + 8 + 8 * depth)
            start = chain + 8 * (depth + REGISTERS + 3)
            (length,) = struct.unpack_from("<Q", data, start + room)
            out.write(struct.pack("<4Q", registers[RIP], registers[RSP], registers[RBP], length))
            out.write(data[start : start + length])
