//! Changes to a finished profile. Each ends by compacting it, so that samples that have become equal add up, and what
//! was taken out is in no table any more.

mod frames;
mod labels;
mod leaves;
mod prune;
mod text;
mod values;

pub use text::TextKind;
