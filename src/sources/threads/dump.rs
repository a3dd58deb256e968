//! The threads of a process at one moment.

use super::thread::Thread;
use super::tree;
use super::waits::{self, ThreadsById, WaitChain};
use crate::builder::{OwnedStack, StackKey};
use crate::{Error, Labels, ProfileBuilder, RawProfile, Result, Sample, Symbolizer};
use foldhash::HashSet;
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
    ids: HashSet<u64>,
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
        if !self.ids.insert(thread.id) {
            return Err(Error::invalid(format!("thread {} is in the dump already", thread.id)));
        }
        self.time.get_or_insert_with(SystemTime::now);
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
        // It is the first sample type, so this cannot fail.
        _ = builder.set_default_sample_type("threads");
        let threads = self.without_stacks();
        for chain in waits::chains(&threads).iter().take(CHAINS_IN_COMMENTS) {
            builder.add_comment(chain.headline(&threads));
        }
        for (thread, stack) in self.by_id() {
            let labels = (!thread.state.is_empty())
                .then(|| stack.labels().cloned().unwrap_or_default().with_text("state", &thread.state));
            let waited = thread.waited.as_nanos().try_into().unwrap_or(i64::MAX);
            builder.add_owned(stack, labels.as_ref().or(stack.labels()), &[1, waited], 1);
        }
        builder.take()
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
        let mut builder = ProfileBuilder::with_types(vec![("index", "count").into()]);
        for (index, (_, stack)) in self.threads.iter().enumerate() {
            // The label keeps the threads apart, and the value says which is which.
            let labels = Labels::default().with_number("index", index as i64, "");
            builder.add_owned(stack, Some(&labels), &[index as i64 + 1], 1);
        }
        let profile = builder.take().resolve(symbolizer);
        tree::write(profile.samples().map(|sample| (&self.threads[sample.values()[0] as usize - 1].0, sample)))
    }

    /// Follows each wait to its end: a thread that waits for no known one, or a deadlock. Deadlocks come first, and
    /// then whoever blocks the most threads.
    pub fn wait_chains(&self) -> Vec<WaitChain> {
        waits::chains(&self.without_stacks())
    }

    /// The [wait chains](Self::wait_chains) as text for people.
    ///
    /// ```text
    /// thread 1 "writer" blocks 2 threads
    ///   thread 2 "worker" (blocked, 1.5s) waits for thread 1
    ///   thread 3 "worker" (blocked, 1.2s) waits for thread 2
    /// ```
    pub fn wait_report(&self) -> String {
        waits::report(&self.without_stacks())
    }

    fn by_id(&self) -> Vec<&(Thread, OwnedStack)> {
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_unstable_by_key(|(thread, _)| thread.id);
        threads
    }

    fn without_stacks(&self) -> ThreadsById<'_> {
        self.threads.iter().map(|(thread, _)| (thread.id, thread)).collect()
    }
}

impl std::fmt::Debug for ThreadDump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ThreadDump").field("threads", &self.threads.len()).finish_non_exhaustive()
    }
}
