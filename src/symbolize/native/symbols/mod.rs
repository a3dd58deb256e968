//! Names from symbol tables: the fallback where there is no debug info, the evidence that code was folded, and the
//! source of the public names of functions that have several.

mod aliases;
mod list;
mod read;
pub(super) mod relocations;
mod table;

pub(super) use table::SymbolTable;
