"""surface.py ROOT [COMMAND]: lists what a checkout promises to its users, one promise a line.

That is its Rust API, its features, its C header and, given the built command, the command's flags.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path


def rust(root: Path) -> Iterator[str]:
    for folder in (".", "capi", "sampler"):
        listing, manifest = root / folder / "api.txt", root / folder / "Cargo.toml"
        if manifest.exists():
            package = tomllib.loads(manifest.read_text())
            name, features = package["package"]["name"], package.get("features", {})
            yield from (f"{name}: feature {feature}" for feature in features)
            for feature, parts in features.items():
                yield from (f"{name}: feature {feature} has {part}" for part in parts if part in features)
            yield from (f"{name}: {line}" for line in (listing.read_text().splitlines() if listing.exists() else []))


def header(root: Path) -> Iterator[str]:
    """A struct's fields are numbered, so that one may be added only at its end."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", (root / "capi/include/pprof_deck.h").read_text(), flags=re.S)
    yield from re.findall(r"^#define \w+ .+", text, flags=re.M)
    text = " ".join(re.sub(r'^(#.*|extern "C" \{)', "", text, flags=re.M).split())
    struct = re.compile(r"typedef struct (\w+) \{(.*?)\} \w+;")
    for name, body in struct.findall(text):
        fields = [field.strip() for field in body.split(";")[:-1]]
        yield from (f"struct {name} field {number}: {field}" for number, field in enumerate(fields))
        if fields[0] != "size_t size":
            yield f"struct {name} has {len(fields)} fields"
    yield from (declaration.strip() for declaration in struct.sub("", text).split(";")[:-1])


def flags(command: str) -> Iterator[str]:
    def manual(*words: str) -> str:
        return subprocess.run([command, *words, "--help"], check=True, capture_output=True, text=True).stdout

    for name in re.findall(r"^  (\w+) ", manual().split("Commands:")[1].split("\n\n")[0], flags=re.M):
        text = manual(name) if name != "help" else ""
        # Each option's entry runs to the next one's.
        for entry in re.split(r"^ {2,6}(?=-[-\w])", text, flags=re.M)[1:]:
            start = re.match(r"(?:(-\w), )?(--[\w-]+)( <)?", entry)
            assert start, entry
            short, long, value = start.groups()
            yield f"{name} {long}{' VALUE' if value else ''}"
            yield from [f"{name} {short} is {long}"] if short else []
            yield from (f"{name} {long} {choice}" for choice in re.findall(r"^ +- ([\w-]+):", entry, flags=re.M))


if __name__ == "__main__":
    checkout = Path(sys.argv[1])
    lines = [*rust(checkout), *(f"C: {line}" for line in header(checkout))]
    lines += [f"command: {line}" for command in sys.argv[2:] for line in flags(command)]
    print("\n".join(sorted(set(lines))))
