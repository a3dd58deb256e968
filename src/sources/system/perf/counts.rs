//! Turns periods and waiting times into a profile's values.

use super::abi::flag;
use super::chain::CallChain;
use super::header::RecordingHeader;
use super::held::{Amount, HeldSample, SampleWeight};
use super::longest::LongestChains;
use crate::sources::shared::options::ImportOptions;
use crate::sources::shared::perf_chains::{ChainLimit, ChainNotes};
use crate::sources::shared::perf_events::{PerfColumns, PerfEvent};
use crate::system::clock::TimeSpan;
use crate::system::event::Event;
use crate::system::placed::SamplePlace;
use crate::system::profiler::SystemProfiler;
use crate::system::sample::{NO_ID, SampleHead};
use crate::system::tally::WholeStack;
use crate::unwind::Unwinder;
use crate::{Labels, ProfileBuilder, Result};
use std::time::Duration;

/// A recording is read once, by a program that has nothing else to do, so it gets more than a live host's default.
const MAX_TRACKING_MEMORY: usize = 1 << 30;

#[derive(Clone, Copy, Default)]
struct ColumnTotal {
    samples: u64,
    sum: u64,
}

/// What counting needs to know of an event, beside its sample types.
struct CountedEvent {
    labels: Option<Labels>,
    /// What a sample stands for if it does not say; 0 if unknown.
    period: u64,
    chain_limit: Option<(ChainLimit, usize)>,
}

pub(super) struct PerfCounts {
    pub profiler: SystemProfiler,
    pub chain_notes: ChainNotes,
    /// The sample type for the time between a thread's switch records.
    pub off_cpu_column: Option<usize>,
    columns: PerfColumns,
    events: Vec<CountedEvent>,
    longest: LongestChains,
    /// All 0 between samples.
    values: Vec<i64>,
    totals: Vec<ColumnTotal>,
}

fn clamp(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl PerfCounts {
    pub fn new(header: &RecordingHeader, options: &ImportOptions, unwinder: &Unwinder) -> Result<Self> {
        let events = header.events.iter().zip(1..).map(|(event, number)| PerfEvent {
            name: event.name.clone().unwrap_or_else(|| format!("event-{number}")),
            meaning: event.meaning,
            kind_of_core: event.kind_of_core(),
        });
        let mut columns = PerfColumns::new(&Vec::from_iter(events));
        let has_switch_records = header.events.iter().any(|event| event.is(flag::CONTEXT_SWITCH));
        let off_cpu_column = has_switch_records.then(|| columns.add("off_cpu", "nanoseconds", 0));
        let events = header.events.iter().zip(&columns.events).map(|(event, columns)| CountedEvent {
            labels: columns.label.as_ref().map(|name| Labels::new([("event", name)])),
            period: event.stated_period(),
            chain_limit: event.stated_chain_limit(),
        });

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
        Ok(Self {
            profiler,
            chain_notes: ChainNotes::default(),
            off_cpu_column,
            events: events.collect(),
            longest: LongestChains::default(),
            values: vec![0; columns.types.len()],
            totals: vec![ColumnTotal::default(); columns.types.len()],
            columns,
        })
    }

    /// What a sample of this event stands for if it does not say; 0 if unknown.
    #[inline]
    pub fn stated_period(&self, event: usize) -> u64 {
        self.events[event].period
    }

    /// Where a thread is at `time`. `may_have_ended` says whether its end may have been logged already.
    #[inline]
    pub fn locate(&mut self, time: u64, (pid, tid): (u32, u32), may_have_ended: bool) -> SamplePlace {
        let head = SampleHead { pid: Some(pid).filter(|&pid| pid != NO_ID), tid, ..SampleHead::default() };
        self.profiler.engine.locate(time, &head, may_have_ended)
    }

    /// Counts a sample, under `[truncated]` if its chain ends at a limit.
    #[inline]
    pub fn add(&mut self, place: &mut SamplePlace, chain: &CallChain, weight: SampleWeight) {
        if let Some((limit, addresses)) = weight.event.and_then(|event| self.events[event].chain_limit) {
            return self.count(place, chain, weight, (chain.walked == addresses).then_some(limit));
        }
        for whole in self.longest.observe(chain) {
            self.count_held(whole, None);
        }
        if !self.longest.may_be_cut(chain) {
            self.count(place, chain, weight, None);
        } else if let Some(cut) = self.longest.hold(HeldSample { place: place.clone(), chain: chain.clone(), weight }) {
            self.count_held(cut, Some(ChainLimit::Kernel));
        }
    }

    /// Counts the samples that are still held.
    pub fn flush(&mut self) {
        self.longest.finish().into_iter().for_each(|cut| self.count_held(cut, Some(ChainLimit::Kernel)));
    }

    fn count_held(&mut self, mut sample: HeldSample, cut_by: Option<ChainLimit>) {
        self.count(&mut sample.place, &sample.chain, sample.weight, cut_by);
    }

    #[inline]
    fn count(&mut self, place: &mut SamplePlace, chain: &CallChain, weight: SampleWeight, cut_by: Option<ChainLimit>) {
        let SampleWeight { event, amount, time } = weight;
        place.owner.labels = event.and_then(|event| self.events[event].labels.clone());
        let (count, amount, indexes) = match (amount, event.map(|event| &self.columns.events[event])) {
            (Amount::Period(period), columns) => (1, period, columns.map_or([None; 2], |its| [its.own, its.whole])),
            (Amount::OffCpu(nanoseconds), _) => (0, nanoseconds, [self.off_cpu_column, None]),
        };
        if let Some(limit) = cut_by.filter(|_| count > 0 && self.profiler.engine.tally.wants(&place.owner)) {
            self.chain_notes.add_cut(limit, chain.walked, 1);
        }
        let stack = WholeStack { truncated: chain.truncated || cut_by.is_some(), ..chain.stack() };
        self.values[0] = count;
        for index in indexes.into_iter().flatten() {
            let total = &mut self.totals[index];
            *total = ColumnTotal { samples: total.samples + 1, sum: total.sum.saturating_add(amount) };
            self.values[index] = clamp(amount);
        }
        self.profiler.engine.add_whole(place, stack, time.map(TimeSpan::at), &self.values);
        indexes.into_iter().flatten().for_each(|index| self.values[index] = 0);
    }

    /// Events share a buffer, so a loss has a weight only if the user asked for just one.
    pub fn add_lost(&mut self, time: u64, count: u64, weighed: bool) -> Result<()> {
        let mut values = vec![0; self.values.len()];
        values[0] = clamp(count);
        let only =
            self.columns.main_columns().next().filter(|&first| self.columns.main_columns().all(|other| other == first));
        if let Some(only) = only.filter(|_| weighed) {
            values[only] = clamp(count.saturating_mul(self.period_of(only)));
        }
        self.profiler.add(time, Event::lost_samples(&values))
    }

    /// Where the kernel varies the period, this is its mean so far.
    fn period_of(&self, column: usize) -> u64 {
        let event = self.columns.events.iter().position(|event| event.main() == Some(column));
        let ColumnTotal { samples, sum } = self.totals[column];
        event.map(|event| self.stated_period(event)).filter(|&stated| stated > 0).unwrap_or(sum / samples.max(1))
    }

    pub fn has_off_cpu_time(&self) -> bool {
        self.off_cpu_column.is_some_and(|column| self.totals[column].sum > 0)
    }

    /// Makes the first event that has samples the default sample type, and gives the profile its period.
    pub fn choose_default(&mut self) -> Result<()> {
        let with_values =
            self.columns.main_columns().chain(self.off_cpu_column).find(|&column| self.totals[column].sum > 0);
        let is_empty = self.totals.iter().all(|total| total.samples == 0);
        let column = with_values.or(self.columns.main_columns().next().filter(|_| is_empty)).unwrap_or(0);
        let ((name, unit), period) = (&self.columns.types[column], clamp(self.period_of(column).max(1)));
        self.profiler.set_period((name, unit), period);
        self.profiler.engine.tally.builder.set_default_sample_type(name)
    }
}
