#!/usr/bin/env bash
# Runs each fuzz target on its seeds, and then on mutations of them for a moment.
set -euo pipefail
RUNS=200 CARGO_PROFILE_DEV_DEBUG=false fuzz/run.sh 2
