#!/usr/bin/env bash
# Checks the lock-free parts of the sample queue and the flight recorder with loom.
set -euo pipefail
cargo fmt --manifest-path tests/loom/Cargo.toml --check
CARGO_PROFILE_DEV_DEBUG=false cargo test --locked --manifest-path tests/loom/Cargo.toml --target-dir target/loom
