#!/usr/bin/env bash
# No module imports from a higher floor, and no files import each other in a circle.
set -euo pipefail
python3 .ci/floors.py
