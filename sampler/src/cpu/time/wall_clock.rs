//! Accounts for the time of all threads by the clock on the wall.
//!
//! In each *round*, every thread is owed the time since the last round, and is asked for its stack. The answer gets all
//! that the thread is owed by then. It can be late only if the thread has not run, and then its stack is still the same.
//!
//! A sleeping thread is asked once or twice, and then left alone until its CPU clock moves. The signal itself wakes it,
//! though, so we must know that it went back to sleep *in the same place*:
//!
//! 1. The signal interrupted a wait that the kernel resumes; or one that fails, but twice in a row with the same stack,
//!    so the program retries it.
//! 2. Since then the thread has gone to sleep exactly once, has hardly run, and is asleep now.
//!
//! Rounds are spaced out by their *mean* cost. If a dear round put off the next one, the time in which many threads are
//! awake would go to the stacks that they sleep in afterwards.

use super::kernel::{Cause, Interrupted, Kernel, Signal, ThreadId, ThreadState};
use super::ledger::{Credit, Loss, Tally};
use super::random::{Random, timer_period};
use std::collections::BTreeMap;

/// Returning from the handler and going back to sleep takes less CPU time than this.
const MAX_RETURN_NANOS: u64 = 200_000;
/// About what a request costs the thread that gets it.
const ANSWER_NANOS: u64 = 10_000;
/// What a round is taken to cost for each thread, until one has cost less.
const FIRST_VISIT_NANOS: u64 = 3000;
/// The time over which the cost of rounds is averaged.
const MEAN_OVER_NANOS: u64 = 3_000_000_000;
/// Rounds are spaced out so that they take at most this part of one core.
const ONE_CORE_IN: u64 = 16;
const MAX_STEP_NANOS: u64 = 1_000_000_000;

/// `S` is a stack with its labels.
pub(crate) struct WallClock<S> {
    period: u64,
    /// The collector, which is not sampled.
    own_thread: Option<ThreadId>,
    threads: BTreeMap<ThreadId, WallThread<S>>,
    /// The times of the last round and of the next.
    last_round: u64,
    next_round: u64,
    /// The time that the last round stood for, and the threads that it found awake.
    last_step: u64,
    last_awake: usize,
    mean_cost: f64,
    /// The least that a round has cost for each thread, and so about half of what it costs when they all sleep.
    visit_cost: u64,
    random: Random,
}

struct WallThread<S> {
    tally: Tally,
    owed: u64,
    /// The rounds that `owed` is for.
    owed_rounds: u32,
    /// The stack of its last answer.
    stack: Option<S>,
    sleep: Sleep,
}

/// Whether a thread is still in the stack of its last answer.
#[derive(Clone, Copy)]
enum Sleep {
    Unknown,
    /// By rule 1. These are its CPU time and its count of sleeps in the handler.
    Expected {
        cpu: u64,
        sleeps: u64,
    },
    /// By rule 2, for as long as it has this CPU time.
    Confirmed {
        cpu: u64,
    },
}

impl<S> WallThread<S> {
    fn pay(&mut self, loss: Option<Loss>) -> Credit {
        self.owed_rounds = 0;
        self.tally.credit(std::mem::take(&mut self.owed), loss)
    }

    fn is_in_last_stack(&mut self, kernel: &impl Kernel, id: ThreadId, cpu_now: u64) -> bool {
        let is_confirmed = match self.sleep {
            Sleep::Unknown => false,
            Sleep::Expected { cpu, sleeps } => {
                cpu_now.wrapping_sub(cpu) < MAX_RETURN_NANOS
                    && kernel.status(id).is_some_and(|now| now.state == ThreadState::Asleep && now.sleeps == sleeps + 1)
            }
            Sleep::Confirmed { cpu } => cpu == cpu_now,
        };
        self.sleep = if is_confirmed { Sleep::Confirmed { cpu: cpu_now } } else { Sleep::Unknown };
        is_confirmed
    }
}

impl<S: PartialEq> WallClock<S> {
    /// For a profiler with this period.
    pub fn start(kernel: &impl Kernel, period: u64, own_thread: Option<ThreadId>, random: Random) -> Self {
        let mut clock = Self {
            period: 0,
            own_thread,
            threads: BTreeMap::new(),
            last_round: 0,
            next_round: 0,
            last_step: 0,
            last_awake: 0,
            mean_cost: 0.0,
            visit_cost: FIRST_VISIT_NANOS,
            random,
        };
        clock.set_period(kernel, period);
        clock
    }

    /// Restarts the rounds, if the fastest profiler now has another period.
    pub fn set_period(&mut self, kernel: &impl Kernel, period: u64) {
        if std::mem::replace(&mut self.period, timer_period(period)) != self.period {
            self.next_round = kernel.now() + self.random.up_to(self.period);
            self.last_round = self.next_round.saturating_sub(self.period);
        }
    }

    pub fn next_round(&self) -> u64 {
        self.next_round
    }

    /// Whether a profile that ended now would lack more than chance explains, because the rounds are spaced out.
    pub fn is_behind(&self, now: u64) -> bool {
        now > self.last_round + 2 * self.period
    }

    /// Hands out the time of the threads that sleep or have ended, and returns the others. Call it when all answers so
    /// far are in. Then ask those threads for their stacks, and call [`plan_next_round`](Self::plan_next_round).
    pub fn round(&mut self, kernel: &mut impl Kernel, mut hand_out: impl FnMut(Credit, Option<&S>)) -> Vec<ThreadId> {
        let now = kernel.now();
        self.last_step = now.saturating_sub(std::mem::replace(&mut self.last_round, now));
        for id in kernel.threads().into_iter().filter(|&id| Some(id) != self.own_thread) {
            self.threads.entry(id).or_insert_with(|| {
                let tally = Tally::new(Some(id), &mut self.random);
                WallThread { tally, owed: 0, owed_rounds: 0, stack: None, sleep: Sleep::Unknown }
            });
        }
        self.threads.retain(|&id, thread| {
            let Some(cpu) = kernel.thread_cpu(id) else {
                hand_out(thread.pay(Some(Loss::NoAnswer)), None);
                return false;
            };
            thread.owed += self.last_step;
            thread.owed_rounds = thread.owed_rounds.saturating_add(1);
            if thread.is_in_last_stack(kernel, id, cpu) {
                hand_out(thread.pay(None), thread.stack.as_ref());
            }
            true
        });
        let awake = Vec::from_iter(self.threads.iter().filter(|(_, thread)| thread.owed > 0).map(|(&id, _)| id));
        self.last_awake = awake.len();
        awake
    }

    /// `cost` is the collector's CPU time since the last call.
    pub fn plan_next_round(&mut self, cost: u64) {
        let (cost, threads) = (cost + self.last_awake as u64 * ANSWER_NANOS, self.threads.len().max(1) as u64);
        self.mean_cost += (cost as f64 - self.mean_cost) * (self.last_step as f64 / MEAN_OVER_NANOS as f64).min(1.0);
        self.visit_cost = self.visit_cost.min(cost / threads);
        // The mean starts at 0, and takes seconds to learn of many threads.
        let expected_cost = (self.mean_cost as u64).max(2 * threads * self.visit_cost);
        self.next_round = self.last_round + (expected_cost * ONE_CORE_IN).min(MAX_STEP_NANOS).max(self.period);
    }

    /// The time that an answer stands for, and its stack unless that time is lost.
    pub fn weigh(&mut self, signal: &Signal, stack: S) -> Option<(Credit, Option<&S>)> {
        let Cause::Request { sleeps } = signal.cause else { return None };
        let thread = self.threads.get_mut(&signal.thread)?;
        let will_sleep_here = match signal.interrupted {
            Interrupted::ResumedWait => true,
            Interrupted::FailedWait => thread.stack.as_ref() == Some(&stack),
            _ => false,
        };
        thread.sleep = if will_sleep_here { Sleep::Expected { cpu: signal.cpu, sleeps } } else { Sleep::Unknown };
        thread.stack = Some(stack);
        if signal.interrupted == Interrupted::Unblocking && thread.owed_rounds > 1 {
            return Some((thread.pay(Some(Loss::SignalBlocked)), None));
        }
        Some((thread.pay(None), thread.stack.as_ref()))
    }

    pub fn is_owed(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(|thread| thread.owed > 0)
    }

    /// The time that waits for an answer, with the reason for which a profile that ends now has lost it. It stays owed.
    pub fn unanswered(&self, kernel: &impl Kernel) -> Vec<Credit> {
        let owed = self.threads.iter().filter(|(_, thread)| thread.owed > 0);
        owed.filter_map(|(&id, thread)| {
            let loss = match kernel.status(id) {
                Some(status) if status.state == ThreadState::Ended => return None,
                Some(status) if status.blocks_signal => Loss::SignalBlocked,
                _ => Loss::NoAnswer,
            };
            Some(thread.tally.peek(thread.owed, Some(loss)))
        })
        .collect()
    }
}
