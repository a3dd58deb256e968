//! Reads the build ids of binaries and debug files.
//!
//! An address space needs them even in a build without a symbolizer, and may have to read them from a process's memory.
#![cfg_attr(not(feature = "native"), allow(dead_code, reason = "an address space needs only the size and the id"))]

pub(crate) mod elf;
pub(crate) mod macho;
pub(crate) mod pe;
