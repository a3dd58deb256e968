//! Turns periods and waiting times into a profile's values.

use super::chain::CallChain;
use super::columns::Columns;
use super::header::RecordingHeader;
use crate::sources::shared::options::ImportOptions;
use crate::system::clock::TimeSpan;
use crate::system::event::Event;
use crate::system::placed::SamplePlace;
use crate::system::profiler::SystemProfiler;
use crate::system::sample::{NO_ID, SampleHead};
use crate::unwind::Unwinder;
use crate::{ProfileBuilder, Result};
use std::time::Duration;

/// A recording is read once, by a program that has nothing else to do, so it gets more than a live host's default.
const MAX_TRACKING_MEMORY: usize = 1 << 30;

/// What a sample adds.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    /// One sample, with this period of its event.
    Period(u64),
    /// No sample, and this many nanoseconds of off-CPU time.
    OffCpu(u64),
}

/// A sample without its stack.
#[derive(Clone, Copy)]
pub(super) struct SampleWeight {
    /// The index of its event; `None` for off-CPU time that has no sample.
    pub event: Option<usize>,
    pub amount: Amount,
    pub time: Option<u64>,
}

/// A sample that waits for a later record.
#[derive(Clone)]
pub(super) struct HeldSample {
    pub place: SamplePlace,
    pub chain: CallChain,
    pub weight: SampleWeight,
}

impl HeldSample {
    /// With its entry in a table that may be half empty.
    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>() + 64 + 8 * (self.chain.kernel.len() + self.chain.user.len())
    }
}

#[derive(Clone, Copy, Default)]
struct ColumnTotal {
    samples: u64,
    sum: u64,
}

pub(super) struct PerfCounts {
    pub profiler: SystemProfiler,
    pub columns: Columns,
    /// All 0 between samples.
    values: Vec<i64>,
    totals: Vec<ColumnTotal>,
}

fn clamp(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl PerfCounts {
    pub fn new(header: &RecordingHeader, options: &ImportOptions, unwinder: &Unwinder) -> Result<Self> {
        let columns = Columns::new(&header.events);
        let mut builder = ProfileBuilder::new(columns.types.iter().map(|(name, unit)| (name.as_str(), *unit)))?;
        builder.set_max_memory(options.max_memory.unwrap_or(usize::MAX));
        let mut profiler = SystemProfiler::new(builder)?;
        profiler.set_window(Duration::ZERO);
        profiler.set_max_tracking_memory(MAX_TRACKING_MEMORY);
        // Each record says whether it is the kernel's.
        profiler.set_kernel_start(u64::MAX);
        // It does no unwinding itself, but reports the files that had no rules.
        profiler.set_unwinder(unwinder.clone());
        if let Some(pids) = &options.pids {
            profiler.set_pids(pids.iter().copied());
        }
        let len = columns.types.len();
        Ok(Self { profiler, columns, values: vec![0; len], totals: vec![ColumnTotal::default(); len] })
    }

    /// Where a thread is at `time`. `tail` says whether it may have ended already.
    #[inline]
    pub fn locate(&mut self, time: u64, (pid, tid): (u32, u32), tail: bool) -> SamplePlace {
        let head = SampleHead { pid: Some(pid).filter(|&pid| pid != NO_ID), tid, ..SampleHead::default() };
        self.profiler.engine.locate(time, &head, tail)
    }

    #[inline]
    pub fn add(
        &mut self,
        place: &mut SamplePlace,
        chain: &CallChain,
        SampleWeight { event, amount, time }: SampleWeight,
    ) {
        let event = event.map(|index| &self.columns.events[index]);
        place.owner.labels = event.and_then(|event| event.labels.clone());
        let (count, amount, indexes) = match amount {
            Amount::Period(period) => (1, period, event.map_or([None; 2], |event| [event.own, event.all_cores])),
            Amount::OffCpu(nanoseconds) => (0, nanoseconds, [self.columns.off_cpu, None]),
        };
        self.values[0] = count;
        for index in indexes.into_iter().flatten() {
            let total = &mut self.totals[index];
            *total = ColumnTotal { samples: total.samples + 1, sum: total.sum.saturating_add(amount) };
            self.values[index] = clamp(amount);
        }
        self.profiler.engine.add_whole(place, chain.stack(), time.map(TimeSpan::at), &self.values);
        indexes.into_iter().flatten().for_each(|index| self.values[index] = 0);
    }

    /// Events share a buffer, so a loss has a weight only if the user asked for just one.
    pub fn add_lost(&mut self, time: u64, count: u64, weighed: bool) -> Result<()> {
        let mut values = vec![0; self.values.len()];
        values[0] = clamp(count);
        let only = self.main_columns().next().filter(|&first| self.main_columns().all(|other| other == first));
        if let Some(only) = only.filter(|_| weighed) {
            values[only] = clamp(count.saturating_mul(self.period_of(only)));
        }
        self.profiler.add(time, Event::lost_samples(&values))
    }

    /// For each event, the sample type that has all that the user meant by it.
    fn main_columns(&self) -> impl Iterator<Item = usize> {
        self.columns.events.iter().filter_map(|event| event.all_cores.or(event.own))
    }

    /// Where the kernel varies the period, this is its mean so far.
    fn period_of(&self, column: usize) -> u64 {
        let event = self.columns.events.iter().find(|event| event.all_cores.or(event.own) == Some(column));
        let ColumnTotal { samples, sum } = self.totals[column];
        event.map(|event| event.period).filter(|&stated| stated > 0).unwrap_or(sum / samples.max(1))
    }

    pub fn has_off_cpu_time(&self) -> bool {
        self.columns.off_cpu.is_some_and(|column| self.totals[column].sum > 0)
    }

    /// Makes the first event that has samples the default sample type, and gives the profile its period.
    pub fn choose_default(&mut self) -> Result<()> {
        let with_values = self.main_columns().chain(self.columns.off_cpu).find(|&column| self.totals[column].sum > 0);
        let is_empty = self.totals.iter().all(|total| total.samples == 0);
        let column = with_values.or(self.main_columns().next().filter(|_| is_empty)).unwrap_or(0);
        let ((name, unit), period) = (&self.columns.types[column], clamp(self.period_of(column).max(1)));
        self.profiler.set_period((name, unit), period);
        self.profiler.engine.tally.builder.set_default_sample_type(name)
    }
}
