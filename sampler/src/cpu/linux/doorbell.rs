//! Lets a signal handler wake the collector.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// A futex, which is 1 from a ring until the next wait ends.
#[derive(Default)]
pub(crate) struct Doorbell(AtomicU32);

impl Doorbell {
    pub fn ring(&self) {
        if self.0.swap(1, Ordering::Release) == 0 {
            // SAFETY: the futex is ours.
            unsafe { libc::syscall(libc::SYS_futex, &self.0, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
        }
    }

    /// Returns after a ring, after `most`, or for no reason.
    pub fn wait(&self, most: Duration) {
        let most = libc::timespec { tv_sec: most.as_secs() as _, tv_nsec: most.subsec_nanos().into() };
        // SAFETY: the futex is ours.
        unsafe { libc::syscall(libc::SYS_futex, &self.0, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0, &most) };
        self.0.swap(0, Ordering::Acquire);
    }
}
