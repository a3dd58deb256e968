//! Reads a PDB in place, and only those parts of it that the addresses lead to.
//!
//! ```text
//! RVA --layout--> place --dbi--> module --module--> procedure --inline, lines--> frames --ids--> names
//!                                   `-- no procedure --publics--> symbol
//! ```

mod dbi;
mod file;
mod frames;
mod ids;
mod inline;
mod layout;
mod lines;
mod module;
mod msf;
mod publics;
mod resolver;

pub(super) use file::Pdb;
