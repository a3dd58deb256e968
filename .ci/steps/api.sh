#!/usr/bin/env bash
# Builds the docs without warnings, holds each crate's API to its listing, and holds us to the last release's manual.
# UPDATE_GOLDEN=1 rewrites the listings.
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
    { echo "The public API changed. If you meant that, set UPDATE_GOLDEN=1."; exit 1; }
done

# These arguments reuse what the tests have built.
cargo test --all-features --no-run --quiet
python3 .ci/released.py "$target/debug/pprof-deck"

git grep -l '^```rust' -- '*.md' | while read -r page; do
  grep -qE "include_str!\(\"(\.\./)+$page\"\)" src/lib.rs sampler/src/lib.rs ||
    { echo "$page has Rust examples: add it to src/lib.rs."; exit 1; }
done
