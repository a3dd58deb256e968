//! Spreads the entries of a table that all threads use over many locks.

use hashbrown::HashTable;
use std::sync::Mutex;

pub(super) const SHARDS: usize = 64;

/// One of the locks, off its neighbours' cache lines.
#[repr(align(128))]
pub(super) struct Shard<T>(pub Mutex<HashTable<T>>);

impl<T> Shard<T> {
    pub fn all() -> Box<[Self]> {
        (0..SHARDS).map(|_| Self(Mutex::default())).collect()
    }
}

/// Spreads the bits of a number: SplitMix64's finalizer.
#[inline]
pub(super) const fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// 2^64 over the golden ratio.
pub(super) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
