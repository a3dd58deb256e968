#!/usr/bin/env bash
# Regenerates include/pprof_deck.h, or writes the header to the file given. .ci/tools installs cbindgen.
set -euo pipefail
capi=$(dirname "$0")
# shellcheck source=.ci/env
. "$capi/../.ci/env"
cbindgen --quiet --config "$capi/cbindgen.toml" --output "${1:-$capi/include/pprof_deck.h}" "$capi/src/lib.rs"
