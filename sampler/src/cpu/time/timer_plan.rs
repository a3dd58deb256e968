//! Decides when the process timer runs, and when threads get timers of their own.
//!
//! The process timer samples a thread from its first instruction. But when several cores are busy it sends one signal
//! for all of them, and not to each equally often. Thread timers are exact on any number of cores, but a thread must be
//! found before it can get one.
//!
//! Running both has a price. When both expire on one tick, the thread handles its own signal first, and the kernel
//! passes the process's signal on to another thread. That one may be asleep, and its `poll` or `sleep` then fails with
//! `EINTR`. So both run only where both are needed:
//!
//! | The process | Process timer | Thread timers |
//! |---|---|---|
//! | has one busy thread at a time | yes | no |
//! | has had several, and has started no thread for a minute | no | yes |
//! | has had several, and starts threads | yes | yes |

/// Beside thread timers, the process timer runs for so long after a new thread was seen.
const AFTER_NEW_THREAD_NANOS: u64 = 60_000_000_000;
/// Most programs start their threads once. New threads in so many reviews are taken for that.
const REVIEWS_OF_STARTING_UP: u32 = 2;

/// The CPU time since the last review.
#[derive(Default)]
pub(super) struct Usage {
    /// Of the threads that were known then.
    pub known: u64,
    /// Of the busiest of those.
    pub busiest: u64,
    /// Of the threads that have begun since.
    pub new: u64,
    /// The process timer's signals for a thread that blocks them go to other threads.
    pub has_blocking_thread: bool,
}

#[derive(Default)]
pub(super) struct TimerPlan {
    has_thread_timers: bool,
    reviews_with_new_threads: u32,
    /// The time until which the process timer goes on beside the thread timers.
    expects_threads_until: Option<u64>,
}

impl TimerPlan {
    pub fn wants_thread_timers(&self) -> bool {
        self.has_thread_timers
    }

    pub fn wants_process_timer(&self) -> bool {
        !self.has_thread_timers || self.expects_threads_until.is_some()
    }

    pub fn update(&mut self, usage: &Usage, now: u64, tick: u64) {
        self.expects_threads_until.take_if(|until| now >= *until);
        if usage.new >= tick / 4 {
            self.reviews_with_new_threads = self.reviews_with_new_threads.saturating_add(1);
            if self.has_thread_timers || self.reviews_with_new_threads > REVIEWS_OF_STARTING_UP {
                self.expects_threads_until = Some(now + AFTER_NEW_THREAD_NANOS);
            }
        }
        let total = usage.known + usage.new;
        let others = total - usage.busiest;
        let are_several_busy = usage.known > tick && others > tick.max(total / 16);
        self.has_thread_timers |= are_several_busy || usage.has_blocking_thread;
    }
}

/// Corrects the process timer's samples where they add up to more than their threads have used.
///
/// A signal that the kernel passes on from a thread with a timer may reach a running thread without one, which cannot
/// tell it from its own. That happens to all of its stacks alike, so one factor corrects it.
#[derive(Default)]
pub(super) struct Surplus {
    /// The recent CPU time of threads without a timer.
    used: f64,
    /// The sum of their samples' weights, and of the squares, which estimates the sum's variance.
    sampled: f64,
    variance: f64,
    /// The part of each sample that is left out.
    excess: f64,
}

impl Surplus {
    /// The time over which it remembers, as a number of samples.
    const MEMORY: f64 = 4000.0;

    pub fn corrected(&mut self, nanos: u64) -> u64 {
        let nanos = nanos as f64;
        self.sampled += nanos;
        self.variance += nanos * nanos;
        (nanos * (1.0 - self.excess)) as u64
    }

    pub fn add_used(&mut self, nanos: u64) {
        self.used += nanos as f64;
        let is_significant = self.sampled - self.used > 3.0 * self.variance.sqrt();
        self.excess = if is_significant { 1.0 - self.used / self.sampled } else { 0.0 };
        if self.sampled * self.sampled > Self::MEMORY * self.variance {
            (self.used, self.sampled, self.variance) = (self.used / 2.0, self.sampled / 2.0, self.variance / 2.0);
        }
    }
}
