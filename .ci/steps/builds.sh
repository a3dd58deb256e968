#!/usr/bin/env bash
# Each feature alone, no features, the oldest Rust that we support, and the weight of the default build.
set -euo pipefail
for features in "" native unwind perf etl otlp cli; do
  cargo clippy --locked -p pprof-deck --no-default-features --features "$features" -- -D warnings
done
cargo clippy --locked -p pprof-deck-capi --no-default-features -- -D warnings

oldest="$PPROF_DECK_TOOLS/oldest-rust/bin"
# Without `download`, whose TLS library takes minutes to build.
PATH="$oldest:$PATH" cargo check --locked --workspace --features pprof-deck/cli,pprof-deck-sampler/criterion \
  --target-dir "${CARGO_TARGET_DIR:-target}/oldest"

crates=$(cargo tree --locked -p pprof-deck --edges normal --prefix none | cut -d' ' -f1,2 | sort -u | wc -l)
echo "The default build has $crates crates, this one included, apart from the schema's build tools."
[ "$crates" -lt 45 ]
