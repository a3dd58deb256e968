#!/usr/bin/env bash
# Runs the library's and the sampler's main tests in static programs: on musl, and on glibc with `+crt-static`.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env

tests=(--locked --test embed --test cpu --test heap)
# These take long, and check the arithmetic of time, which does not depend on the C library.
skipped=(--skip pooled_threads --skip profilers_at_once --skip each_route)

sysroot="$PPROF_DECK_TOOLS/musl-sysroot-$(rustc --version | cut -d' ' -f2)"
CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS="--sysroot=$sysroot" \
  cargo test -p pprof-deck -p pprof-deck-sampler --target x86_64-unknown-linux-musl "${tests[@]}" -- "${skipped[@]}"

# The flag matters only to the crates that are linked. A wrapper gives it to ours alone, and so the dependencies that
# `cargo test --all-features` has built serve again.
wrapper=$(realpath -m "${CARGO_TARGET_DIR:-target}/crt-static-rustc")
printf '#!/bin/sh\nexec "$@" -C target-feature=+crt-static\n' >"$wrapper"
chmod +x "$wrapper"
RUSTC_WORKSPACE_WRAPPER=$wrapper cargo test --all-features "${tests[@]}" -- "${skipped[@]}"
