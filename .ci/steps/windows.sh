#!/usr/bin/env bash
# Builds and lints the library, the command and the C API for Windows, and runs each under wine.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env
# shellcheck source=.ci/windows/env.sh
. .ci/windows/env.sh
target=x86_64-pc-windows-msvc
built=$(realpath "${CARGO_TARGET_DIR:-target}")
trace=$(realpath ../shared/data/etw/net452-x64.etl)
# wine needs a UTF-8 locale for file names that are not ASCII.
export LC_ALL=C.UTF-8

# Without `download`, whose TLS needs Microsoft's C headers.
RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings \
  cargo build --locked -p pprof-deck -p pprof-deck-capi --features pprof-deck/cli --target $target
# Not `cargo test`, which would build every dev-dependency for Windows too.
clippy-driver --test tests/own_process/main.rs --edition 2024 --cfg 'feature="native"' -Dwarnings -Cdebuginfo=1 \
  --target $target "${windows_flags[@]}" --extern "pprof_deck=$built/$target/debug/libpprof_deck.rlib" \
  -L "dependency=$built/$target/debug/deps" -L "dependency=$built/debug/deps" -o "$windows/own_process.exe"
cp "$built/$target/debug/"{pprof-deck.exe,pprof_deck_capi.dll} "$windows"
x86_64-w64-mingw32-gcc -std=c99 -g -Wall -Wextra -Werror -Icapi/include .ci/windows/own_stack.c \
  "$windows/pprof_deck_capi.dll" -o "$windows/own_stack.exe"

# wine can exit with 0 without having run the program, so each output is checked.
cd "$windows"
rm -f ./*.pb.gz ./*.folded
wine own_process.exe | tee own_process.log
grep -Eq '^test result: ok\. [1-9]' own_process.log
wine pprof-deck.exe convert "$trace" --pid 3676 -o trace.pb.gz
wine pprof-deck.exe top trace.pb.gz --debuginfod 2>refusal.log && exit 1
grep 'built without downloads' refusal.log
wine own_stack.exe
wine pprof-deck.exe convert café.pb.gz --no-symbolize -o own_stack.folded
grep ';main;take_sample 10$' own_stack.folded
go tool pprof -symbolize=none -sample_index=samples -top -cum trace.pb.gz >trace.log
grep -E 'of 5129 total' trace.log
grep -E ' 4935 .* Test\.Program\.Main$' trace.log
