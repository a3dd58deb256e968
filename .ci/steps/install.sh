#!/usr/bin/env bash
# The command installs and works outside the checkout: from the packaged crate, and from a git URL.
set -euo pipefail
project=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --locked --no-verify --allow-dirty -p pprof-deck --target-dir "$scratch"
cd "$scratch"
tar xf package/pprof-deck-*.crate
printf 'samples profile: total 3\n3 @ 0x11 0x21\n' >stacks.txt

try() {
  cargo install --locked --debug --force --features cli --root installed --target-dir "$target" "$@"
  [ "$(installed/bin/pprof-deck convert stacks.txt --format folded -o -)" = "0x20;0x10 3" ]
}
try --path pprof-deck-*
try --git "file://$project" pprof-deck
