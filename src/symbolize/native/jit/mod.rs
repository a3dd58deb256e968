//! JIT code, named from the perf map or the jitdump that its runtime writes.

mod choose;
mod dump;
mod perf_map;
mod pieces;
mod process;
mod reuse;

pub(super) use choose::choose;
