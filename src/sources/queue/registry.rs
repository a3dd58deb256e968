//! The label sets that a queue holds, by id.
//!
//! Nothing is allocated or freed under these locks, so an allocator hook may register and release sets.

use crate::Labels;
use crate::util::lock;
use crate::util::room::lock_with_room;
use hashbrown::HashTable;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Stands for a set of labels that is [registered](super::SampleQueue::register_labels) with a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelsId(u64);

impl LabelsId {
    /// No labels. Its bits are 0.
    pub const NONE: Self = Self(0);

    /// The id as a number, for an atomic that a handler reads.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// Ids are consecutive, and hashbrown uses both ends of a hash.
    fn spread(self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

type SetsById = HashTable<(LabelsId, Labels)>;

/// What a set costs while it waits for a drain, with its place in a table that is half full.
pub(super) fn bytes_of(labels: &Labels) -> usize {
    2 * size_of::<(LabelsId, Labels)>() + labels.bytes()
}

pub(super) struct LabelRegistry {
    last_id: AtomicU64,
    registered: Mutex<SetsById>,
    /// Released sets, which samples in the queue may still have.
    released: Mutex<SetsById>,
    /// The memory of `released`. It changes under that lock.
    released_bytes: AtomicUsize,
}

impl LabelRegistry {
    pub fn new() -> Self {
        // Each queue counts from a random number, so that it does not take another's id for one of its own.
        let last_id = AtomicU64::new(RandomState::new().hash_one(0) >> 1);
        Self { last_id, registered: Mutex::default(), released: Mutex::default(), released_bytes: AtomicUsize::new(0) }
    }

    pub fn register(&self, labels: &Labels) -> LabelsId {
        let id = LabelsId(self.last_id.fetch_add(1, Relaxed) + 1);
        lock_with_room(&self.registered, hash).insert_unique(id.spread(), (id, labels.clone()), hash);
        id
    }

    /// Returns the memory of all the released sets that have not been [taken](Self::take_released).
    pub fn release(&self, id: LabelsId) -> usize {
        let Some(labels) = find(&lock(&self.registered), id) else { return 0 };
        // The set is in both tables for a moment, so that `get` never misses it.
        let mut released = lock_with_room(&self.released, hash);
        released.insert_unique(id.spread(), (id, labels.clone()), hash);
        let bytes = self.released_bytes.fetch_add(bytes_of(&labels), Relaxed) + bytes_of(&labels);
        drop(released);
        // `labels` outlives the lock, so this frees nothing.
        _ = lock(&self.registered).find_entry(id.spread(), |set| set.0 == id).map(|entry| entry.remove());
        bytes
    }

    pub fn get(&self, id: LabelsId) -> Option<Labels> {
        let registered = find(&lock(&self.registered), id);
        registered.or_else(|| find(&lock(&self.released), id))
    }

    pub fn take_released(&self) -> impl Iterator<Item = (LabelsId, Labels)> + use<> {
        let mut released = lock(&self.released);
        self.released_bytes.store(0, Relaxed);
        std::mem::take(&mut *released).into_iter()
    }
}

fn hash(set: &(LabelsId, Labels)) -> u64 {
    set.0.spread()
}

fn find(sets: &SetsById, id: LabelsId) -> Option<Labels> {
    sets.find(id.spread(), |set| set.0 == id).map(|set| set.1.clone())
}
