//! How long each thread is blocked, from the records of `perf record --switch-events`.
//!
//! Those records have no stack. A sample of `context-switches` or `sched:sched_switch` comes just before each one that
//! takes a thread off its processor, and has the stack that it blocks on. A thread that is preempted is not blocked.

use super::held::{Amount, HeldSample};
use std::collections::BTreeMap;

/// Past this, the waits of further threads are not measured.
const MAX_BYTES: usize = 64 << 20;

enum Stage {
    /// It has had its sample, and its switch record comes next.
    Leaving,
    /// `has_ended` says that this may be the last switch of a thread that is gone.
    Blocked { since: u64, has_ended: bool },
}

#[derive(Default)]
pub(super) struct BlockedThreads {
    by_thread: BTreeMap<u32, (Stage, HeldSample)>,
    bytes: usize,
    /// How many waits had no sample, and how many found no room.
    pub without_stack: u64,
    pub unmeasured: u64,
}

impl BlockedThreads {
    /// Takes the sample of a thread that is about to leave its processor.
    pub fn leave(&mut self, sample: HeldSample) {
        self.insert(Stage::Leaving, sample);
    }

    /// `stackless` makes a sample for a thread that has had none.
    pub fn block(&mut self, tid: u32, since: u64, has_ended: bool, stackless: impl FnOnce() -> HeldSample) {
        // If it is blocked already, the record of its return was lost, and that wait's length is unknown.
        let sample = match self.remove(tid) {
            Some((Stage::Leaving, sample)) => sample,
            _ => stackless(),
        };
        self.unmeasured += u64::from(self.bytes > MAX_BYTES);
        self.insert(Stage::Blocked { since, has_ended }, sample);
    }

    /// Returns the wait that has ended, if the thread was blocked.
    pub fn wake(&mut self, tid: u32, now: u64) -> Option<HeldSample> {
        let (Stage::Blocked { since, .. }, mut sample) = self.remove(tid)? else { return None };
        self.without_stack += u64::from(sample.weight.event.is_none());
        (sample.weight.amount, sample.weight.time) = (Amount::OffCpu(now.saturating_sub(since)), Some(since));
        Some(sample)
    }

    /// For a thread that is preempted, or whose id is given up or taken anew.
    pub fn forget(&mut self, tid: u32) {
        self.remove(tid);
    }

    /// Returns the waits that go on when the recording ends.
    pub fn wake_all(&mut self, now: u64) -> Vec<HeldSample> {
        let alive =
            self.by_thread.iter().filter(|(_, (stage, _))| matches!(stage, Stage::Blocked { has_ended: false, .. }));
        Vec::from_iter(alive.map(|(&tid, _)| tid)).into_iter().filter_map(|tid| self.wake(tid, now)).collect()
    }

    fn insert(&mut self, stage: Stage, sample: HeldSample) {
        let tid = sample.place.owner.tid;
        self.remove(tid);
        if self.bytes <= MAX_BYTES {
            self.bytes += sample.bytes();
            self.by_thread.insert(tid, (stage, sample));
        }
    }

    fn remove(&mut self, tid: u32) -> Option<(Stage, HeldSample)> {
        self.by_thread.remove(&tid).inspect(|(_, sample)| self.bytes -= sample.bytes())
    }
}
