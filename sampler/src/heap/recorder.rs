//! Records the picked blocks of one [`HeapProfiler`](super::HeapProfiler), on Linux.

use super::loaded_code::LoadedCode;
use crate::Scope;
use crate::linux::{KeptErrno, arch, fork, spare_stack, stack_bounds, unload};
use pprof_deck::heap::{Block, OwnWork, Tracker};
use pprof_deck::{Sample, StackKind};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

/// Deeper stacks keep this many frames from the leaf.
const MAX_DEPTH: usize = 1024;
/// [`Recorder::record`] and the function that calls it, which are never inlined.
const OWN_FRAMES: usize = 2;

/// The recorder that made records last, and those records, for [`free_on_unload`].
static LAST_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
static LAST_RECORDS: AtomicPtr<Records> = AtomicPtr::new(null_mut());
static IS_UNLOADING: AtomicBool = AtomicBool::new(false);

/// All that has been sampled in one process.
struct Records {
    tracker: Tracker,
    code: LoadedCode,
    /// The number of forks when it was made. A child makes its own, since a thread that it lacks may hold these locks.
    forks: u64,
}

#[derive(Debug)]
pub(super) struct Recorder {
    /// Null before the first sample. It is freed only when this library is unloaded.
    records: AtomicPtr<Records>,
    failures: AtomicU64,
}

impl Recorder {
    pub const fn new() -> Self {
        Self { records: AtomicPtr::new(null_mut()), failures: AtomicU64::new(0) }
    }

    /// This process's, or else those of the one that it was forked from.
    #[inline(always)]
    fn any_records(&self) -> Option<&Records> {
        // SAFETY: it is null or a leaked box.
        unsafe { self.records.load(Acquire).as_ref() }
    }

    /// `None` if this process has recorded nothing.
    #[inline]
    pub fn tracker(&self) -> Option<&Tracker> {
        self.any_records().filter(|records| records.forks == fork::forks()).map(|records| &records.tracker)
    }

    /// False for nearly all blocks that are not recorded.
    #[inline(always)]
    pub fn may_hold(&self, block: *mut u8) -> bool {
        self.any_records().is_some_and(|records| records.tracker.may_hold(block.addr() as u64))
    }

    /// How many picked blocks could not be recorded.
    pub fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    /// Records a block under the caller's stack, unless it is the profiler's own. It never unwinds, keeps `errno`, and
    /// does all its work on another stack.
    #[inline(never)]
    pub fn record(&self, block: &Block) {
        if OwnWork::is_running() || IS_UNLOADING.load(Relaxed) {
            return;
        }
        // The program may be between a system call and its look at `errno`.
        let (_own, _errno) = (OwnWork::begin(), KeptErrno::new());
        let (frame, mut is_recorded) = (arch::OwnFrame::here(), false);
        spare_stack::run(&mut || is_recorded = catch_unwind(AssertUnwindSafe(|| self.add(*block, &frame))).is_ok());
        if !is_recorded {
            self.failures.fetch_add(1, Relaxed);
        }
    }

    fn add(&self, block: Block, frame: &arch::OwnFrame) {
        thread_local!(static HAS_TAUGHT: Cell<bool> = const { Cell::new(false) });
        let registers = frame.registers();
        let lacks_bounds = || !stack_bounds::is_learned() && stack_bounds::stack_around(registers.sp()).is_none();
        if lacks_bounds() && !HAS_TAUGHT.replace(true) {
            stack_bounds::learn();
        }
        let (records, scope, mut addresses) = (self.records_or_new(), Scope::current(), [0; OWN_FRAMES + MAX_DEPTH]);
        let stack = records.code.capture(&registers, &mut addresses);
        let callers = &addresses[stack.depth.min(OWN_FRAMES)..stack.depth];
        let sample = Sample::new(&records.code.space, callers, &[]).kind(StackKind::ReturnAddresses).epoch(stack.epoch);
        let sample = scope.labels().map_or(sample, |labels| sample.labels(labels));
        records.tracker.alloc(block, if stack.is_whole { sample } else { sample.truncated() });
    }

    /// The tracker, which is made if nothing has been recorded yet.
    pub fn tracker_or_new(&self) -> Option<&Tracker> {
        Some(&self.records_or_new().tracker)
    }

    /// Threads that come at once each make their own, and one wins, so that no lock is left held by a fork.
    fn records_or_new(&self) -> &Records {
        loop {
            let old = self.records.load(Acquire);
            // SAFETY: it is null or a leaked box.
            let parent = match unsafe { old.as_ref() } {
                Some(records) if records.forks == fork::forks() => return records,
                parent => parent,
            };
            fork::watch();
            let (forks, code) = (fork::forks(), LoadedCode::new(parent.map(|parent| &parent.code)));
            let new = Box::into_raw(Box::new(Records { tracker: Tracker::new(0), code, forks }));
            if self.records.compare_exchange(old, new, AcqRel, Acquire).is_ok() {
                LAST_RECORDER.store(std::ptr::from_ref(self).cast_mut(), Release);
                LAST_RECORDS.store(new, Release);
                unload::on_unload(unload::Part::Heap, free_on_unload);
            } else {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

/// Gives back the memory and the descriptors of a plugin's profiler. No other thread is in a library that is unloaded.
fn free_on_unload() {
    IS_UNLOADING.store(true, Relaxed);
    let (recorder, records) = (LAST_RECORDER.load(Acquire), LAST_RECORDS.load(Acquire));
    // SAFETY: a static of this library is still there. The records are freed only once nothing points at them, and only
    // by the process that made them.
    unsafe {
        if unload::is_own_static(recorder.cast())
            && (*records).forks == fork::forks()
            && (*recorder).records.compare_exchange(records, null_mut(), AcqRel, Acquire).is_ok()
        {
            drop(Box::from_raw(records));
        }
    }
    spare_stack::release_idle();
}
