//! A flight recorder for calls: every enter and leave goes into a buffer that overwrites itself, and a snapshot turns
//! what is left into a profile or a timeline.
//!
//! ```
//! use pprof_deck::trace::{Event, RecorderOptions, Recorder};
//!
//! let recorder = Recorder::new(&RecorderOptions::new().with_buffer_bytes(1 << 20))?;
//! let (main, parse) = (1, 2);
//! recorder.name_function(main, "main");
//! recorder.name_function(parse, "parse");
//!
//! let mut thread = recorder.thread(4711, "worker");
//! thread.record(Event::enter(main));
//! thread.record(Event::enter(parse));
//! thread.record(Event::leave(parse));
//!
//! // On any thread, while recording goes on:
//! let snapshot = recorder.snapshot();
//! let profile = snapshot.profile().resolve(&());
//! assert_eq!(profile.totals()[0], 2);
//! snapshot.write_timeline(std::io::sink(), &())?;
//! # Ok::<(), pprof_deck::Error>(())
//! ```

// A thread packs its events into the block of its own `slot`, and copies each full block into the shared `ring`.
//
// No block holds a copy of the stack, so deep stacks take no room in the ring. A snapshot must still know which calls
// were open when its oldest event happened. Those that have ended since are named by their exit records, and the others
// are still on the thread's `stack`. `capture` puts the two together.

mod block;
mod capture;
mod clock;
mod event;
mod filter;
mod names;
mod options;
mod profile;
mod ring;
mod shared;
mod slot;
mod snapshot;
mod stack;
mod sync;
mod thread;
mod timeline;
mod tree;
mod words;

pub use event::Event;
pub use options::RecorderOptions;
pub use snapshot::Snapshot;
pub use thread::ThreadRecorder;

use crate::util::lock;
use crate::{Result, escape_bytes};
use shared::RecorderState;
use std::sync::Arc;
use std::time::SystemTime;

/// The buffer that all threads record into. It is a handle: clones share the buffer, and any thread can use it.
///
/// A function is a `u64` of the host's choice. It shows under the name that [`name_function`](Self::name_function)
/// gave it; without one, it is an address in the [address space](RecorderOptions::with_address_space).
#[derive(Clone)]
pub struct Recorder(Arc<RecorderState>);

impl Recorder {
    /// Allocates all the memory that recording will use.
    ///
    /// # Errors
    ///
    /// If the buffer's size or the number of threads is 0, or the memory is not to be had.
    pub fn new(options: &RecorderOptions) -> Result<Self> {
        RecorderState::new(options).map(|shared| Self(Arc::new(shared)))
    }

    /// Starts to record a thread. Drop the result when the thread ends: its place is free again then, and its events
    /// stay until they are overwritten. This takes a lock.
    ///
    /// `id` and `name` become the labels `tid` and `thread`. An empty name shows as the id, and a long one is cut at
    /// 256 bytes.
    ///
    /// While [`max_threads`](RecorderOptions::with_max_threads) others are recorded, the result only counts its calls, as
    /// [`Counter::UnrecordedCall`](crate::Counter::UnrecordedCall). A profile has them under the frame
    /// `[too many threads]`, with no wall time.
    pub fn thread(&self, id: u64, name: impl AsRef<[u8]>) -> ThreadRecorder {
        ThreadRecorder::new(self.0.clone(), id, thread_name(name.as_ref()))
    }

    /// Renames the threads with this id that have not ended, for all their events. This takes a lock.
    pub fn name_thread(&self, id: u64, name: impl AsRef<[u8]>) {
        let name = thread_name(name.as_ref());
        let rename_one = || {
            let mut registry = lock(&self.0.registry);
            let registered = registry
                .by_slot
                .iter_mut()
                .flatten()
                .find(|registered| registered.id == id && registered.name != name)?;
            Some(std::mem::replace(&mut registered.name, name.clone()))
        };
        // Each old name is freed outside the lock.
        while rename_one().is_some() {}
    }

    /// Names a function, before or after its calls. Names are never overwritten by events, and a second name replaces
    /// the first for all calls: give each function an id of its own. This takes a lock.
    pub fn name_function(&self, function: u64, name: impl AsRef<[u8]>) {
        self.0.names.set(function, escape_bytes(name.as_ref()).into());
    }

    /// The clock that times events, in nanoseconds. On Linux it is `CLOCK_MONOTONIC`.
    #[inline]
    pub fn now(&self) -> u64 {
        self.0.clock.now()
    }

    /// Copies everything that is kept. Threads go on recording meanwhile; one that starts or ends may wait briefly.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.0, self.now(), SystemTime::now())
    }

    /// Like [`snapshot`](Self::snapshot), for a host whose events [bring their own times](Event::with_time). Later
    /// events than `now` are left out, and the profile takes the times to be since 1970.
    pub fn snapshot_at(&self, now: u64) -> Snapshot {
        let date = SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::from_nanos(now));
        Snapshot::new(&self.0, now, date.unwrap_or(SystemTime::UNIX_EPOCH))
    }

    /// The most memory that recording can touch, apart from the names of functions and of running threads.
    pub fn memory_bytes(&self) -> usize {
        self.0.ring.bytes() + self.0.slots.bytes() + self.0.pages.bytes()
    }

    /// How many bytes of the buffer have been filled so far, overwritten ones included. Its growth in a second says
    /// how many seconds the buffer holds.
    pub fn recorded_bytes(&self) -> u64 {
        self.0.ring.recorded_bytes()
    }
}

/// Cuts a name to what a block can hold, but not inside a character.
fn thread_name(name: &[u8]) -> Arc<[u8]> {
    let longest = name.len().min(block::MAX_NAME);
    let starts_character = |&at: &usize| name.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
    name[..(longest.saturating_sub(3)..=longest).rfind(starts_character).unwrap_or(longest)].into()
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder").field("memory_bytes", &self.memory_bytes()).finish_non_exhaustive()
    }
}
