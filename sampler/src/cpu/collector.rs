//! Moves what the handlers have left into a builder.

use super::handler::{self, Event, MAX_DEPTH, Shared, Taken};
use super::options::CpuOptions;
use super::tables::Tables;
use super::threads::{Threads, Whereabouts};
use crate::linux::clock_nanos;
use pprof_deck::{AddressSpace, Labels, ProfileBuilder, RawProfile, Sample};
use std::sync::atomic::Ordering;
use std::time::Duration;

/// After so many second walks in a row that mend nothing, stacks are copied only once for each look for threads.
const MAX_FUTILE_WALKS: u32 = 8;

pub(super) struct Collector {
    pub threads: Threads,
    pub tables: Tables,
    builder: ProfileBuilder,
    period: u64,
    wall_clock: bool,
    /// For the second walk of a stack that was cut.
    addresses: Vec<u64>,
    futile_walks: u32,
    has_lost_signal: bool,
    /// The CPU time of the last two looks at threads and libraries.
    costs_of_looks: [u64; 2],
}

impl Collector {
    pub fn new(options: &CpuOptions, threads: Threads, tables: Tables) -> Self {
        let (builder, period, wall_clock) = (options.builder(), options.period_nanos(), options.wall_clock);
        Self {
            threads,
            tables,
            builder,
            period,
            wall_clock,
            addresses: Vec::new(),
            futile_walks: 0,
            has_lost_signal: false,
            costs_of_looks: [0; 2],
        }
    }

    /// The cheaper of the last two looks, since one that compiled a library says nothing of the next. Adding samples is
    /// left out: a longer pause would not make it cheaper.
    pub fn cost_of_look(&self) -> Duration {
        Duration::from_nanos(self.costs_of_looks[0].min(self.costs_of_looks[1]))
    }

    /// Returns whether there were new threads, if it was to look for them.
    pub fn collect(&mut self, shared: &Shared, with_threads: bool) -> bool {
        let own_time = || with_threads.then(|| clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID)).flatten();
        let began = own_time();
        let has_new_threads = with_threads && self.threads.look_for_new();
        // The libraries are looked at after the samples were taken, so those of a new one find its rules.
        let published: Vec<_> = shared.slots.published().collect();
        // SAFETY: a published slot has an event, and is ours until it is released.
        let event = |index| unsafe { &(*shared.slots.at(index)).event };
        let was_cut =
            published.iter().any(|&index| matches!(event(index), Event::Sample(taken) if taken.copy.is_some()));
        self.tables.refresh(shared, was_cut);
        if let Some((began, ended)) = began.zip(own_time()) {
            self.costs_of_looks = [ended.saturating_sub(began), self.costs_of_looks[0]];
        }

        let mut exits = Vec::new();
        for index in published {
            // SAFETY: as above. The event is moved out once.
            let (event, addresses) = unsafe { (std::ptr::read(event(index)), &(*shared.slots.at(index)).addresses) };
            match event {
                Event::Sample(taken) => self.add_sample(shared, taken, addresses),
                Event::Exit { tid, cpu_nanos } => exits.push((tid, cpu_nanos)),
            }
            shared.slots.release(index);
        }
        shared.slots.rewind();
        shared.copies.rewind();
        shared.wants_copies.store(with_threads || self.futile_walks < MAX_FUTILE_WALKS, Ordering::Release);
        for (tid, cpu_nanos) in exits.into_iter().filter(|_| !self.wall_clock) {
            if let Some(thread) = self.threads.get(tid).filter(|thread| thread.latest.is_some()) {
                let values = thread.credit_until(cpu_nanos, self.period);
                thread.latest.iter().for_each(|latest| add(&mut self.builder, &shared.space, latest, values));
            }
        }
        self.threads.forget_ended();
        has_new_threads
    }

    fn add_sample(&mut self, shared: &Shared, taken: Taken, addresses: &[u64]) {
        let depth_by_copy = taken.copy.and_then(|index| {
            // SAFETY: the handler has filled this slot, and handed it over with the sample.
            let copy = unsafe { &*shared.copies.at(index) };
            self.addresses.resize(MAX_DEPTH, 0);
            let depth = self.tables.walk_whole(&shared.space, copy, &mut self.addresses);
            shared.copies.release(index);
            self.futile_walks = if depth.is_some() { 0 } else { self.futile_walks.saturating_add(1) };
            depth
        });
        let Some(thread) = self.threads.get(taken.tid) else { return };
        let Taken { thread_name: name, scope, epoch, time, .. } = taken;
        let (mut kept, labels) = match thread.latest.take() {
            Some(last) if last.name == name && last.scope.is_same(&scope) => (last.addresses, last.labels),
            last => (last.map(|last| last.addresses).unwrap_or_default(), labels_of(taken.tid, &name, scope.labels())),
        };
        kept.clear();
        kept.extend_from_slice(depth_by_copy.map_or(&addresses[..taken.depth], |depth| &self.addresses[..depth]));
        let is_whole = taken.is_whole || depth_by_copy.is_some();
        let latest = Whereabouts { addresses: kept, is_whole, epoch, time, name, scope, labels };
        add(&mut self.builder, &shared.space, &latest, thread.credit_expiries(taken.expiries, self.period));
        thread.latest = Some(latest);
    }

    pub fn take(&mut self, shared: &Shared) -> RawProfile {
        self.collect(shared, true);
        let lost = self.threads.take_lost(shared.has_overflowed.swap(false, Ordering::Acquire));
        if lost > 0 {
            let count = lost.div_ceil(self.period);
            _ = self.builder.add(Sample::lost(count, &[count as i64, lost as i64]));
        }
        if !self.has_lost_signal && !handler::is_installed() {
            self.has_lost_signal = true;
            self.builder.add_comment("something else took over SIGPROF, so samples were lost");
        }
        self.builder.take()
    }
}

/// A scope's labels win over the thread's.
fn labels_of(tid: libc::pid_t, name: &[u8; 16], scope: Option<&Labels>) -> Labels {
    let mut labels = scope.cloned().unwrap_or_default();
    if labels.get("thread").is_none() {
        labels = labels.with_text("thread", name.split(|&byte| byte == 0).next().unwrap_or_default());
    }
    if labels.get("tid").is_none() { labels.with_number("tid", tid.into(), "") } else { labels }
}

fn add(builder: &mut ProfileBuilder, space: &AddressSpace, taken: &Whereabouts, values: [i64; 2]) {
    // A timer's first signal may stand for next to no time.
    if values[1] > 1 {
        let sample = Sample::new(space, &taken.addresses, &values).labels(&taken.labels).epoch(taken.epoch);
        let sample = sample.time(taken.time).link(taken.scope.link());
        // It fails only for another number of values.
        _ = builder.add(if taken.is_whole { sample } else { sample.truncated() });
    }
}
