//! Reads a PDB in place, and only those parts of it that the addresses lead to.
//!
//! It stands in for pdb-addr2line, and is twice as fast on a first batch. That crate keeps what it has decoded, and so is
//! up to three times as fast on later ones. `docs/performance.md` has the figures.
//!
//! A PDB is a set of numbered *streams* (`msf`). It calls an object file a *module*, and a machine function a
//! *procedure*. It gives the place of code as a section and an offset. An address is looked up like this:
//!
//! 1. `layout` turns its RVA into a section and an offset.
//! 2. `dbi` lists the *contributions*: which module each piece of a section came from.
//! 3. `module` finds the procedure in that module's stream.
//! 4. `inline` finds the calls that are inlined there, and `lines` the procedure's own line.
//! 5. `names` and `ids` find the names of the files and of the inlined functions.
//!
//! Code in no procedure is named after one of the linker's symbols (`publics`). `frames` puts all this together.

mod dbi;
mod file;
mod frames;
mod ids;
mod inline;
mod layout;
mod lines;
mod module;
mod msf;
mod names;
mod publics;
mod resolver;

pub(super) use file::Pdb;
