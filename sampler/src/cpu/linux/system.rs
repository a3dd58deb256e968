//! Linux as a [`Kernel`].

use super::action::{self, Action};
use super::procfs::{StatusFile, ThreadList};
use super::timer::{self, CpuClockKind, FINE_SIGNAL, Timer, process_clock, thread_clock};
use crate::cpu::time::{Kernel, Reach, ThreadId, ThreadState, ThreadStatus};
use crate::linux::{clock_nanos, thread_id};
use pprof_deck::{Error, ErrorKind, Result};
use std::ffi::{CStr, c_int};
use std::io;
use std::thread::JoinHandle;

/// What gVisor gives as the kernel's version.
const GVISOR_VERSION: &str = "#1 SMP Sun Jan 10 15:06:54 PST 2016";

pub(crate) struct System {
    pid: libc::pid_t,
    /// That of the tick timers and of requests.
    signal: c_int,
    tick: u64,
    threads: ThreadList,
    has_process_timer: bool,
    /// The kinds of fine timer that have been refused, and will not be asked for again.
    refused: Vec<Reach>,
    /// It is installed with the first fine timer.
    fine_action: Option<Action>,
}

impl System {
    pub fn new() -> Result<Self> {
        let threads = ThreadList::new()
            .map_err(|error| Error::new(ErrorKind::Io, format!("the CPU profiler cannot read /proc: {error}")))?;
        let (release, version) = kernel_names();
        // gVisor keeps a timer's pending signal across `exec`, where `SIGPROF` would end the new program. It has no
        // perf events, so their signal is free.
        let is_gvisor = version == GVISOR_VERSION || release.contains("gvisor");
        let signal = if is_gvisor && !action::is_handled_by_host(FINE_SIGNAL) { FINE_SIGNAL } else { libc::SIGPROF };
        Ok(Self {
            signal,
            pid: std::process::id() as libc::pid_t,
            tick: tick_nanos(),
            threads,
            // Before 6.4, a process timer signals the main thread, even while that sleeps. `setitimer` signals the
            // running thread, but it outlives `exec`, and its signal then ends the new program.
            has_process_timer: !is_gvisor && release_numbers(&release) >= Some((6, 4)),
            refused: if is_gvisor { vec![Reach::UserAndKernel, Reach::UserOnly] } else { Vec::new() },
            fine_action: None,
        })
    }

    pub fn signal(&self) -> c_int {
        self.signal
    }

    pub fn calling_thread() -> ThreadId {
        thread_id()
    }

    /// The CPU time of the calling thread.
    pub fn own_cpu(&self) -> u64 {
        clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
    }

    pub fn thread_name(&self, thread: ThreadId) -> Option<Vec<u8>> {
        self.threads.name(thread)
    }

    /// Starts a thread that gets no signal of the host's, which may wait for one with `sigwait` or a `signalfd`.
    pub fn spawn(name: &str, own_signal: c_int, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        // SAFETY: zeros are a valid `sigset_t`, and the calls write only these two.
        unsafe {
            let (mut blocked, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
            libc::sigfillset(&mut blocked);
            for own in [own_signal, libc::SIGPROF, libc::SIGSEGV, libc::SIGBUS] {
                libc::sigdelset(&mut blocked, own);
            }
            // A new thread inherits the mask.
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
            let spawned = std::thread::Builder::new().name(name.into()).spawn(run);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            spawned
        }
    }
}

impl Kernel for System {
    type Timer = Timer;

    fn tick(&self) -> u64 {
        self.tick
    }

    fn now(&self) -> u64 {
        clock_nanos(libc::CLOCK_MONOTONIC).unwrap_or(0)
    }

    fn process_cpu(&self) -> u64 {
        clock_nanos(process_clock(CpuClockKind::Exact)).unwrap_or(0)
    }

    fn thread_cpu(&self, thread: ThreadId) -> Option<u64> {
        clock_nanos(thread_clock(thread, CpuClockKind::Exact))
    }

    fn threads(&mut self) -> Vec<ThreadId> {
        self.threads.list()
    }

    fn status(&self, thread: ThreadId) -> Option<ThreadStatus> {
        let ticked = clock_nanos(thread_clock(thread, CpuClockKind::Ticks))?;
        let ticked_in_user_code = clock_nanos(thread_clock(thread, CpuClockKind::TicksInUserCode))?;
        let file = self.threads.status(thread)?;
        let is_fine_signal_taken = self.fine_action.as_ref().is_some_and(|action| !action.is_in_place());
        Some(ThreadStatus {
            state: match file.field("State")?.chars().next()? {
                'R' => ThreadState::Runnable,
                'Z' | 'X' => ThreadState::Ended,
                _ => ThreadState::Asleep,
            },
            ticked,
            ticked_in_kernel: ticked.saturating_sub(ticked_in_user_code),
            sleeps: file.number("voluntary_ctxt_switches"),
            preemptions: file.number("nonvoluntary_ctxt_switches"),
            blocks_signal: file.blocks(libc::SIGPROF),
            hears_fine_timer: !file.blocks(FINE_SIGNAL) && !is_fine_signal_taken,
        })
    }

    fn start_process_timer(&mut self, first: u64, period: u64) -> Option<Timer> {
        self.has_process_timer.then(|| Timer::on_ticks(self.signal, None, first, period).ok())?
    }

    fn start_thread_timer(&mut self, thread: ThreadId, first: u64, period: u64) -> Option<Timer> {
        Timer::on_ticks(self.signal, Some(thread), first, period).ok()
    }

    fn start_fine_timer(&mut self, thread: ThreadId, period: u64, reach: Reach) -> Option<Timer> {
        if self.refused.contains(&reach) {
            return None;
        }
        // A seccomp filter may end the process for a call that it does not know, and there is no asking it. A host can
        // add one at any time, so this is checked before each call.
        let has_filter = StatusFile::of_calling_thread().ok()?.number("Seccomp") != 0;
        let refusal = || io::Error::from(io::ErrorKind::PermissionDenied);
        let started = if has_filter { Err(refusal()) } else { Timer::fine(thread, period, reach) };
        // Until the handler is installed, the signal is ignored.
        let handled = started.and_then(|timer| {
            self.fine_action = self.fine_action.take().or_else(|| Action::install(FINE_SIGNAL));
            self.fine_action.as_ref().map(|_| timer).ok_or_else(refusal)
        });
        let may_work_later = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EMFILE | libc::ENFILE | libc::ENOMEM))
        };
        if handled.as_ref().is_err_and(|error| !may_work_later(error)) {
            self.refused.push(reach);
        }
        handled.ok()
    }

    fn request_stack(&mut self, thread: ThreadId) {
        timer::request_stack(self.signal, self.pid, thread);
    }
}

/// Linux ticks 100 to 1,000 times a second. An emulator that claims more gets the longest tick.
pub(super) fn tick_nanos() -> u64 {
    let mut resolution = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `resolution`.
    unsafe { libc::clock_getres(process_clock(CpuClockKind::Ticks), &mut resolution) };
    Some(resolution.tv_nsec as u64).filter(|&nanos| nanos >= 1_000_000).unwrap_or(10_000_000)
}

/// As `uname -r` and `uname -v` print them.
fn kernel_names() -> (String, String) {
    // SAFETY: zeros are a valid `utsname`, the call writes only that, and its texts end with a 0.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        let text = |field: &[libc::c_char]| CStr::from_ptr(field.as_ptr()).to_string_lossy().into_owned();
        (text(&names.release), text(&names.version))
    }
}

/// `(6, 1)` of `6.1.0-18-amd64`.
fn release_numbers(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
