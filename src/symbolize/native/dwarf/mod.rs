//! DWARF, in ELF, PE and Mach-O files.
//!
//! This module stands in for addr2line, which needs whole sections in memory: for a large C++ server that is ten times
//! our peak. We are also faster on a first batch. addr2line is faster on later addresses in a compressed file, of which
//! it has everything at hand. `docs/performance.md` has the figures. gimli parses attributes, headers and indexes.
//!
//! A batch goes through three steps, each of which reads its sections forwards:
//!
//! ```text
//! resolver       groups the addresses by unit, with the index
//! 1. lookup      reads each unit: its functions and inlined calls (scopes), and their lines (lines, paths);
//!                the entries may be in a .dwo or .dwp file (split). What is worth keeping goes into a digest.
//! 2. references  follows the references that left those units, to each function's name
//! 3. texts       reads the strings that steps 1 and 2 came across; answer then puts the frames together
//!
//! reader         is one thread's view of a debug_file, through a window on each section, which may be compressed
//! ```

mod abbrev;
mod answer;
mod callee;
mod compressed;
mod debug_file;
mod decoder;
mod digest;
mod fault;
mod index;
mod line_program;
mod lines;
mod lookup;
mod paths;
mod ranges;
mod reader;
mod references;
mod resolver;
mod scopes;
mod spans;
mod split;
mod texts;
mod unit;
mod window;

pub(super) use resolver::Dwarf;
