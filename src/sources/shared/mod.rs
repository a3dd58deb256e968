//! What the readers of other tools' files have in common. It is on a floor below them.

pub(crate) mod named_binary;
pub(crate) mod options;
pub(crate) mod perf_chains;
pub(crate) mod perf_events;

/// An input whose reader jumps about in it. As a trait object, one copy of a reader's code serves every kind of input.
#[cfg(any(feature = "perf", feature = "etl"))]
pub(crate) trait ReadSeek: std::io::Read + std::io::Seek {}

#[cfg(any(feature = "perf", feature = "etl"))]
impl<T: std::io::Read + std::io::Seek> ReadSeek for T {}
