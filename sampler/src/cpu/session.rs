//! One run of the profiler: what starts, and in which order it stops.

use super::collector::Collector;
use super::handler::{Handler, Shared};
use super::options::CpuOptions;
use super::tables::Tables;
use super::threads::Threads;
use crate::linux::fork::{NoFork, own_space};
use crate::linux::thread_id;
use pprof_deck::{Error, ErrorKind, RawProfile, Result};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The time until the next look for new threads. One new thread is often followed by more, so it starts short and grows.
/// Looking takes about 4% of a processor at first, and then 0.5%.
fn pause(since_new_thread: Duration, cost_of_look: Duration) -> Duration {
    let millis = Duration::from_millis;
    let affordable = cost_of_look * if since_new_thread < millis(250) { 25 } else { 200 };
    (since_new_thread / 2).clamp(millis(2), millis(50)).max(affordable).min(millis(250))
}

/// The process in which a profiler is running, or 0. A forked child inherits its parent's.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

struct Claim;

impl Claim {
    fn new() -> Result<Self> {
        if RUNNING_IN.swap(std::process::id(), Ordering::AcqRel) == std::process::id() {
            let message = "a CPU profiler is already running in this process; drop it first";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        RUNNING_IN.store(0, Ordering::Release);
    }
}

struct State {
    shared: Arc<Shared>,
    collector: Mutex<Collector>,
    is_stopping: AtomicBool,
}

impl State {
    fn collector(&self) -> MutexGuard<'_, Collector> {
        self.collector.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn collect_until_stopped(&self) {
        self.collector().threads.set_own_id(thread_id());
        let (mut next_look, mut last_new_thread) = (Instant::now(), Instant::now());
        while !self.is_stopping.load(Ordering::Acquire) {
            let now = Instant::now();
            if self.collector().collect(&self.shared, now >= next_look) {
                last_new_thread = now;
            }
            if now >= next_look {
                next_look = now + pause(now - last_new_thread, self.collector().cost_of_look());
            }
            self.shared.wait(next_look.saturating_duration_since(Instant::now()));
        }
    }
}

/// The fields are dropped in this order: the handler reads the state, and the next profiler needs the signal.
struct Running {
    _handler: Handler,
    state: Arc<State>,
    thread: Option<JoinHandle<()>>,
    _claim: Claim,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.state.is_stopping.store(true, Ordering::Release);
        self.state.shared.wake_collector();
        _ = self.thread.take().map(JoinHandle::join);
        self.state.collector().threads.stop();
    }
}

pub(super) struct CpuSession {
    /// A forked child leaves it alone: it has neither the thread nor the timers, and the locks may be held.
    running: ManuallyDrop<Running>,
    pid: u32,
    options: CpuOptions,
}

impl CpuSession {
    pub fn start(options: &CpuOptions) -> Result<Self> {
        let claim = Claim::new()?;
        let space = (NoFork::new(), own_space()).1?;
        let (shared, mut tables) = (Arc::new(Shared::new(space, options.timeline)?), Tables::default());
        tables.refresh(&shared, false);
        // SAFETY: it is dropped before `shared` and `tables`, here and in `Running`.
        let handler = unsafe { Handler::install(&shared) }?;
        let threads = Threads::start(options).map_err(|error| failure("start a timer for each thread", &error))?;

        let collector = Mutex::new(Collector::new(options, threads, tables));
        let state = Arc::new(State { shared, collector, is_stopping: AtomicBool::new(false) });
        let mut running = Running { _handler: handler, state: state.clone(), thread: None, _claim: claim };
        let thread = with_host_signals_blocked(|| {
            std::thread::Builder::new().name("pprof-deck".into()).spawn(move || state.collect_until_stopped())
        });
        running.thread = Some(thread.map_err(|error| failure("start its thread", &error))?);
        Ok(Self { running: ManuallyDrop::new(running), pid: std::process::id(), options: options.clone() })
    }

    pub fn take(&self) -> RawProfile {
        if self.pid != std::process::id() {
            return self.options.builder().take();
        }
        self.running.state.collector().take(&self.running.state.shared)
    }
}

impl Drop for CpuSession {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.running) };
        }
    }
}

fn failure(what: &str, error: &std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("the CPU profiler cannot {what}: {error}"))
}

/// A thread inherits the mask. Ours must not get a signal that the host waits for with `sigwait` or a `signalfd`.
fn with_host_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a valid `sigset_t`, and the calls write only these two.
    unsafe {
        let (mut blocked, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        [libc::SIGPROF, libc::SIGSEGV, libc::SIGBUS].iter().for_each(|&own| _ = libc::sigdelset(&mut blocked, own));
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}
