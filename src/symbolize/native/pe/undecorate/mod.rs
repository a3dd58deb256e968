//! Turns MSVC's decorated names, which is how publics and exports are spelled, into those that procedures have.
//!
//! The result is the qualified name with its template arguments, and without the signature. A name with a rare
//! construct, or past a limit, stays as it is.
//!
//! This stands in for msvc-demangler, whose recursion has no limit, so that a deep name overflows any stack. It also
//! spells template arguments otherwise than a PDB does, which would give one function two names.

mod names;
mod parser;
pub(crate) mod symbol;
mod types;

pub(super) use symbol::name;
