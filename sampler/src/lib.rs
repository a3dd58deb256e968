//! CPU and heap profilers for Rust programs.
