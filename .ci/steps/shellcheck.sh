#!/usr/bin/env bash
# Lints every shell script.
set -euo pipefail
git ls-files -z '*.sh' .ci/run .ci/tools .ci/env | xargs -0 shellcheck -x
