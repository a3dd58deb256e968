#!/usr/bin/env bash
# pdbs.sh FOLDER: fetches two real Windows libraries with their PDBs, from conda-forge: Rust's std, and CPython.
set -euo pipefail
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
micromamba create -y -q -p "$packages/env" --platform win-64 --no-deps -c conda-forge \
  python=3.13 rust-std-x86_64-pc-windows-msvc=1.95.0
mkdir -p "$1/small-pdb" "$1/large-pdb"
find "$packages" \( -name 'std-*.dll' -o -name 'std-*.pdb' \) -exec cp {} "$1/small-pdb" \;
cp "$packages"/env/python313.{dll,pdb} "$1/large-pdb"
