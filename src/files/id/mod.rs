//! Reads the build ids of binaries and debug files.
//!
//! An address space needs them even in a build without a symbolizer, and may have to read them from a process's memory.
#![cfg_attr(not(feature = "native"), allow(dead_code, reason = "an address space needs only the size and the id"))]

pub(crate) mod elf;
#[cfg(feature = "native")]
pub(crate) mod file;
pub(crate) mod macho;
#[cfg(feature = "native")]
pub(crate) mod pdb;
pub(crate) mod pe;
