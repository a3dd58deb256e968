#!/usr/bin/env bash
# The committed C header is what cbindgen makes of the source, and is pedantic C99 and C++.
set -euo pipefail
header=capi/include/pprof_deck.h
fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
bash capi/header.sh "$fresh"
diff -u "$header" "$fresh" || { echo "$header is out of date: run capi/header.sh"; exit 1; }

strict=(-pedantic-errors -Wall -Wextra -Werror -fsyntax-only)
for compiler in gcc clang-19 x86_64-w64-mingw32-gcc; do
  "$compiler" -x c -std=c99 -Wstrict-prototypes "${strict[@]}" "$header"
done
for compiler in g++ clang++-19; do
  for standard in c++11 c++20; do
    "$compiler" -x c++ -std="$standard" "${strict[@]}" "$header"
  done
done
