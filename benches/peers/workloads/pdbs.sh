#!/usr/bin/env bash
# pdbs.sh FOLDER: fetches two real Windows libraries with their PDBs, from conda-forge: Rust's std, and CPython.
set -euo pipefail
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
CONDA_PKGS_DIRS=$packages/cache micromamba create -y -q -p "$packages/env" --platform win-64 --no-deps -c conda-forge \
  python=3.13 rust-std-x86_64-pc-windows-msvc=1.95.0
mkdir -p "$1/small-pdb" "$1/large-pdb"
# From the cache: installing rewrites the paths inside a PDB, which damages it.
copy() { find "$packages/cache" \( -name "$1.dll" -o -name "$1.pdb" \) -exec cp {} "$2" \;; }
copy 'std-*' "$1/small-pdb"
copy python313 "$1/large-pdb"
