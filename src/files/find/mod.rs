//! Where each kind of file may be, in the order of the search, and how it is checked.
//!
//! Each function tries the paths first, then the renamed copies in the debug dirs, and last the host's locator.

pub(crate) mod apk;
pub(crate) mod binary;
mod by_id;
pub(crate) mod debug_file;
pub(crate) mod dsym;
pub(crate) mod pdb;
pub(crate) mod split;
pub(crate) mod vdso;
