//! Spaces out a recurring job by what it costs.

use super::time::Random;

pub(super) const MILLISECOND: u64 = 1_000_000;

/// How often a job is done: at most once in `shortest`, at least once in `longest`, and between those so that it takes
/// one part in `one_core_in` of a core.
struct Rate {
    shortest: u64,
    longest: u64,
    one_core_in: u64,
}

const USUAL: Rate = Rate { shortest: 50 * MILLISECOND, longest: 500 * MILLISECOND, one_core_in: 1000 };
const HURRIED: Rate = Rate { shortest: 2 * MILLISECOND, longest: 50 * MILLISECOND, one_core_in: 100 };

/// All times are in nanoseconds.
pub(super) struct Pace {
    next: u64,
    /// When it would be due if it were hurried.
    soonest: u64,
    hurried_until: u64,
    /// The CPU time of the job's last two runs.
    costs: [u64; 2],
    random: Random,
}

impl Pace {
    pub fn new() -> Self {
        Self { next: 0, soonest: 0, hurried_until: 0, costs: [0; 2], random: Random::new() }
    }

    /// When the job is due.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// Makes the job due now, and often for `duration`.
    pub fn hurry(&mut self, now: u64, duration: u64) {
        self.next = now;
        self.hurried_until = self.hurried_until.max(now + duration);
    }

    /// Makes the job due as soon as it would be if it were hurried, this once.
    pub fn bring_forward(&mut self) {
        self.next = self.next.min(self.soonest);
    }

    /// Call it when the job is done.
    pub fn plan(&mut self, now: u64, cost: u64) {
        // A single dear run, as for a new library's unwind rules, says nothing of the next.
        self.costs = [cost, self.costs[0]];
        let pause_at =
            |rate: Rate| (self.costs[0].min(self.costs[1]) * rate.one_core_in).clamp(rate.shortest, rate.longest);
        let pause = pause_at(if now < self.hurried_until { HURRIED } else { USUAL });
        self.soonest = now + pause_at(HURRIED);
        // The job may start timers, so it must not keep step with the program.
        self.next = now + pause / 2 + self.random.up_to(pause);
    }
}
