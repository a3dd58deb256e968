//! Small calls into the C library. All are safe in a signal handler.

use std::ffi::c_int;

/// Puts `errno` back when it is dropped.
pub(crate) struct KeptErrno(c_int);

impl KeptErrno {
    pub fn new() -> Self {
        // SAFETY: each thread has an `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: each thread has an `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub(crate) fn thread_id() -> libc::pid_t {
    // SAFETY: it takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// `None` if there is no such clock, as when its thread has ended.
pub(crate) fn clock_nanos(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64))
}
