#!/usr/bin/env bash
# Formats and lints the packages outside the workspace.
set -euo pipefail
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
# Debian's build of jemalloc saves a minute of compiling.
export JEMALLOC_OVERRIDE=/usr/lib/x86_64-linux-gnu/libjemalloc_pic.a
git ls-files 'fuzz/Cargo.toml' 'benches/*/Cargo.toml' 'tests/*/Cargo.toml' | while read -r manifest; do
  cargo fmt --check --manifest-path "$manifest"
  cargo clippy --locked --all-features --all-targets --manifest-path "$manifest" -- -D warnings
done
