#!/usr/bin/env bash
# Builds the docs without warnings, and holds the public API to its listing. UPDATE_GOLDEN=1 rewrites the listing.
set -euo pipefail
pages="${CARGO_TARGET_DIR:-target}/doc/pprof_deck"
rm -rf "$pages"
RUSTDOCFLAGS="-D warnings" cargo doc --locked --all-features --no-deps --lib -p pprof-deck -p pprof-deck-capi
if [ -n "${UPDATE_GOLDEN:-}" ]; then
  python3 .ci/api.py "$pages" >api.txt
fi
python3 .ci/api.py "$pages" | diff -u api.txt - ||
  { echo "The public API changed. A released line may never go or change; for additions, set UPDATE_GOLDEN=1."; exit 1; }

git grep -l '^```rust' -- '*.md' | while read -r page; do
  grep -qF "include_str!(\"../$page\")" src/lib.rs || { echo "$page has Rust examples: add it to src/lib.rs."; exit 1; }
done
