//! Hands time to profilers, each in whole periods of its own.

use super::kernel::ThreadId;
use super::random::Random;
use std::collections::HashMap;
use std::ops::Range;

/// Why some time has no stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Loss {
    SignalBlocked,
    SignalTaken,
    NotYetFound,
    NoTimer,
    BetweenTicks,
    InKernel,
    BufferFull,
    NoAnswer,
}

impl Loss {
    /// For the label `reason`.
    pub fn text(self) -> &'static str {
        match self {
            Self::SignalBlocked => "the thread blocked SIGPROF",
            Self::SignalTaken => "something else took over SIGPROF",
            Self::NotYetFound => "a new thread ran before it had a timer",
            Self::NoTimer => "the system had no timer left",
            Self::BetweenTicks => "it ran between the kernel's ticks",
            Self::InKernel => "it ran in the kernel, between ticks",
            Self::BufferFull => "samples came faster than they were collected",
            Self::NoAnswer => "the thread did not handle the signal in time",
        }
    }
}

/// Some of a thread's time.
#[derive(Clone, Debug)]
pub(crate) struct Credit {
    /// `None` for threads that were never seen.
    pub thread: Option<ThreadId>,
    /// Where it lies on the thread's [`Tally`].
    pub span: Range<u64>,
    /// `None` if it goes to a stack.
    pub loss: Option<Loss>,
}

/// The running sum of the time that has been handed out for one thread. It starts at a random number.
pub(super) struct Tally {
    thread: Option<ThreadId>,
    sum: u64,
}

impl Tally {
    pub fn new(thread: Option<ThreadId>, random: &mut Random) -> Self {
        Self { thread, sum: random.up_to(1 << 56) }
    }

    /// The next `nanos`, without handing them out.
    pub fn peek(&self, nanos: u64, loss: Option<Loss>) -> Credit {
        Credit { thread: self.thread, span: self.sum..self.sum + nanos, loss }
    }

    pub fn credit(&mut self, nanos: u64, loss: Option<Loss>) -> Credit {
        let credit = self.peek(nanos, loss);
        self.sum = credit.span.end;
        credit
    }
}

/// The periods by which a profile falls short of the process's clock.
pub(crate) struct Shortfall {
    /// As many as threads may have used before they had a timer.
    pub of_new_threads: u64,
    pub rest: u64,
}

/// What one profiler has been given.
///
/// A credit counts once for each multiple of the profiler's period in its span. With a period of 10, the spans 7..13,
/// 13..19 and 19..25 count 1, 0 and 1. Since a tally starts at random, a span of 6 counts 0.6 on average, wherever it
/// lies; and over many spans a thread's total is right to within one period.
pub(crate) struct Ledger {
    period: u64,
    /// Since the last [`close`](Self::close).
    given: u64,
    /// What new threads may have used since then, with neither a sample nor a credit for it.
    possibly_missed: u64,
    /// The process's CPU time at the last `close`.
    process_cpu: u64,
    /// For some threads, the point of their tally up to which this profiler takes nothing more.
    written_off: HashMap<ThreadId, u64>,
}

impl Ledger {
    pub fn new(period: u64, process_cpu: u64) -> Self {
        Self { period, given: 0, possibly_missed: 0, process_cpu, written_off: HashMap::new() }
    }

    pub fn period(&self) -> u64 {
        self.period
    }

    /// The periods that a credit is worth to this profiler.
    pub fn count(&mut self, credit: &Credit) -> u64 {
        let written_off = credit.thread.and_then(|thread| self.written_off.get(&thread));
        let start = written_off.filter(|end| (credit.span.start..=credit.span.end).contains(end));
        let count = credit.span.end / self.period - start.unwrap_or(&credit.span.start) / self.period;
        self.given += count * self.period;
        count
    }

    /// Says that this time is settled for this profiler, although it will be handed out later. It replaces the last
    /// such list.
    pub fn write_off(&mut self, credits: &[Credit]) {
        self.written_off = credits.iter().filter_map(|credit| Some((credit.thread?, credit.span.end))).collect();
    }

    /// Says that threads without a timer may have used up to `nanos` that no credit stands for.
    pub fn suspect_new_threads(&mut self, nanos: u64) {
        self.possibly_missed += nanos;
    }

    /// Ends a profile of CPU time. A shortfall that chance explains is none.
    pub fn close(&mut self, process_cpu: u64, tick: u64) -> Shortfall {
        let used = process_cpu.saturating_sub(std::mem::replace(&mut self.process_cpu, process_cpu));
        let missing = used.saturating_sub(std::mem::take(&mut self.given));
        // The variance of a count of samples is at most about the count.
        let sample = self.period.max(tick) as f64;
        let by_chance = 2.0 * (used as f64 * sample).sqrt() + sample;
        let periods = if missing as f64 > by_chance { missing / self.period } else { 0 };
        let of_new_threads = periods.min(std::mem::take(&mut self.possibly_missed) / self.period);
        Shortfall { of_new_threads, rest: periods - of_new_threads }
    }
}
