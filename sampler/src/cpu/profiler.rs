//! The CPU profiler's public face.

use super::options::CpuOptions;
#[cfg(supported)]
use super::session::CpuSession as Session;
use pprof_deck::{RawProfile, Result};

/// Samples all threads of the process, until it is dropped.
///
/// Its profiles have the values `samples/count` and `cpu/nanoseconds`, and the labels `thread` and `tid`. Any
/// number of profilers may run at once, with any options. They share one thread and the signal `SIGPROF`. A forked child
/// is not sampled, and may start profilers of its own.
#[must_use = "it stops when it is dropped"]
pub struct CpuProfiler(Session);

impl CpuProfiler {
    /// Starts with so many samples for each second of a thread's CPU time.
    ///
    /// # Errors
    ///
    /// As [`start_with`](Self::start_with).
    pub fn start(hertz: u32) -> Result<Self> {
        Self::start_with(&CpuOptions::new(hertz))
    }

    /// Starts with these options. The first start in a process reads the unwind rules of all that is loaded.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` if the rate is out of range, or something else handles `SIGPROF`.
    /// `Unsupported` on systems other than Linux on x86-64 and AArch64. `Io` if the system refuses a
    /// timer or a thread, or has no `/proc`.
    pub fn start_with(options: &CpuOptions) -> Result<Self> {
        options.check()?;
        Session::start(options).map(Self)
    }

    /// The samples since the last call, or since the start. Sampling goes on.
    pub fn take(&self) -> RawProfile {
        self.0.take()
    }
}

impl std::fmt::Debug for CpuProfiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CpuProfiler").finish_non_exhaustive()
    }
}

#[cfg(not(supported))]
enum NoSession {}
#[cfg(not(supported))]
use NoSession as Session;

#[cfg(not(supported))]
impl NoSession {
    fn start(_: &CpuOptions) -> Result<Self> {
        let message = "CPU sampling is unsupported on this system; it needs Linux on x86-64 or AArch64";
        Err(pprof_deck::Error::new(pprof_deck::ErrorKind::Unsupported, message))
    }

    fn take(&self) -> RawProfile {
        match *self {}
    }
}
