#!/usr/bin/env bash
# In a release build, every call must work on a stack of 64 KiB. A debug build gives these tests more.
set -euo pipefail
# With cargo's own release settings, which hosts have, and which build faster than ours.
export CARGO_PROFILE_RELEASE_DEBUG=false CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
cargo test --locked --release --features cli \
  --test core --test limits --test runtimes --test symbols -- --include-ignored small_stack
