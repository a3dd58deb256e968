#!/usr/bin/env bash
# Usage: build.sh MAIN.cc libpprof_deck_capi.a OUT. Only the workload is instrumented.
set -euo pipefail
here=$(dirname "$0")
flags=(-std=c++17 -O2 -g -Wall -Wextra -Werror -pthread -I "$here/../../include" -I "$here")
clang++-19 "${flags[@]}" -fxray-instrument -fxray-instruction-threshold=1 -c "$here/workload.cc" -o "$3.workload.o"
clang++-19 "${flags[@]}" -c "$1" -o "$3.main.o"
clang++-19 -fxray-instrument -fuse-ld=lld -pthread "$3.workload.o" "$3.main.o" "$2" -Wl,--gc-sections -o "$3"
