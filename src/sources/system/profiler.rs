//! The profiler's settings and its entry points.

use super::engine::Engine;
use super::event::Event;
use super::order::EventWindow;
use super::owner::LabelChoice;
use super::summary::Summary;
use crate::{Error, ProfileBuilder, RawProfile, Result};
use std::time::{Duration, SystemTime};

const DEFAULT_WINDOW: Duration = Duration::from_secs(1);
const DEFAULT_MAX_STACK_DELAY: Duration = Duration::from_secs(5);
const DEFAULT_MAX_WAITING: usize = 256 << 20;
const DEFAULT_MAX_TRACKING: usize = 256 << 20;

/// Turns a machine's events into profiles with the labels `pid`, `tid`, `process` and `thread`.
///
/// Every sample comes out in exactly one profile, or is counted in its [`Summary`] as idle or not selected. Settings
/// other than the time, the clock and the period are meant to be made before the first event.
pub struct SystemProfiler {
    queue: EventWindow,
    pub(super) engine: Engine,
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
        let mut profiler = Self { queue: EventWindow::default(), engine: Engine::new(builder) };
        profiler.set_window(DEFAULT_WINDOW);
        profiler.set_max_stack_delay(DEFAULT_MAX_STACK_DELAY);
        profiler.set_max_waiting_memory(DEFAULT_MAX_WAITING);
        profiler.set_max_tracking_memory(DEFAULT_MAX_TRACKING);
        Ok(profiler)
    }

    /// As [`ProfileBuilder::set_period`], for a trace that states its period in an event.
    pub fn set_period(&mut self, period_type: (&str, &str), period: i64) {
        self.engine.tally.builder.set_period(period_type, period);
    }

    /// Gives the span of the next profile taken, as [`ProfileBuilder::set_time`] does. Without it, a profile's span
    /// goes from its first sample to its last, those that are idle or not selected included.
    pub fn set_time(&mut self, start: SystemTime, duration: Duration) {
        self.engine.tally.builder.set_time(start, duration);
    }

    /// Says that the events' clock read `event_time` at the time `wall`. That dates the profiles' spans and their
    /// samples' times. Without it, the newest event is taken to be of the moment when the first profile is taken.
    pub fn set_clock(&mut self, event_time: u64, wall: SystemTime) {
        self.engine.tally.clock.set(event_time, wall);
    }

    /// Keeps the time of each sample, as [`Sample::time`](crate::Sample::time) does. By default only sums are kept.
    pub fn set_timeline(&mut self, keep: bool) {
        self.engine.tally.timeline = keep;
    }

    /// Chooses the labels that samples get, from `pid`, `tid`, `process`, `thread` and `interrupt`. The default is all
    /// five. With only `process`, all processes of one name add up. A sample's own labels always stay.
    ///
    /// # Errors
    ///
    /// If a key is none of the five.
    pub fn set_labels<'a>(&mut self, keys: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.engine.tally.label_sets.choose(LabelChoice::of(keys)?);
        Ok(())
    }

    /// Chooses the unwinder for [stack copies](super::ThreadSample::with_stack_copy). The default is
    /// [`Unwinder::new`](crate::unwind::Unwinder::new).
    #[cfg(feature = "unwind")]
    pub fn set_unwinder(&mut self, unwinder: crate::unwind::Unwinder) {
        self.engine.unwinder = Some(unwinder);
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

    /// Limits the memory of what is known of processes, threads and images, and of the summary. Past it, those that
    /// have ended are forgotten first, and then those that have been quiet longest. Their later samples keep their ids
    /// and addresses, and the profile gets a [note](crate::Diagnostics::notes). The default is 256 MiB.
    pub fn set_max_tracking_memory(&mut self, bytes: usize) {
        self.engine.machine.set_max_memory(bytes / 8 * 7);
        self.engine.tally.set_max_memory(bytes / 8);
    }

    /// Puts only the processes with these ids into profiles. The summary still counts all.
    pub fn set_pids(&mut self, pids: impl IntoIterator<Item = u32>) {
        self.engine.tally.selected = Some(pids.into_iter().collect());
    }

    /// Names the processes that never run in user mode, so that their kernel stacks are whole: 0 and 4 on Windows.
    pub fn set_kernel_pids(&mut self, pids: impl IntoIterator<Item = u32>) {
        self.engine.kernel_pids = pids.into_iter().collect();
    }

    /// Gives the lowest kernel address. The default, 2<sup>63</sup>, suits 64-bit Windows and Linux.
    pub fn set_kernel_start(&mut self, address: u64) {
        self.engine.tally.kernel_start = address;
    }

    /// Keeps the samples of thread 0 in the profile. By default they are only counted, unless they are
    /// [in an interrupt](super::ThreadSample::with_interrupt).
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
        event.check(self.engine.tally.builder.sample_types().len())?;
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
        self.engine.take(self.queue.newest)
    }

    /// Ends the trace, and hands over all samples that are left. Those that still wait are marked.
    pub fn finish(mut self) -> (RawProfile, Summary) {
        self.queue.window = 0;
        self.release(0);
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
