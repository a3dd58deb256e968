#!/usr/bin/env bash
# Type-checks and lints the three libraries for macOS. Nothing here can run it.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env

# conda-forge has the macOS std for a few releases only, so this step has a compiler of its own.
export PATH="$PPROF_DECK_TOOLS/macos-rust/bin:$PATH" CARGO_TARGET_DIR=target/macos
# Its clippy is newer than the project's, so only rustc's lints and those in Cargo.toml count.
cargo clippy --locked --workspace --lib --features pprof-deck/perf,pprof-deck/etl --target aarch64-apple-darwin \
  -- -D warnings -A clippy::all
