//! DWARF, in ELF, PE and Mach-O files.
//!
//! gimli parses the abbreviations, attributes and line programs. This module stands in for addr2line, which needs whole
//! sections in memory and is slower both cold and warm: `benches/dwarf.rs` has the comparison.
//!
//! ```text
//! resolver     groups a batch's addresses by unit, through the
//!   index      and gives each unit to a thread, which makes or reuses its
//!   digest     from one sweep of the entries (scopes) and one of the line program (lines),
//!     callee   and reads the names that it lacks;
//!     split    the entries may be in a .dwo or .dwp file.
//! reader       is one thread's view of a debug_file: units, strings and ranges,
//!   window     read a piece at a time from sections, which may be compressed
//! ```

mod abbrev;
mod callee;
mod compressed;
mod debug_file;
mod digest;
mod fault;
mod index;
mod lines;
mod ranges;
mod reader;
mod resolver;
mod scopes;
mod spans;
mod split;
mod unit;
mod window;

pub(super) use resolver::Dwarf;
