//! Adds up equal rows: one flat vector under an open-addressing index.
//!
//! A row is its values and then its key, so a sample seen before touches one slot and one run of memory. Both are
//! usually cache misses. Rows therefore wait in a small batch, while the processor fetches what they will need.

use super::pool::PoolHandle;
use crate::Diagnostics;
use crate::util::prefetch::prefetch;
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;
use std::ops::Range;

const BATCH_ROWS: usize = 32;
const BATCH_WORDS: usize = 1024;
const MIN_SLOTS: usize = 4 * BATCH_ROWS;
const WORDS_PER_CACHE_LINE: usize = 8;

/// The limit for the two placeholder rows that a full table must still take. It grows by their size and no more.
pub(super) const BEYOND_BUDGET: usize = usize::MAX;

pub(super) type KeyHasher<'a> = foldhash::fast::FoldHasher<'a>;

/// A row in the batch.
#[derive(Clone, Copy, Default)]
struct BatchedRow {
    hash: u32,
    /// Whether the sample has a log entry, so that the row's offset is to go into [`Counts::offsets`].
    is_logged: bool,
    /// Where the row ends in the batch.
    end: usize,
}

#[derive(Clone)]
pub(super) struct Counts {
    columns: usize,
    words: Vec<u64>,
    /// The top half of a key's hash, then its row's offset in `words` plus 1; or 0. About half may be in use.
    slots: Vec<u64>,
    rows: usize,
    /// Its first `filled` words are rows that are not counted yet. There is room for them, even if all are new.
    batch: Vec<u64>,
    filled: usize,
    waiting: [BatchedRow; BATCH_ROWS],
    /// How many entries of `waiting` are in use.
    batched: usize,
    /// The offset of the last row that was counted without waiting.
    last_offset: usize,
    /// The offsets that [`log_offset_of_last`](Self::log_offset_of_last) asked for, in order, as their rows are counted.
    pub offsets: Vec<u32>,
    hasher: RandomState,
    pool: PoolHandle,
}

impl Counts {
    /// `rows` is how many to expect.
    pub fn new(columns: usize, rows: usize, pool: PoolHandle) -> Self {
        Self {
            columns,
            words: Vec::new(),
            slots: vec![0; slots_for(rows)],
            rows: 0,
            batch: vec![0; BATCH_WORDS],
            filled: 0,
            waiting: [BatchedRow::default(); BATCH_ROWS],
            batched: 0,
            last_offset: 0,
            offsets: Vec::new(),
            hasher: RandomState::default(),
            pool,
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
    #[inline]
    pub fn bytes(&self) -> usize {
        8 * (self.words.len() + self.filled + self.slots.len())
    }

    /// Counts a row of `len` words. `write` is given the [`bytes`](Self::bytes) in use; it fills in the row, hashes
    /// its key, and returns a limit on the bytes. No key may be the start of another.
    ///
    /// Returns false if `write` gave up, or if the row is new and would pass that limit.
    #[inline(always)]
    pub fn add(
        &mut self,
        len: usize,
        diagnostics: &mut Diagnostics,
        write: impl FnOnce(&mut [u64], usize, &mut KeyHasher<'_>) -> Option<usize>,
    ) -> bool {
        if self.batched == BATCH_ROWS || self.filled + len > self.batch.len() {
            self.flush(diagnostics);
            self.batch.resize(len.max(self.batch.len()), 0);
        }
        let (start, bytes, mut hasher) = (self.filled, self.bytes(), self.hasher.build_hasher());
        let Some(max_bytes) = write(&mut self.batch[start..start + len], bytes, &mut hasher) else {
            self.shrink_batch();
            return false;
        };
        let hash = (hasher.finish() >> 32) as u32;
        self.filled += len;
        let fits = self.words.len() + self.filled <= self.words.capacity()
            && 2 * (self.rows + self.batched) < self.slots.len()
            && self.bytes() <= max_bytes;
        if !fits {
            return self.add_now(hash, start, max_bytes, diagnostics);
        }
        prefetch(&self.slots, hash as usize & (self.slots.len() - 1));
        self.waiting[self.batched] = BatchedRow { hash, is_logged: false, end: self.filled };
        self.batched += 1;
        true
    }

    /// Asks for the offset of the row that [`add`](Self::add) has just taken.
    #[inline]
    pub fn log_offset_of_last(&mut self) {
        match self.batched.checked_sub(1) {
            Some(last) => self.waiting[last].is_logged = true,
            None => self.offsets.push(self.last_offset as u32),
        }
    }

    /// Counts the last row of the batch at once, so that only a row which really is new makes anything grow.
    #[inline(never)]
    fn add_now(&mut self, hash: u32, start: usize, max_bytes: usize, diagnostics: &mut Diagnostics) -> bool {
        self.count_batch(diagnostics);
        let row = start..std::mem::take(&mut self.filled);
        let counted = self.find(hash, &row).is_ok() || self.make_room(row.len(), max_bytes);
        if counted {
            self.last_offset = self.count(hash, row, diagnostics);
        } else {
            self.shrink_batch();
        }
        counted
    }

    /// Gives back the room that a very deep stack has needed.
    #[cold]
    fn shrink_batch(&mut self) {
        self.batch.truncate(self.filled.max(BATCH_WORDS));
        self.batch.shrink_to_fit();
    }

    fn make_room(&mut self, len: usize, max_bytes: usize) -> bool {
        let end = self.words.len() + len;
        let index_is_full = 2 * self.rows >= self.slots.len();
        let slots = if index_is_full && max_bytes != BEYOND_BUDGET { 2 * self.slots.len() } else { self.slots.len() };
        let room = if max_bytes == BEYOND_BUDGET { end } else { (max_bytes / 8).saturating_sub(slots) };
        if end > room {
            return false;
        }
        if self.words.is_empty() {
            self.words = self.pool.take_rows();
        }
        if end > self.words.capacity() {
            self.words.reserve_exact((2 * end).max(BATCH_WORDS).min(room) - self.words.len());
        }
        self.resize_index(slots);
        true
    }

    fn resize_index(&mut self, slots: usize) {
        if slots == self.slots.len() {
            return;
        }
        for slot in std::mem::replace(&mut self.slots, vec![0; slots]).into_iter().filter(|&slot| slot != 0) {
            let mut index = (slot >> 32) as usize & (slots - 1);
            while self.slots[index] != 0 {
                index = (index + 1) & (slots - 1);
            }
            self.slots[index] = slot;
        }
    }

    /// Frees the room that no row uses. Returns whether that made [`bytes`](Self::bytes) smaller.
    pub fn shrink(&mut self, diagnostics: &mut Diagnostics) -> bool {
        self.flush(diagnostics);
        self.words.shrink_to_fit();
        self.shrink_batch();
        let before = self.slots.len();
        self.resize_index(slots_for(self.rows + 1).min(before));
        self.slots.len() < before
    }

    /// Lets `edit` change each row, and adds up those that have become equal. Rows move, so old offsets are wrong.
    ///
    /// `edit` is given the words from a row's start on, and returns its new length and its old one, which is no smaller;
    /// or `None`, to drop the rest. `hash_key` must agree with the hashes that [`add`](Self::add) was given.
    pub fn rewrite(
        &mut self,
        diagnostics: &mut Diagnostics,
        hash_key: fn(&[u64], &mut KeyHasher<'_>),
        mut edit: impl FnMut(&mut [u64]) -> Option<(usize, usize)>,
    ) {
        self.flush(diagnostics);
        self.slots.fill(0);
        self.rows = 0;
        let (mut from, mut to) = (0, 0);
        while from < self.words.len()
            && let Some((len, old_len)) = edit(&mut self.words[from..])
        {
            self.batch.resize(len.max(self.batch.len()), 0);
            self.batch[..len].copy_from_slice(&self.words[from..][..len]);
            let mut hasher = self.hasher.build_hasher();
            hash_key(&self.batch[self.columns..len], &mut hasher);
            let hash = (hasher.finish() >> 32) as u32;
            match self.find(hash, &(0..len)) {
                Ok(at) => self.add_values(at, 0, diagnostics),
                Err(index) => {
                    self.occupy(index, hash, to);
                    self.words[to..][..len].copy_from_slice(&self.batch[..len]);
                    to += len;
                }
            }
            from += old_len;
        }
        self.words.truncate(to);
        self.shrink(diagnostics);
    }

    pub fn flush(&mut self, diagnostics: &mut Diagnostics) {
        self.count_batch(diagnostics);
        self.filled = 0;
    }

    #[inline(never)]
    fn count_batch(&mut self, diagnostics: &mut Diagnostics) {
        let (waiting, count) = (self.waiting, std::mem::take(&mut self.batched));
        let rows =
            waiting[..count].iter().scan(0, |start, row| Some((row, std::mem::replace(start, row.end)..row.end)));
        let mask = self.slots.len() - 1;
        for (&BatchedRow { hash, .. }, row) in rows.clone() {
            // The likely offset of the row, found with no branch to mispredict.
            let hit = |probe| {
                let slot = self.slots[(hash as usize + probe) & mask];
                select_unpredictable((slot >> 32) as u32 == hash, slot as u32, 0)
            };
            let (at, last) = ((hit(0) | hit(1)).saturating_sub(1) as usize, row.len() - 1);
            (0..3).for_each(|line| prefetch(&self.words, at + last.min(line * WORDS_PER_CACHE_LINE)));
            prefetch(&self.words, at + last);
        }
        for (&BatchedRow { hash, is_logged, .. }, row) in rows {
            let offset = self.count(hash, row, diagnostics);
            if is_logged {
                self.offsets.push(offset as u32);
            }
        }
    }

    /// The offset of the stored row with the key of this one; or else the free slot for it.
    #[inline(always)]
    fn find(&self, hash: u32, row: &Range<usize>) -> Result<usize, usize> {
        let (key, mask) = (&self.batch[row.start + self.columns..row.end], self.slots.len() - 1);
        let mut index = hash as usize & mask;
        loop {
            let slot = self.slots[index];
            let at = (slot as u32).checked_sub(1).ok_or(index)? as usize;
            if (slot >> 32) as u32 == hash && starts_with(&self.words[at + self.columns..], key) {
                return Ok(at);
            }
            index = (index + 1) & mask;
        }
    }

    /// Returns the row's offset.
    #[inline(always)]
    fn count(&mut self, hash: u32, row: Range<usize>, diagnostics: &mut Diagnostics) -> usize {
        match self.find(hash, &row) {
            Ok(at) => {
                self.add_values(at, row.start, diagnostics);
                at
            }
            Err(index) => {
                let at = self.words.len();
                self.occupy(index, hash, at);
                self.words.extend_from_slice(&self.batch[row]);
                (8..12).for_each(|line| prefetch(&self.words, self.words.len() + line * WORDS_PER_CACHE_LINE));
                at
            }
        }
    }

    #[inline(always)]
    fn add_values(&mut self, offset: usize, batch_start: usize, diagnostics: &mut Diagnostics) {
        for (sum, &value) in self.words[offset..][..self.columns].iter_mut().zip(&self.batch[batch_start..]) {
            *sum = diagnostics.add_up(*sum as i64, value as i64) as u64;
        }
    }

    #[inline(always)]
    fn occupy(&mut self, slot: usize, hash: u32, offset: usize) {
        self.slots[slot] = u64::from(hash) << 32 | (offset as u64 + 1);
        self.rows += 1;
    }
}

/// Calls `visit` with four words at a time, and their offset. The last four may overlap those before them. Returns
/// false, and calls nothing, if there are fewer than four.
///
/// Stacks vary in length, so the exit of each loop over one is a mispredicted branch. This has one loop, and `memcmp`
/// has several.
#[inline(always)]
pub(super) fn for_each_four(words: &[u64], mut visit: impl FnMut(usize, &[u64; 4])) -> bool {
    let Some(last) = words.last_chunk() else { return false };
    let fours = words[..words.len() - 1].as_chunks().0;
    fours.iter().enumerate().for_each(|(count, four)| visit(4 * count, four));
    visit(words.len() - 4, last);
    true
}

#[inline(always)]
fn starts_with(words: &[u64], key: &[u64]) -> bool {
    let Some(words) = words.get(..key.len()) else { return false };
    let mut differences = [0; 2];
    let is_long = for_each_four(key, |at, four| {
        (words[at..at + 4].iter().zip(four).enumerate()).for_each(|(lane, (a, b))| differences[lane % 2] |= a ^ b);
    });
    if is_long { differences[0] | differences[1] == 0 } else { words.iter().eq(key) }
}

fn slots_for(rows: usize) -> usize {
    (2 * rows).next_power_of_two().max(MIN_SLOTS)
}

impl Drop for Counts {
    fn drop(&mut self) {
        // Memory that one busy interval needed is not kept through the quiet ones.
        if self.words.len() >= self.words.capacity() / 4 {
            self.pool.leave_rows(std::mem::take(&mut self.words));
        }
    }
}
