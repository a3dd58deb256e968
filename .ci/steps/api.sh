#!/usr/bin/env bash
# Builds the docs without warnings, holds each crate's API to its listing, and holds everything public to each release.
# UPDATE_GOLDEN=1 rewrites the listings, and changes nothing about the releases.
set -euo pipefail
target=${CARGO_TARGET_DIR:-target}
rm -rf "$target"/doc/pprof_deck*
RUSTDOCFLAGS="-D warnings" cargo doc --locked --workspace --all-features --no-deps --lib
for pair in pprof_deck:api.txt pprof_deck_sampler:sampler/api.txt; do
  pages=$target/doc/${pair%:*} listing=${pair#*:}
  if [ -n "${UPDATE_GOLDEN:-}" ]; then
    python3 .ci/api.py "$pages" >"$listing"
  fi
  python3 .ci/api.py "$pages" | diff -u "$listing" - ||
    { echo "The public API changed. If you meant to add to it, set UPDATE_GOLDEN=1."; exit 1; }
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# These arguments reuse what the tests have built.
cargo test --all-features --no-run --quiet
python3 .ci/surface.py . "$target/debug/pprof-deck" >"$scratch/now"
for promised in .ci/released/*.txt; do
  release=$(basename "$promised" .txt)
  cp "$promised" "$scratch/promised"
  # A clone with history also shows that nothing was taken out of that file.
  if git cat-file -e "$release" 2>/dev/null; then
    mkdir "$scratch/$release"
    git archive "$release" | tar -x -C "$scratch/$release"
    python3 .ci/surface.py "$scratch/$release" >>"$scratch/promised"
  fi
  if grep -vxFf "$scratch/now" "$scratch/promised"; then
    echo "The release $release promised these, and they are gone or have changed."
    exit 1
  fi
done

git grep -l '^```rust' -- '*.md' | while read -r page; do
  grep -qE "include_str!\(\"(\.\./)+$page\"\)" src/lib.rs sampler/src/lib.rs ||
    { echo "$page has Rust examples: add it to src/lib.rs."; exit 1; }
done
