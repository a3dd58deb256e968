//! Sorts records by time.
//!
//! perf empties each processor's buffer in turn, and marks the end of each such round. No record of a later round is
//! older than the newest of the round before last, so two rounds are all that must be held.

use super::records::RecordHead;
use crate::Result;

/// With this much held, the older half goes on. simpleperf and `perf inject --jit` mark no rounds.
const MAX_BYTES: usize = 256 << 20;
/// With this much held, large records stay in their file if they can, and are read again when they are due. A round is
/// as large as perf's buffers, which people make very large for stack copies.
const SPARING_BYTES: usize = 8 << 20;
/// From this size on, to read a record again costs little beside its use.
const LARGE_BODY: usize = 1 << 10;
/// Two bodies of the largest size.
const BLOCK_BYTES: usize = 128 << 10;

/// Reads from a place in the recording's file.
pub(super) type ReadAgain<'a> = dyn FnMut(u64, &mut [u8]) -> Result<()> + 'a;

/// A record of the kernel's, without its body.
pub(super) struct KernelRecord {
    pub head: RecordHead,
    /// The index of its event.
    pub event: usize,
    /// 0 in the records that perf makes up for what was there before it began.
    pub time: Option<u64>,
}

struct HeldRecord {
    sort_time: u64,
    record: KernelRecord,
    /// The block that has its body, and where it starts there; `None` if that was left in the file.
    place: Option<(u32, u32)>,
    len: u16,
}

/// The bodies of records that came in a row, and so go on at about the same time.
struct BodyBlock {
    bytes: Vec<u8>,
    /// How many of them are still held.
    held: usize,
}

#[derive(Default)]
pub(super) struct Rounds {
    records: Vec<HeldRecord>,
    blocks: Vec<BodyBlock>,
    /// The block that is being filled, and the empty ones.
    open_block: Option<u32>,
    free_blocks: Vec<u32>,
    newest: u64,
    newest_of_last_round: u64,
    /// How many of the first records are sorted and may go on.
    due: usize,
    read_again: Vec<u8>,
}

impl Rounds {
    /// `body` has less than 64 KiB.
    #[inline]
    pub fn push(&mut self, record: KernelRecord, body: &[u8]) {
        let sort_time = record.time.unwrap_or(self.newest);
        self.newest = self.newest.max(sort_time);
        let bytes = (self.blocks.len() - self.free_blocks.len()) * BLOCK_BYTES + size_of_val(&self.records[..]);
        let leave = record.head.can_be_read_again && body.len() >= LARGE_BODY && bytes > SPARING_BYTES;
        let place = (!leave).then(|| self.store(body));
        self.records.push(HeldRecord { sort_time, record, place, len: body.len() as u16 });
        if bytes > MAX_BYTES && self.due == 0 {
            self.release(0);
            self.due = self.records.len().div_ceil(2);
        }
    }

    #[inline]
    fn store(&mut self, body: &[u8]) -> (u32, u32) {
        let has_room = |&index: &u32| self.blocks[index as usize].bytes.len() + body.len() <= BLOCK_BYTES;
        let index = self.open_block.filter(has_room).or_else(|| self.free_blocks.pop()).unwrap_or_else(|| {
            self.blocks.push(BodyBlock { bytes: Vec::with_capacity(BLOCK_BYTES), held: 0 });
            self.blocks.len() as u32 - 1
        });
        self.open_block = Some(index);
        let block = &mut self.blocks[index as usize];
        block.held += 1;
        block.bytes.extend_from_slice(body);
        (index, (block.bytes.len() - body.len()) as u32)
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
        self.records.sort_by_key(|held| held.sort_time);
        self.due = self.records.partition_point(|held| held.sort_time <= limit);
    }

    #[inline]
    pub fn any_due(&self) -> bool {
        self.due > 0
    }

    pub fn drain(
        &mut self,
        read_again: &mut ReadAgain<'_>,
        mut take: impl FnMut(&KernelRecord, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for HeldRecord { record, place, len, .. } in self.records.drain(..std::mem::take(&mut self.due)) {
            let Some((index, start)) = place else {
                self.read_again.resize(len.into(), 0);
                read_again(record.head.offset + 8, &mut self.read_again)?;
                take(&record, &self.read_again)?;
                continue;
            };
            let block = &mut self.blocks[index as usize];
            take(&record, &block.bytes[start as usize..][..len.into()])?;
            block.held -= 1;
            if block.held == 0 {
                block.bytes.clear();
                self.open_block.take_if(|open| *open == index);
                self.free_blocks.push(index);
            }
        }
        Ok(())
    }
}
