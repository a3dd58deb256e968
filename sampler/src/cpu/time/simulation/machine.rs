//! A kernel with cores, ticks and timers, whose threads follow scripts. It knows the true time of each phase.

use crate::cpu::time::{Cause, Expiries, Interrupted, Kernel, Random, Reach, Signal};
use crate::cpu::time::{ThreadId, ThreadState, ThreadStatus};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

pub const MILLISECOND: u64 = 1_000_000;
/// Time passes in steps of this length. Scripts use multiples of it.
pub const STEP: u64 = MILLISECOND / 4;

/// It stands for a stack.
pub type Phase = &'static str;

#[derive(Clone, Copy, Debug)]
pub enum Activity {
    Work(Phase, u64),
    WorkInKernel(Phase, u64),
    WorkWithSignalBlocked(Phase, u64),
    Sleep(Phase, u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub cores: usize,
    pub tick: u64,
    pub has_process_timer: bool,
    /// The most that a fine timer is allowed.
    pub fine_timers: Option<Reach>,
}

pub struct SimulatedTimer {
    /// The reading of its clock at which it expires next.
    next: Cell<u64>,
    period: u64,
}

impl SimulatedTimer {
    fn start(slot: &mut Weak<Self>, next: u64, period: u64) -> Rc<Self> {
        assert!(slot.strong_count() == 0, "two timers of one kind on one clock");
        let timer = Rc::new(Self { next: next.into(), period });
        *slot = Rc::downgrade(&timer);
        timer
    }

    fn expire(slot: &Weak<Self>, reading: u64) -> Option<Expiries> {
        let timer = slot.upgrade()?;
        let count = reading.checked_sub(timer.next.get())? / timer.period + 1;
        timer.next.set(timer.next.get() + count * timer.period);
        Some(Expiries { count, period: timer.period })
    }
}

struct SimulatedThread {
    script: Box<dyn Iterator<Item = Activity>>,
    activity: Activity,
    /// Of the activity.
    left: u64,
    cpu: u64,
    status: ThreadStatus,
    tick_timer: Weak<SimulatedTimer>,
    fine_timer: Weak<SimulatedTimer>,
    fine_reach: Reach,
}

impl SimulatedThread {
    fn is_asleep(&self) -> bool {
        matches!(self.activity, Activity::Sleep(..))
    }

    fn phase(&self) -> Phase {
        let (Activity::Work(phase, _)
        | Activity::WorkInKernel(phase, _)
        | Activity::WorkWithSignalBlocked(phase, _)
        | Activity::Sleep(phase, _)) = self.activity;
        phase
    }

    /// Goes on to its next activity if this one is over. False if there is none.
    fn advance(&mut self) -> bool {
        while self.left == 0 {
            let Some(activity) = self.script.next() else { return false };
            let (Activity::Work(_, nanos)
            | Activity::WorkInKernel(_, nanos)
            | Activity::WorkWithSignalBlocked(_, nanos)
            | Activity::Sleep(_, nanos)) = activity;
            (self.activity, self.left) = (activity, nanos);
            self.status.blocks_signal = matches!(activity, Activity::WorkWithSignalBlocked(..));
            self.status.state = if self.is_asleep() { ThreadState::Asleep } else { ThreadState::Runnable };
            self.status.sleeps += u64::from(self.is_asleep());
            // Even between two sleeps, a thread runs for a moment.
            self.cpu += 1000;
        }
        true
    }

    fn signal(&self, thread: ThreadId, cause: Cause, interrupted: Interrupted) -> (Signal, Phase) {
        (Signal { thread, cause, interrupted, cpu: self.cpu }, self.phase())
    }
}

pub struct Machine {
    features: Features,
    now: u64,
    threads: BTreeMap<ThreadId, SimulatedThread>,
    last_id: ThreadId,
    cpu_of_ended_threads: u64,
    process_ticked: u64,
    process_timer: Weak<SimulatedTimer>,
    random: Random,
    pub signals: Vec<(Signal, Phase)>,
    pub cpu_time: BTreeMap<Phase, u64>,
    pub wall_time: BTreeMap<Phase, u64>,
    /// How often a signal has woken a sleeping thread.
    pub wakings: u64,
}

impl Machine {
    pub fn new(features: Features, seed: u64) -> Self {
        Self {
            features,
            now: 1000 * MILLISECOND,
            threads: BTreeMap::new(),
            last_id: 0,
            cpu_of_ended_threads: 0,
            process_ticked: 0,
            process_timer: Weak::new(),
            random: Random(seed),
            signals: Vec::new(),
            cpu_time: BTreeMap::new(),
            wall_time: BTreeMap::new(),
            wakings: 0,
        }
    }

    pub fn spawn(&mut self, script: impl IntoIterator<Item = Activity, IntoIter: 'static>) {
        let mut thread = SimulatedThread {
            script: Box::new(script.into_iter()),
            activity: Activity::Work("", 0),
            left: 0,
            cpu: 0,
            status: ThreadStatus { hears_fine_timer: true, ..ThreadStatus::default() },
            tick_timer: Weak::new(),
            fine_timer: Weak::new(),
            fine_reach: Reach::UserOnly,
        };
        assert!(thread.advance());
        self.last_id += 1;
        self.threads.insert(self.last_id, thread);
    }

    pub fn step(&mut self) {
        self.now += STEP;
        let is_tick = self.now.is_multiple_of(self.features.tick);
        let mut running: Vec<_> = self.threads.iter().filter(|(_, one)| !one.is_asleep()).map(|(&id, _)| id).collect();
        while running.len() > self.features.cores {
            let id = running.swap_remove(self.random.up_to(running.len() as u64) as usize - 1);
            self.threads.entry(id).and_modify(|thread| thread.status.preemptions += 2);
        }
        for thread in self.threads.values_mut() {
            *self.wall_time.entry(thread.phase()).or_default() += STEP;
            thread.left -= if thread.is_asleep() { STEP } else { 0 };
        }
        let signalled: Vec<_> = running.iter().copied().filter(|&id| self.run(id, is_tick)).collect();
        if is_tick && !running.is_empty() {
            self.process_ticked += self.features.tick * running.len() as u64;
            self.check_process_timer(&running, &signalled);
        }
        self.threads.retain(|_, thread| {
            let goes_on = thread.advance();
            self.cpu_of_ended_threads += if goes_on { 0 } else { thread.cpu };
            goes_on
        });
    }

    /// Runs a thread for one step. Returns whether its tick timer has signalled it.
    fn run(&mut self, id: ThreadId, is_tick: bool) -> bool {
        let thread = self.threads.get_mut(&id).unwrap();
        let is_in_kernel = matches!(thread.activity, Activity::WorkInKernel(..));
        thread.cpu += STEP;
        thread.left -= STEP;
        *self.cpu_time.entry(thread.phase()).or_default() += STEP;
        let is_reached = !is_in_kernel || thread.fine_reach == Reach::UserAndKernel;
        if SimulatedTimer::expire(&thread.fine_timer, thread.cpu).is_some() && is_reached {
            let interrupted = if thread.status.blocks_signal { Interrupted::Blocking } else { Interrupted::Work };
            self.signals.push(thread.signal(id, Cause::FineTimer, interrupted));
        }
        if is_tick {
            thread.status.ticked += self.features.tick;
            thread.status.ticked_in_kernel += if is_in_kernel { self.features.tick } else { 0 };
        }
        let is_unblocking = thread.status.blocks_signal && thread.left == 0;
        let is_checked = if thread.status.blocks_signal { is_unblocking } else { is_tick };
        let expiries = is_checked.then(|| SimulatedTimer::expire(&thread.tick_timer, thread.status.ticked)).flatten();
        let interrupted = if is_unblocking { Interrupted::Unblocking } else { Interrupted::Work };
        self.signals.extend(expiries.map(|expiries| thread.signal(id, Cause::ThreadTimer(expiries), interrupted)));
        expiries.is_some()
    }

    /// One of the running threads gets the signal for all. If it cannot take it, any other thread does.
    fn check_process_timer(&mut self, running: &[ThreadId], signalled: &[ThreadId]) {
        let Some(expiries) = SimulatedTimer::expire(&self.process_timer, self.process_ticked) else { return };
        let mut pick = |ids: &[ThreadId]| ids.get(self.random.up_to(ids.len() as u64) as usize - 1).copied();
        let can_take = |id: &ThreadId| !signalled.contains(id) && !self.threads[id].status.blocks_signal;
        let others = || self.threads.keys().copied().filter(can_take).collect::<Vec<_>>();
        let Some(id) = pick(running).filter(can_take).or_else(|| pick(&others())) else { return };
        let thread = &self.threads[&id];
        let interrupted = if thread.is_asleep() { Interrupted::ResumedWait } else { Interrupted::Work };
        self.wakings += u64::from(thread.is_asleep());
        self.signals.push(thread.signal(id, Cause::ProcessTimer(expiries), interrupted));
    }
}

impl Kernel for Machine {
    type Timer = Rc<SimulatedTimer>;

    fn tick(&self) -> u64 {
        self.features.tick
    }

    fn now(&self) -> u64 {
        self.now
    }

    fn process_cpu(&self) -> u64 {
        self.cpu_of_ended_threads + self.threads.values().map(|thread| thread.cpu).sum::<u64>()
    }

    fn thread_cpu(&self, thread: ThreadId) -> Option<u64> {
        Some(self.threads.get(&thread)?.cpu)
    }

    fn threads(&mut self) -> Vec<ThreadId> {
        self.threads.keys().copied().collect()
    }

    fn status(&self, thread: ThreadId) -> Option<ThreadStatus> {
        Some(self.threads.get(&thread)?.status)
    }

    fn start_process_timer(&mut self, first: u64, period: u64) -> Option<Self::Timer> {
        let start = || SimulatedTimer::start(&mut self.process_timer, self.process_ticked + first, period);
        self.features.has_process_timer.then(start)
    }

    fn start_thread_timer(&mut self, thread: ThreadId, first: u64, period: u64) -> Option<Self::Timer> {
        let thread = self.threads.get_mut(&thread)?;
        Some(SimulatedTimer::start(&mut thread.tick_timer, thread.status.ticked + first, period))
    }

    fn start_fine_timer(&mut self, thread: ThreadId, period: u64, reach: Reach) -> Option<Self::Timer> {
        self.features.fine_timers.filter(|&most| most == reach || most == Reach::UserAndKernel)?;
        let thread = self.threads.get_mut(&thread)?;
        thread.fine_reach = reach;
        Some(SimulatedTimer::start(&mut thread.fine_timer, thread.cpu + period, period))
    }

    fn request_stack(&mut self, id: ThreadId) {
        let Some(thread) = self.threads.get_mut(&id).filter(|thread| !thread.status.blocks_signal) else { return };
        let interrupted = if thread.is_asleep() { Interrupted::ResumedWait } else { Interrupted::Work };
        thread.cpu += 5000;
        self.signals.push(thread.signal(id, Cause::Request { sleeps: thread.status.sleeps }, interrupted));
        thread.cpu += 5000;
        thread.status.sleeps += u64::from(thread.is_asleep());
        self.wakings += u64::from(thread.is_asleep());
    }
}
