//! What a recorder, its threads and its snapshots share.

use super::clock::Clock;
use super::options::RecorderOptions;
use super::ring::Ring;
use super::slot::Slots;
use super::stack::Pages;
use super::sync::{AtomicU64, Mutex};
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
    /// The calls of threads that found no slot.
    pub unrecorded_calls: Apart<AtomicU64>,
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
            unrecorded_calls: Apart(AtomicU64::new(0)),
        })
    }

    /// 0 if functions are not addresses.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.space.as_ref().map_or(0, |space| space.epoch().to_bits())
    }
}
