//! What the accounting needs of an operating system. All times are in nanoseconds.

pub(crate) type ThreadId = i32;

/// The clocks, timers and threads of this process.
///
/// On each *tick*, the kernel charges a whole tick's time to the thread that is running on each core. *Tick timers*
/// count that time. They cost next to nothing, but see only what runs at the moment of a tick.
pub(crate) trait Kernel {
    /// It sends signals until it is dropped.
    type Timer;

    /// The time between two ticks.
    fn tick(&self) -> u64;

    /// A clock that runs all the time, and never jumps.
    fn now(&self) -> u64;

    /// The CPU time of all threads, ended ones too. It may lag by a tick for each thread that is running.
    fn process_cpu(&self) -> u64;

    /// A thread's exact CPU time; `None` once it has ended.
    fn thread_cpu(&self, thread: ThreadId) -> Option<u64>;

    /// It may miss some threads, or all.
    fn threads(&mut self) -> Vec<ThreadId>;

    /// This costs about as much as fifty calls of [`thread_cpu`](Self::thread_cpu).
    fn status(&self, thread: ThreadId) -> Option<ThreadStatus>;

    /// A tick timer on the time of all threads. Its signal goes to a thread that was running when it expired.
    /// `None` if the kernel has no such timer.
    fn start_process_timer(&mut self, first: u64, period: u64) -> Option<Self::Timer>;

    /// A tick timer on the time of one thread.
    fn start_thread_timer(&mut self, thread: ThreadId, first: u64, period: u64) -> Option<Self::Timer>;

    /// A timer on a thread's exact CPU time, which first expires after a whole period. It makes each of the thread's
    /// context switches dearer. `None` if that is not allowed.
    fn start_fine_timer(&mut self, thread: ThreadId, period: u64, reach: Reach) -> Option<Self::Timer>;

    /// Signals a thread, whether it runs or waits. The signal may get lost.
    fn request_stack(&mut self, thread: ThreadId);
}

/// Which expiries of a fine timer send a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    UserAndKernel,
    UserOnly,
}

/// The counts are since the thread began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ThreadStatus {
    pub state: ThreadState,
    /// The time that ticks have charged to it.
    pub ticked: u64,
    /// The part of `ticked` for which it was in the kernel.
    pub ticked_in_kernel: u64,
    /// How often it has gone to sleep.
    pub sleeps: u64,
    /// How often it has had to give way to another thread.
    pub preemptions: u64,
    pub blocks_signal: bool,
    /// Whether the signal of a fine timer would reach our handler.
    pub hears_fine_timer: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ThreadState {
    #[default]
    Runnable,
    Asleep,
    /// It will never run again, but is still listed.
    Ended,
}

/// What the handler notes beside the stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub thread: ThreadId,
    pub cause: Cause,
    pub interrupted: Interrupted,
    /// The thread's exact CPU time.
    pub cpu: u64,
}

impl Signal {
    /// Whether the process timer has expired more often than one core can make it between two ticks.
    pub fn is_for_several_cores(&self, tick: u64) -> bool {
        matches!(self.cause, Cause::ProcessTimer(expiries) if expiries.time() > tick + expiries.period)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    ProcessTimer(Expiries),
    ThreadTimer(Expiries),
    FineTimer,
    /// [`Kernel::request_stack`], with the thread's [`sleeps`](ThreadStatus::sleeps).
    Request {
        sleeps: u64,
    },
}

/// A timer sends one signal for all its expiries since the last signal was handled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiries {
    pub count: u64,
    pub period: u64,
}

impl Expiries {
    pub fn time(self) -> u64 {
        self.count.saturating_mul(self.period)
    }
}

/// What the thread was doing when the handler began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupted {
    Work,
    /// It waited in a system call, which the kernel will start again.
    ResumedWait,
    /// It waited in a system call, which now fails.
    FailedWait,
    /// It has just unblocked the signal, which may have been sent long ago.
    Unblocking,
    /// It blocks the profiler's signal, so it does not want to be sampled. A fine timer's signal can still arrive.
    Blocking,
}
