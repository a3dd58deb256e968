//! Gives each sample of a whole machine to the process, thread and files that it was taken in.
//!
//! An ETW, perf or eBPF profiler passes its events to a [`SystemProfiler`], and takes profiles from it. Ids may be
//! reused, threads may be older than the trace, and a sample's stack may come later, in parts, or as a key.
//!
//! ```
//! use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
//! use pprof_deck::{LabelValue, Mapping, ProfileBuilder};
//! use std::time::Duration;
//!
//! let mut profiler = SystemProfiler::new(ProfileBuilder::cpu(Duration::from_millis(1)))?;
//! profiler.add(10, Event::process_name(300, "app.exe"))?;
//! profiler.add(11, Event::image_rundown(300, Mapping::new(0x40_0000..0x48_0000, 0, r"C:\app.exe")))?;
//! // Nothing has told of thread 7. Its stack, which comes later, says whose it is.
//! profiler.add(500, ThreadSample::new(7, 0x40_1010, &[1, 1_000_000]))?;
//! profiler.add(520, StackPart::new(300, 7, 500, &[0x40_1010, 0x40_2000]))?;
//!
//! let (raw, summary) = profiler.finish();
//! let profile = raw.resolve(&());
//! assert_eq!(profile.samples().next().unwrap().label("process"), Some(LabelValue::Text("app.exe")));
//! assert_eq!(summary.processes()[0].samples(), 1);
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod engine;
#[cfg(feature = "etl")]
pub mod etl;
mod event;
mod keys;
mod machine;
mod order;
mod output;
mod summary;
mod timeline;
mod waiting;

#[cfg(feature = "perf")]
pub mod perf;

pub use event::{Event, StackPart, ThreadSample};
pub use summary::{ProcessSummary, Summary};

use crate::{Error, ProfileBuilder, RawProfile, Result};
use engine::Engine;
use order::Queue;
use std::time::{Duration, SystemTime};

const DEFAULT_WINDOW: Duration = Duration::from_secs(1);
const DEFAULT_MAX_STACK_DELAY: Duration = Duration::from_secs(5);
const DEFAULT_MAX_WAITING: usize = 256 << 20;

/// Turns a machine's events into profiles with the labels `pid`, `tid`, `process` and `thread`.
///
/// Every sample comes out in exactly one profile, or is counted in its [`Summary`] as idle or not selected. Settings
/// other than the time and the period are meant to be made before the first event.
pub struct SystemProfiler {
    queue: Queue,
    engine: Engine,
}

impl SystemProfiler {
    /// A profiler that counts into `builder`, with its sample types, period, and limits on memory and depth.
    ///
    /// # Errors
    ///
    /// If the first sample type is not `samples/count`.
    pub fn new(builder: ProfileBuilder) -> Result<Self> {
        if builder.sample_types().next() != Some(("samples", "count")) {
            return Err(Error::invalid("the first sample type of a system-wide profile must be samples/count"));
        }
        let mut profiler = Self { queue: Queue::default(), engine: Engine::new(builder) };
        profiler.set_window(DEFAULT_WINDOW);
        profiler.set_max_stack_delay(DEFAULT_MAX_STACK_DELAY);
        profiler.set_max_waiting_memory(DEFAULT_MAX_WAITING);
        Ok(profiler)
    }

    /// As [`ProfileBuilder::set_period`], for a trace that states its period in an event.
    pub fn set_period(&mut self, period_type: (&str, &str), period: i64) {
        self.engine.output.builder.set_period(period_type, period);
    }

    /// Gives the span of the next profile taken, as [`ProfileBuilder::set_time`] does.
    pub fn set_time(&mut self, start: SystemTime, duration: Duration) {
        self.engine.output.builder.set_time(start, duration);
    }

    /// Says how much older than the newest one an event may be. Events are held for that long, and sorted. One that
    /// is older still is used as it comes, and counts as [`Counter::LateEvent`](crate::Counter::LateEvent).
    ///
    /// The default is 1 second. With zero, for events that are in order, none is copied.
    pub fn set_window(&mut self, window: Duration) {
        self.queue.window = nanoseconds(window);
    }

    /// Says how long a sample waits for its stack or its owner before it comes out marked. The default is 5 seconds.
    /// The definition of a stack key may take any time.
    pub fn set_max_stack_delay(&mut self, delay: Duration) {
        self.engine.max_stack_delay = nanoseconds(delay);
    }

    /// Limits the memory of all that waits. A quarter is for events in the window, a quarter for samples without their
    /// stacks, and half for those whose keys or process names are not known yet. Past it, the oldest go on as they
    /// are. The default is 256 MiB.
    pub fn set_max_waiting_memory(&mut self, bytes: usize) {
        (self.queue.max_bytes, self.engine.max_waiting, self.engine.max_parked) = (bytes / 4, bytes / 4, bytes / 2);
    }

    /// Puts only the processes with these ids into profiles. The summary still counts all.
    pub fn set_pids(&mut self, pids: impl IntoIterator<Item = u32>) {
        self.engine.output.selected = Some(pids.into_iter().collect());
    }

    /// Names the processes that never run in user mode, so that their kernel stacks are whole: 0 and 4 on Windows.
    pub fn set_kernel_pids(&mut self, pids: impl IntoIterator<Item = u32>) {
        self.engine.kernel_pids = pids.into_iter().collect();
    }

    /// Gives the lowest kernel address. The default, 2<sup>63</sup>, suits 64-bit Windows and Linux.
    pub fn set_kernel_start(&mut self, address: u64) {
        self.engine.output.kernel_start = address;
    }

    /// Keeps the samples of thread 0 in the profile. By default they are only counted, unless they are
    /// [in an interrupt](ThreadSample::with_interrupt).
    pub fn set_keep_idle(&mut self, keep: bool) {
        self.engine.keep_idle = keep;
    }

    /// Takes an event. `time` is when it was logged, in nanoseconds on one clock. Events of one time keep their order.
    ///
    /// # Errors
    ///
    /// If it does not have one value for each sample type, its count of samples is negative, or its image is empty.
    /// Nothing is added then.
    #[inline]
    pub fn add<'a>(&mut self, time: u64, event: impl Into<Event<'a>>) -> Result<()> {
        self.add_event(time, event.into())
    }

    fn add_event(&mut self, time: u64, event: Event<'_>) -> Result<()> {
        event.check(self.engine.output.builder.sample_types().len())?;
        if self.queue.is_needless() {
            self.engine.apply(time, event.0);
        } else {
            self.queue.push(time, event.0);
            self.release(time);
        }
        Ok(())
    }

    /// Says that it is `time` now, although no event does. Call it before [`take`](Self::take) on a quiet machine.
    pub fn advance(&mut self, time: u64) {
        self.release(time);
        self.engine.advance(time.saturating_sub(self.queue.window));
    }

    fn release(&mut self, now: u64) {
        while let Some((time, event)) = self.queue.pop(now) {
            self.engine.apply(time, event);
        }
    }

    /// Hands over the samples that are complete. Those in the window, or that wait for a stack or a key, stay for a
    /// later profile.
    ///
    /// A file that several processes have at different addresses is one mapping of the profile, at the addresses that
    /// it has in one of them. A mapping [with a pid](crate::Mapping::with_pid) and no build id may be a JIT's, and
    /// stays where it is.
    pub fn take(&mut self) -> (RawProfile, Summary) {
        self.engine.take()
    }

    /// Ends the trace, and hands over all samples that are left. Those that still wait are marked.
    pub fn finish(mut self) -> (RawProfile, Summary) {
        self.queue.window = 0;
        self.release(u64::MAX);
        self.engine.flush();
        self.take()
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl std::fmt::Debug for SystemProfiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (processes, threads) = self.engine.machine.size();
        f.debug_struct("SystemProfiler")
            .field("processes", &processes)
            .field("threads", &threads)
            .field("waiting_bytes", &(self.queue.bytes + self.engine.waiting_bytes()))
            .finish_non_exhaustive()
    }
}
