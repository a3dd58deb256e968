//! Takes events in the order of time, and joins each sample with its stack and its owner.
//!
//! A sample waits for its stack ([`Waiting`]), is placed on the [`Machine`] as that was at the sample's time, is parked
//! while a key or a name is unknown ([`Keys`]), and is counted ([`Output`]). It skips the steps that it does not need.

use super::Summary;
use super::event::{Content, Head, Kind, StackPart, ThreadSample};
use super::keys::{Group, Keys, Part};
use super::machine::{Machine, Place};
use super::output::{Images, Output, Owner, Row, samples};
use super::timeline::Moment;
use super::waiting::{Pending, Waiting};
use crate::{Counter, ProfileBuilder, RawProfile};
use smallvec::SmallVec;

/// For how many nanoseconds at least the machine remembers what has ended.
const MIN_MEMORY: u64 = 1_000_000_000;
/// A sample with this many parts waits for no more. ETW splits a deep kernel stack into a few.
const MAX_PARTS: usize = 64;

pub(super) struct Engine {
    pub machine: Machine,
    pub output: Output,
    waiting: Waiting,
    keys: Keys,
    /// The newest time, and the number of events so far.
    now: Moment,
    last_loss: Moment,
    pub max_stack_delay: u64,
    pub max_waiting: usize,
    pub max_parked: usize,
    pub kernel_pids: Vec<u32>,
    pub keep_idle: bool,
}

impl Engine {
    pub fn new(builder: ProfileBuilder) -> Self {
        Self {
            machine: Machine::new(),
            output: Output::new(builder),
            waiting: Waiting::default(),
            keys: Keys::default(),
            now: Moment::default(),
            last_loss: Moment::default(),
            max_stack_delay: 0,
            max_waiting: 0,
            max_parked: 0,
            kernel_pids: Vec::new(),
            keep_idle: false,
        }
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting.bytes + self.keys.bytes
    }

    pub fn apply(&mut self, time: u64, event: Kind<'_>) {
        let late = time < self.now.0;
        self.output.diagnostics.add(Counter::LateEvent, late.into());
        self.advance(time);
        self.now.1 += 1;
        let at = Moment(time, self.now.1);
        match event {
            Kind::Change(change) => self.machine.apply(at, change, self.output.kernel_start, late),
            Kind::Sample(sample) => self.sample(at, sample),
            Kind::Stack(part) => self.stack(part),
            Kind::Key(number, pcs) => {
                let Some(&root) = pcs.last() else { return };
                let group = self.keys.define(root >= self.output.kernel_start, number, &pcs);
                group.iter().flat_map(Group::rows).for_each(|(row, values)| self.settle(row, values));
            }
            Kind::LostSamples(values) => self.output.add_lost(&values),
            Kind::LostEvents(0) => {}
            Kind::LostEvents(count) => {
                self.output.diagnostics.add(Counter::LostEvent, count);
                self.last_loss = self.now;
            }
        }
        self.evict(0, self.max_waiting);
    }

    pub fn advance(&mut self, time: u64) {
        if time > self.now.0 {
            self.now.0 = time;
            self.evict(time.saturating_sub(self.max_stack_delay), self.max_waiting);
            self.machine.forget_before(time.saturating_sub(self.max_stack_delay.max(MIN_MEMORY)));
        }
    }

    pub fn flush(&mut self) {
        self.evict(0, 0);
        self.unpark(0);
    }

    pub fn take(&mut self) -> (RawProfile, Summary) {
        let unnamed = self.keys.remove_unnamed();
        unnamed.iter().flat_map(Group::rows).for_each(|(row, values)| self.output.add_row(row, values));
        self.output.take()
    }

    #[inline]
    fn evict(&mut self, deadline: u64, max_bytes: usize) {
        while let Some(sample) = self.waiting.remove_overdue(deadline, max_bytes) {
            self.place(sample);
        }
    }

    fn unpark(&mut self, max_bytes: usize) {
        while let Some(group) = self.keys.remove_excess(max_bytes) {
            group.rows().for_each(|(row, values)| self.output.add_row(row, values));
        }
    }

    fn sample(&mut self, at: Moment, ThreadSample { head, values, stack }: ThreadSample<'_>) {
        if head.tid == 0 && head.interrupt.is_none() && !self.keep_idle {
            self.output.summary.idle = self.output.summary.idle.saturating_add(samples(&values));
            return;
        }
        let pending = |head, parts, whole| Pending { head, at, values: values[..].into(), parts, whole };
        let Some([kernel, user]) = &stack else {
            if let Some(pid) = head.pid {
                self.machine.learn(pid, head.tid, at, head.ip >= self.output.kernel_start);
            }
            return self.waiting.insert(pending(head, SmallVec::new(), false));
        };
        if head.pid.is_none() && self.machine.owner(head.tid, at).is_none() {
            return self.waiting.insert(pending(Head { given: true, ..head }, parts(kernel, user), true));
        }
        let (ip, truncated) = (head.ip, head.truncated);
        let (owner, images) = self.locate(head, at, !kernel.is_empty() || ip >= self.output.kernel_start);
        if owner.is_unnamed() || kernel.is_empty() && user.is_empty() {
            let parts = parts(kernel, user);
            self.settle(&Row { owner, images, ip, parts, whole: true, given: true, truncated }, &values);
        } else {
            self.output.add_whole(&owner, &images, [kernel, user], truncated, &values);
        }
    }

    fn stack(&mut self, StackPart { pid, tid, cpu, sample_time, content }: StackPart<'_>) {
        let kernel_start = self.output.kernel_start;
        let (starts_in_kernel, ends_in_kernel) = match &content {
            Content::Key { kernel, .. } => (*kernel, *kernel),
            Content::Pcs(pcs) => match (pcs.first(), pcs.last()) {
                (Some(&leaf), Some(&root)) => (leaf >= kernel_start, leaf >= kernel_start && root >= kernel_start),
                _ => return,
            },
        };
        let named = self.waiting.remove_named(tid, sample_time, cpu);
        let at = named.as_ref().map_or(Moment(sample_time, self.now.1), |sample| sample.at);
        if let Some(pid) = pid {
            self.machine.learn(pid, tid, at, named.as_ref().is_none_or(|sample| sample.head.ip >= kernel_start));
        }
        // Most parts are for other kinds of event, so they are copied only when a sample wants them.
        let mut copy = None;
        let mut append_to = |sample: &mut Pending, engine: &mut Self| {
            let new = copy.get_or_insert_with(|| match &content {
                Content::Key { kernel, key } => SmallVec::from_iter([engine.keys.part(*kernel, *key)]),
                Content::Pcs(pcs) => {
                    let depth = if ends_in_kernel { pcs.len() } else { engine.output.kernel_depth(pcs) };
                    parts(&pcs[..depth], &pcs[depth..])
                }
            });
            sample.parts.extend(new.iter().cloned());
        };

        if !starts_in_kernel {
            let span = self.machine.span(tid, at);
            while let Some(mut half) = self.waiting.remove_half(tid, &span) {
                if half.at > self.last_loss && half.head.pid.zip(pid).is_none_or(|(own, named)| own == named) {
                    append_to(&mut half, self);
                    half.whole = true;
                }
                self.place(half);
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

    fn locate(&mut self, head: Head, at: Moment, in_kernel: bool) -> (Owner, Images) {
        let Head { pid, tid, interrupt, labels, .. } = head;
        let Place { process, thread_name, kernel, user } = self.machine.locate(pid, tid, at, in_kernel);
        (Owner { process, tid, thread_name, interrupt, labels }, Images { kernel, user })
    }

    /// Ends a sample's wait for its stack and its owner.
    fn place(&mut self, Pending { head, at, values, parts, whole }: Pending) {
        let Head { ip, given, truncated, .. } = head;
        let (owner, images) = self.locate(head, at, ip >= self.output.kernel_start);
        self.settle(&Row { owner, images, ip, parts, whole, given, truncated }, &values);
    }

    fn settle(&mut self, row: &Row, values: &[i64]) {
        match Keys::group_of(row).filter(|_| self.output.wants(&row.owner)) {
            Some(group) if self.keys.park(group, row, values) => self.unpark(self.max_parked),
            _ => self.output.add_row(row, values),
        }
    }
}

fn parts(kernel: &[u64], user: &[u64]) -> SmallVec<[Part; 2]> {
    let sides = [(true, kernel), (false, user)].into_iter().filter(|(_, pcs)| !pcs.is_empty());
    sides.map(|(kernel, pcs)| Part::Pcs { kernel, pcs: pcs.into() }).collect()
}
