//! Who allocates memory, and who keeps it alive.
//!
//! A [`Sampler`] picks allocations, and a [`Tracker`] follows them until they are freed. It gives Go's four columns:
//! `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`.
//!
//! ```
//! use pprof_deck::heap::{Block, Sampler, Tracker};
//! use pprof_deck::{AddressSpace, Sample, StackKind};
//!
//! let space = AddressSpace::new();
//! let tracker = Tracker::new(512 << 10); // shared by all threads
//! let mut sampler = Sampler::new(512 << 10); // one for each thread
//!
//! // In malloc:
//! let (address, size) = (0x7f00_0000_0000, 64 << 20);
//! if sampler.sample(size) {
//!     let stack = Sample::new(&space, &[0x40_1234, 0x40_2000], &[]).kind(StackKind::ReturnAddresses);
//!     tracker.alloc(Block::new(address, size), stack);
//! }
//! // In free, for every block:
//! tracker.free(address);
//!
//! assert_eq!(tracker.snapshot().resolve(&()).totals(), [1, 64 << 20, 0, 0]);
//! ```
//!
//! Where a garbage collector can walk the heap, an [`ObjectGraph`] shows the path from a root to each type.

mod blocks;
mod graph;
mod paths;
mod sampler;
mod sites;
mod tracker;
mod walk;
mod weight;

pub use graph::{ObjectGraph, RootKind};
pub use sampler::Sampler;
pub use tracker::{Block, Tracker};

/// The columns of a heap profile. An object graph has the last two.
const COLUMNS: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];

/// Keeps a lock off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Shard<T>(std::sync::Mutex<T>);

const SHARDS: usize = 64;

/// A value of a profile: `sum`, or the limit, which is then counted.
fn clamp(sum: u128, diagnostics: &mut crate::Diagnostics) -> i64 {
    sum.try_into().unwrap_or_else(|_| {
        diagnostics.add(crate::Counter::Saturated, 1);
        i64::MAX
    })
}

/// Spreads the bits of a number: SplitMix64's finalizer.
#[inline]
const fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// 2^64 over the golden ratio.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
