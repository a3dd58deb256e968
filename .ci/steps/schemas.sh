#!/usr/bin/env bash
# The committed descriptor sets are what protoc makes of the schemas.
set -euo pipefail
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
proto/compile.sh "$fresh"
for set in "$fresh"/*.binpb; do
  cmp "$set" "proto/$(basename "$set")" || { echo "A descriptor set is out of date: run proto/compile.sh"; exit 1; }
done
