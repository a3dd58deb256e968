//! Takes events in the order of time, and joins each sample with its stack and its owner.
//!
//! A sample takes up to four steps, and skips those that it does not need:
//!
//! 1. It *waits* for the parts of its stack, which ETW logs later ([`WaitingSamples`]).
//! 2. It is *placed*: it gets the process, thread and images that the [`Machine`] had at the sample's time.
//! 3. It is *parked* while a stack key is undefined, or its process has no name ([`StackKeys`]).
//! 4. It is counted ([`SampleTally`]).

use super::clock::TimeSpan;
use super::event::EventKind;
use super::keys::{ParkedGroup, StackKeys};
use super::lives::EventMoment;
use super::machine::Machine;
use super::placed::{MAX_EVENT_FRAMES, PlacedSample, SamplePlace, StackPiece};
use super::sample::{GivenStack, PartContent, SampleHead, StackPart, ThreadSample};
use super::summary::Summary;
use super::tally::{SampleTally, WholeStack};
use super::waiting::{WaitingSample, WaitingSamples};
use crate::{Counter, ProfileBuilder, RawProfile};
use smallvec::SmallVec;

/// For how long at least the machine remembers what has ended.
const MIN_REMEMBERED_NANOS: u64 = 1_000_000_000;
/// A sample with this many parts waits for no more. ETW splits a deep kernel stack into a few.
const MAX_PARTS: usize = 64;

pub(super) struct Engine {
    pub machine: Machine,
    pub tally: SampleTally,
    waiting: WaitingSamples,
    keys: StackKeys,
    /// The newest time, and the number of events so far.
    now: EventMoment,
    last_loss: EventMoment,
    pub max_stack_delay: u64,
    pub max_waiting: usize,
    pub max_parked: usize,
    pub kernel_pids: Vec<u32>,
    pub keep_idle: bool,
    #[cfg(feature = "unwind")]
    pub unwinder: Option<crate::unwind::Unwinder>,
}

impl Engine {
    pub fn new(builder: ProfileBuilder) -> Self {
        Self {
            machine: Machine::new(),
            tally: SampleTally::new(builder),
            waiting: WaitingSamples::default(),
            keys: StackKeys::default(),
            now: EventMoment::default(),
            last_loss: EventMoment::default(),
            max_stack_delay: 0,
            max_waiting: 0,
            max_parked: 0,
            kernel_pids: Vec::new(),
            keep_idle: false,
            #[cfg(feature = "unwind")]
            unwinder: None,
        }
    }

    /// Says that the trace lacks events, perhaps without saying where. Call it before the first event.
    #[cfg(feature = "etl")]
    pub fn expect_losses(&mut self) {
        self.keys.note_loss();
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting.bytes + self.keys.bytes
    }

    /// Moves on to an event's time. Also says whether the event is late.
    #[inline]
    fn next_moment(&mut self, time: u64) -> (EventMoment, bool) {
        let late = time < self.now.0;
        self.tally.diagnostics.add(Counter::LateEvent, late.into());
        self.advance(time);
        self.machine.keep_within_limit();
        self.now.1 += 1;
        (EventMoment(time, self.now.1), late)
    }

    pub fn apply(&mut self, time: u64, event: EventKind<'_>) {
        let (at, late) = self.next_moment(time);
        match event {
            EventKind::MachineChange(change) => self.machine.apply(at, change, self.tally.kernel_start, late),
            EventKind::Sample(sample) => self.sample(at, sample),
            EventKind::Stack(part) => self.stack(part),
            EventKind::Key(number, pcs) => {
                let Some(&root) = pcs.last() else { return };
                let groups = self.keys.define(root >= self.tally.kernel_start, number, &pcs);
                for (sample, times, values) in groups.iter().flat_map(ParkedGroup::entries) {
                    self.count_or_park(sample, Some(times), values);
                }
            }
            EventKind::LostSamples(values) => self.tally.add_lost(time, &values),
            EventKind::LostEvents(0) => {}
            EventKind::LostEvents(count) => {
                self.tally.diagnostics.add(Counter::LostEvent, count);
                self.last_loss = self.now;
                self.keys.note_loss();
            }
        }
        self.evict(0, self.max_waiting);
    }

    pub fn advance(&mut self, time: u64) {
        if time > self.now.0 {
            self.now.0 = time;
            self.evict(time.saturating_sub(self.max_stack_delay), self.max_waiting);
            self.machine.forget_before(time.saturating_sub(self.max_stack_delay.max(MIN_REMEMBERED_NANOS)));
        }
    }

    pub fn flush(&mut self) {
        self.evict(0, 0);
        self.unpark(0);
    }

    /// `newest` is the latest time of the events that are still in the window.
    pub fn take(&mut self, newest: u64) -> (RawProfile, Summary) {
        if let Some(group) = self.keys.remove_unnamed() {
            self.count_group(&group);
        }
        let newest = Some(newest.max(self.now.0)).filter(|&newest| newest > 0 || self.now.1 > 0);
        #[cfg(feature = "unwind")]
        let unwinder = self.unwinder.as_ref().filter(|_| self.tally.diagnostics.count(Counter::NoUnwindRules) > 0);
        let (mut raw, summary) = self.tally.take(newest, newest.map(|_| self.now.0).filter(|&done| done > 0));
        if let count @ 1.. = std::mem::take(&mut self.machine.forgotten) {
            raw.add_note(format!("running processes and threads that were forgotten for lack of memory: {count}"));
        }
        #[cfg(feature = "unwind")]
        for note in unwinder.iter().flat_map(|unwinder| unwinder.notes()) {
            raw.add_note(note);
        }
        (raw, summary)
    }

    fn count_group(&mut self, group: &ParkedGroup) {
        group.entries().for_each(|(sample, times, values)| self.tally.add_placed(sample, Some(times), values));
    }

    #[inline]
    fn evict(&mut self, deadline: u64, max_bytes: usize) {
        while let Some(sample) = self.waiting.remove_overdue(deadline, max_bytes) {
            self.place(sample);
        }
    }

    fn unpark(&mut self, max_bytes: usize) {
        while let Some(group) = self.keys.remove_excess(max_bytes) {
            self.count_group(&group);
        }
    }

    fn sample(&mut self, at: EventMoment, ThreadSample { head, values, stack }: ThreadSample<'_>) {
        if head.tid == 0 && head.interrupt.is_none() && !self.keep_idle {
            return self.tally.add_idle(at.0, &values);
        }
        let waiting = |head, parts, whole| WaitingSample { head, at, values: values[..].into(), parts, whole };
        let Some(stack) = stack else {
            if let Some(pid) = head.pid {
                self.machine.learn(pid, head.tid, at, head.ip >= self.tally.kernel_start);
            }
            return self.waiting.insert(waiting(head, SmallVec::new(), false));
        };
        #[cfg(feature = "unwind")]
        let (head, stack) = self.unwind(head, stack, at, &values);
        if head.pid.is_none() && self.machine.owner(head.tid, at).is_none() {
            return self.waiting.insert(waiting(SampleHead { given: true, ..head }, given_parts(&stack), true));
        }
        let place = self.machine.locate(&head, at, !stack.kernel.is_empty() || head.ip >= self.tally.kernel_start);
        let (SampleHead { ip, link, truncated, .. }, times) = (head, Some(TimeSpan::at(at.0)));
        if stack.frames.is_some() || stack.kernel.is_empty() && stack.user.is_empty() {
            let parts = given_parts(&stack);
            self.count_or_park(
                &PlacedSample { place, ip, parts, link, whole: true, given: true, truncated },
                times,
                &values,
            );
        } else {
            let stack = WholeStack { kernel: &stack.kernel, user: &stack.user, truncated, link };
            self.add_whole(&place, stack, times, &values);
        }
    }

    /// Turns a stack copy into the stack's user part.
    #[cfg(feature = "unwind")]
    #[inline]
    fn unwind<'a>(
        &mut self,
        mut head: SampleHead,
        mut stack: GivenStack<'a>,
        at: EventMoment,
        values: &[i64],
    ) -> (SampleHead, GivenStack<'a>) {
        let Some(copy) = stack.copy.take() else { return (head, stack) };
        let place = self.machine.locate(&head, at, !stack.kernel.is_empty() || head.ip >= self.tally.kernel_start);
        if self.tally.wants(&place.owner) {
            let mut user = Vec::with_capacity(64);
            let end = copy.unwind(self.unwinder.get_or_insert_default(), &place, &mut user);
            head.truncated |= super::copy::count_cut(end, super::tally::samples(values), &mut self.tally.diagnostics);
            stack.user = user.into();
        }
        (head, stack)
    }

    /// Where a thread is at `time`, for a source that makes the stack itself and then calls [`Self::add_whole`].
    #[cfg(feature = "perf")]
    #[inline]
    pub fn locate(&mut self, time: u64, head: &SampleHead, may_have_ended: bool) -> SamplePlace {
        let (at, _) = self.next_moment(time);
        self.machine.locate(head, at, may_have_ended)
    }

    /// Counts a sample, which may be from any earlier time, or without `times` from none.
    #[inline]
    pub fn add_whole(&mut self, place: &SamplePlace, stack: WholeStack<'_>, times: Option<TimeSpan>, values: &[i64]) {
        let WholeStack { kernel, user, truncated, link } = stack;
        if place.owner.is_unnamed() || kernel.is_empty() && user.is_empty() {
            let (place, parts) = (place.clone(), parts(kernel, user));
            self.count_or_park(
                &PlacedSample { place, ip: 0, parts, link, whole: true, given: true, truncated },
                times,
                values,
            );
        } else {
            self.tally.add_whole(place, stack, times, values);
        }
    }

    fn stack(&mut self, StackPart { pid, tid, cpu, sample_time, content }: StackPart<'_>) {
        let kernel_start = self.tally.kernel_start;
        let (starts_in_kernel, ends_in_kernel) = match &content {
            PartContent::Key { kernel, .. } => (*kernel, *kernel),
            PartContent::Pcs(pcs) => match (pcs.first(), pcs.last()) {
                (Some(&leaf), Some(&root)) => (leaf >= kernel_start, leaf >= kernel_start && root >= kernel_start),
                _ => return,
            },
        };
        let named = self.waiting.remove_named(tid, sample_time, cpu);
        let at = named.as_ref().map_or(EventMoment(sample_time, self.now.1), |sample| sample.at);
        if let Some(pid) = pid {
            self.machine.learn(pid, tid, at, named.as_ref().is_none_or(|sample| sample.head.ip >= kernel_start));
        }
        // Most parts are for other kinds of event, so they are copied only when a sample wants them.
        let mut copy = None;
        let mut append_to = |sample: &mut WaitingSample, engine: &mut Self| {
            let new = copy.get_or_insert_with(|| match &content {
                PartContent::Key { kernel, key } => SmallVec::from_iter([engine.keys.part(*kernel, *key)]),
                PartContent::Pcs(pcs) => {
                    let depth = if ends_in_kernel { pcs.len() } else { engine.tally.kernel_depth(pcs) };
                    let mut pieces = parts(&pcs[..depth], &pcs[depth..]);
                    if let Some(StackPiece::Pcs { fills_event, .. }) = pieces.last_mut() {
                        *fills_event = pcs.len() == MAX_EVENT_FRAMES;
                    }
                    pieces
                }
            });
            sample.parts.extend(new.iter().cloned());
        };

        if !starts_in_kernel {
            let span = self.machine.span(tid, at);
            while let Some(mut earlier) = self.waiting.remove_kernel_only(tid, &span) {
                if earlier.at > self.last_loss && earlier.head.pid.zip(pid).is_none_or(|(own, named)| own == named) {
                    append_to(&mut earlier, self);
                    earlier.whole = true;
                }
                self.place(earlier);
            }
        }
        let Some(mut sample) = named else { return };
        append_to(&mut sample, self);
        sample.head.pid = pid.or(sample.head.pid);
        let owner = sample.head.pid.or_else(|| self.machine.owner(tid, at));
        sample.whole = !ends_in_kernel || owner.is_some_and(|pid| self.kernel_pids.contains(&pid));
        match sample.whole && owner.is_some() || sample.parts.len() >= MAX_PARTS {
            true => self.place(sample),
            false => self.waiting.insert(sample),
        }
    }

    /// Ends a sample's wait for its stack and its owner.
    fn place(&mut self, WaitingSample { head, at, values, parts, whole }: WaitingSample) {
        let SampleHead { ip, link, given, truncated, .. } = head;
        let place = self.machine.locate(&head, at, ip >= self.tally.kernel_start);
        let sample = PlacedSample { place, ip, parts, link, whole, given, truncated };
        self.count_or_park(&sample, Some(TimeSpan::at(at.0)), &values);
    }

    /// Counts a sample, or parks it if a key or its process's name may still come.
    fn count_or_park(&mut self, sample: &PlacedSample, times: Option<TimeSpan>, values: &[i64]) {
        match StackKeys::group_of(sample).filter(|_| self.tally.wants(&sample.place.owner)).zip(times) {
            Some((group, times)) => {
                self.keys.park(group, sample, times, values, self.tally.timeline);
                self.unpark(self.max_parked);
            }
            None => self.tally.add_placed(sample, times, values),
        }
    }
}

fn given_parts(stack: &GivenStack<'_>) -> SmallVec<[StackPiece; 2]> {
    let mut parts = parts(&stack.kernel, &stack.user);
    parts.extend(stack.frames.as_ref().map(|frames| StackPiece::Named(frames.shared())));
    parts
}

fn parts(kernel: &[u64], user: &[u64]) -> SmallVec<[StackPiece; 2]> {
    let sides = [(true, kernel), (false, user)].into_iter().filter(|(_, pcs)| !pcs.is_empty());
    sides.map(|(kernel, pcs)| StackPiece::Pcs { kernel, pcs: pcs.into(), fills_event: false }).collect()
}
