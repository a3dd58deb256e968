#!/usr/bin/env bash
# Lints every shell and Python script, and checks the Python ones' types.
set -euo pipefail
git ls-files -z '*.sh' .ci/run .ci/tools .ci/musl-sysroot .ci/env | xargs -0 shellcheck -x

mapfile -t scripts < <(git ls-files '*.py')
python="$PPROF_DECK_TOOLS/python/bin"
"$python/ruff" format --no-cache --line-length 120 --check "${scripts[@]}"
"$python/ruff" check --no-cache --line-length 120 --select E,F,B,UP,ANN "${scripts[@]}"
"$python/mypy" --strict --cache-dir /dev/null "${scripts[@]}"
