//! The collector and its thread, which all profilers of a process share. The first one starts them, and the last one
//! stops them.

use super::collector::Collector;
use super::linux::{Doorbell, System};
use super::options::CpuOptions;
use pprof_deck::heap::OwnWork;
use pprof_deck::{Error, ErrorKind, RawProfile, Result};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What one process has running.
struct Process {
    pid: u32,
    thread: Mutex<Option<CollectorThread>>,
}

impl Process {
    /// A forked child has neither its parent's thread nor its timers, and the locks may be held for ever. So it leaves
    /// its parent's `Process` alone, and makes its own.
    fn current() -> &'static Self {
        static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
        loop {
            let known = CURRENT.load(Ordering::Acquire);
            // SAFETY: it is null or a leaked box.
            if let Some(process) = unsafe { known.as_ref() }.filter(|process| process.is_current()) {
                return process;
            }
            let new = Box::leak(Box::new(Self { pid: std::process::id(), thread: Mutex::new(None) }));
            _ = CURRENT.compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire);
        }
    }

    fn is_current(&self) -> bool {
        self.pid == std::process::id()
    }
}

struct CollectorThread {
    collector: Arc<Mutex<Collector>>,
    doorbell: Arc<Doorbell>,
    is_stopping: Arc<AtomicBool>,
    handle: Option<JoinHandle<()>>,
}

impl CollectorThread {
    fn start() -> Result<Self> {
        let collector = Collector::new()?;
        let (doorbell, signal) = (collector.doorbell(), collector.signal());
        let collector = Arc::new(Mutex::new(collector));
        let is_stopping = Arc::new(AtomicBool::new(false));
        let (send_id, id) = mpsc::channel();
        let run = {
            let (collector, doorbell, is_stopping) = (collector.clone(), doorbell.clone(), is_stopping.clone());
            move || {
                let _own = OwnWork::begin();
                _ = send_id.send(System::calling_thread());
                while !is_stopping.load(Ordering::Acquire) {
                    let pause = lock(&collector).work();
                    doorbell.wait(pause);
                }
            }
        };
        let handle = System::spawn("pprof-deck", signal, run)
            .map_err(|error| Error::new(ErrorKind::Io, format!("the CPU profiler cannot start its thread: {error}")))?;
        if let Ok(id) = id.recv() {
            lock(&collector).set_own_thread(id);
        }
        Ok(Self { collector, doorbell, is_stopping, handle: Some(handle) })
    }
}

impl Drop for CollectorThread {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Release);
        self.doorbell.ring();
        _ = self.handle.take().map(JoinHandle::join);
    }
}

/// One profiler's part in the collector.
pub(super) struct CpuSession {
    process: &'static Process,
    recording: u64,
    options: CpuOptions,
}

impl CpuSession {
    pub fn start(options: &CpuOptions) -> Result<Self> {
        let _own = OwnWork::begin();
        let process = Process::current();
        let mut running = lock(&process.thread);
        let thread = running.take().map_or_else(CollectorThread::start, Ok)?;
        let recording = lock(&thread.collector).add(options);
        thread.doorbell.ring();
        *running = Some(thread).filter(|thread| !lock(&thread.collector).is_idle());
        Ok(Self { process, recording: recording?, options: options.clone() })
    }

    pub fn take(&self) -> RawProfile {
        let _own = OwnWork::begin();
        let take = || lock(&lock(&self.process.thread).as_ref()?.collector).take(self.recording);
        self.process.is_current().then(take).flatten().unwrap_or_else(|| self.options.builder().take())
    }
}

impl Drop for CpuSession {
    fn drop(&mut self) {
        if self.process.is_current() {
            let _own = OwnWork::begin();
            let mut running = lock(&self.process.thread);
            running.take_if(|thread| {
                let mut collector = lock(&thread.collector);
                collector.remove(self.recording);
                collector.is_idle()
            });
        }
    }
}
