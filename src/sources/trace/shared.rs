//! What a recorder, its threads and its snapshots share.

use super::block::{Header, Position};
use super::clock::Clock;
use super::options::RecorderOptions;
use super::ring::Ring;
use super::slot::Slots;
use super::stack::Pages;
use super::sync::{AtomicU64, Mutex, Ordering};
use crate::{AddressSpace, Result};
use foldhash::HashMap;
use std::sync::Arc;

pub(super) struct Shared {
    pub ring: Ring,
    pub slots: Slots,
    pub pages: Pages,
    pub clock: Clock,
    pub space: Option<AddressSpace>,
    /// Taken when a thread starts or ends, and by a snapshot; never for an event.
    pub roster: Mutex<Roster>,
    /// A snapshot shares the map, and the next change copies it.
    pub names: Mutex<Arc<Names>>,
    pub unrecorded: Apart<Unrecorded>,
}

/// The calls of threads that found no slot. Each full batch leaves an empty block in the ring, which gives it a time
/// and lets it age like the other history.
pub(super) struct Unrecorded {
    pub calls: AtomicU64,
    pub latest_time: AtomicU64,
}

impl Unrecorded {
    pub const BATCH: u64 = 1024;
    /// Of those blocks.
    pub const SERIAL: u64 = u64::MAX;
}

pub(super) type Names = HashMap<u64, Arc<str>>;

/// Keeps what threads write all the time off the cache lines that every event reads.
#[repr(align(128))]
pub(super) struct Apart<T>(pub T);

/// Which thread has which slot.
#[derive(Default)]
pub(super) struct Roster {
    /// By slot, up to the highest that was ever used.
    pub members: Vec<Option<Member>>,
    pub vacant: Vec<usize>,
    pub next_serial: u64,
    pub ended_calls: u64,
    pub refused_threads: u64,
}

#[derive(Clone)]
pub(super) struct Member {
    /// Unlike a thread's id, this is never used again.
    pub serial: u64,
    pub id: u64,
    pub name: Box<[u8]>,
}

impl Shared {
    pub fn new(options: &RecorderOptions) -> Result<Self> {
        options.check()?;
        Ok(Self {
            ring: Ring::new(options.buffer_bytes)?,
            slots: Slots::new(options.max_threads)?,
            pages: Pages::new(options.max_threads, options.max_open_calls)?,
            clock: Clock::new(),
            space: options.space.clone(),
            roster: Mutex::default(),
            names: Mutex::default(),
            unrecorded: Apart(Unrecorded { calls: AtomicU64::new(0), latest_time: AtomicU64::new(0) }),
        })
    }

    #[cold]
    pub fn count_unrecorded_call(&self, time: Option<u64>) {
        let (time, unrecorded) = (time.unwrap_or_else(|| self.clock.now()), &self.unrecorded.0);
        unrecorded.latest_time.fetch_max(time, Ordering::Relaxed);
        // A snapshot that sees the count also sees the time.
        if unrecorded.calls.fetch_add(1, Ordering::Release) % Unrecorded::BATCH == Unrecorded::BATCH - 1 {
            self.ring.push(Unrecorded::SERIAL, Position::default(), time, Header { time, ..Header::default() }, &[]);
        }
    }

    /// 0 if functions are not addresses.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.space.as_ref().map_or(0, |space| space.epoch().to_bits())
    }
}
