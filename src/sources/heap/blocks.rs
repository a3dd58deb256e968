//! The recorded blocks that are still in use, by address.
//!
//! Nothing is allocated or freed while one of these locks is held. So an allocator hook may report every free, even
//! those that the tracker itself causes.

use super::shard::{GOLDEN, SHARDS, Shard, mix};
use crate::util::lock;
use crate::util::room::lock_with_room;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// With 2,000 blocks recorded (1 GiB at the usual interval), the counts let 0.8% of the other addresses by.
const SLOT_BITS: u32 = 18;
const SLOTS: usize = 1 << SLOT_BITS;
/// The summary has a bit for so many slots, which makes it 4 KiB. It lets 6% by, at the same number of blocks.
const SLOTS_PER_BIT: usize = 8;
const SUMMARY_BYTES: usize = SLOTS / SLOTS_PER_BIT / 8;

/// Two filters stand before the tables, for the frees of blocks that are not recorded. The host's own work pushes most
/// of the 256 KiB of counts out of the caches, so the small summary answers first.
///
/// A shard's part of each filter is written under its lock, and read without: whatever hands a block to the thread
/// that frees it also orders the write before the read.
pub(super) struct LiveBlocks<T> {
    /// Whether any of a group of slots has a count.
    summary: Box<[AtomicU8; SUMMARY_BYTES]>,
    /// How many blocks have each slot. A count that reaches 255 stays there.
    counts: Box<[AtomicU8; SLOTS]>,
    shards: Box<[Shard<(u64, T)>]>,
}

#[inline]
fn slot_of(address: u64) -> usize {
    (address.wrapping_mul(GOLDEN) >> (64 - SLOT_BITS)) as usize
}

/// Built on the heap: the calling thread may have a small stack.
fn zeros<const LEN: usize>() -> Box<[AtomicU8; LEN]> {
    let zeros: Box<[AtomicU8]> = (0..LEN).map(|_| AtomicU8::new(0)).collect();
    zeros.try_into().expect("the length is LEN")
}

impl<T> LiveBlocks<T> {
    pub fn new() -> Self {
        Self { summary: zeros(), counts: zeros(), shards: Shard::all() }
    }

    /// False for most addresses that are not here, and for none that is.
    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        let slot = slot_of(address);
        let group = slot / SLOTS_PER_BIT;
        self.summary[group / 8].load(Relaxed) >> (group % 8) & 1 != 0 && self.counts[slot].load(Relaxed) != 0
    }

    /// Returns what was at that address before.
    pub fn insert(&self, address: u64, value: T) -> Option<T> {
        let (slot, hash) = (slot_of(address), |block: &(u64, T)| mix(block.0));
        let mut table = lock_with_room(&self.shards[slot / (SLOTS / SHARDS)].0, hash);
        if let Some(block) = table.find_mut(mix(address), |block| block.0 == address) {
            return Some(std::mem::replace(&mut block.1, value));
        }
        table.insert_unique(mix(address), (address, value), hash);
        self.set_count(slot, self.counts[slot].load(Relaxed).saturating_add(1));
        None
    }

    pub fn remove(&self, address: u64) -> Option<T> {
        let slot = slot_of(address);
        let mut table = lock(&self.shards[slot / (SLOTS / SHARDS)].0);
        let ((_, value), _) = table.find_entry(mix(address), |block| block.0 == address).ok()?.remove();
        let count = self.counts[slot].load(Relaxed);
        if count < u8::MAX {
            self.set_count(slot, count - 1);
        }
        Some(value)
    }

    fn set_count(&self, slot: usize, count: u8) {
        self.counts[slot].store(count, Relaxed);
        let group = slot / SLOTS_PER_BIT;
        let any = self.counts[group * SLOTS_PER_BIT..][..SLOTS_PER_BIT].iter().any(|count| count.load(Relaxed) != 0);
        let byte = &self.summary[group / 8];
        byte.store(byte.load(Relaxed) & !(1 << (group % 8)) | u8::from(any) << (group % 8), Relaxed);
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
        let blocks = LiveBlocks::new();
        assert!(addresses().all(|address| blocks.insert(address, ()).is_none()));
        assert!(addresses().all(|address| blocks.may_hold(address) && blocks.remove(address).is_some()));
    }

    #[test]
    fn filter_stops_nearly_all_other_addresses_and_clears_again() {
        let blocks = LiveBlocks::new();
        let recorded = || (0..2000).map(|n| 0x7f00_0000_0000 + (mix(n) >> 38) * 16);
        recorded().for_each(|address| _ = blocks.insert(address, ()));
        let passed = || (0..100_000).filter(|n| blocks.may_hold(0x5500_0000_0000 + n * 48)).count();
        assert!(passed() < 1000);
        recorded().for_each(|address| _ = blocks.remove(address));
        assert_eq!(passed(), 0);
    }
}
