//! The settings of a CPU profiler.

use pprof_deck::{Error, ErrorKind, ProfileBuilder, Result};
use std::time::Duration;

const MAX_HERTZ: u32 = 10_000;

/// The settings of a [`CpuProfiler`](crate::CpuProfiler).
#[derive(Clone, Debug)]
pub struct CpuOptions {
    hertz: u32,
    pub(super) wall_clock: bool,
    pub(super) timeline: bool,
    max_memory: usize,
}

impl CpuOptions {
    /// So many samples for each second of a thread's CPU time, from 1 to 10,000.
    pub fn new(hertz: u32) -> Self {
        Self { hertz, wall_clock: false, timeline: false, max_memory: 256 << 20 }
    }

    /// Samples each thread by the clock on the wall, whether it runs or waits. The second value is then
    /// `wall/nanoseconds`.
    ///
    /// The signal wakes waiting threads. Most calls go on by themselves, but `poll`, `epoll_wait`, `nanosleep` and
    /// sockets with a timeout fail with `EINTR`, which the program must be ready for.
    #[must_use]
    pub fn with_wall_clock(mut self, wall_clock: bool) -> Self {
        self.wall_clock = wall_clock;
        self
    }

    /// Keeps each sample's time, for OTLP and for cutting a profile by time.
    #[must_use]
    pub fn with_timeline(mut self, timeline: bool) -> Self {
        self.timeline = timeline;
        self
    }

    /// Limits the samples that wait to be taken, as [`ProfileBuilder::set_max_memory`] does. The default is 256 MiB.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = bytes;
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_HERTZ).contains(&self.hertz) {
            let message = format!("a profiler takes 1 to {MAX_HERTZ} samples a second, not {}", self.hertz);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }
}

#[cfg_attr(not(supported), allow(dead_code, reason = "no profiler starts"))]
impl CpuOptions {
    pub(super) fn period_nanos(&self) -> u64 {
        1_000_000_000 / u64::from(self.hertz)
    }

    pub(super) fn builder(&self) -> ProfileBuilder {
        const WALL: (&str, &str) = ("wall", "nanoseconds");
        let mut builder = ProfileBuilder::cpu(Duration::from_nanos(self.period_nanos()));
        if self.wall_clock
            && let Ok(wall) = ProfileBuilder::new([("samples", "count"), WALL])
        {
            builder = wall;
            builder.set_period(WALL, self.period_nanos() as i64);
        }
        builder.set_max_memory(self.max_memory);
        builder
    }
}
