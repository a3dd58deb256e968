#!/usr/bin/env bash
# Runs the library's and the sampler's main tests in static programs: on musl, and on glibc with `+crt-static`.
set -euo pipefail
# shellcheck source=.ci/env
. .ci/env

tests=(--locked --test embed --test cpu --test heap --)
# These take long, and what they check does not depend on the C library.
for name in pooled_threads profilers_at_once each_route sandbox_that blocks_the_signal after_exec graph:: tracker::; do
  tests+=(--skip "$name")
done

sysroot="$PPROF_DECK_TOOLS/musl-sysroot-$(rustc --version | cut -d' ' -f2)"
CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS="--sysroot=$sysroot" \
  cargo test -p pprof-deck -p pprof-deck-sampler --target x86_64-unknown-linux-musl "${tests[@]}"

# The flag matters only where a program is linked. This wrapper gives it to the test programs alone, so that the
# dependencies that `cargo test --all-features` has built serve again.
wrapper=$(realpath "${CARGO_TARGET_DIR:-target}")/crt-static-rustc
cat >"$wrapper" <<'END'
#!/bin/sh
case " $* " in *" --test "*) set -- "$@" -C target-feature=+crt-static ;; esac
exec "$@"
END
chmod +x "$wrapper"
RUSTC_WORKSPACE_WRAPPER=$wrapper cargo test --all-features "${tests[@]}"
