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

mod thread;
mod tree;
mod waits;

pub use thread::Thread;
pub use waits::WaitChain;

use crate::builder::{OwnedStack, StackKey};
use crate::{Error, Labels, ProfileBuilder, RawProfile, Result, Sample, Symbolizer};
use foldhash::HashMap;
use std::time::{Duration, SystemTime};

/// How many wait chains a profile's comments name.
const CHAINS_IN_COMMENTS: usize = 10;

/// The threads of a process at one moment.
///
/// Adding only copies, so that the host can resume its threads soon. It does allocate: do not add while a thread is
/// stopped where it may hold the allocator's lock. No result depends on the order of the threads.
#[derive(Default)]
pub struct ThreadDump {
    threads: Vec<(Thread, OwnedStack)>,
    /// Each id's place in `threads`.
    places: HashMap<u64, usize>,
    time: Option<SystemTime>,
}

impl ThreadDump {
    /// A dump with no threads.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the time of the profile. Without it, that is when the first thread was added.
    pub fn set_time(&mut self, time: SystemTime) {
        self.time = Some(time);
    }

    /// Adds a thread. `stack` gives its stack and labels; its values are not used, so pass `&[]`.
    ///
    /// # Errors
    ///
    /// If a thread with that id is there already.
    pub fn add(&mut self, thread: Thread, stack: Sample<'_>) -> Result<()> {
        if self.places.contains_key(&thread.id) {
            return Err(Error::invalid(format!("thread {} is in the dump already", thread.id)));
        }
        self.time.get_or_insert_with(SystemTime::now);
        self.places.insert(thread.id, self.threads.len());
        self.threads.push((thread, StackKey::new(stack).to_owned()));
        Ok(())
    }

    /// A profile with the columns `threads/count`, which viewers show first, and `waited/nanoseconds`.
    ///
    /// A thread's state is the label `state`. Its id and name are no labels, so threads with one stack and state are
    /// one sample. The comments name the ten first [wait chains](Self::wait_chains).
    pub fn snapshot(&self) -> RawProfile {
        let mut builder =
            ProfileBuilder::with_types(vec![("threads", "count").into(), ("waited", "nanoseconds").into()]);
        builder.set_period(("threads", "count"), 1);
        builder.set_time(self.time.unwrap_or_else(SystemTime::now), Duration::ZERO);
        for chain in self.wait_chains().iter().take(CHAINS_IN_COMMENTS) {
            builder.add_comment(chain.headline(self));
        }
        for (thread, stack) in self.by_id() {
            let labels = (!thread.state.is_empty())
                .then(|| stack.labels().cloned().unwrap_or_default().with_text("state", &thread.state));
            let waited = thread.waited.as_nanos().try_into().unwrap_or(i64::MAX);
            builder.add_owned(stack, labels.as_ref().or(stack.labels()), &[1, waited], 1);
        }
        let mut profile = builder.take();
        profile.header.default_sample_type = "threads".into();
        profile
    }

    /// The stacks as text for people, outermost frame first. Frames that threads share are written once, the larger
    /// group comes first, and each thread is named below its innermost frame.
    ///
    /// ```text
    /// 3 threads
    ///   start_thread
    ///   2 threads
    ///     handle (server.c:40)
    ///     lock
    ///     = thread 2 "worker" (blocked, 1.5s)
    ///     = thread 3 "worker" (blocked, 1.2s)
    ///   1 thread
    ///     flush (log.c:12)
    ///     = thread 1 "writer"
    /// ```
    pub fn stack_tree(&self, symbolizer: &(impl Symbolizer + ?Sized)) -> String {
        let mut builder = ProfileBuilder::with_types(vec![("place", "count").into()]);
        for (place, (_, stack)) in self.threads.iter().enumerate() {
            // The label keeps the threads apart, and the value says which is which.
            let labels = Labels::default().with_number("place", place as i64, "");
            builder.add_owned(stack, Some(&labels), &[place as i64 + 1], 1);
        }
        let profile = builder.take().resolve(symbolizer);
        tree::write(profile.samples().map(|sample| (&self.threads[sample.values()[0] as usize - 1].0, sample)))
    }

    /// Follows each wait to its end: a thread that waits for no known one, or a deadlock. Deadlocks come first, and
    /// then whoever blocks the most threads.
    pub fn wait_chains(&self) -> Vec<WaitChain> {
        waits::chains(self)
    }

    /// The [wait chains](Self::wait_chains) as text for people.
    ///
    /// ```text
    /// thread 1 "writer" blocks 2 threads
    ///   thread 2 "worker" (blocked, 1.5s) waits for thread 1
    ///   thread 3 "worker" (blocked, 1.2s) waits for thread 2
    /// ```
    pub fn wait_report(&self) -> String {
        waits::report(self)
    }

    fn by_id(&self) -> Vec<&(Thread, OwnedStack)> {
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_unstable_by_key(|(thread, _)| thread.id);
        threads
    }

    fn get(&self, id: u64) -> Option<&Thread> {
        Some(&self.threads[*self.places.get(&id)?].0)
    }
}

impl std::fmt::Debug for ThreadDump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ThreadDump").field("threads", &self.threads.len()).finish_non_exhaustive()
    }
}

/// `1 thread`, `2 threads`
fn thread_count(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}
