//! The distinct label sets of one interval, numbered in the order of first sight.
//!
//! Most hosts have a few sets, and use each object for many samples. Others make a new set for every sample. For those,
//! the two costs to avoid are keeping the host's allocation alive, and waiting for a cache miss in a large index.

use crate::labels::{LabelValue, Labels, decode_labels};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use std::hash::BuildHasher;

/// So many sets are kept as the host's own objects, which compare by their address. Later ones are copied.
const SHARED_SETS: usize = 1024;
/// From this many sets on, the index is too large for the fast caches.
const LARGE_INDEX: usize = 16 << 10;
/// After so many new sets in a row, the next [`UNCHECKED_SETS`] are assumed to be new, without a search. They are then indexed
/// together, so that their cache misses overlap. One that was not new only gets a second number.
const NEW_SETS_IN_A_ROW: usize = 256;
const UNCHECKED_SETS: usize = 32;
/// What a set costs in the vector and the index, with their spare room.
const SET_BYTES: usize = 96;

#[derive(Clone)]
struct StoredSet {
    /// Where its bytes end in [`LabelSetTable::copies`].
    end: usize,
    /// How many samples have it, for the count of those that lose it.
    samples: u64,
}

#[derive(Clone, Default)]
pub(super) struct LabelSetTable {
    sets: Vec<StoredSet>,
    /// The first [`SHARED_SETS`].
    shared: Vec<Labels>,
    /// The bytes of the later sets.
    copies: Vec<u8>,
    /// Half of each set's hash, so that growing does not read the sets, and its number.
    index: HashTable<(u32, u32)>,
    /// The entries that `index` has yet to get.
    unchecked: Vec<(u32, u32)>,
    /// How many sets in a row were new.
    new_in_a_row: usize,
    /// The hash and number of the set that was asked for last. It is often the next, too.
    last: Option<(u64, u32)>,
    hasher: RandomState,
}

/// hashbrown uses both ends of a hash.
#[inline]
fn spread(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

/// The memory of a set whose entries take `len` bytes.
fn cost(len: usize) -> usize {
    SET_BYTES + len + len / 2
}

impl LabelSetTable {
    pub fn len(&self) -> usize {
        self.sets.len()
    }

    #[inline]
    fn encoded(&self, number: u32) -> &[u8] {
        match self.shared.get(number as usize) {
            Some(labels) => labels.encoded(),
            None => &self.copies[self.sets[number as usize - 1].end..self.sets[number as usize].end],
        }
    }

    #[inline]
    fn is(&self, number: u32, encoded: &[u8]) -> bool {
        let own = self.encoded(number);
        std::ptr::eq(own, encoded) || own == encoded
    }

    /// The set's number. If it is new, its memory is added to `bytes`; `None` if that would pass `room`.
    #[inline]
    pub fn number(&mut self, labels: &Labels, bytes: &mut usize, room: usize) -> Option<u32> {
        match self.last {
            Some((hash, number)) if hash == labels.hash_code() && self.is(number, labels.encoded()) => Some(number),
            _ => {
                let number = self.other_number(labels, bytes, room)?;
                self.last = Some((labels.hash_code(), number));
                Some(number)
            }
        }
    }

    fn other_number(&mut self, labels: &Labels, bytes: &mut usize, room: usize) -> Option<u32> {
        let (half, encoded) = ((self.hasher.hash_one(labels) >> 32) as u32, labels.encoded());
        let bytes_with_it = Some(bytes.saturating_add(cost(encoded.len()))).filter(|&total| total <= room);
        if self.unchecked.len() == UNCHECKED_SETS || bytes_with_it.is_none() {
            self.index_unchecked();
        }
        let is_assumed_new =
            self.new_in_a_row >= NEW_SETS_IN_A_ROW && self.sets.len() >= LARGE_INDEX && bytes_with_it.is_some();
        if !is_assumed_new && let Some(number) = self.find(half, encoded) {
            self.new_in_a_row = 0;
            return Some(number);
        }
        *bytes = bytes_with_it?;
        let number = self.sets.len() as u32;
        match self.sets.len() {
            ..SHARED_SETS => self.shared.push(labels.clone()),
            _ => self.copies.extend_from_slice(encoded),
        }
        self.sets.push(StoredSet { end: self.copies.len(), samples: 0 });
        self.new_in_a_row += 1;
        match is_assumed_new {
            true => self.unchecked.push((half, number)),
            false => self.insert(half, number),
        }
        Some(number)
    }

    #[inline]
    fn find(&self, half: u32, encoded: &[u8]) -> Option<u32> {
        let found = self.index.find(spread(half), |&(hash, number)| hash == half && self.is(number, encoded));
        found.map(|&(_, number)| number)
    }

    #[inline]
    fn insert(&mut self, half: u32, number: u32) {
        self.index.insert_unique(spread(half), (half, number), |&(half, _)| spread(half));
    }

    fn index_unchecked(&mut self) {
        // This pass does nothing but search, so the processor runs many of its searches at once.
        let has_hash = |&&(half, _): &&(u32, u32)| self.index.find(spread(half), |known| known.0 == half).is_some();
        std::hint::black_box(self.unchecked.iter().filter(has_hash).count());
        let mut index = std::mem::take(&mut self.index);
        for &(half, number) in &self.unchecked {
            let is_same = |&(hash, known): &(u32, u32)| hash == half && self.is(known, self.encoded(number));
            match index.entry(spread(half), is_same, |&(half, _)| spread(half)) {
                Entry::Occupied(_) => self.new_in_a_row = 0,
                Entry::Vacant(place) => _ = place.insert((half, number)),
            }
        }
        self.index = index;
        self.unchecked.clear();
    }

    #[inline]
    pub fn count_samples(&mut self, number: u32, samples: u64) {
        let set = &mut self.sets[number as usize];
        set.samples = set.samples.saturating_add(samples);
    }

    /// The memory of each set.
    pub fn costs(&self) -> impl Iterator<Item = usize> {
        (0..self.sets.len() as u32).map(|number| cost(self.encoded(number).len()))
    }

    /// Frees all sets but the first `kept`, and takes their memory off `bytes`. Returns how many samples had them.
    pub fn truncate(&mut self, kept: usize, bytes: &mut usize) -> u64 {
        self.index_unchecked();
        *bytes -= self.costs().skip(kept).sum::<usize>();
        let samples = self.sets.drain(kept..).map(|set| set.samples).fold(0, u64::saturating_add);
        self.shared.truncate(kept);
        self.copies.truncate(self.sets.last().map_or(0, |set| set.end));
        self.index.retain(|&mut (_, number)| (number as usize) < kept);
        self.index.shrink_to_fit(|&(half, _)| spread(half));
        self.sets.shrink_to_fit();
        self.shared.shrink_to_fit();
        self.copies.shrink_to_fit();
        self.last = None;
        samples
    }

    /// The keys and values of each set. Two sets may be equal.
    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = (&str, LabelValue<'_>)>> {
        (0..self.sets.len() as u32).map(|number| decode_labels(self.encoded(number)))
    }
}
