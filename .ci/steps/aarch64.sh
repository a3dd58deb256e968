#!/usr/bin/env bash
# Builds the sampler for AArch64 Linux, and runs under qemu-user the tests that do not depend on a real kernel's timing.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env

# conda-forge has this std for a few releases only, so this step has a compiler of its own.
export PATH="$PPROF_DECK_TOOLS/aarch64-rust/bin:$PATH" CARGO_TARGET_DIR=target/aarch64 CARGO_PROFILE_DEV_DEBUG=false
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export PPROF_DECK_TEST_RUNNER="qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$PPROF_DECK_TEST_RUNNER"
cargo test --locked -p pprof-deck-sampler --target aarch64-unknown-linux-gnu --lib --test cpu -- capture errno
