//! The CPU profiler.
//!
//! ```text
//! a thread's timer --SIGPROF--> handler --walks into--> a slot --collector thread--> ProfileBuilder
//! ```
//!
//! The collector thread also gives new threads their timers, and the handler the rules of new libraries.

mod options;
mod profiler;

#[cfg(supported)]
mod collector;
#[cfg(supported)]
mod handler;
#[cfg(supported)]
mod libraries;
#[cfg(supported)]
mod session;
#[cfg(supported)]
mod slots;
#[cfg(supported)]
mod tables;
#[cfg(supported)]
mod threads;
#[cfg(supported)]
mod timer;

pub use options::CpuOptions;
pub use profiler::CpuProfiler;
