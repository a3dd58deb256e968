#!/usr/bin/env bash
# capi/install.sh installs the libraries that cargo made for the target, or nothing. A stand-in for cargo saves the builds.
set -euo pipefail
install=$(realpath capi/install.sh)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir -p bin target/{.,cross,static}/release
for file in target/{.,cross}/release/libpprof_deck_capi.{a,so} target/static/release/libpprof_deck_capi.a; do
  echo "$file" >"$file"
done
cat >bin/cargo <<'END'
#!/bin/sh
echo "{\"filenames\":[\"$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release/libpprof_deck_capi.a\"]}"
END
chmod +x bin/cargo
export PATH=$scratch/bin:$PATH CARGO_TARGET_DIR=$scratch/target

CARGO_BUILD_TARGET=cross bash "$install" whole
for library in libpprof_deck_capi.{a,so}; do cmp {whole/lib,target/cross/release}/"$library"; done
if CARGO_BUILD_TARGET=static bash "$install" partial 2>said; then exit 1; fi
grep -q 'has no libpprof_deck_capi.so' said
[ ! -e partial ]
