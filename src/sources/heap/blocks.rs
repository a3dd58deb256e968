//! The recorded blocks that are still in use, by address.
//!
//! Nothing is allocated or freed while one of these locks is held. So an allocator hook may report every free, even
//! those that the tracker itself causes.

use super::shard::{GOLDEN, SHARDS, Shard, mix};
use crate::util::lock;
use crate::util::room::lock_with_room;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// With 2,000 blocks recorded (1 GiB at the usual interval), each filter lets about 2% of the other addresses by.
const SLOT_BITS: u32 = 17;
const SLOTS: usize = 1 << SLOT_BITS;
const PAGE_BITS: u32 = 12;

/// A counting Bloom filter with one hash: how many recorded blocks fall into each slot. A count that reaches 255 stays.
///
/// It needs no ordering: whatever hands a block to the thread that frees it also orders the write before the read.
struct Filter(Box<[AtomicU8; SLOTS]>);

impl Filter {
    /// Built on the heap: the calling thread may have a small stack.
    fn new() -> Self {
        let zeros: Box<[AtomicU8]> = (0..SLOTS).map(|_| AtomicU8::new(0)).collect();
        Self(zeros.try_into().expect("the length is SLOTS"))
    }

    #[inline]
    fn has(&self, slot: usize) -> bool {
        self.0[slot].load(Relaxed) != 0
    }

    fn count(&self, slot: usize, change: i8) {
        let changed = |count: u8| (count < u8::MAX).then(|| count.wrapping_add_signed(change));
        _ = self.0[slot].fetch_update(Relaxed, Relaxed, changed);
    }
}

/// Hash tables by address. Nearly all freed blocks were never recorded, and two filters say so without taking a lock.
pub(super) struct LiveBlocks<T> {
    /// By the address's page. Nearby addresses share a cache line here, so asking seldom misses the cache.
    by_page: Filter,
    /// By a hash of the whole address. It stops the other blocks in the page of a recorded one.
    by_hash: Filter,
    shards: Box<[Shard<(u64, T)>]>,
}

#[inline]
fn page_of(address: u64) -> usize {
    (address >> PAGE_BITS) as usize % SLOTS
}

#[inline]
fn slot_of(address: u64) -> usize {
    (address.wrapping_mul(GOLDEN) >> (64 - SLOT_BITS)) as usize
}

impl<T> LiveBlocks<T> {
    pub fn new() -> Self {
        Self { by_page: Filter::new(), by_hash: Filter::new(), shards: Shard::all() }
    }

    /// False for most addresses that are not here, and for none that is.
    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        self.by_page.has(page_of(address)) && self.has_hash(address)
    }

    #[cold]
    #[inline]
    fn has_hash(&self, address: u64) -> bool {
        self.by_hash.has(slot_of(address))
    }

    /// Returns what was at that address before.
    pub fn insert(&self, address: u64, value: T) -> Option<T> {
        let hash = |block: &(u64, T)| mix(block.0);
        let mut table = lock_with_room(&self.shards[slot_of(address) % SHARDS].0, hash);
        if let Some(block) = table.find_mut(mix(address), |block| block.0 == address) {
            return Some(std::mem::replace(&mut block.1, value));
        }
        table.insert_unique(mix(address), (address, value), hash);
        self.count(address, 1);
        None
    }

    pub fn remove(&self, address: u64) -> Option<T> {
        let mut table = lock(&self.shards[slot_of(address) % SHARDS].0);
        let ((_, value), _) = table.find_entry(mix(address), |block| block.0 == address).ok()?.remove();
        self.count(address, -1);
        Some(value)
    }

    fn count(&self, address: u64, change: i8) {
        self.by_page.count(page_of(address), change);
        self.by_hash.count(slot_of(address), change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filter_hides_no_block_when_its_count_overflows() {
        // GOLDEN times this is 1, so its small multiples share slot 0.
        let addresses = || (1..1000u64).map(|n| n.wrapping_mul(0xf1de_83e1_9937_733d));
        assert!(addresses().all(|address| slot_of(address) == 0));
        let (blocks, in_one_page) = (LiveBlocks::new(), 0..1000);
        let addresses = || addresses().chain(in_one_page.clone());
        assert!(addresses().all(|address| blocks.insert(address, ()).is_none()));
        assert!(addresses().all(|address| blocks.may_hold(address) && blocks.remove(address).is_some()));
    }

    #[test]
    fn filter_stops_nearly_all_other_addresses_and_clears_again() {
        let blocks = LiveBlocks::new();
        let recorded = || (0..2000).map(|n| 0x7f00_0000_0000 + (mix(n) >> 38) * 16);
        recorded().for_each(|address| _ = blocks.insert(address, ()));
        let passed = || (0..100_000).filter(|n| blocks.may_hold(0x5500_0000_0000 + n * 48)).count();
        assert!(passed() < 100);
        assert!(recorded().filter(|address| blocks.may_hold(address ^ 16)).count() < 50, "neighbours");
        recorded().for_each(|address| _ = blocks.remove(address));
        assert_eq!(passed(), 0);
    }
}
