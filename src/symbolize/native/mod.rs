//! [`NativeSymbolizer`] and its backends. `docs/architecture.md` follows a lookup through them.
//!
//! ```text
//! symbolizer      takes a profile's modules;
//! groups          sorts them by file, and hands each group to the
//!   cache         which keeps, within limits that a call shares out as its budget,
//!     file_entry  a file's answers (table) and its open backend,
//!       formats   which is one of elf, pe and macho: layers of go, dwarf, pdb and symbols;
//!     listing     or a list of names by run-time address: jit and kernel
//! ```

mod backend;
mod budget;
mod cache;
pub(super) mod demangle;
mod dwarf;
mod elf;
mod file_entry;
mod formats;
mod go;
mod groups;
mod jit;
mod kernel;
mod listing;
mod macho;
mod pages;
pub(super) mod pe;
mod symbolizer;
mod symbols;
mod table;

pub use symbolizer::NativeSymbolizer;
