#!/usr/bin/env bash
# Each feature alone, no features, the oldest Rust that we support, and the weight of the core.
set -euo pipefail
for features in "" native unwind heap import merge queue report system threads trace perf etl otlp flamegraph cli; do
  cargo clippy --locked -p pprof-deck --no-default-features --features "$features" -- -D warnings
done
cargo clippy --locked -p pprof-deck-capi --no-default-features -- -D warnings

oldest="$PPROF_DECK_TOOLS/oldest-rust/bin"
# Without `download`, whose TLS library takes minutes to build.
PATH="$oldest:$PATH" cargo check --locked --workspace --features pprof-deck/cli,pprof-deck-sampler/criterion \
  --target-dir "${CARGO_TARGET_DIR:-target}/oldest"

# What a profiler compiles that wants only the builder and the symbolizer.
core=(--locked -p pprof-deck --no-default-features --features native)
crates=$(cargo tree "${core[@]}" --edges normal,build --prefix none | cut -d' ' -f1,2 | sort -u | wc -l)
# rustc lists the files that it read beside its output.
metadata=$(cargo check "${core[@]}" --message-format json | grep -o '[^"]*/libpprof_deck-[0-9a-f]*\.rmeta' | tail -n 1)
files=${metadata/libpprof_deck/pprof_deck}
lines=$(sed -n 's/^\(src\/.*\.rs\):$/\1/p' "${files%.rmeta}.d" | xargs cat | wc -l)
echo "The core has $crates crates, this one and the build's tools included, and $lines lines."
[ "$crates" -le 46 ] && [ "$lines" -le 29000 ]
