"""Checks the layout of each crate.

Imports go only downwards, no files import each other in a circle, and no two types share a name.

An import is followed through re-exports to the file that defines the item. `mod` lines, re-exports that their own file
does not use, and unit tests do not count. docs/architecture.md explains the floors.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Name = tuple[str, ...]

ROOT = Path(__file__).resolve().parent.parent
CRATES = ["src/lib.rs", "src/bin/pprof-deck/main.rs", "capi/src/lib.rs", "sampler/src/lib.rs"]
# The library's floors, lowest first. The parts of one floor do not know each other, except on the ground floor.
FLOORS = [
    ["util", "error", "diagnostics", "frame", "link", "labels", "placeholder"],
    ["files", "profile"],
    ["space", "codec"],
    ["builder", "symbolize", "unwind"],
    ["resolve", "sources/shared"],
    ["report", *(f"sources/{name}" for name in ["import", "system", "trace", "heap", "threads", "queue"])],
    ["import"],
]

# Released names that two modules have, and types that stand in for each other on different systems or features.
SHARED_NAMES = {"Event", "Downloads"}

NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.S)
UNIT_TESTS = re.compile(r"^#\[cfg\((?:all\()?test\b[^\n]*\n(?:#[^\n]*\n)*mod \w+(?:;| \{.*?^\})", re.S | re.M)
USE = re.compile(r"\b(pub(?:\([^)]*\))? )?use ([\w:{},*\s]+);")


@dataclass
class Module:
    file: Path
    body: str
    children: list[str]
    # By the name under which the file knows them.
    imports: dict[str, Name] = field(default_factory=dict)
    private: list[Name] = field(default_factory=list)
    globs: list[Name] = field(default_factory=list)


def flatten(tree: str) -> Iterator[tuple[Name, str]]:
    """Each path of `a::{b, c::d as e}`, with the name that it binds."""
    prefixes: list[Name] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = text.strip().partition(" as ")
        whole = prefixes[-1] + tuple(part for part in path.split("::") if part)
        if mark == "{":
            prefixes.append(whole)
        elif path:
            whole = whole[:-1] if whole[-1] == "self" else whole
            yield whole, alias or whole[-1]
        if mark == "}":
            prefixes.pop()


def load(file: Path, name: Name, modules: dict[Name, Module]) -> None:
    code = UNIT_TESTS.sub("", NOT_CODE.sub('""', file.read_text()).replace('""\n', "\n"))
    module = modules[name] = Module(file, re.sub(r"\bmod \w+;", "", USE.sub("", code)), [])
    for public, tree in USE.findall(code):
        for path, bound in flatten(tree):
            if bound == "*":
                module.globs.append(path[:-1])
            else:
                module.imports[bound] = path
                module.private += [] if public else [path]
    folder = file.parent if file.stem in ("mod", "lib", "main") else file.with_suffix("")
    for child in re.findall(r"\bmod (\w+);", code):
        for source in (folder / f"{child}.rs", folder / child / "mod.rs"):
            if source.exists():
                module.children.append(child)
                load(source, (*name, child), modules)


def definer(modules: dict[Name, Module], at: Name, path: Name, depth: int = 0) -> Name | None:
    """The module that defines what `path` stands for in the module `at`; None if it is another crate's."""
    if not path:
        return at
    module, first, rest = modules[at], path[0], path[1:]
    if first in ("crate", "super", "self"):
        return definer(modules, {"crate": (), "super": at[:-1], "self": at}[first], rest, depth + 1)
    if first in module.children:
        return definer(modules, (*at, first), rest, depth + 1)
    if first in module.imports and module.imports[first][0] != first:
        return definer(modules, at, module.imports[first] + rest, depth + 1)
    if re.search(rf"\b(?:struct|enum|trait|type|fn|const|static|union|mod|macro_rules!) {first}\b", module.body):
        return at
    found = (definer(modules, at, glob + path, depth + 4) for glob in module.globs if depth < 12)
    return next((name for name in found if name is not None), None)


def imports_of(modules: dict[Name, Module], name: Name) -> dict[Name, str]:
    """The modules that this one needs, each with one of the items that it needs from there."""
    module = modules[name]
    written = {tuple(path.split("::")) for path in re.findall(r"(?<![\w.])(?<!\w::)\w+(?:::\w+)*", module.body)}
    starts = {"crate", "super", *module.imports}
    paths = [path for path in written if path[0] in starts or path[0] in module.children and path[1:]]
    needed = {}
    for path in sorted(module.private + paths):
        target = definer(modules, name, path)
        # A module's name is only the way to its items, and `pub(super)` is no import.
        # In `walk::walk`, the last word is an item, since the words before it lead to the module already.
        is_item = len(path) > 1 and definer(modules, name, path[:-1]) == target
        names_module = target is not None and not is_item and path[-1] in (*target[-1:], "crate", "super")
        if target is not None and target != name and not names_module:
            needed[target] = "::".join(path)
    return needed


def place(name: Name) -> tuple[int, str] | None:
    part = "/".join(name[:2] if name[:1] == ("sources",) else name[:1])
    return next(((floor, part) for floor, parts in enumerate(FLOORS) if part in parts), None)


def faults(root: str) -> Iterator[str]:
    modules: dict[Name, Module] = {}
    load(ROOT / root, (), modules)
    graph = {name: imports_of(modules, name) for name in modules}
    shown = {name: str(module.file.relative_to(ROOT)) for name, module in modules.items()}
    for name, needed in graph.items() if root == CRATES[0] else []:
        own = place(name)
        if own is None and name not in ((), ("sources",)):
            yield f"{shown[name]} is on no floor"
        for target, item in needed.items():
            other = place(target)
            if own and other and own != other and other[0] >= own[0] and other[0] > 0:
                yield f"{shown[name]} imports {item} from {shown[target]}, which is not on a lower floor"
    definers: dict[str, list[str]] = {}
    for name, module in modules.items():
        for kind in set(re.findall(r"^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)", module.body, re.M)):
            definers.setdefault(kind, []).append(shown[name])
    for kind, files in sorted(definers.items()):
        if len(files) > 1 and kind not in SHARED_NAMES:
            yield f"{kind} names a type in each of {', '.join(files)}"
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            steps = (f"{shown[one]} ({graph[one][other]})" for one, other in zip(circle, circle[1:], strict=False))
            yield "a circle: " + " -> ".join(steps)
            del graph[circle[-2]][circle[-1]]


if __name__ == "__main__":
    found = [fault for root in CRATES for fault in faults(root)]
    print("\n".join(found) or "The floors hold.")
    sys.exit(bool(found))
