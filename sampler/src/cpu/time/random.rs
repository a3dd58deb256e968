//! Random phases for timers.

use std::hash::{BuildHasher, RandomState};

/// SplitMix64.
pub(crate) struct Random(pub(super) u64);

impl Random {
    pub fn new() -> Self {
        // A forked child has its parent's keys.
        Self(RandomState::new().hash_one(std::process::id()))
    }

    /// From 1 to `most`.
    pub fn up_to(&mut self, most: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        1 + ((u128::from(mixed ^ mixed >> 31) * u128::from(most)) >> 64) as u64
    }
}

/// The period of the timers that serve a profiler with this period.
///
/// Programs repeat themselves in round times, and a timer with a round period would meet such a loop at the same few
/// points for ever. So it is shorter by a factor that is far from all simple fractions: 1.5 over the golden ratio.
pub(super) fn timer_period(profiler_period: u64) -> u64 {
    (profiler_period as f64 * 0.927_050_983) as u64
}
