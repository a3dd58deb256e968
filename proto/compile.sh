#!/usr/bin/env bash
# compile.sh [FOLDER]: compiles each schema into the descriptor set that build.rs reads. Needs protoc.
set -euo pipefail
out=$(realpath "${1:-$(dirname "$0")}")
cd "$(dirname "$0")"
for schema in *.proto; do
  protoc --descriptor_set_out="$out/${schema%.proto}.binpb" "$schema"
done
