//! Adds up equal rows: one flat vector under an open-addressing index.
//!
//! A row is its values and then its key, so a sample seen before touches one slot and one run of memory. Both are
//! usually cache misses. Rows therefore wait in a small batch, while the processor fetches what they will need.

use crate::Diagnostics;
use crate::util::lock;
use crate::util::prefetch::prefetch;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

const BATCH_ROWS: usize = 32;
const BATCH_WORDS: usize = 1024;
const MIN_SLOTS: usize = 4 * BATCH_ROWS;
const WORDS_PER_CACHE_LINE: usize = 8;

/// The limit for the two placeholder rows that a full table must still take. It grows by their size and no more.
pub(super) const BEYOND_BUDGET: usize = usize::MAX;

/// Where a resolved profile leaves its memory for the builder's next interval. Page faults on fresh memory would
/// cost a third of the time of adding.
pub(super) type Spare = Arc<Mutex<Vec<u64>>>;

pub(super) struct Counts {
    columns: usize,
    words: Vec<u64>,
    /// The top half of a key's hash, then its row's place in `words` plus 1; or 0. About half may be in use.
    slots: Vec<u64>,
    rows: usize,
    /// Rows that are not counted yet. There is room for them, even if all are new.
    batch: Vec<u64>,
    /// The hash of each of them, and where it ends.
    ends: [(u32, usize); BATCH_ROWS],
    batched: usize,
    spare: Weak<Mutex<Vec<u64>>>,
}

impl Counts {
    /// `rows` is how many to expect.
    pub fn new(columns: usize, rows: usize, spare: &Spare) -> Self {
        Self {
            columns,
            words: Vec::new(),
            slots: vec![0; (2 * rows).next_power_of_two().max(MIN_SLOTS)],
            rows: 0,
            batch: Vec::with_capacity(BATCH_WORDS),
            ends: [(0, 0); BATCH_ROWS],
            batched: 0,
            spare: Arc::downgrade(spare),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The rows that have been counted, in the order of first sight.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The memory in use, if every waiting row turns out to be new.
    pub fn bytes(&self) -> usize {
        8 * (self.words.len() + self.batch.len() + self.slots.len())
    }

    /// Counts a row of `len` words. `write` is given the [`bytes`](Self::bytes) in use; it appends the row to a vector,
    /// and returns the hash of its key and a limit on the bytes.
    ///
    /// Returns false if `write` gave up, or if the row is new and would pass that limit.
    #[inline(always)]
    pub fn add(
        &mut self,
        len: usize,
        diagnostics: &mut Diagnostics,
        write: impl FnOnce(&mut Vec<u64>, usize) -> Option<(u32, usize)>,
    ) -> bool {
        if self.batched == BATCH_ROWS || self.batch.len() + len > self.batch.capacity() {
            self.flush(diagnostics);
        }
        let (start, bytes) = (self.batch.len(), self.bytes());
        let Some((hash, max_bytes)) = write(&mut self.batch, bytes) else {
            self.batch.truncate(start);
            return false;
        };
        let fits = self.words.len() + self.batch.len() <= self.words.capacity()
            && 2 * (self.rows + self.batched) < self.slots.len()
            && self.bytes() <= max_bytes;
        if !fits {
            return self.add_now(hash, start, max_bytes, diagnostics);
        }
        prefetch(&self.slots, hash as usize & (self.slots.len() - 1));
        self.ends[self.batched] = (hash, self.batch.len());
        self.batched += 1;
        true
    }

    /// Counts the last row of the batch at once, so that only a row which really is new makes anything grow.
    #[inline(never)]
    fn add_now(&mut self, hash: u32, start: usize, max_bytes: usize, diagnostics: &mut Diagnostics) -> bool {
        self.count_batch(diagnostics);
        let row = start..self.batch.len();
        let counted = self.find(hash, &row).is_ok() || self.make_room(row.len(), max_bytes);
        if counted {
            self.count(hash, row, diagnostics);
        }
        self.batch.clear();
        counted
    }

    fn make_room(&mut self, len: usize, max_bytes: usize) -> bool {
        let (end, crowded) = (self.words.len() + len, 2 * self.rows >= self.slots.len());
        let slots = if crowded && max_bytes != BEYOND_BUDGET { 2 * self.slots.len() } else { self.slots.len() };
        let room = if max_bytes == BEYOND_BUDGET { end } else { (max_bytes / 8).saturating_sub(slots) };
        if end > room {
            return false;
        }
        if self.words.is_empty()
            && let Some(spare) = self.spare.upgrade()
        {
            self.words = std::mem::take(&mut lock(&spare));
        }
        if end > self.words.capacity() {
            self.words.reserve_exact((2 * end).max(BATCH_WORDS).min(room) - self.words.len());
        }
        if slots > self.slots.len() {
            for slot in std::mem::replace(&mut self.slots, vec![0; slots]).into_iter().filter(|&slot| slot != 0) {
                let mut index = (slot >> 32) as usize & (slots - 1);
                while self.slots[index] != 0 {
                    index = (index + 1) & (slots - 1);
                }
                self.slots[index] = slot;
            }
        }
        true
    }

    pub fn flush(&mut self, diagnostics: &mut Diagnostics) {
        self.count_batch(diagnostics);
        self.batch.clear();
    }

    #[inline(never)]
    fn count_batch(&mut self, diagnostics: &mut Diagnostics) {
        let (ends, count) = (self.ends, std::mem::take(&mut self.batched));
        let rows = ends[..count].iter().scan(0, |start, &(hash, end)| Some((hash, std::mem::replace(start, end)..end)));
        let mask = self.slots.len() - 1;
        for (hash, row) in rows.clone() {
            // The likely place of the row, found with no branch to mispredict.
            let hit = |probe| {
                let slot = self.slots[(hash as usize + probe) & mask];
                slot as u32 & u32::from((slot >> 32) as u32 == hash).wrapping_neg()
            };
            let (at, last) = ((hit(0) | hit(1) | hit(2)).saturating_sub(1) as usize, row.len() - 1);
            (0..4).for_each(|line| prefetch(&self.words, at + last.min(line * WORDS_PER_CACHE_LINE)));
            prefetch(&self.words, at + last);
        }
        rows.for_each(|(hash, row)| self.count(hash, row, diagnostics));
    }

    /// The place of the stored row with the key of this one; or else the free slot for it.
    #[inline(always)]
    fn find(&self, hash: u32, row: &Range<usize>) -> Result<usize, usize> {
        let (key, mask) = (&self.batch[row.start + self.columns..row.end], self.slots.len() - 1);
        let mut index = hash as usize & mask;
        loop {
            let slot = self.slots[index];
            let at = (slot as u32).checked_sub(1).ok_or(index)? as usize;
            // A key states its own length, so none is the start of another.
            if (slot >> 32) as u32 == hash && self.words[at + self.columns..].starts_with(key) {
                return Ok(at);
            }
            index = (index + 1) & mask;
        }
    }

    #[inline(always)]
    fn count(&mut self, hash: u32, row: Range<usize>, diagnostics: &mut Diagnostics) {
        match self.find(hash, &row) {
            Ok(at) => {
                for (sum, &value) in self.words[at..][..self.columns].iter_mut().zip(&self.batch[row]) {
                    *sum = diagnostics.add_up(*sum as i64, value as i64) as u64;
                }
            }
            Err(index) => {
                self.slots[index] = u64::from(hash) << 32 | (self.words.len() as u64 + 1);
                self.words.extend_from_slice(&self.batch[row]);
                self.rows += 1;
                (8..12).for_each(|line| prefetch(&self.words, self.words.len() + line * WORDS_PER_CACHE_LINE));
            }
        }
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        // Memory that one busy interval needed is not kept through the quiet ones.
        if let Some(spare) = self.spare.upgrade().filter(|_| self.words.len() >= self.words.capacity() / 4) {
            self.words.clear();
            std::mem::swap(&mut *lock(&spare), &mut self.words);
        }
    }
}
