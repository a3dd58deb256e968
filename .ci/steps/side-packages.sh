#!/usr/bin/env bash
# Formats and lints the packages outside the workspace, and builds the fuzz targets.
set -euo pipefail
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
for package in fuzz benches/peers benches/peers/pdb; do
  cargo fmt --check --manifest-path "$package/Cargo.toml"
  cargo clippy --locked --all-features --manifest-path "$package/Cargo.toml" -- -D warnings
done
cargo build --locked --manifest-path fuzz/Cargo.toml
