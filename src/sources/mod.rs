//! Each source turns its own kind of event into samples. None of them imports another.

pub mod heap;
#[cfg(feature = "import")]
pub(crate) mod import;
pub mod queue;
#[cfg(feature = "import")]
pub(crate) mod shared;
#[cfg(feature = "system")]
pub mod system;
pub mod threads;
#[cfg(feature = "trace")]
pub mod trace;
