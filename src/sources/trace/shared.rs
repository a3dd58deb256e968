//! What a recorder, its threads and its snapshots share.

use super::block::{BlockHeader, BlockPosition};
use super::clock::Clock;
use super::names::FunctionNames;
use super::options::RecorderOptions;
use super::ring::Ring;
use super::slot::ThreadSlots;
use super::stack::StackPages;
use super::sync::{AtomicU64, Mutex, Ordering};
use super::words::CachePadded;
use crate::{AddressSpace, Result};
use std::sync::Arc;

pub(super) struct RecorderState {
    pub ring: Ring,
    pub slots: ThreadSlots,
    pub pages: StackPages,
    pub clock: Clock,
    pub space: Option<AddressSpace>,
    /// Taken when a thread starts or ends, and by a snapshot; never for an event. Nothing is allocated or freed
    /// under it: a host that traces its allocator may start to record a thread from inside that.
    pub registry: Mutex<ThreadRegistry>,
    pub names: FunctionNames,
    pub unrecorded: CachePadded<Unrecorded>,
}

/// The calls of threads that found no slot. Each full batch leaves an empty block in the ring, which gives it a time
/// and lets it age like the other history.
pub(super) struct Unrecorded {
    pub calls: AtomicU64,
    pub latest_time: AtomicU64,
}

impl Unrecorded {
    pub const BATCH: u64 = 1024;
    /// The thread serial number that marks those blocks.
    pub const SERIAL: u64 = u64::MAX;
}

/// Which thread has which slot.
#[derive(Default)]
pub(super) struct ThreadRegistry {
    /// By slot, up to the highest that was ever used.
    pub by_slot: Vec<Option<RegisteredThread>>,
    pub vacant: Vec<usize>,
    pub next_serial: u64,
    pub ended_calls: u64,
    pub refused_threads: u64,
}

#[derive(Clone)]
pub(super) struct RegisteredThread {
    /// Unlike a thread's id, this is never used again.
    pub serial: u64,
    pub id: u64,
    pub name: Arc<[u8]>,
}

impl RecorderState {
    pub fn new(options: &RecorderOptions) -> Result<Self> {
        options.check()?;
        Ok(Self {
            ring: Ring::new(options.buffer_bytes)?,
            slots: ThreadSlots::new(options.max_threads)?,
            pages: StackPages::new(options.max_threads, options.max_open_calls)?,
            clock: Clock::new(),
            space: options.space.clone(),
            registry: Mutex::new(ThreadRegistry {
                by_slot: Vec::with_capacity(options.max_threads),
                vacant: Vec::with_capacity(options.max_threads),
                ..ThreadRegistry::default()
            }),
            names: FunctionNames::default(),
            unrecorded: CachePadded(Unrecorded { calls: AtomicU64::new(0), latest_time: AtomicU64::new(0) }),
        })
    }

    #[cold]
    pub fn count_unrecorded_call(&self, time: Option<u64>) {
        let (time, unrecorded) = (time.unwrap_or_else(|| self.clock.now()), &self.unrecorded.0);
        unrecorded.latest_time.fetch_max(time, Ordering::Relaxed);
        // A snapshot that sees the count also sees the time.
        if unrecorded.calls.fetch_add(1, Ordering::Release) % Unrecorded::BATCH == Unrecorded::BATCH - 1 {
            self.ring.push(
                Unrecorded::SERIAL,
                BlockPosition::default(),
                time,
                BlockHeader { time, ..BlockHeader::default() },
                &[],
            );
        }
    }

    /// 0 if functions are not addresses.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.space.as_ref().map_or(0, |space| space.epoch().to_bits())
    }
}
