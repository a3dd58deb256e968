//! Keeps `fork` and the reading of libraries apart.
//!
//! A child has only the thread that forked. A lock that another thread held then, be it the dynamic linker's or the
//! unwinder's, would stay locked in the child for good.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

static IS_HELD: AtomicBool = AtomicBool::new(false);

/// While it lives, a thread that forks waits.
pub(super) struct NoFork(());

impl NoFork {
    pub fn new() -> Self {
        static HOOKS: Once = Once::new();
        // SAFETY: the hooks touch one atomic.
        HOOKS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) });
        hold();
        Self(())
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        release();
    }
}

extern "C" fn hold() {
    while IS_HELD.swap(true, Ordering::Acquire) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

extern "C" fn release() {
    IS_HELD.store(false, Ordering::Release);
}
