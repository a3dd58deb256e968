//! The CPU and wall-clock profiler.
//!
//! ```text
//! profiler.rs  session.rs   the public type; all profilers of a process share one thread and one signal handler
//! collector.rs              that thread: takes the handler's stacks, has them weighed, and hands them to each profiler
//! recording.rs              one profiler's samples
//! time/                     which timers run, and how much time a signal stands for. It knows no operating system
//! linux/                    the timers, the handler and the list of threads
//! ```
//!
//! Another operating system needs a twin of `linux/`, with the same three exports.

mod options;
mod profiler;

#[cfg(supported)]
mod collector;
#[cfg(supported)]
mod linux;
#[cfg(supported)]
mod pace;
#[cfg(supported)]
mod recording;
#[cfg(supported)]
mod session;
#[cfg(supported)]
mod stack;
#[cfg(supported)]
mod time;

pub use options::CpuOptions;
pub use profiler::CpuProfiler;
