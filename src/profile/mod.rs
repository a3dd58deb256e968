//! A finished profile: its flat tables, read-only views of them, and merging and editing.

mod compact;
mod edit;
mod finished;
mod header;
mod label_sets;
pub(crate) mod log;
pub(crate) mod logical;
#[cfg(feature = "merge")]
mod merge;
mod order;
mod row_index;
pub(crate) mod sample_type;
#[cfg(feature = "merge")]
mod sum;
mod tables;
mod unverified;
mod view;

pub use edit::TextKind;
pub use finished::Profile;
pub(crate) use header::{Header, ValueType};
pub(crate) use logical::LOGICAL_KEY;
#[cfg(feature = "merge")]
pub use merge::Merger;
#[cfg(feature = "native")]
pub(crate) use tables::pprof_would_shorten;
pub(crate) use tables::{FunctionRow, LabelRow, LineRow, LocationRow, MappingFlags, MappingRow, Samples, Symbols};
pub use view::{LocationView, MappingView, Occurrence, SampleView};
