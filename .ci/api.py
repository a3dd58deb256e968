"""api.py DOC_FOLDER: lists the public API that rustdoc's pages show, one item a line."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEADERS = re.compile(r'<(pre|h3|h4) class="(?:rust item-decl|code-header)">(.*?)</\1>', re.DOTALL)
# These follow from the compiler's version or from other impls, and are not ours to promise.
NOT_PROMISED = re.compile(r"\b(Freeze|UnsafeUnpin|Unpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for ")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup).replace("<div", " <div")
    plain = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
    return plain.replace("( ", "(").replace(", )", ")").replace(", }", " }").removesuffix(",")


def items(page: Path) -> Iterator[str]:
    own = page.read_text().split('id="blanket-implementations"')[0].split('id="aliased-type"')[0]
    inherent = False
    for tag, markup in HEADERS.findall(own):
        line = text(markup)
        if tag == "h3":
            inherent = " for " not in line
        if tag == "pre" and " enum " in line:
            head, variants = line.removesuffix(" }").split(" { ")
            yield head
            yield from re.findall(r"\w+(?:\(.*?\))?", variants)
        elif tag == "pre" and " // Provided method" in line:
            # A new provided method breaks nobody, so it gets a line of its own.
            required, provided = line.removesuffix(" }").split(" // Provided method")
            yield required + " }"
            yield from re.findall(r"fn .*? \{ \.\.\. \}", provided)
        elif tag == "pre" or (not inherent and not NOT_PROMISED.search(line) if tag == "h3" else inherent):
            yield line


def main() -> None:
    root = Path(sys.argv[1])
    for page in sorted(root.rglob("*.*.html")):
        path = "::".join([*page.relative_to(root).parent.parts, page.name.split(".")[1]])
        for line in sorted(set(items(page))):
            print(f"{path}: {line}")


main()
