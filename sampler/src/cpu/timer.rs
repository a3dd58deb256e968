//! A timer that signals one thread.

use std::io;

/// The clock of a thread's CPU time, numbered as the kernel does.
pub(super) fn cpu_clock(tid: libc::pid_t) -> libc::clockid_t {
    const OF_A_THREAD: libc::clockid_t = 4;
    const SCHEDULED_TIME: libc::clockid_t = 2;
    !tid << 3 | OF_A_THREAD | SCHEDULED_TIME
}

/// Neither `fork` nor `exec` keeps such a timer.
pub(super) struct Timer(libc::c_int);

impl Timer {
    /// It first expires after `first` nanoseconds on `clock`, and then after each `period`.
    pub fn start(tid: libc::pid_t, clock: libc::clockid_t, first: u64, period: u64) -> io::Result<Self> {
        let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        let time =
            |nanos| libc::timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ };
        let (times, mut id) = (libc::itimerspec { it_interval: time(period), it_value: time(first) }, 0);
        // SAFETY: zeros are a valid `sigevent`, and the calls write only `id`.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = libc::SIGPROF;
            event.sigev_notify_thread_id = tid;
            event.sigev_value.sival_ptr = tid as usize as *mut _;
            check(libc::syscall(libc::SYS_timer_create, clock, &event, &mut id))?;
            let timer = Self(id);
            check(libc::syscall(libc::SYS_timer_settime, id, 0, &times, 0usize))?;
            Ok(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
