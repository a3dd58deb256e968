#!/usr/bin/env bash
# Usage: run.sh [IMAGE...]
# Times cold PDB lookups beside pdb-addr2line and llvm-symbolizer. Each image needs its PDB beside it.
# The default is Rust's own std.dll, which .ci/tools installs.
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=.ci/env
. "$here/../../../.ci/env"
[ $# -gt 0 ] || set -- "$PPROF_DECK_TOOLS"/windows-std/lib/rustlib/x86_64-pc-windows-msvc/lib/std-*.dll
cargo run --quiet --release --manifest-path "$here/Cargo.toml" -- "$@"
