//! Turns raw program-counter stacks into pprof profiles, with every inlined frame.

mod builder;
mod codec;
mod diagnostics;
mod error;
mod frame;
mod intern;
mod parallel;
mod resolve;
mod space;
mod symbolize;
mod text;

pub mod heap;
pub mod import;
pub mod profile;
pub mod queue;
pub mod report;
pub mod system;
pub mod threads;
pub mod trace;

pub use builder::{LabelValue, Labels, ProfileBuilder, RawProfile, Sample, Segment, StackKind};
pub use codec::WriteOptions;
pub use diagnostics::{Counter, Diagnostics, ModuleReport};
pub use error::{Error, ErrorKind, Result};
pub use frame::Frame;
#[doc(inline)]
pub use profile::Profile;
pub use profile::budget::Budget;
pub use space::{AddressSpace, Epoch, Mapping};
#[cfg(feature = "native")]
pub use symbolize::NativeSymbolizer;
pub use symbolize::{FrameSink, Symbolizer};
pub use text::escape_bytes;

/// Locks a mutex, poisoned or not: a panic on one of the host's threads must not spread to the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
