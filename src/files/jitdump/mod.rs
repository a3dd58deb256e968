//! Reads `jit-PID.dump`, to which a runtime appends each function that it compiles, with the time.
//!
//! A function is known by where its code is in the dump. A mapping with the dump's path and that offset therefore
//! stands for one version of one function, however often its address is used again. This is what `perf inject --jit`
//! does with a file for each function.
//!
//! The format is in `tools/perf/Documentation/jitdump-specification.txt` of Linux.

mod dump;
#[cfg(feature = "native")]
mod find;
mod header;
mod index;

pub(crate) use dump::{JitDump, pid_in_name};
#[cfg(feature = "native")]
pub(crate) use find::{find, find_with};
pub(crate) use index::{JitFunction, JitIndex, Placement};
