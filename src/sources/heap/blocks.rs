//! The recorded blocks that are still in use, by address.
//!
//! Nothing is allocated or freed while one of these locks is held. So an allocator hook may report every free, even
//! those that the tracker itself causes.

use super::{GOLDEN, SHARDS, Shard, mix};
use crate::util::lock;
use hashbrown::HashTable;
use std::sync::atomic::{AtomicU8, Ordering};

/// The filter takes 256 KiB. With 2,000 blocks recorded (1 GiB at the usual interval) it lets 0.8% of the others by.
const FILTER_BITS: u32 = 18;
const FILTER_SLOTS: usize = 1 << FILTER_BITS;

pub(super) struct Blocks<T> {
    /// How many blocks have each slot. A count that reaches 255 stays there. Each is written under its shard's lock,
    /// and read without: whatever hands a block to the thread that frees it also orders the write before the read.
    filter: Box<[AtomicU8; FILTER_SLOTS]>,
    shards: Box<[Shard<Table<T>>]>,
}

type Table<T> = HashTable<(u64, T)>;

#[inline]
fn slot_of(address: u64) -> usize {
    (address.wrapping_mul(GOLDEN) >> (64 - FILTER_BITS)) as usize
}

impl<T> Blocks<T> {
    pub fn new() -> Self {
        // Built on the heap: the calling thread may have a small stack.
        let filter: Box<[AtomicU8]> = (0..FILTER_SLOTS).map(|_| AtomicU8::new(0)).collect();
        let filter = filter.try_into().expect("the length is FILTER_SLOTS");
        Self { filter, shards: (0..SHARDS).map(|_| Shard::default()).collect() }
    }

    /// False for most addresses that are not here, and for none that is.
    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        self.filter[slot_of(address)].load(Ordering::Relaxed) != 0
    }

    /// Returns what was at that address before.
    pub fn insert(&self, address: u64, value: T) -> Option<T> {
        let (slot, hash) = (slot_of(address), |block: &(u64, T)| mix(block.0));
        let shard = &self.shards[slot / (FILTER_SLOTS / SHARDS)].0;
        // Declared before the guard, so that it is freed after the lock is released.
        let mut spare = Table::new();
        let mut table = lock(shard);
        while table.len() == table.capacity() {
            if spare.capacity() > table.len() {
                table.drain().for_each(|block| _ = spare.insert_unique(hash(&block), block, hash));
                std::mem::swap(&mut *table, &mut spare);
            } else {
                let wanted = 2 * table.len().max(4);
                drop(table);
                spare = Table::with_capacity(wanted);
                table = lock(shard);
            }
        }
        if let Some(block) = table.find_mut(mix(address), |block| block.0 == address) {
            return Some(std::mem::replace(&mut block.1, value));
        }
        table.insert_unique(mix(address), (address, value), hash);
        let count = &self.filter[slot];
        count.store(count.load(Ordering::Relaxed).saturating_add(1), Ordering::Relaxed);
        None
    }

    pub fn remove(&self, address: u64) -> Option<T> {
        let slot = slot_of(address);
        let mut table = lock(&self.shards[slot / (FILTER_SLOTS / SHARDS)].0);
        let ((_, value), _) = table.find_entry(mix(address), |block| block.0 == address).ok()?.remove();
        let count = self.filter[slot].load(Ordering::Relaxed);
        if count < u8::MAX {
            self.filter[slot].store(count - 1, Ordering::Relaxed);
        }
        Some(value)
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
        let blocks = Blocks::new();
        assert!(addresses().all(|address| blocks.insert(address, ()).is_none()));
        assert!(addresses().all(|address| blocks.may_hold(address) && blocks.remove(address).is_some()));
    }

    #[test]
    fn filter_stops_nearly_all_other_addresses_and_clears_again() {
        let blocks = Blocks::new();
        let recorded = || (0..2000).map(|n| 0x7f00_0000_0000 + (mix(n) >> 38) * 16);
        recorded().for_each(|address| _ = blocks.insert(address, ()));
        let passed = || (0..100_000).filter(|n| blocks.may_hold(0x5500_0000_0000 + n * 48)).count();
        assert!(passed() < 1000);
        recorded().for_each(|address| _ = blocks.remove(address));
        assert_eq!(passed(), 0);
    }
}
