"""released.py COMMAND: holds the checkout, and its built command, to the last release's manual.

A Rust name, feature or flag that the manual shows, and any declaration of the C header, must still be there, or else be
named in CHANGELOG.md. The release is read from git, so this needs a clone with history.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

RELEASE = "f0b94cf"

# Gives the text of a file of the release, or of the checkout.
Reader = Callable[[str], str]
# A promise, and the words by which a manual or the changelog names it.
Promise = tuple[str, frozenset[str]]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def released(path: str) -> str:
    return output("git", "show", f"{RELEASE}:{path}")


def released_files(folder: str, ending: str) -> list[str]:
    paths = output("git", "ls-tree", "-r", "--name-only", RELEASE, folder).split()
    return [released(path) for path in paths if path.endswith(ending)]


def words_in_code(markdown: str) -> set[str]:
    code = re.findall(r"```.*?```|`[^`]+`", markdown, flags=re.S)
    return set(re.findall(r"--[\w-]+|\w+", " ".join(code)))


def rust_names(read: Reader) -> Iterator[Promise]:
    """Each type, function, method, constant and variant."""
    for listing in ("api.txt", "sampler/api.txt"):
        for line in read(listing).splitlines():
            owner, _, item = line.partition(": ")
            if name := re.search(r"\b(?:fn|struct|enum|trait|const(?! fn)) (\w+)|^([A-Z]\w*)", item):
                member = name[1] or name[2]
                yield f"{owner}: {member}", frozenset([owner.split("::")[-1], member])


def features(read: Reader) -> Iterator[Promise]:
    for manifest in ("Cargo.toml", "capi/Cargo.toml", "sampler/Cargo.toml"):
        for feature in tomllib.loads(read(manifest))["features"]:
            yield f"{manifest}: feature {feature}", frozenset([feature])


def c_declarations(read: Reader) -> Iterator[Promise]:
    """A struct's fields are numbered, so that one may be added only at its end."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", read("capi/include/pprof_deck.h"), flags=re.S)
    declarations = re.findall(r"^#define \w+ .+", text, flags=re.M)
    text = " ".join(re.sub(r'^(#.*|extern "C" \{)', "", text, flags=re.M).split())
    struct = re.compile(r"typedef struct (\w+) \{(.*?)\} \w+;")
    for name, body in struct.findall(text):
        fields = [field.strip() for field in body.split(";")[:-1]]
        declarations += [f"struct {name} field {number}: {field}" for number, field in enumerate(fields)]
        if fields[0] != "size_t size":
            declarations.append(f"struct {name} has {len(fields)} fields")
    declarations += [declaration.strip() for declaration in struct.sub("", text).split(";")[:-1]]
    for declaration in declarations:
        own_name = re.search(r"(\w+) ?\(", declaration) or re.search(r"(pprof_deck_\w+)", declaration, flags=re.I)
        yield f"C: {declaration}", frozenset([own_name[1] if own_name else declaration])


def released_flags(shown: set[str]) -> Iterator[Promise]:
    """The manual also shows other tools' flags. Ours are fields of the command's source."""
    fields = set(re.findall(r"#\[arg\(.*?\)\]\s+(?:pub )?(\w+):", " ".join(released_files("src/bin", ".rs")), re.S))
    for flag in shown:
        if flag.startswith("--") and flag[2:].replace("-", "_") in fields:
            yield flag, frozenset([flag])


def flags(command: str) -> set[str]:
    names = re.findall(r"^  (\w+) ", output(command, "--help").split("Commands:")[1].split("\n\n")[0], flags=re.M)
    helps = (output(command, name, "--help") for name in names if name != "help")
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", "\n".join(helps), flags=re.M))


def broken_promises(command: str) -> list[str]:
    def current(path: str) -> str:
        return Path(path).read_text()

    shown = words_in_code("\n".join([released("README.md"), *released_files("docs", ".md")]))
    promised = [promise for promise in (*rust_names(released), *features(released)) if promise[1] <= shown]
    promised += [*c_declarations(released), *released_flags(shown)]
    kept = {text for text, _ in (*rust_names(current), *features(current), *c_declarations(current))} | flags(command)
    announced = words_in_code(current("CHANGELOG.md"))
    return sorted({text for text, words in promised if text not in kept and not words <= announced})


if __name__ == "__main__":
    broken = broken_promises(sys.argv[1])
    for promise in broken:
        print(f"{promise}: the release {RELEASE} shows this; it is gone, and CHANGELOG.md does not name it")
    sys.exit(bool(broken))
