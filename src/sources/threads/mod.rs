//! What all threads are doing at one moment, and who waits for whom.
//!
//! The host stops its threads and adds each to a [`ThreadDump`]. Out come a profile in which like stacks group, a
//! text tree of the stacks, and the wait chains.
//!
//! ```
//! use pprof_deck::threads::{Thread, ThreadDump};
//! use pprof_deck::{Frame, Sample, Segment};
//!
//! let mut dump = ThreadDump::new();
//! let (holding, waiting) = (["sleep", "flush"].map(Frame::new), ["lock", "handle"].map(Frame::new));
//! dump.add(Thread::new(1).with_name("writer"), Sample::from_segments(&[Segment::named(&holding)], &[]))?;
//! for id in 2..5 {
//!     let thread = Thread::new(id).with_state("blocked").with_waits_for(1);
//!     dump.add(thread, Sample::from_segments(&[Segment::named(&waiting)], &[]))?;
//! }
//!
//! let chains = dump.wait_chains();
//! assert_eq!((chains[0].blockers(), chains[0].waiters()), (&[1][..], &[2, 3, 4][..]));
//! assert_eq!(dump.snapshot().resolve(&()).samples().len(), 2);
//! println!("{}{}", dump.stack_tree(&()), dump.wait_report());
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod dump;
mod thread;
mod tree;
mod waits;

pub use dump::ThreadDump;
pub use thread::Thread;
pub use waits::WaitChain;
