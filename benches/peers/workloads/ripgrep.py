"""The ripgrep workload. Run as a script, it makes many short, varied searches of FOLDER/corpus."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

VERSION = "15.2.0"
RUNS = 1500
WORDS = str.split(
    "fn let mut impl struct enum match return self Result Option error buffer index stack frame "
    "profile sample mapping NOTE WARN Sherlock Watson naïve größe Привет мир λόγος 世界 東京 "
    "0x7f3a 2024-01-15 user@example.org 10.20.30.40 snake_case camelCase { } ( ) ; => //"
)
EXTENSIONS = str.split("rs c h py go js md txt json toml log")
CLASSES = str.split(r"\w+ \d{2,4} \s+ \p{Greek}+ \b .* [\p{L}&&[^a-m]] [a-z]+ \p{Han} [[:upper:]] (?-u:\w) \S*?")
FLAGS = str.split(
    "-i -w -n -c -l -o -v -U -S -a -C2 --json --vimgrep --color=always --stats --sort=path --mmap --crlf --trim "
    "-r[$1] -M40 -trust -Tpy -g*.{c,h,rs} --iglob=!*.MD -Elatin1 --no-unicode --heading --column --passthru "
    "--count-matches --dfa-size-limit=8K --hidden --debug"
)
OTHER_MODES = str.split("--files --type-list --help --generate=man --generate=complete-bash")


def build(folder: Path) -> None:
    """Installs ripgrep into `folder`, and writes the text that it searches."""
    settings = {
        "CARGO_PROFILE_RELEASE_DEBUG": "2",
        "CARGO_PROFILE_RELEASE_STRIP": "none",
        "RUSTFLAGS": "-Cforce-frame-pointers=yes",
    }
    with tempfile.TemporaryDirectory(dir=folder) as target:
        install = ["cargo", "install", "ripgrep", "--version", VERSION, "--locked"]
        subprocess.run([*install, "--root", str(folder), "--target-dir", target], env=os.environ | settings, check=True)

    chance = random.Random(1)
    for n in range(600):
        parent = folder / "corpus" / f"d{n % 12}" / f"e{n % 5}"
        parent.mkdir(parents=True, exist_ok=True)
        lines = range(chance.choice([5, 20, 60, 300]))
        text = "".join(" ".join(chance.choices(WORDS, k=chance.randint(0, 14))) + "\n" for _ in lines)
        data = text.encode("utf-16" if n % 17 == 0 else "utf-8") + (b"\0x" if n % 53 == 0 else b"")
        (parent / f"f{n}.{chance.choice(EXTENSIONS)}").write_bytes(data)
        (parent / ".ignore").write_text(f"*.log\n!f{n}.*\n**/build/**\nf[0-9]{n % 10}.{{md,txt}}\n/tmp*\n")


def regex(chance: random.Random, depth: int) -> str:
    def word() -> str:
        return chance.choice([word for word in WORDS if word.isalnum()])

    def inner() -> str:
        return regex(chance, depth - 1)

    if depth == 0:
        return chance.choice([word(), word(), word(), *CLASSES])
    forms: list[Callable[[], str]] = [
        lambda: inner() + inner(),
        lambda: inner() + " " + inner(),
        lambda: f"({inner()})",
        lambda: "(?:" + "|".join(inner() for _ in range(chance.randint(2, 4))) + ")",
        lambda: f"(?i:{inner()})",
        lambda: f"(?:{inner()}){{1,2}}",
        lambda: f"(?:{inner()})+",
        lambda: f"(?:^|{word()}){inner()}",
        lambda: f"{inner()}(?:$|{word()})",
    ]
    return chance.choice(forms)()


def one_search(folder: Path) -> list[str]:
    """A command that takes about a second, in one thread."""
    patterns = [f"-e(?i){word}\\s+\\w{{2,9}}" for word in WORDS if word.isalnum()]
    flags = ["--no-config", "--no-ignore-parent", "--json", "-j1"]
    return [str(folder / "bin" / "rg"), *flags, *patterns, *[str(folder / "corpus")] * 10]


def search(folder: Path) -> None:
    chance = random.Random(2)
    for n in range(RUNS):
        args = [*chance.sample(FLAGS, chance.randint(0, 5)), chance.choice(["-j1", "-j2"])]
        if n % 25 == 0:
            args.append(chance.choice(OTHER_MODES))
        elif n % 7 == 0:
            first, second = (chance.choices(WORDS, k=chance.choice([2, 20, 300])) for _ in range(2))
            args += ["-F", *(f"-e{a} {b}" for a, b in zip(first, second, strict=False))]
        else:
            args += ["-e" + regex(chance, chance.randint(0, 4)) for _ in range(chance.choice([1, 1, 1, 3]))]
        where = f"d{n % 12}/e{n % 5}" if n % 4 else f"d{n % 12}"
        command = [str(folder / "bin" / "rg"), "--no-config", "--no-ignore-parent", *args, where]
        null = subprocess.DEVNULL
        subprocess.run(command, cwd=folder / "corpus", stdin=null, stdout=null, stderr=null, check=False)


if __name__ == "__main__":
    search(Path(sys.argv[1]))
