//! Tells whether ticks are a fair sample of a thread's time.
//!
//! They are not if the thread works in step with them. With a tick every 4 ms, a loop that wakes every 20 ms and works
//! for 2 ms is met by a tick each time or never. Ticks then charge it twice its exact CPU time, or nothing, and
//! comparing the two clocks shows that.
//!
//! Nor are they on a crowded machine, where threads take turns on the tick. A short job that begins there is over before
//! the next one. The thread's longer jobs make up for it, so its two clocks may well agree.

use super::kernel::ThreadStatus;

/// A verdict is about so much of the thread's CPU time, or more.
const WINDOW_NANOS: u64 = 1_000_000_000;
/// A smaller error is not worth a fine timer.
const LEAST_ERROR: f64 = 0.1;
/// A fine timer adds about 2 µs to each context switch. That is negligible for a thread that runs so long between two.
const LONG_RUN_NANOS: u64 = 1_000_000;
/// On a crowded machine it is worth up to 1% of the thread's time, since ticks miss several percent of its short jobs.
const LONG_RUN_IF_CROWDED_NANOS: u64 = 200_000;
/// The machine is crowded for a thread that is preempted once in so many of its ticks.
const TICKS_PER_PREEMPTION_IF_CROWDED: u64 = 8;
/// A thread that has used less is likely to end soon.
const LEAST_CPU_NANOS: u64 = 16_000_000;

#[derive(Default)]
pub(super) struct TickCheck {
    /// The thread's CPU time and status when the window began. The first one begins with the thread.
    window_start: (u64, ThreadStatus),
    /// If ticks are unfair, the share of the thread's time by which they are wrong.
    error: Option<f64>,
    kernel_share: f64,
    has_long_runs: bool,
}

impl TickCheck {
    pub fn update(&mut self, cpu: u64, status: &ThreadStatus, tick: u64) {
        let (cpu_before, before) = &self.window_start;
        let used = cpu.saturating_sub(*cpu_before);
        let ticked = status.ticked.saturating_sub(before.ticked);
        let preemptions = status.preemptions.saturating_sub(before.preemptions);
        let runs = 1 + preemptions + status.sleeps.saturating_sub(before.sleeps);

        // A run that starts at random is met by the whole number of ticks below or above its length. So each run adds at
        // most 1/4 to the variance of the count, and a very short run no more than its chance of a tick.
        let variance = (runs as f64 / 4.0).min(used.max(ticked) as f64 / tick as f64);
        let by_chance = tick as f64 * (1.0 + 4.0 * variance.sqrt());
        let gap = used.abs_diff(ticked) as f64;
        let error = (gap > by_chance.max(LEAST_ERROR * used as f64)).then(|| gap / used.max(1) as f64);

        let is_complete = used >= WINDOW_NANOS;
        if error.is_some() || is_complete {
            self.error = error;
            let in_kernel = status.ticked_in_kernel.saturating_sub(before.ticked_in_kernel);
            self.kernel_share = in_kernel as f64 / ticked.max(1) as f64;
        }
        if used >= LEAST_CPU_NANOS {
            let is_crowded = preemptions * TICKS_PER_PREEMPTION_IF_CROWDED * tick >= used;
            self.has_long_runs = used / runs >= if is_crowded { LONG_RUN_IF_CROWDED_NANOS } else { LONG_RUN_NANOS };
        }
        if is_complete {
            self.window_start = (cpu, *status);
        }
    }

    pub fn ticks_are_unfair(&self) -> bool {
        self.error.is_some()
    }

    /// Ticks can be unfair without showing it, to a loop that works for a whole number of them. So a thread gets a fine
    /// timer also where that is cheap.
    pub fn wants_fine_timer(&self) -> bool {
        self.ticks_are_unfair() || self.has_long_runs
    }

    /// Whether a fine timer that misses the time in the kernel would be less wrong than the ticks.
    pub fn wants_fine_timer_without_kernel(&self) -> bool {
        self.error.is_some_and(|error| error > self.kernel_share / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_with_short_runs_gets_a_fine_timer_only_on_a_crowded_machine() {
        // In one second of CPU time, on which its two clocks agree.
        for (sleeps, preemptions, is_wanted) in
            [(500, 0, true), (3000, 5, false), (3000, 200, true), (9000, 200, false)]
        {
            let mut check = TickCheck::default();
            let status = ThreadStatus { ticked: WINDOW_NANOS, sleeps, preemptions, ..ThreadStatus::default() };
            check.update(WINDOW_NANOS, &status, 4_000_000);
            assert_eq!(check.wants_fine_timer(), is_wanted, "{sleeps} sleeps, {preemptions} preemptions");
        }
    }
}
