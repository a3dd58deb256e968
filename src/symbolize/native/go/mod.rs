//! Go's own function table (`.gopclntab`), as Go 1.20 and later write it, in ELF, PE and Mach-O.
//!
//! The runtime needs it for its stack traces, so stripping leaves it. It has the names that Go's profiles and PGO use,
//! and marks inlined wrappers, which DWARF does not. So it is asked first, and C code is left to the other backends.

mod cursor;
mod image;
mod locate;
mod pc_values;
mod resolver;
mod table;

pub(super) use resolver::Go;
