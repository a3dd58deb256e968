//! Notices forks, and keeps them apart from the CPU profiler's reading of libraries.
//!
//! A child has only the thread that forked. A lock that another thread held then, be it the dynamic loader's or the
//! unwinder's, stays locked in the child for good. So a fork waits while a thread has a [`NoFork`].
//!
//! A signal handler may fork too, and what it has interrupted cannot go on meanwhile. So a thread with a `NoFork` takes
//! none of the host's signals, and no fork waits longer than [`MAX_WAIT`].

use pprof_deck::{AddressSpace, Result};
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// As many as [`AddressSpace::current_process`] holds.
const OPEN_FILES: usize = 128;
/// After this long, the thread that is waited for is taken to be stuck.
const MAX_WAIT: Duration = Duration::from_secs(5);
const ONE_FORK: u64 = 1 << 32;

/// The number of forks that have begun, times [`ONE_FORK`], plus the number of [`NoFork`]s.
static GATE: AtomicU64 = AtomicU64::new(0);
static FORKS: AtomicU64 = AtomicU64::new(0);

/// While it lives, a thread that forks waits.
pub(crate) struct NoFork {
    signals_before: libc::sigset_t,
    on_one_thread: PhantomData<*const ()>,
}

impl NoFork {
    /// Waits for a fork that has begun, unless that is itself still waiting for a `NoFork`.
    pub fn new() -> Self {
        watch();
        // SAFETY: zeros are a valid `sigset_t`, and the calls write only these two.
        let signals_before = unsafe {
            let (mut blocked, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
            libc::sigfillset(&mut blocked);
            for signal in [libc::SIGPROF, libc::SIGTRAP, libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS] {
                libc::sigdelset(&mut blocked, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            before
        };
        let enter = |gate: u64| (gate < ONE_FORK || !gate.is_multiple_of(ONE_FORK)).then_some(gate + 1);
        if !wait_until(|| GATE.fetch_update(Acquire, Relaxed, enter).is_ok()) {
            GATE.fetch_add(1, Acquire);
        }
        Self { signals_before, on_one_thread: PhantomData }
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        GATE.fetch_sub(1, Release);
        // SAFETY: it only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals_before, std::ptr::null_mut()) };
    }
}

/// Makes [`forks`] count from now on.
pub(crate) fn watch() {
    static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
    if !HAS_HOOKS.load(Relaxed) && !HAS_HOOKS.swap(true, Relaxed) {
        // SAFETY: the hooks are safe in a signal handler.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

/// How many forks lie between this process and the one that began to [`watch`].
#[inline]
pub(crate) fn forks() -> u64 {
    FORKS.load(Relaxed)
}

/// This process's mappings, with the help of the dynamic loader unless a fork has left that locked. No library can come
/// or go then, so nothing is missed without it. `/proc` alone would not do for every child: one that has given up its
/// privileges may not read the loader's counts from its own `mem`.
pub(crate) fn own_space() -> Result<AddressSpace> {
    if forks() == 0 || loader_answers() { AddressSpace::current_process() } else { own_space_without_loader() }
}

/// This process's mappings, from `/proc` alone. Each refresh reads the whole map.
pub(crate) fn own_space_without_loader() -> Result<AddressSpace> {
    AddressSpace::for_process(std::process::id(), OPEN_FILES)
}

/// Asks the loader on a thread of its own, which is left behind if the loader's lock is never released.
fn loader_answers() -> bool {
    extern "C" fn stop(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        1
    }
    /// The value of [`forks`] in the process in which it did not.
    static STUCK_IN: AtomicU64 = AtomicU64::new(0);
    if STUCK_IN.load(Relaxed) == forks() {
        return false;
    }
    // SAFETY: `stop` uses none of its arguments.
    let ask = || unsafe { libc::dl_iterate_phdr(Some(stop), std::ptr::null_mut()) };
    let Ok(thread) = std::thread::Builder::new().name("pprof-deck".into()).spawn(ask) else { return false };
    if !wait_until(|| thread.is_finished()) {
        STUCK_IN.store(forks(), Relaxed);
        return false;
    }
    thread.join().is_ok()
}

/// False if [`MAX_WAIT`] has passed first.
fn wait_until(mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        if began.elapsed() > MAX_WAIT {
            return false;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}

extern "C" fn before_fork() {
    GATE.fetch_add(ONE_FORK, AcqRel);
    wait_until(|| GATE.load(Acquire).is_multiple_of(ONE_FORK));
}

extern "C" fn in_parent() {
    // It is 0 already in the child of a fork that a signal handler made during another fork.
    _ = GATE.fetch_update(Release, Relaxed, |gate| gate.checked_sub(ONE_FORK));
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    GATE.store(0, Release);
}
