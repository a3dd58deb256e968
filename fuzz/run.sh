#!/usr/bin/env bash
# run.sh SECONDS [TARGET...]: fuzzes each target, or all, for that long, from its seeds. It prints the number of runs.
# RUNS also limits their number.
# With SANITIZER=address the build is optimized and has AddressSanitizer. An input that fails is kept in artifacts/.
set -euo pipefail
cd "$(dirname "$0")"
seconds=$1 fixtures=../tests/fixtures host=$(rustc --print host-tuple)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-../target}

seeds() {
  case $1 in
    elf | unwind) find $fixtures/elf/bin -type f ;;
    etl) echo $fixtures/system/small.etl ;;
    go_table) printf '%s\n' $fixtures/go/1.* ;;
    kallsyms) echo $fixtures/runtimes/kallsyms ;;
    otlp) echo $fixtures/otlp/machine.otlp ;;
    pe_macho) find $fixtures/pe $fixtures/macho -type f ! -name '*.[ch]*' ! -name '*.sh' ;;
    perf_data) printf '%s\n' $fixtures/system/*.data ;;
    perf_map) echo $fixtures/runtimes/perf-4242.map ;;
    read_profile) printf '%s\n' $fixtures/released/*/*.pb.gz ;;
  esac
  [ ! -d "seeds/$1" ] || find "seeds/$1" -type f
}

export RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module -Cdebug-assertions -Cllvm-args=-sanitizer-coverage-level=4
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table
  -Cllvm-args=-sanitizer-coverage-trace-compares"
build=(--profile dev) folder=debug
if [ -n "${SANITIZER:-}" ]; then
  export RUSTC_BOOTSTRAP=1 RUSTFLAGS="$RUSTFLAGS -Zsanitizer=$SANITIZER"
  build=(--release) folder=release
fi
RUSTFLAGS=${RUSTFLAGS//$'\n'/} cargo build --locked --quiet --target "$host" "${build[@]}"

targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(basename -s .rs fuzz_targets/*.rs)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p artifacts
for target in "${targets[@]}"; do
  corpus=$scratch/$target
  mkdir "$corpus"
  seeds "$target" | while read -r seed; do gzip -dcf "$seed" >"$(mktemp -p "$corpus")"; done
  "$CARGO_TARGET_DIR/$host/$folder/$target" "$corpus" -seed=1 -runs="${RUNS:--1}" -max_total_time="$seconds" -timeout=60 \
    -artifact_prefix="artifacts/$target-" -print_final_stats=1 2>"$scratch/log" || { tail -n 60 "$scratch/log"; exit 1; }
  echo "$target: $(awk '/number_of_executed_units/ { print $2 }' "$scratch/log") runs"
done
