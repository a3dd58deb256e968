//! Takes the records that add to a profile: samples, their deferred user parts, and context switches.

use super::abi::{CpuMode, flag, has, misc};
use super::attr::RecordedEvent;
use super::chain::CallChain;
use super::counts::PerfCounts;
use super::deferred::DeferredSamples;
use super::fields::FieldReader;
use super::findings::RecordingNotes;
use super::header::RecordingHeader;
use super::held::{Amount, HeldSample, SampleWeight};
use super::off_cpu::BlockedThreads;
use super::rounds::KernelRecord;
use super::sample::{RegisterSet, SampleRecord};
use super::unwinding::SampleUnwinder;
use crate::sources::shared::options::ImportOptions;
use crate::sources::shared::perf_events::EventMeaning;
use crate::system::placed::SamplePlace;
use crate::system::sample::NO_ID;
use crate::{Error, Result};
use foldhash::HashMap;

/// How many counters' last values are kept: one for each event of a group, processor and running thread.
const MAX_COUNTERS: usize = 1 << 22;

pub(super) struct Sampling {
    pub counts: PerfCounts,
    pub findings: RecordingNotes,
    chain: CallChain,
    deferred: DeferredSamples,
    blocked: BlockedThreads,
    /// The last value of each counter: by tid, or 0 where threads do not count by themselves, and then by id.
    counters: HashMap<u32, HashMap<u64, u64>>,
    counter_count: usize,
    unwinder: SampleUnwinder,
}

impl Sampling {
    pub fn new(header: &RecordingHeader, options: &ImportOptions) -> Result<Self> {
        let unwinder = options.symbolizer().unwinder();
        Ok(Self {
            counts: PerfCounts::new(header, options, &unwinder)?,
            findings: RecordingNotes::default(),
            chain: CallChain::default(),
            deferred: DeferredSamples::default(),
            blocked: BlockedThreads::default(),
            counters: HashMap::default(),
            counter_count: 0,
            unwinder: SampleUnwinder::new(unwinder, header),
        })
    }

    /// `time` is `None` for a sample that sums up the whole recording.
    #[inline]
    pub fn sample(
        &mut self,
        header: &RecordingHeader,
        record: &KernelRecord,
        sample: &SampleRecord<'_>,
        now: u64,
        time: Option<u64>,
    ) -> Result<()> {
        let event = &header.events[record.event];
        let is_off_cpu = event.meaning == EventMeaning::OffCpu;
        let mode = if is_off_cpu { CpuMode::User } else { CpuMode::of(record.head.misc) };
        self.chain.read(sample, mode, event.is(flag::PRECISE) || record.head.misc & misc::EXACT_IP != 0);
        let may_have_ended = time.is_none() || !self.chain.kernel.is_empty();
        let mut place = self.counts.locate(time.unwrap_or(now), (sample.pid, sample.tid), may_have_ended);
        self.findings.samples += 1;
        if self.counts.profiler.engine.tally.wants(&place.owner) {
            self.complete_chain(event, sample, &place);
        }

        let weight = |event, period| SampleWeight { event: Some(event), amount: Amount::Period(period), time };
        if event.meaning == EventMeaning::Switch && self.counts.off_cpu_column.is_some() && is_thread(sample.tid) {
            self.blocked.leave(HeldSample {
                place: place.clone(),
                chain: self.chain.clone(),
                weight: weight(record.event, 0),
            });
        }
        self.findings.has_switch_samples |= event.meaning == EventMeaning::Switch;
        if sample.counters.is_empty() {
            let period = sample.period.unwrap_or(self.counts.stated_period(record.event));
            self.add(&mut place, weight(record.event, period));
        }
        // As in perf, each counter of the group that has moved gets a sample.
        let thread = if event.is(flag::INHERIT) { sample.tid } else { 0 };
        for &(id, value) in &sample.counters {
            let Some(&member) = header.by_id.get(&id) else { continue };
            if let period @ 1.. = self.growth(thread, id, value)? {
                self.add(&mut place, weight(member, period));
            }
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, place: &mut SamplePlace, weight: SampleWeight) {
        match self.chain.cookie {
            None => self.counts.add(place, &self.chain, weight),
            Some(_) => self
                .deferred
                .add(HeldSample { place: place.clone(), chain: self.chain.clone(), weight }, &mut self.counts),
        }
    }

    /// By how much a counter has grown since its last sample.
    fn growth(&mut self, thread: u32, id: u64, value: u64) -> Result<u64> {
        let last = self.counters.entry(thread).or_default().insert(id, value);
        self.counter_count += usize::from(last.is_none());
        if self.counter_count > MAX_COUNTERS {
            return Err(Error::limit(format!("samples have read more than {MAX_COUNTERS} counters")));
        }
        // It is lower in a new thread that has an old one's id.
        Ok(value.checked_sub(last.unwrap_or(0)).unwrap_or(value))
    }

    /// Gives the chain the user part that the kernel did not walk, or else marks it as cut.
    #[inline]
    fn complete_chain(&mut self, event: &RecordedEvent, sample: &SampleRecord<'_>, place: &SamplePlace) {
        self.findings.foreign += u64::from(self.chain.foreign);
        let has_user_chain = event.has(has::CALLCHAIN) && !event.is(flag::EXCLUDE_CALLCHAIN_USER);
        if event.meaning == EventMeaning::OffCpu || self.chain.cookie.is_some() {
            return;
        }
        if event.has(has::STACK_USER) && (!has_user_chain || self.chain.user.len() < 2) {
            if sample.register_set == RegisterSet::None && self.chain.user.is_empty() {
                return;
            }
            let diagnostics = &mut self.counts.profiler.engine.tally.diagnostics;
            self.unwinder.unwind((event, sample), place, &mut self.chain, (&mut self.findings, diagnostics));
        } else if has_user_chain {
            self.findings.check_frame_pointers(&self.chain.user, place, &mut self.counts.chain_notes);
            self.unwinder.add_leaf_caller((event, sample), place, &mut self.chain);
        } else if !event.has(has::CALLCHAIN) {
            self.findings.without_stacks = true;
        } else if event.has(has::BRANCH_STACK) {
            (self.chain.truncated, self.findings.has_branch_stacks) = (true, true);
        }
    }

    pub fn deferred_chain(&mut self, event: &RecordedEvent, time: u64, mut body: FieldReader<'_>) -> Result<()> {
        let (thread, cookie, user) = (event.thread_of(body), body.u64()?, body.word_list()?);
        if let Some((pid, tid)) = thread {
            let place = self.counts.locate(time, (pid, tid), true);
            let start = smallvec::SmallVec::<[u64; 4]>::from_iter(user.words().take(4));
            self.findings.check_frame_pointers(&start, &place, &mut self.counts.chain_notes);
            self.deferred.join(tid, (cookie, user), &place.images, &mut self.counts);
        }
        Ok(())
    }

    pub fn switch(&mut self, event: &RecordedEvent, flags: u16, time: u64, body: FieldReader<'_>) {
        let thread = event.thread_of(body).filter(|&(_, tid)| is_thread(tid) && self.counts.off_cpu_column.is_some());
        let Some((pid, tid)) = thread else { return };
        if flags & misc::SWITCH_OUT == 0 {
            self.blocked.wake(tid, time).into_iter().for_each(|wait| self.deferred.add(wait, &mut self.counts));
        } else if flags & misc::SWITCH_OUT_PREEMPT != 0 {
            self.blocked.forget(tid);
        } else {
            let place = self.counts.locate(time, (pid, tid), true);
            let has_ended = !self.counts.profiler.engine.machine.is_running(tid);
            let weight = SampleWeight { event: None, amount: Amount::OffCpu(0), time: None };
            self.blocked.block(tid, time, has_ended, || HeldSample { place, chain: CallChain::default(), weight });
        }
    }

    /// For a thread that ends, or an id that a new thread takes.
    pub fn end_thread(&mut self, tid: u32) {
        self.deferred.end_thread(tid, &mut self.counts);
        self.blocked.forget(tid);
    }

    /// A new thread's counters start from 0. An old one's may still be read after its end is logged.
    pub fn begin_thread(&mut self, tid: u32) {
        self.end_thread(tid);
        self.counter_count -= self.counters.remove(&tid).map_or(0, |counters| counters.len());
    }

    pub fn finish(&mut self, now: u64) {
        self.blocked.wake_all(now).into_iter().for_each(|wait| self.deferred.add(wait, &mut self.counts));
        self.deferred.end_all(&mut self.counts);
        self.counts.flush();
        self.findings.unjoined = self.deferred.unjoined;
        self.findings.waits_without_stack = self.blocked.without_stack;
        self.findings.unmeasured_waits = self.blocked.unmeasured;
        self.findings.has_off_cpu_time = self.counts.has_off_cpu_time();
    }
}

/// Thread 0 is every processor's idle loop.
fn is_thread(tid: u32) -> bool {
    tid != 0 && tid != NO_ID
}
