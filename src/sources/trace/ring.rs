//! The full blocks of all threads. A new one takes the place of the oldest, and nobody ever waits.
//!
//! Each cell is a sequence lock: a reader copies it, and keeps the copy only if the cell's stamp has not changed.

use super::block::{BlockHeader, BlockPosition, EventBlock, PAYLOAD_WORDS};
use super::sync::{AtomicU64, MODEL_CHECKING, Ordering, fence};
use super::words::{self, CachePadded};
use crate::Result;

/// A cell is a stamp; the thread's serial, the position and the time of the last record; the header; the payload.
const CELL_WORDS: usize = PAYLOAD + PAYLOAD_WORDS;
const LAST_TIME: usize = 3;
const HEADER: usize = 4;
const PAYLOAD: usize = HEADER + BlockHeader::WORDS;

/// Each push draws the next *ticket*, which chooses its cell. A stamp is 0 in a cell that was never used, and else `2 * (ticket + 1)`, plus this while the cell is written.
const BUSY: u64 = 1;
/// A cell is busy at its next turn only if its writer was held up while the others went round the whole ring.
const MAX_TRIES: usize = if MODEL_CHECKING { 2 } else { 64 };

pub(super) struct Ring {
    words: Box<[AtomicU64]>,
    counters: CachePadded<Counters>,
}

struct Counters {
    next_ticket: AtomicU64,
    /// The time of the latest record that is gone.
    lost_until: AtomicU64,
}

impl Ring {
    pub fn new(bytes: usize) -> Result<Self> {
        let words = words::zeroed(bytes.div_ceil(8 * CELL_WORDS), CELL_WORDS, "the buffer")?;
        let counters = CachePadded(Counters { next_ticket: AtomicU64::new(0), lost_until: AtomicU64::new(0) });
        Ok(Self { words, counters })
    }

    fn cells(&self) -> u64 {
        (self.words.len() / CELL_WORDS) as u64
    }

    fn cell(&self, ticket: u64) -> &[AtomicU64] {
        &self.words[(ticket % self.cells()) as usize * CELL_WORDS..][..CELL_WORDS]
    }

    /// Copies a block in. If every cell that it tries is being written, the block counts as overwritten at once.
    pub fn push(
        &self,
        serial: u64,
        position: BlockPosition,
        last_time: u64,
        header: BlockHeader,
        payload: &[AtomicU64],
    ) {
        let Some((cell, stamp)) = (0..MAX_TRIES).find_map(|_| self.claim()) else {
            self.counters.0.lost_until.fetch_max(last_time, Ordering::Relaxed);
            return;
        };
        // A reader that sees any of the new words also sees the busy stamp.
        fence(Ordering::Release);
        words::store(&cell[1..], [serial, position.0, last_time]);
        words::store(&cell[HEADER..], header.to_words());
        for (word, source) in cell[PAYLOAD..].iter().zip(&payload[..position.words()]) {
            word.store(source.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        cell[0].store(stamp, Ordering::Release);
    }

    fn claim(&self) -> Option<(&[AtomicU64], u64)> {
        let ticket = self.counters.0.next_ticket.fetch_add(1, Ordering::Relaxed);
        let (cell, stamp) = (self.cell(ticket), 2 * (ticket + 1));
        let old = cell[0].load(Ordering::Acquire);
        if old & BUSY != 0 || old > stamp {
            return None;
        }
        // First, so that a reader who misses the old block learns that something is gone.
        self.counters.0.lost_until.fetch_max(cell[LAST_TIME].load(Ordering::Relaxed), Ordering::Relaxed);
        cell[0].compare_exchange(old, stamp | BUSY, Ordering::AcqRel, Ordering::Relaxed).ok()?;
        Some((cell, stamp))
    }

    /// Appends every block that stays unchanged while it is copied. The oldest come first: they are the next to go.
    pub fn copy_into(&self, blocks: &mut Vec<EventBlock>) {
        let next = self.counters.0.next_ticket.load(Ordering::Relaxed);
        for cell in (next.saturating_sub(self.cells())..next).map(|ticket| self.cell(ticket)) {
            let stamp = cell[0].load(Ordering::Acquire);
            if stamp == 0 || stamp & BUSY != 0 {
                continue;
            }
            let [serial, position] = words::load(&cell[1..]);
            let header = BlockHeader::from_words(words::load(&cell[HEADER..]));
            let block = EventBlock::copy(serial, BlockPosition(position), header, &cell[PAYLOAD..]);
            fence(Ordering::Acquire);
            if cell[0].load(Ordering::Acquire) == stamp {
                blocks.push(block);
            }
        }
    }

    pub fn filled_cells(&self) -> usize {
        self.counters.0.next_ticket.load(Ordering::Relaxed).min(self.cells()) as usize
    }

    pub fn lost_until(&self) -> u64 {
        self.counters.0.lost_until.load(Ordering::Relaxed)
    }

    pub fn recorded_bytes(&self) -> u64 {
        self.counters.0.next_ticket.load(Ordering::Relaxed).saturating_mul(8 * CELL_WORDS as u64)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }
}
