//! Reads the build ids of binaries and debug files.
//!
//! An address space needs them even in a build without a symbolizer, and may have to read them from a process's memory.

pub(crate) mod elf;
#[cfg(feature = "native")]
pub(crate) mod file;
pub(crate) mod macho;
#[cfg(feature = "native")]
pub(crate) mod pdb;
pub(crate) mod pe;
