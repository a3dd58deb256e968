//! Accounts for the CPU time of all threads.
//!
//! Signals bring the samples. Now and then a *review* reads the threads' clocks: it finds new threads, starts and stops
//! timers by the [`TimerPlan`], and gives up on the time that no sample will stand for.

use super::kernel::{Kernel, Signal, ThreadId};
use super::ledger::{Credit, Loss, Tally};
use super::random::{Random, timer_period};
use super::thread_time::{Periods, ThreadTime};
use super::timer_plan::{Surplus, TimerPlan, Usage};
use std::collections::BTreeMap;

/// Each one locks a page of memory.
const MAX_FINE_TIMERS: usize = 256;

pub(crate) struct CpuClock<K: Kernel> {
    periods: Periods,
    /// The collector. Its work does not make a process one with several busy threads.
    own_thread: Option<ThreadId>,
    threads: BTreeMap<ThreadId, ThreadTime<K::Timer>>,
    plan: TimerPlan,
    process_timer: Option<K::Timer>,
    surplus: Surplus,
    /// [`Kernel::now`] and [`Kernel::process_cpu`] at the last review.
    reviewed_at: u64,
    process_cpu: u64,
    /// The process's CPU time that is on the clock of no thread that a review has seen.
    unseen: i64,
    unseen_tally: Tally,
    random: Random,
}

/// What a review has found.
#[derive(Default)]
pub(crate) struct Review {
    pub lost: Vec<Credit>,
    /// Whether threads have run without a timer.
    pub has_missed_threads: bool,
    /// The most that those may have used beyond `lost`. The clock of a thread that has ended cannot be read.
    pub possibly_missed: u64,
}

/// What the threads' clocks show since the last review.
#[derive(Default)]
struct Readings {
    usage: Usage,
    /// The time of all threads that are alive, and of those among them that have a timer.
    alive: u64,
    timed: u64,
    /// The threads that have run, with their CPU time.
    active: Vec<(ThreadId, u64)>,
    has_ended_thread: bool,
}

impl<K: Kernel> CpuClock<K> {
    /// Starts the timers for a profiler with this period. `None` if the system has no timer to give.
    pub fn start(kernel: &mut K, period: u64, own_thread: Option<ThreadId>, mut random: Random) -> Option<Self> {
        let periods = Periods { timer: timer_period(period), tick: kernel.tick() };
        let mut threads = BTreeMap::new();
        for id in kernel.threads() {
            let Some(cpu) = kernel.thread_cpu(id) else { continue };
            threads.entry(id).or_insert(ThreadTime::new(id, cpu, periods, &mut random)).reviewed = Some(cpu);
        }
        let mut clock = Self {
            periods,
            own_thread,
            threads,
            plan: TimerPlan::default(),
            process_timer: None,
            surplus: Surplus::default(),
            reviewed_at: kernel.now(),
            process_cpu: kernel.process_cpu(),
            unseen: 0,
            unseen_tally: Tally::new(None, &mut random),
            random,
        };
        clock.plan_timers(kernel);
        (clock.process_timer.is_some() || clock.threads.values().any(ThreadTime::has_timer)).then_some(clock)
    }

    /// Restarts the timers, if the fastest profiler now has another period.
    pub fn set_period(&mut self, kernel: &mut K, period: u64) {
        if std::mem::replace(&mut self.periods.timer, timer_period(period)) != self.periods.timer {
            self.process_timer = None;
            self.threads.values_mut().for_each(ThreadTime::stop_timers);
            self.plan_timers(kernel);
        }
    }

    /// Whether the process timer is all that samples the threads, which is not enough for several busy cores.
    pub fn lacks_thread_timers(&self) -> bool {
        self.process_timer.is_some() && !self.plan.wants_thread_timers()
    }

    /// Whether a new thread is sampled before a review has found it.
    pub fn samples_new_threads(&self) -> bool {
        self.process_timer.is_some()
    }

    /// The time that a signal stands for, if any. Pass each thread's signals in their order. `has_gaps` says that some
    /// may have been dropped.
    pub fn weigh(&mut self, signal: &Signal, has_gaps: bool) -> Option<Credit> {
        let new = || ThreadTime::new(signal.thread, 0, self.periods, &mut self.random);
        self.threads.entry(signal.thread).or_insert_with(new).weigh(signal, self.periods, &mut self.surplus, has_gaps)
    }

    /// Call it when all signals so far have been weighed.
    pub fn review(&mut self, kernel: &mut K) -> Review {
        let mut review = Review::default();
        let process_cpu = kernel.process_cpu();
        let process_used = process_cpu.saturating_sub(std::mem::replace(&mut self.process_cpu, process_cpu));
        let mut readings = self.read_clocks(kernel, &mut review);
        let untimed = process_used.saturating_sub(readings.timed);
        self.surplus.add_used(untimed);

        let unseen = self.time_of_unseen_threads(process_used, &readings);
        readings.usage.new += unseen;
        if self.process_timer.is_none() {
            review.lost.push(self.unseen_tally.credit(unseen, Some(Loss::NotYetFound)));
            review.has_missed_threads = readings.usage.new > 0;
            if review.has_missed_threads || readings.has_ended_thread {
                let lost: u64 = review.lost.iter().map(|credit| credit.span.end - credit.span.start).sum();
                review.possibly_missed = untimed.saturating_sub(lost);
            }
        }

        let mut fine_timers = self.threads.values().filter(|thread| thread.has_fine_timer()).count();
        for &(id, cpu) in &readings.active {
            let Some(thread) = self.threads.get_mut(&id) else { continue };
            // Once is not enough: a thread blocks all signals for a moment in our handler, or to start another.
            let had_blocked_signal = thread.blocks_signal;
            let Some((status, lost)) = thread.inspect(kernel, cpu, self.periods) else { continue };
            review.lost.extend(lost);
            readings.usage.has_blocking_thread |= had_blocked_signal && status.blocks_signal;
            fine_timers -= usize::from(thread.has_fine_timer());
            if fine_timers < MAX_FINE_TIMERS {
                thread.plan_fine_timer(kernel, &status, self.periods.timer, &mut self.random);
            }
            fine_timers += usize::from(thread.has_fine_timer());
        }
        self.plan.update(&readings.usage, self.reviewed_at, self.periods.tick);
        self.plan_timers(kernel);
        review.lost.retain(|credit| !credit.span.is_empty());
        review
    }

    /// Adds the threads that have begun, and forgets those that have ended.
    fn read_clocks(&mut self, kernel: &mut K, review: &mut Review) -> Readings {
        let began = kernel.now();
        for id in kernel.threads() {
            self.threads.entry(id).or_insert_with(|| ThreadTime::new(id, 0, self.periods, &mut self.random));
        }
        let mut readings = Readings::default();
        self.threads.retain(|&id, thread| {
            // A clock that has gone back is that of a new thread with the same id, which the next review adds.
            let Some(cpu) = kernel.thread_cpu(id).filter(|&cpu| Some(cpu) >= thread.reviewed) else {
                readings.has_ended_thread |= thread.reviewed.is_some();
                return false;
            };
            // One that has run for longer than a new thread can have was missed by an earlier listing.
            if thread.reviewed.is_none() && cpu > kernel.now() - self.reviewed_at + self.periods.tick {
                *thread = ThreadTime::new(id, cpu, self.periods, &mut self.random);
                thread.reviewed = Some(cpu);
            }
            let before = thread.reviewed.replace(cpu);
            let used = cpu - before.unwrap_or(0);
            if used == 0 {
                return true;
            }
            readings.active.push((id, cpu));
            readings.alive += used;
            if thread.has_timer() {
                readings.timed += used;
            } else if self.process_timer.is_none() {
                let loss = if before.is_none() { Loss::NotYetFound } else { Loss::NoTimer };
                review.lost.push(thread.lose_until(cpu, loss));
            }
            match before {
                _ if Some(id) == self.own_thread => {}
                None => readings.usage.new += used,
                Some(_) => {
                    readings.usage.known += used;
                    readings.usage.busiest = readings.usage.busiest.max(used);
                }
            }
            true
        });
        self.reviewed_at = began;
        readings
    }

    /// The time of threads that began and ended between two reviews. It is what the process's clock has beyond the
    /// threads' clocks, once that is more than the lag between them explains.
    fn time_of_unseen_threads(&mut self, process_used: u64, readings: &Readings) -> u64 {
        self.unseen += process_used as i64 - readings.alive as i64;
        if readings.has_ended_thread {
            // The rest may just as well be that thread's last time, which its timer has sampled.
            self.unseen = 0;
        }
        let lag = self.periods.tick * readings.active.len().max(1) as u64;
        if self.unseen > lag as i64 { std::mem::take(&mut self.unseen) as u64 } else { 0 }
    }

    /// A timer that takes over is started before the other is stopped.
    fn plan_timers(&mut self, kernel: &mut K) {
        let period = self.periods.timer;
        let first = self.random.up_to(period);
        if self.plan.wants_process_timer() && self.process_timer.is_none() {
            self.process_timer = kernel.start_process_timer(first, period);
        }
        let is_wanted = self.plan.wants_thread_timers() || self.process_timer.is_none();
        let mut have_all_timers = true;
        for thread in self.threads.values_mut() {
            have_all_timers &= thread.plan_tick_timer(kernel, is_wanted, period, &mut self.random);
        }
        if have_all_timers && !self.plan.wants_process_timer() {
            self.process_timer = None;
        }
    }
}
