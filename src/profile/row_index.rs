//! Finds rows by their hash, and can fetch a row's slot ahead of time.
//!
//! A large merge is one cache miss after another in hashbrown, which has no way to ask for a bucket early.

use crate::util::prefetch::prefetch;
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hash};

/// How many rows are hashed before the first of them is looked up.
pub(super) const BATCH: usize = 32;

/// The rows themselves are the caller's, numbered in the order in which they were new.
#[derive(Default)]
pub(super) struct RowIndex {
    /// A hash and its row's number plus 1; or zeros. At most half are in use, and a search goes on to the next.
    slots: Vec<(u32, u32)>,
    rows: u32,
    hasher: RandomState,
}

impl RowIndex {
    /// Makes room for so many new rows.
    pub fn reserve(&mut self, more: usize) {
        let needed = 2 * (self.rows as usize + more) + 1;
        if needed > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, vec![(0, 0); needed + needed / 4]);
            for slot in old.into_iter().filter(|slot| slot.1 != 0) {
                let at = self.search(slot.0, |_| false);
                self.slots[at] = slot;
            }
        }
    }

    /// Also starts to fetch the slot.
    #[inline]
    pub fn hash(&self, key: impl Hash) -> u32 {
        let hash = (self.hasher.hash_one(key) >> 32) as u32;
        prefetch(&self.slots, self.first_slot(hash));
        hash
    }

    /// The row that `is_match` accepts.
    pub fn find(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        self.slots[self.search(hash, is_match)].1.checked_sub(1)
    }

    /// The row that `is_match` accepts, or else the next number. Room for that has been reserved.
    #[inline]
    pub fn find_or_add(&mut self, hash: u32, is_match: impl Fn(u32) -> bool) -> u32 {
        let at = self.search(hash, is_match);
        if self.slots[at].1 == 0 {
            self.rows += 1;
            self.slots[at] = (hash, self.rows);
        }
        self.slots[at].1 - 1
    }

    #[inline]
    fn first_slot(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 32) as usize
    }

    /// The slot of the row that `is_match` accepts, or the empty one where it would be.
    #[inline]
    fn search(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> usize {
        let mut at = self.first_slot(hash);
        while self.slots[at].1 != 0 && !(self.slots[at].0 == hash && is_match(self.slots[at].1 - 1)) {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }
}
