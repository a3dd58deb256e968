//! The queue's memory: blocks that one producer at a time appends to.
//!
//! In a ring, one unfinished record stops the reader, and then every writer. Samples need no order, so here a
//! producer that finds a block busy or full takes the next, and one that stalls keeps only its own block.
//!
//! A block's state is the number of its complete words, and a busy bit. A producer sets the bit, writes beyond the
//! complete words, and stores the new number. The reader needs no bit: it reads the complete words, and empties the
//! block only if the state is still the one it saw. Only the reader makes a state smaller, so an equal state means
//! that no word was added.

use super::sync::{AtomicUsize, Words};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const BUSY: usize = 1 << (usize::BITS - 1);
/// Producers are spread over so many lanes, each of which starts its search at another block.
const LANES: usize = 16;

/// Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct BlockState {
    state: AtomicUsize,
    /// How many words the reader has had. Only it uses this.
    read: AtomicUsize,
}

pub struct Blocks {
    blocks: Box<[BlockState]>,
    block_words: usize,
    words: Words,
    /// The block where each lane's producers last found room. They start apart, so that threads seldom meet.
    hints: [AtomicUsize; LANES],
}

impl Blocks {
    pub fn new(count: usize, block_words: usize) -> Self {
        Self {
            blocks: (0..count).map(|_| BlockState::default()).collect(),
            block_words,
            words: Words::new(count * block_words),
            hints: std::array::from_fn(|lane| AtomicUsize::new(lane * count / LANES)),
        }
    }

    /// Takes room for `len` words, if a block that is not busy has it. `lane` is any number.
    #[inline]
    pub fn reserve(&self, lane: usize, len: usize) -> Option<Reservation<'_>> {
        let hint = &self.hints[lane % LANES];
        let last_start = self.block_words.checked_sub(len)?;
        let first = hint.load(Relaxed);
        let mut index = first;
        loop {
            let state = &self.blocks[index].state;
            // A busy state is larger than any start. Acquire: the reader has finished with what we overwrite.
            let claim = state.fetch_update(Acquire, Relaxed, |start| (start <= last_start).then_some(start | BUSY));
            if let Ok(start) = claim {
                if index != first {
                    hint.store(index, Relaxed);
                }
                let at = index * self.block_words + start;
                return Some(Reservation { words: &self.words, at, left: len, state, end: start + len });
            }
            index = if index + 1 == self.blocks.len() { 0 } else { index + 1 };
            if index == first {
                return None;
            }
        }
    }

    /// Shows `reader` the committed words that no drain has had, and leaves them for the next.
    ///
    /// # Safety
    ///
    /// No drain runs meanwhile.
    pub unsafe fn peek(&self, mut reader: impl FnMut(&[u64])) {
        for (index, block) in self.blocks.iter().enumerate() {
            let base = index * self.block_words;
            let (start, end) = (block.read.load(Relaxed), block.state.load(Acquire) & !BUSY);
            // SAFETY: complete words do not change until a drain empties the block.
            unsafe { self.words.read(base + start..base + end, &mut reader) };
        }
    }

    /// Gives `reader` every committed word once, in runs of whole reservations.
    ///
    /// # Safety
    ///
    /// Drains do not overlap.
    pub unsafe fn drain(&self, mut reader: impl FnMut(&[u64])) {
        for (index, block) in self.blocks.iter().enumerate() {
            let base = index * self.block_words;
            let mut state = block.state.load(Acquire);
            // A further round means that the block has grown, which it cannot do for ever.
            while state != 0 {
                let (start, end) = (block.read.load(Relaxed), state & !BUSY);
                block.read.store(end, Relaxed);
                // SAFETY: complete words do not change until a drain empties the block.
                unsafe { self.words.read(base + start..base + end, &mut reader) };
                if state & BUSY != 0 {
                    break;
                }
                match block.state.compare_exchange(state, 0, Release, Acquire) {
                    Ok(_) => {
                        block.read.store(0, Relaxed);
                        break;
                    }
                    Err(newer) => state = newer,
                }
            }
        }
    }
}

/// Reserved room. Its block is busy until it is committed.
pub struct Reservation<'a> {
    words: &'a Words,
    at: usize,
    left: usize,
    state: &'a AtomicUsize,
    end: usize,
}

impl Reservation<'_> {
    #[inline]
    pub fn write(&mut self, words: &[u64]) {
        assert!(words.len() <= self.left);
        // SAFETY: they are within our room. The busy bit keeps other producers out, and the reader stops before it.
        unsafe { self.words.write(self.at, words) };
        self.at += words.len();
        self.left -= words.len();
    }

    #[inline]
    pub fn commit(self) {
        debug_assert_eq!(self.left, 0);
        self.state.store(self.end, Release);
    }
}
