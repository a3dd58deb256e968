//! What is left of the log once its times have gone: a sum for each row and trace link.

use super::counts::{Counts, KeyHasher};
use super::log::TimeAndLink;
use super::pool::PoolHandle;
use crate::Diagnostics;
use std::hash::Hash;

/// A key is the offset of the sample's row, and the link.
const KEY_WORDS: usize = 4;

fn hash_key(key: &[u64], hasher: &mut KeyHasher<'_>) {
    u64::hash_slice(key, hasher);
}

/// A sum's row is the number of its samples, its values and its key.
#[derive(Clone)]
pub(super) struct LinkSums {
    columns: usize,
    counts: Counts,
    /// A sum that saturates is counted where the sample's own row does.
    ignored: Diagnostics,
}

impl LinkSums {
    pub fn new(columns: usize) -> Self {
        Self { columns, counts: Counts::new(1 + columns, 0, PoolHandle::default()), ignored: Diagnostics::default() }
    }

    pub fn bytes(&self) -> usize {
        self.counts.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.counts.rows() == 0
    }

    fn row_len(&self) -> usize {
        1 + self.columns + KEY_WORDS
    }

    /// Returns false if the pair of row and link is new, and would take the sums past `max_bytes`.
    pub fn add(&mut self, offset: u32, link: [u64; 3], values: &[i64], max_bytes: usize) -> bool {
        self.counts.add(self.row_len(), &mut self.ignored, |row, _, hasher| {
            let key = [offset.into(), link[0], link[1], link[2]];
            let words = [1].into_iter().chain(values.iter().map(|&value| value as u64)).chain(key);
            row.iter_mut().zip(words).for_each(|(word, value)| *word = value);
            hash_key(&key, hasher);
            Some(max_bytes)
        })
    }

    /// Must follow a run of [`add`](Self::add).
    pub fn flush(&mut self) {
        self.counts.flush(&mut self.ignored);
    }

    /// Drops the half of the sums that came last. Returns the number of their samples.
    pub fn halve(&mut self) -> u64 {
        let (len, mut kept) = (self.row_len(), 0..self.counts.rows() / 2);
        let samples = self.counts.words().chunks(len).skip(kept.end).map(|row| row[0]).sum();
        self.counts.rewrite(&mut self.ignored, hash_key, |_| kept.next().and(Some((len, len))));
        samples
    }

    /// Calls `visit` with the row's offset, the link and the values of each sum.
    pub fn for_each(&self, mut visit: impl FnMut(u32, TimeAndLink, &[i64])) {
        let mut values = Vec::new();
        for row in self.counts.words().chunks(self.row_len()) {
            let (sums, key) = row[1..].split_at(self.columns);
            values.clear();
            values.extend(sums.iter().map(|&sum| sum as i64));
            visit(key[0] as u32, TimeAndLink { time: 0, link: [key[1], key[2], key[3]] }, &values);
        }
    }
}
