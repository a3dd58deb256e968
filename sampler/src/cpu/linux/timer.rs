//! The three kinds of timer, the request for a stack, and how the handler tells their signals apart.

use crate::cpu::time::{Cause, Expiries, Reach, ThreadId};
use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// `exec` discards the pending signals of POSIX timers, but not those of perf events, and a `SIGPROF` would end the
/// new program. This signal is ignored by default.
pub(super) const FINE_SIGNAL: c_int = libc::SIGURG;

/// What a CPU clock counts, numbered as the kernel does.
#[derive(Clone, Copy)]
pub(super) enum CpuClockKind {
    Ticks = 0,
    TicksInUserCode = 1,
    Exact = 2,
}

pub(super) fn thread_clock(thread: ThreadId, kind: CpuClockKind) -> libc::clockid_t {
    const OF_A_THREAD: libc::clockid_t = 4;
    !thread << 3 | OF_A_THREAD | kind as libc::clockid_t
}

pub(super) fn process_clock(kind: CpuClockKind) -> libc::clockid_t {
    const CALLING_PROCESS: libc::pid_t = 0;
    !CALLING_PROCESS << 3 | kind as libc::clockid_t
}

// A signal's value has one of these marks in its upper half, and its timer's period in the lower.
const PROCESS_TIMER_MARK: u64 = 0x6465_636b_0000_0000;
const THREAD_TIMER_MARK: u64 = PROCESS_TIMER_MARK + (1 << 32);
const REQUEST_MARK: u64 = PROCESS_TIMER_MARK + (2 << 32);

/// A `siginfo_t`, with the fields of a timer's signal.
#[repr(C)]
#[derive(Default)]
pub(super) struct SignalInfo {
    number: c_int,
    _errno: c_int,
    code: c_int,
    _padding_and_timer_id: [c_int; 2],
    overruns: c_int,
    value: u64,
    _rest: [u64; 12],
}

impl SignalInfo {
    /// `None` for a signal that is not ours. A request's `sleeps` are left at 0.
    pub fn cause(&self) -> Option<Cause> {
        const POLL_IN: c_int = 1;
        let period = self.value & u64::from(u32::MAX);
        let expiries = Expiries { count: 1 + self.overruns.max(0) as u64, period };
        match (self.code, self.value - period) {
            (POLL_IN, _) if self.number == FINE_SIGNAL => Some(Cause::FineTimer),
            (libc::SI_TIMER, PROCESS_TIMER_MARK) => Some(Cause::ProcessTimer(expiries)),
            (libc::SI_TIMER, THREAD_TIMER_MARK) => Some(Cause::ThreadTimer(expiries)),
            (libc::SI_TIMER, REQUEST_MARK) => Some(Cause::Request { sleeps: 0 }),
            _ => None,
        }
    }
}

/// The signal passes for a timer's, so that `exec` discards it.
pub(super) fn request_stack(signal: c_int, pid: libc::pid_t, thread: ThreadId) {
    let info = SignalInfo { number: signal, code: libc::SI_TIMER, value: REQUEST_MARK, ..SignalInfo::default() };
    // SAFETY: that is a whole `siginfo_t`.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, thread, signal, &info) };
}

/// It holds no descriptor, so a host that closes all of its own cannot disturb it. Neither `fork` nor `exec` keeps it.
pub(crate) enum Timer {
    /// A POSIX timer's id.
    Tick(c_int),
    /// The address of a perf event's first page, which keeps the event alive.
    Fine(usize),
}

fn check<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn page_bytes() -> usize {
    // SAFETY: it only returns a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Timer {
    /// A timer on the ticks of one thread, or of the process. It first expires after `first` nanoseconds.
    pub fn on_ticks(signal: c_int, thread: Option<ThreadId>, first: u64, period: u64) -> io::Result<Self> {
        let time =
            |nanos| libc::timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ };
        let times = libc::itimerspec { it_interval: time(period), it_value: time(first) };
        let (clock, notify, mark) = match thread {
            Some(thread) => (thread_clock(thread, CpuClockKind::Ticks), libc::SIGEV_THREAD_ID, THREAD_TIMER_MARK),
            None => (process_clock(CpuClockKind::Ticks), libc::SIGEV_SIGNAL, PROCESS_TIMER_MARK),
        };
        let mut id: c_int = 0;
        // SAFETY: zeros are a valid `sigevent`, and the calls write only `id`.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = notify;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = thread.unwrap_or(0);
            event.sigev_value.sival_ptr = (mark | period) as *mut c_void;
            check(libc::syscall(libc::SYS_timer_create, clock, &event, &mut id))?;
            let timer = Self::Tick(id);
            check(libc::syscall(libc::SYS_timer_settime, id, 0, &times, 0usize))?;
            Ok(timer)
        }
    }

    /// A perf event on a thread's task clock. Do not call it under a seccomp filter, which may end the process for it.
    pub fn fine(thread: ThreadId, period: u64, reach: Reach) -> io::Result<Self> {
        /// The first version of `perf_event_attr`.
        #[repr(C)]
        #[derive(Default)]
        struct EventAttributes {
            kind: u32,
            size: u32,
            config: u64,
            sample_period: u64,
            _sample_and_read_formats: [u64; 2],
            flags: u64,
            _rest: [u64; 2],
        }
        const SOFTWARE: u32 = 1;
        const TASK_CLOCK: u64 = 1;
        const EXCLUDE_KERNEL: u64 = 1 << 5;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        const ANY_CPU: c_int = -1;
        const NO_GROUP: c_int = -1;
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;

        let attributes = EventAttributes {
            kind: SOFTWARE,
            size: size_of::<EventAttributes>() as u32,
            config: TASK_CLOCK,
            sample_period: period,
            flags: if reach == Reach::UserOnly { EXCLUDE_KERNEL } else { 0 },
            ..EventAttributes::default()
        };
        // SAFETY: the structures are the kernel's, the descriptor is new, and so is the mapping.
        unsafe {
            let opened =
                libc::syscall(libc::SYS_perf_event_open, &attributes, thread, ANY_CPU, NO_GROUP, CLOSE_ON_EXEC);
            let event = OwnedFd::from_raw_fd(check(opened)? as c_int);
            let descriptor = event.as_raw_fd();
            check(libc::fcntl(descriptor, F_SETOWN_EX, &[F_OWNER_TID, thread]))?;
            check(libc::fcntl(descriptor, F_SETSIG, FINE_SIGNAL))?;
            check(libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC))?;
            match libc::mmap(std::ptr::null_mut(), page_bytes(), libc::PROT_READ, libc::MAP_SHARED, descriptor, 0) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                page => Ok(Self::Fine(page as usize)),
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        match *self {
            // SAFETY: the timer is ours.
            Self::Tick(id) => _ = unsafe { libc::syscall(libc::SYS_timer_delete, id) },
            // SAFETY: the mapping is ours, and nothing points into it.
            Self::Fine(page) => _ = unsafe { libc::munmap(page as *mut c_void, page_bytes()) },
        }
    }
}
