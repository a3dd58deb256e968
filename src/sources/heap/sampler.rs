//! Picks allocations at random points in the stream of allocated bytes.

use super::shard::{GOLDEN, mix};
use std::time::SystemTime;

/// Decides which allocations to record: on average, one for each `interval` bytes.
///
/// A block of `s` bytes is picked with probability `1 - exp(-s / interval)`, whatever came before it, so no pattern of
/// sizes can hide from it. An empty block has the chance of a one-byte block.
///
/// Give each thread its own. It never allocates or locks, and needs no destructor, so it can be a constant
/// thread-local inside an allocator. A block that is not picked costs a comparison and a subtraction.
///
/// ```
/// let mut sampler = pprof_deck::heap::Sampler::new(4096).with_seed(1);
/// let picked = (0..64_000).filter(|_| sampler.sample(64)).count();
/// assert!((850..1150).contains(&picked));
/// ```
#[derive(Clone, Debug)]
pub struct Sampler {
    /// The next pick is at this byte from now, counting from 1. It is 0 before the first draw.
    next: u64,
    interval: u64,
    /// 0 until it is seeded.
    random: u64,
}

impl Sampler {
    /// A sampler with a mean `interval` in bytes; 512 KiB is usual. With 0, it picks every block.
    ///
    /// It seeds itself at its first use, from the clock and its own address.
    pub const fn new(interval: u64) -> Self {
        Self { next: 0, interval, random: 0 }
    }

    /// Makes the picks repeatable. Threads that allocate alike need different seeds.
    #[must_use]
    pub const fn with_seed(self, seed: u64) -> Self {
        Self { next: 0, interval: self.interval, random: mix(seed) | 1 }
    }

    /// Whether to record a block of `size` bytes.
    #[inline]
    pub fn sample(&mut self, size: u64) -> bool {
        !self.skip(size) && self.pick_or_start(size)
    }

    /// The quick half of [`sample`](Self::sample), for a wrapper that passes most allocations on with a tail call. True
    /// means that the block is counted and not picked. After false, nothing has changed: call `sample` for it.
    #[inline]
    pub fn skip(&mut self, size: u64) -> bool {
        let ends_before_pick = size.max(1) < self.next;
        if ends_before_pick {
            self.next -= size.max(1);
        }
        ends_before_pick
    }

    /// For a block that reaches the next pick, or is the first that the sampler sees.
    #[cold]
    fn pick_or_start(&mut self, size: u64) -> bool {
        if self.interval == 0 {
            return true;
        }
        if self.next == 0 {
            self.draw();
            if self.skip(size) {
                return false;
            }
        }
        self.draw();
        true
    }

    /// Chooses the distance to the next pick, from an exponential distribution.
    fn draw(&mut self) {
        if self.random == 0 {
            let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            self.random = mix(now.as_nanos() as u64) ^ mix(std::ptr::from_ref(self).addr() as u64);
        }
        self.random = self.random.wrapping_add(GOLDEN);
        // In (0, 1], so that its logarithm is finite.
        let uniform = ((mix(self.random) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        self.next = ((-uniform.ln() * self.interval as f64) as u64).saturating_add(1);
    }
}
