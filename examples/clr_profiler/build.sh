#!/usr/bin/env bash
# Builds the profiler as one self-contained library.
# Usage: build.sh [OUT.so [libpprof_deck_capi.a]]. Without the second, cargo builds it.
set -euo pipefail
here=$(dirname "$0")
root=$here/../..
archive=${2:-}
if [ -z "$archive" ]; then
  cargo build --release --manifest-path "$root/capi/Cargo.toml" --target-dir "$root/target"
  archive=$root/target/release/libpprof_deck_capi.a
fi
read -ra flags <<<"${CFLAGS:-}"
"${CC:-cc}" -std=c2x -D_GNU_SOURCE -O2 -g -Wall -Wextra "${flags[@]}" -shared -fPIC -fvisibility=hidden -pthread \
  -I "$root/capi/include" "$here"/*.c "$archive" -ldl -lm \
  -Wl,--gc-sections,--exclude-libs,ALL,--no-undefined -o "${1:-libclr_profiler.so}"
