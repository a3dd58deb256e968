//! Keeps `fork` and the reading of libraries apart.
//!
//! A child has only the thread that forked. A lock that another thread held then, be it the dynamic linker's or the
//! unwinder's, stays locked in the child for good. So no fork happens while we may hold one, and a child does not ask
//! the dynamic linker, whose lock a thread of the host's may have held.

use pprof_deck::{AddressSpace, Result};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

/// As many as [`AddressSpace::current_process`] holds.
const OPEN_FILES: usize = 128;
const IS_FORKING: usize = 1 << (usize::BITS - 1);

/// The number of [`NoFork`]s, and [`IS_FORKING`].
static GATE: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicU64 = AtomicU64::new(0);

/// While it lives, a thread that forks waits.
pub(crate) struct NoFork(());

impl NoFork {
    /// Waits for a fork that has begun, unless that is itself still waiting for another thread.
    pub fn new() -> Self {
        wait_for(|| Self::new_if(|gate| gate != IS_FORKING))
    }

    /// For an allocator, which may not wait. `None` if a fork has begun.
    pub fn try_new() -> Option<Self> {
        Self::new_if(|gate| gate & IS_FORKING == 0)
    }

    fn new_if(is_open: impl Fn(usize) -> bool) -> Option<Self> {
        static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
        if !HAS_HOOKS.load(Relaxed) && !HAS_HOOKS.swap(true, Relaxed) {
            // SAFETY: the hooks touch only atomics.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        }
        GATE.fetch_update(Acquire, Relaxed, |gate| is_open(gate).then(|| gate + 1)).ok().map(|_| Self(()))
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        GATE.fetch_sub(1, Release);
    }
}

/// How many forks lie between this process and the one that made the first [`NoFork`].
#[inline]
pub(crate) fn forks() -> u64 {
    FORKS.load(Relaxed)
}

/// This process's mappings. In a child, each refresh reads `/proc`, and so is slow.
pub(crate) fn own_space() -> Result<AddressSpace> {
    if forks() > 0 {
        AddressSpace::for_process(std::process::id(), OPEN_FILES)
    } else {
        AddressSpace::current_process()
    }
}

fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(result) => return result,
            None => std::thread::sleep(Duration::from_micros(50)),
        }
    }
}

extern "C" fn before_fork() {
    wait_for(|| (GATE.fetch_or(IS_FORKING, AcqRel) & IS_FORKING == 0).then_some(()));
    wait_for(|| (GATE.load(Acquire) == IS_FORKING).then_some(()));
}

extern "C" fn in_parent() {
    GATE.fetch_and(!IS_FORKING, Release);
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    GATE.store(0, Release);
}
