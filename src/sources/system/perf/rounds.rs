//! Sorts records by time.
//!
//! perf empties each processor's buffer in turn, and marks the end of each such round. No record of a later round is
//! older than the newest of the round before last, so two rounds are all that must be held.

use super::records::RecordHead;
use crate::Result;
use std::ops::Range;

/// With this much held, the older half goes on. simpleperf and `perf inject --jit` mark no rounds.
const MAX_BYTES: usize = 256 << 20;

/// A record of the kernel's, without its body.
pub(super) struct KernelRecord {
    pub head: RecordHead,
    /// The index of its event.
    pub event: usize,
    /// 0 in the records that perf makes up for what was there before it began.
    pub time: Option<u64>,
}

#[derive(Default)]
pub(super) struct Rounds {
    /// Each with the time that it is sorted by, and its place in `bodies`.
    records: Vec<(u64, KernelRecord, Range<usize>)>,
    bodies: Vec<u8>,
    spare: Vec<u8>,
    newest: u64,
    newest_of_last_round: u64,
    /// How many of the first records are sorted and may go on.
    due: usize,
}

impl Rounds {
    #[inline]
    pub fn push(&mut self, record: KernelRecord, body: &[u8]) {
        let time = record.time.unwrap_or(self.newest);
        self.newest = self.newest.max(time);
        self.records.push((time, record, self.bodies.len()..self.bodies.len() + body.len()));
        self.bodies.extend_from_slice(body);
        if self.bodies.len() + size_of_val(&self.records[..]) > MAX_BYTES && self.due == 0 {
            self.release(0);
            self.due = self.records.len().div_ceil(2);
        }
    }

    pub fn end_round(&mut self) {
        let limit = std::mem::replace(&mut self.newest_of_last_round, self.newest);
        self.release(limit);
    }

    pub fn release_all(&mut self) {
        self.release(u64::MAX);
    }

    fn release(&mut self, limit: u64) {
        // Stable, and quick on the sorted run of each processor.
        self.records.sort_by_key(|entry| entry.0);
        self.due = self.records.partition_point(|entry| entry.0 <= limit);
    }

    #[inline]
    pub fn any_due(&self) -> bool {
        self.due > 0
    }

    pub fn drain(&mut self, mut take: impl FnMut(&KernelRecord, &[u8]) -> Result<()>) -> Result<()> {
        for (_, record, body) in self.records.drain(..std::mem::take(&mut self.due)) {
            take(&record, &self.bodies[body])?;
        }
        self.spare.clear();
        for (.., body) in &mut self.records {
            let start = self.spare.len();
            self.spare.extend_from_slice(&self.bodies[body.clone()]);
            *body = start..self.spare.len();
        }
        std::mem::swap(&mut self.bodies, &mut self.spare);
        Ok(())
    }
}
