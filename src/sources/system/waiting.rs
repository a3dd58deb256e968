//! Samples that wait for their stacks or their owners.

use super::lives::EventMoment;
use super::placed::{MAX_EVENT_FRAMES, StackPiece};
use super::sample::SampleHead;
use crate::Labels;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How many samples of one thread and one time are told apart: thread 0 has one for each processor.
const MAX_SIMULTANEOUS: usize = 4096;
/// Room for a key's definition, which may come while a sample waits here.
const DEFINITION_BYTES: usize = MAX_EVENT_FRAMES * 8;

pub(super) struct WaitingSample {
    pub head: SampleHead,
    pub at: EventMoment,
    pub values: SmallVec<[i64; 2]>,
    /// Leaf first.
    pub parts: SmallVec<[StackPiece; 2]>,
    /// Whether no part is to come.
    pub whole: bool,
}

impl WaitingSample {
    /// With its entries in three trees that are half full at worst.
    fn bytes(&self) -> usize {
        let labels = self.head.labels.as_ref().map_or(0, Labels::bytes);
        let keys = self.parts.iter().filter(|part| part.undefined_key().is_some()).count();
        let parts = self.parts.iter().map(StackPiece::bytes).sum::<usize>() + keys * DEFINITION_BYTES;
        2 * size_of::<Self>() + 192 + 8 * self.values.len() + labels + parts
    }
}

#[derive(Default)]
pub(super) struct WaitingSamples {
    /// By thread, each with its size.
    samples: BTreeMap<(u32, EventMoment), (WaitingSample, usize)>,
    by_age: BTreeSet<(EventMoment, u32)>,
    /// Those that have their kernel part, and wait for their user part.
    kernel_only: BTreeSet<(u32, EventMoment)>,
    pub bytes: usize,
}

impl WaitingSamples {
    pub fn insert(&mut self, sample: WaitingSample) {
        let (tid, at, bytes) = (sample.head.tid, sample.at, sample.bytes());
        if !sample.whole && !sample.parts.is_empty() {
            self.kernel_only.insert((tid, at));
        }
        self.by_age.insert((at, tid));
        self.bytes += bytes;
        self.samples.insert((tid, at), (sample, bytes));
    }

    fn remove(&mut self, tid: u32, at: EventMoment) -> Option<WaitingSample> {
        let (sample, bytes) = self.samples.remove(&(tid, at))?;
        self.by_age.remove(&(at, tid));
        self.kernel_only.remove(&(tid, at));
        self.bytes -= bytes;
        Some(sample)
    }

    /// The sample that a stack part is for. If several have this thread and time, the first that has no part yet.
    pub fn remove_named(&mut self, tid: u32, time: u64, cpu: Option<u32>) -> Option<WaitingSample> {
        // A user part may be logged on another processor than its sample, but thread 0 never moves.
        let on_cpu =
            |sample: &WaitingSample| tid != 0 || sample.head.cpu.zip(cpu).is_none_or(|(own, named)| own == named);
        let candidates =
            self.samples.range((tid, EventMoment(time, 0))..=(tid, EventMoment(time, u64::MAX))).take(MAX_SIMULTANEOUS);
        let candidates = candidates.map(|(_, (sample, _))| sample).filter(|sample| !sample.whole && on_cpu(sample));
        let at = candidates.min_by_key(|sample| !sample.parts.is_empty())?.at;
        self.remove(tid, at)
    }

    /// The first sample in `span` that lacks only its user part.
    pub fn remove_kernel_only(&mut self, tid: u32, span: &Range<EventMoment>) -> Option<WaitingSample> {
        let &(_, at) = self.kernel_only.range((tid, span.start)..).next().filter(|&&next| next < (tid, span.end))?;
        self.remove(tid, at)
    }

    /// The oldest sample, if it is from before `deadline` or there is no room for it.
    #[inline]
    pub fn remove_overdue(&mut self, deadline: u64, max_bytes: usize) -> Option<WaitingSample> {
        let &(at, tid) = self.by_age.first().filter(|(at, _)| at.0 < deadline || self.bytes > max_bytes)?;
        self.remove(tid, at)
    }
}
