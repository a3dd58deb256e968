//! One thread's timers, and its CPU time: how much it has used, and how much of that has been handed out.
//!
//! At any reading of the thread's CPU clock, one timer counts. Signals of the others are ignored:
//!
//! ```text
//! 0 ---- the process timer ----|---- its tick timer ----|---- its fine timer ---->
//!                         timed_since            first fine signal
//! ```

use super::kernel::{Cause, Expiries, Interrupted, Kernel, Reach, Signal, ThreadId, ThreadStatus};
use super::ledger::{Credit, Loss, Tally};
use super::random::Random;
use super::tick_check::TickCheck;
use super::timer_plan::Surplus;

/// A thread's status is read each time its CPU time has doubled, and at least once in so much of it.
const MAX_INSPECTION_GAP_NANOS: u64 = 1_000_000_000;
/// The start of a fine timer is spread over so many periods.
const FINE_START_PERIODS: u64 = 4;

/// The period of the timers, and the kernel's tick.
#[derive(Clone, Copy)]
pub(super) struct Periods {
    pub timer: u64,
    pub tick: u64,
}

impl Periods {
    /// The most by which a tick timer's samples lag behind a busy thread, or run ahead of it.
    fn slack(self) -> u64 {
        self.timer + self.tick
    }
}

struct FineTimer<T> {
    _timer: T,
    reach: Reach,
    /// The thread's CPU time at the first signal and at the last.
    signals: Option<(u64, u64)>,
}

pub(super) struct ThreadTime<T> {
    id: ThreadId,
    tally: Tally,
    /// Its CPU time when the profiling began; 0 for a thread that began later.
    start: u64,
    /// Its CPU time at the last review. `None` if it is known only from a signal.
    pub reviewed: Option<u64>,
    /// `start`, and all that has been handed out.
    accounted: u64,
    tick_timer: Option<T>,
    /// Its CPU time when it got `tick_timer`.
    timed_since: Option<u64>,
    fine_timer: Option<FineTimer<T>>,
    /// Its CPU time from which it is to have a fine timer, while it waits for one.
    fine_timer_due: Option<u64>,
    ticks: TickCheck,
    next_inspection: u64,
    /// Its CPU time less `accounted`, at the last inspection.
    inspected_deficit: i64,
    /// As of the last inspection.
    pub blocks_signal: bool,
}

impl<T> ThreadTime<T> {
    pub fn new(id: ThreadId, start: u64, periods: Periods, random: &mut Random) -> Self {
        Self {
            id,
            tally: Tally::new(Some(id), random),
            start,
            reviewed: None,
            accounted: start,
            tick_timer: None,
            timed_since: None,
            fine_timer: None,
            fine_timer_due: None,
            ticks: TickCheck::default(),
            next_inspection: start + periods.tick,
            inspected_deficit: 0,
            blocks_signal: false,
        }
    }

    /// Whether it does without the process timer.
    pub fn has_timer(&self) -> bool {
        self.tick_timer.is_some() || self.first_fine_signal().is_some()
    }

    pub fn has_fine_timer(&self) -> bool {
        self.fine_timer.is_some()
    }

    fn first_fine_signal(&self) -> Option<u64> {
        self.fine_timer.as_ref()?.signals.map(|(first, _)| first)
    }

    fn deficit(&self, cpu: u64) -> i64 {
        cpu as i64 - self.accounted as i64
    }

    pub fn credit(&mut self, nanos: u64, loss: Option<Loss>) -> Credit {
        self.accounted += nanos;
        self.tally.credit(nanos, loss)
    }

    /// Gives up on the time before `cpu` that has not been handed out.
    pub fn lose_until(&mut self, cpu: u64, loss: Loss) -> Credit {
        self.credit(cpu.saturating_sub(self.accounted), Some(loss))
    }

    /// The time that a signal stands for. `has_gaps` says that signals may have been dropped before this one.
    pub fn weigh(
        &mut self,
        signal: &Signal,
        periods: Periods,
        surplus: &mut Surplus,
        has_gaps: bool,
    ) -> Option<Credit> {
        let is_before = |reading: Option<u64>| reading.is_none_or(|reading| signal.cpu < reading);
        let ticks_count = is_before(self.first_fine_signal());
        // A tick finds a thread at work. If this one was asleep, the kernel has passed it another thread's signal.
        let was_asleep = matches!(signal.interrupted, Interrupted::ResumedWait | Interrupted::FailedWait);
        let nanos = match signal.cause {
            Cause::ProcessTimer(expiries) if ticks_count && is_before(self.timed_since) && !was_asleep => {
                surplus.corrected(self.weigh_ticks(expiries, signal.cpu, periods))
            }
            Cause::ThreadTimer(expiries) if ticks_count => self.weigh_ticks(expiries, signal.cpu, periods),
            Cause::FineTimer => self.weigh_fine(signal.cpu, periods.timer, has_gaps)?,
            _ => return None,
        };
        let is_overdue = signal.interrupted == Interrupted::Unblocking && nanos > periods.slack();
        Some(if is_overdue || signal.interrupted == Interrupted::Blocking {
            // A review may have given up on some of it already.
            self.credit(nanos.min(signal.cpu.saturating_sub(self.accounted)), Some(Loss::SignalBlocked))
        } else {
            self.credit(nanos, None)
        })
    }

    /// Where ticks are unfair, they may charge a thread far more than it has used.
    fn weigh_ticks(&self, expiries: Expiries, cpu: u64, periods: Periods) -> u64 {
        let most = (cpu + periods.slack()).saturating_sub(self.accounted);
        if self.ticks.ticks_are_unfair() { expiries.time().min(most) } else { expiries.time() }
    }

    fn weigh_fine(&mut self, cpu: u64, period: u64, has_gaps: bool) -> Option<u64> {
        let timer = self.fine_timer.as_mut()?;
        let Some((_, last)) = &mut timer.signals else {
            // A sample stands for the half period on each side of it, and the ticks have had the half before this one.
            timer.signals = Some((cpu, cpu));
            return Some(period / 2);
        };
        // All the expiries in one long system call make one signal, when it returns.
        let since_last = cpu.saturating_sub(std::mem::replace(last, cpu));
        Some(if timer.reach == Reach::UserOnly || has_gaps { since_last.min(period) } else { since_last })
    }

    /// Starts or stops its tick timer. Returns false if it needs one, and the system has none.
    pub fn plan_tick_timer<K>(&mut self, kernel: &mut K, is_wanted: bool, period: u64, random: &mut Random) -> bool
    where
        K: Kernel<Timer = T>,
    {
        if !is_wanted || self.first_fine_signal().is_some() {
            self.tick_timer = None;
            self.timed_since.take_if(|_| !is_wanted);
        } else if self.tick_timer.is_none() {
            self.tick_timer = kernel.start_thread_timer(self.id, random.up_to(period), period);
            let Some(cpu) = kernel.thread_cpu(self.id) else { return true };
            self.timed_since = self.tick_timer.as_ref().map(|_| self.timed_since.unwrap_or(cpu));
            return self.tick_timer.is_some();
        }
        true
    }

    /// The next review starts new ones.
    pub fn stop_timers(&mut self) {
        self.tick_timer = None;
        self.fine_timer = None;
        self.fine_timer_due = None;
        self.next_inspection = 0;
    }

    /// Reads the status of a thread that has run, if that is due or its samples stray from its clock. Returns that, and
    /// the time that it has lost.
    pub fn inspect(
        &mut self,
        kernel: &impl Kernel,
        cpu: u64,
        periods: Periods,
    ) -> Option<(ThreadStatus, Option<Credit>)> {
        let growth = self.deficit(cpu) - self.inspected_deficit;
        if cpu < self.next_inspection && growth.unsigned_abs() <= periods.slack() && !self.blocks_signal {
            return None;
        }
        let status = kernel.status(self.id)?;
        self.ticks.update(cpu, &status, periods.tick);
        self.blocks_signal = status.blocks_signal;

        let fine_reach = self.fine_timer.as_ref().filter(|timer| timer.signals.is_some()).map(|timer| timer.reach);
        let settled = cpu.saturating_sub(periods.timer);
        let lost = match fine_reach {
            _ if status.blocks_signal => Some(self.credit(growth.max(0) as u64, Some(Loss::SignalBlocked))),
            Some(Reach::UserOnly) => Some(self.lose_until(settled, Loss::InKernel)),
            None if self.ticks.ticks_are_unfair() => Some(self.lose_until(settled, Loss::BetweenTicks)),
            _ => None,
        };
        self.inspected_deficit = self.deficit(cpu);
        self.next_inspection = cpu + cpu.saturating_sub(self.start).clamp(periods.tick, MAX_INSPECTION_GAP_NANOS);
        Some((status, lost))
    }

    /// The kinds of fine timer that it should have, best first.
    fn wanted_reaches(&self, status: &ThreadStatus) -> impl Iterator<Item = Reach> + use<T> {
        let can_have_one = status.hears_fine_timer && !status.blocks_signal;
        let with_kernel = (can_have_one && self.ticks.wants_fine_timer()).then_some(Reach::UserAndKernel);
        let without = (can_have_one && self.ticks.wants_fine_timer_without_kernel()).then_some(Reach::UserOnly);
        with_kernel.into_iter().chain(without)
    }

    /// Starts or stops its fine timer, after an inspection.
    pub fn plan_fine_timer<K>(&mut self, kernel: &mut K, status: &ThreadStatus, period: u64, random: &mut Random)
    where
        K: Kernel<Timer = T>,
    {
        let wanted: Vec<_> = self.wanted_reaches(status).collect();
        self.fine_timer.take_if(|timer| !wanted.contains(&timer.reach));
        if self.fine_timer.is_some() || wanted.is_empty() {
            self.fine_timer_due = None;
            return;
        }
        // A fine timer cannot be given a random phase, so it is started at a random time.
        let cpu = self.reviewed.unwrap_or(0);
        let due = *self.fine_timer_due.get_or_insert_with(|| cpu + random.up_to(FINE_START_PERIODS * period));
        if cpu < due {
            self.next_inspection = self.next_inspection.min(due);
            return;
        }
        self.fine_timer = wanted.into_iter().find_map(|reach| {
            Some(FineTimer { _timer: kernel.start_fine_timer(self.id, period, reach)?, reach, signals: None })
        });
    }
}
