#!/usr/bin/env bash
# Builds and lints the library for Windows, then lets a test profile its own stack under wine.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env
# shellcheck source=.ci/windows/env.sh
. .ci/windows/env.sh
target=x86_64-pc-windows-msvc
built=${CARGO_TARGET_DIR:-target}

RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings cargo build --locked -p pprof-deck --lib --features perf --target $target
# Not `cargo test`, which would build every dev-dependency for Windows too.
clippy-driver --test tests/own_process/main.rs --edition 2024 --cfg 'feature="native"' -Dwarnings -Cdebuginfo=1 \
  --target $target "${windows_flags[@]}" --extern "pprof_deck=$built/$target/debug/libpprof_deck.rlib" \
  -L "dependency=$built/$target/debug/deps" -L "dependency=$built/debug/deps" -o "$windows/own_process.exe"

# wine can exit with 0 without having run the program.
wine "$windows/own_process.exe" | tee "$windows/own_process.log"
grep -Eq '^test result: ok\. [1-9]' "$windows/own_process.log"
