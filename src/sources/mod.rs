//! Each source turns its own kind of event into samples. None of them imports another.

#[cfg(feature = "heap")]
pub mod heap;
#[cfg(feature = "import")]
pub(crate) mod import;
#[cfg(feature = "queue")]
pub mod queue;
#[cfg(feature = "import")]
pub(crate) mod shared;
#[cfg(feature = "system")]
pub mod system;
#[cfg(feature = "threads")]
pub mod threads;
#[cfg(feature = "trace")]
pub mod trace;
