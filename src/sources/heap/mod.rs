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
mod columns;
mod graph;
mod objects;
mod paths;
mod sampler;
mod shard;
mod sites;
mod tracker;
mod walk;
mod weight;

pub use crate::util::own_work::OwnWork;
pub use graph::ObjectGraph;
pub use objects::RootKind;
pub use sampler::Sampler;
pub use tracker::{Block, Tracker};
