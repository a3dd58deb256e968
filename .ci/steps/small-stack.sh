#!/usr/bin/env bash
# In a release build, every call must work on a stack of 64 KiB. A debug build gives these tests more.
set -euo pipefail
export CARGO_PROFILE_RELEASE_DEBUG=false
cargo test --locked --release --features cli --test limits --test runtimes -- --include-ignored small_stack
