//! Samples that wait for their stacks or their owners.

use super::event::Head;
use super::keys::Part;
use super::timeline::Moment;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How many samples of one thread and one time are told apart: thread 0 has one for each processor.
const MAX_TWINS: usize = 4096;

pub(super) struct Pending {
    pub head: Head,
    pub at: Moment,
    pub values: SmallVec<[i64; 2]>,
    /// Leaf first.
    pub parts: SmallVec<[Part; 2]>,
    /// Whether no part is to come.
    pub whole: bool,
}

impl Pending {
    /// With its entries in three trees that are half full at worst.
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + 192 + 8 * self.values.len() + self.parts.iter().map(Part::bytes).sum::<usize>()
    }
}

#[derive(Default)]
pub(super) struct Waiting {
    /// By thread, each with its size.
    samples: BTreeMap<(u32, Moment), (Pending, usize)>,
    by_age: BTreeSet<(Moment, u32)>,
    /// Those that have a kernel part.
    halves: BTreeSet<(u32, Moment)>,
    pub bytes: usize,
}

impl Waiting {
    pub fn insert(&mut self, sample: Pending) {
        let (tid, at, bytes) = (sample.head.tid, sample.at, sample.bytes());
        if !sample.whole && !sample.parts.is_empty() {
            self.halves.insert((tid, at));
        }
        self.by_age.insert((at, tid));
        self.bytes += bytes;
        self.samples.insert((tid, at), (sample, bytes));
    }

    fn remove(&mut self, tid: u32, at: Moment) -> Option<Pending> {
        let (sample, bytes) = self.samples.remove(&(tid, at))?;
        self.by_age.remove(&(at, tid));
        self.halves.remove(&(tid, at));
        self.bytes -= bytes;
        Some(sample)
    }

    /// The sample that a stack part names. Of several, it is the first that has no part yet.
    pub fn remove_named(&mut self, tid: u32, time: u64, cpu: Option<u32>) -> Option<Pending> {
        // A user part may be logged on another processor than its sample, but thread 0 never moves.
        let on_cpu = |sample: &Pending| tid != 0 || sample.head.cpu.zip(cpu).is_none_or(|(own, named)| own == named);
        let twins = self.samples.range((tid, Moment(time, 0))..=(tid, Moment(time, u64::MAX))).take(MAX_TWINS);
        let twins = twins.map(|(_, (sample, _))| sample).filter(|sample| !sample.whole && on_cpu(sample));
        let at = twins.min_by_key(|sample| !sample.parts.is_empty())?.at;
        self.remove(tid, at)
    }

    /// The first sample in `span` that has a kernel part.
    pub fn remove_half(&mut self, tid: u32, span: &Range<Moment>) -> Option<Pending> {
        let &(_, at) = self.halves.range((tid, span.start)..).next().filter(|&&half| half < (tid, span.end))?;
        self.remove(tid, at)
    }

    /// The oldest sample, if it is from before `deadline` or there is no room for it.
    #[inline]
    pub fn remove_overdue(&mut self, deadline: u64, max_bytes: usize) -> Option<Pending> {
        let &(at, tid) = self.by_age.first().filter(|(at, _)| at.0 < deadline || self.bytes > max_bytes)?;
        self.remove(tid, at)
    }
}
