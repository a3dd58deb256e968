//! Reads `jit-PID.dump`, to which a runtime appends each function that it compiles, with the time.
//!
//! A function is known by where its code is in the dump. A mapping with the dump's path and that offset therefore
//! stands for one version of one function, however often its address is used again. This is what `perf inject --jit`
//! does with a file for each function.
//!
//! The format is in `tools/perf/Documentation/jitdump-specification.txt` of Linux. linux-perf-data reads it too, but
//! only from front to back, and the default build does without that crate.
#![allow(dead_code, reason = "naming, unwinding and the perf.data reader each use a part")]

mod dump;
#[cfg(feature = "native")]
mod find;
mod header;
mod index;

#[allow(unused_imports)]
pub(crate) use dump::{JitDump, JitLine, JitUnwinding, pid_in_name};
#[cfg(feature = "native")]
#[allow(unused_imports)]
pub(crate) use find::{find, find_with};
#[allow(unused_imports)]
pub(crate) use index::{JitFunction, JitIndex, Placement};
