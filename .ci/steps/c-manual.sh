#!/usr/bin/env bash
# Follows docs/c-api.md, with the debug build that `cargo test` has left: installs the library, builds the first program
# in four ways, moves the prefix, and runs the recipe for a program that is not changed.
set -euo pipefail
root=$PWD built=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
PATH=$built:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Prints the first block in language $2 under the heading $1.
block() {
  sed -n "/^## $1\$/,\$p" "$root/docs/c-api.md" | awk -v start="\`\`\`$2" \
    'state == 1 && /^```/ { state = 2 } state == 1; state == 0 && $0 == start { state = 1 }'
}
block "A first profile" c >first.c
{
  printf 'cmake_minimum_required(VERSION 3.13)\nproject(first C)\nadd_executable(first first.c)\n'
  block "Install and link" cmake
  printf 'add_executable(first-static first.c)\ntarget_link_libraries(first-static PRIVATE pprof-deck::static)\n'
} >CMakeLists.txt

# It is moved before the programs are built, and again before they run.
bash "$root/capi/install.sh" installed "$built/deps"
mv installed prefix
export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
for package in pprof-deck pprof-deck-static; do
  # shellcheck disable=SC2046 # Each flag is a word.
  cc first.c $(pkg-config --cflags --libs $package) -o with-$package
done
[ "pprof-deck $(pkg-config --modversion pprof-deck)" = "$(pprof-deck --version)" ]
cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$PWD/prefix" >/dev/null
cmake --build cmake >/dev/null
mv prefix moved

check() {
  rm -f cpu.pb.gz
  env "$@"
  [ "$(pprof-deck convert cpu.pb.gz --format folded --sample-type samples --quiet)" = "main 1" ]
}
check LD_LIBRARY_PATH=moved/lib ./with-pprof-deck
check LD_LIBRARY_PATH=moved/lib cmake/first
check -u LD_LIBRARY_PATH ./with-pprof-deck-static
check -u LD_LIBRARY_PATH cmake/first-static

cc -O2 -g "$root/capi/tests/c/unchanged.c" -o app
block "Without changing the program" sh | bash -e >tops
grep -q ' spin (inlined)$' tops
grep -q ' leak$' tops
grep -q '>leak' heap.svg
