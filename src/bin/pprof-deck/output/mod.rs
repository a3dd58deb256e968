//! Writes the result of `convert`, `merge` and `diff`. A new output format is added in `format.rs` alone.

mod destination;
mod format;
mod interrupt;
mod options;
mod replace;
mod run;

pub use options::Writing;
pub use run::Output;
