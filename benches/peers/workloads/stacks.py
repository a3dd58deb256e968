"""Writes a perf recording in the count format: one line for each sample, in time order.

All processes of the program are moved into one address space. A stack is cut at its first address outside any
mapping, since a chain of frame pointers can run into junk in libc.
"""

import struct
import sys
from pathlib import Path
from typing import NamedTuple

MAX_SAMPLES = 300_000
MMAP2, SAMPLE = 10, 9
CONTEXT_MARKERS = 2**64 - 4096
NEEDED_FIELDS = 0x27  # IP, TID, TIME and CALLCHAIN
WORDS_BEFORE_CHAIN = 0x1C8  # ADDR, ID, CPU and PERIOD
FIELDS_AFTER_CHAIN = 0xB000  # REGS_USER, STACK_USER and DATA_SRC


class Segment(NamedTuple):
    path: str
    offset: int
    length: int

    def line_at(self, start: int) -> str:
        """As in /proc/PID/maps."""
        return f"{start:x}-{start + self.length:x} r-xp {self.offset:08x} 00:00 0 {self.path}"


def read(data: bytes) -> tuple[dict[int, list[tuple[int, Segment]]], list[tuple[int, int, int]]]:
    """Each pid's segments with their addresses; and each sample's time, pid and the place of its chain in `data`."""
    magic, _, _, attrs, _, at, size = struct.unpack_from("<8s6Q", data)
    (fields,) = struct.unpack_from("<Q", data, attrs + 24)
    if magic != b"PERFILE2" or fields & ~(WORDS_BEFORE_CHAIN | FIELDS_AFTER_CHAIN) != NEEDED_FIELDS:
        sys.exit(f"unexpected perf.data layout: {magic} {fields:#x}")
    chain = 32 + 8 * (fields & WORDS_BEFORE_CHAIN).bit_count()
    maps: dict[int, list[tuple[int, Segment]]] = {}
    samples = []
    end = at + size
    while at < end:
        kind, _, record_size = struct.unpack_from("<IHH", data, at)
        if kind == MMAP2:
            pid, _, start, length, offset = struct.unpack_from("<IIQQQ", data, at + 8)
            path = data[at + 72 : at + record_size].split(b"\0")[0].decode()
            maps.setdefault(pid, []).append((start, Segment(path, offset, length)))
        elif kind == SAMPLE:
            pid, _, time = struct.unpack_from("<IIQ", data, at + 16)
            samples.append((time, pid, at + chain))
        at += record_size
    return maps, sorted(samples)


def convert(recording: Path, program: str, out: Path) -> None:
    data = recording.read_bytes()
    maps, samples = read(data)
    # Before its exec, a child has the mappings of the shell that started it.
    maps = {pid: own for pid, own in maps.items() if any(segment.path == program for _, segment in own)}
    segments = sorted({segment for own in maps.values() for _, segment in own}, key=lambda s: (s.path != program, s))
    bases = {s: (0x7F00_0000_0000 + (n << 28) if n else 0x5555_5540_0000) + s.offset for n, s in enumerate(segments)}

    stacks = []
    for _, pid, at in samples:
        stack: list[int] = []
        (depth,) = struct.unpack_from("<Q", data, at)
        for pc in struct.unpack_from(f"<{depth}Q", data, at + 8):
            if pc >= CONTEXT_MARKERS:
                continue
            moved = [pc - start + bases[s] for start, s in maps.get(pid, []) if start <= pc < start + s.length]
            if not moved:
                break
            # The format has only return addresses, so the exact leaf gets 1 added.
            stack.append(moved[0] + (not stack))
        if stack:
            stacks.append(tuple(stack))
    if len(stacks) > MAX_SAMPLES:
        stacks = [stacks[n * len(stacks) // MAX_SAMPLES] for n in range(MAX_SAMPLES)]

    with out.open("w") as text:
        print(f"samples profile: total {len(stacks)}", file=text)
        text.writelines("1 @ " + " ".join(map(hex, stack)) + "\n" for stack in stacks)
        print("\n--- Memory map: ---", file=text)
        for s, base in bases.items():
            print(s.line_at(base), file=text)
    pcs = {pc for stack in stacks for pc in stack}
    print(f"{out}: {len(stacks)} samples, {len(set(stacks))} stacks, {len(pcs)} PCs")
