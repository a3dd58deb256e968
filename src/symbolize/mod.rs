//! From addresses to frames: the trait, and the backends that ship with the crate.

mod answers;
mod lookups;
#[cfg(feature = "native")]
mod native;
mod sink;
mod symbolizer;

pub(crate) use answers::{Answers, ChainFacts};
pub(crate) use lookups::Lookup;
pub use lookups::Lookups;
#[cfg(feature = "native")]
pub use native::NativeSymbolizer;
#[cfg(all(feature = "native", feature = "import"))]
pub(crate) use native::{demangle::demangle, demangle::without_llvm_suffix, pe::undecorate::symbol::undecorate};
pub use sink::FrameSink;
pub use symbolizer::Symbolizer;
