#!/usr/bin/env bash
# Each crate packs into a small file, and the command installs from its package and works outside the checkout.
set -euo pipefail
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --locked --no-verify --allow-dirty --workspace --target-dir "$scratch"
cd "$scratch"
[ -z "$(find package -name '*.crate' -size +1500k)" ]
tar xf package/pprof-deck-[0-9]*.crate
printf 'samples profile: total 3\n3 @ 0x11 0x21\n' >stacks.txt

cargo install --locked --debug --features cli --root installed --target-dir "$target" --path pprof-deck-[0-9]*
[ "$(installed/bin/pprof-deck convert stacks.txt --format folded -o -)" = "0x20;0x10 3" ]
