//! The block that a thread is filling. Only that thread writes it, and a snapshot can read it at any moment.

use super::block::{BlockHeader, BlockPosition, EventBlock, PAYLOAD_WORDS};
use super::sync::{AtomicU64, MODEL_CHECKING, Ordering, fence};
use super::words;
use crate::Result;

/// A slot is the position, two headers and the payload. Blocks use the headers in turn, so that one store moves on to
/// the next block, and a reader never has to wait for a writer that was stopped halfway.
const PAYLOAD: usize = 1 + 2 * BlockHeader::WORDS;
/// With a cache line between neighbours.
const SLOT_WORDS: usize = PAYLOAD + PAYLOAD_WORDS + if MODEL_CHECKING { 0 } else { 15 };

pub(super) struct ThreadSlots(Box<[AtomicU64]>);

impl ThreadSlots {
    pub fn new(count: usize) -> Result<Self> {
        words::zeroed(count, SLOT_WORDS, "the threads").map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len() / SLOT_WORDS
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> ThreadSlot<'_> {
        ThreadSlot(&self.0.as_chunks().0[index])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ThreadSlot<'a>(&'a [AtomicU64; SLOT_WORDS]);

impl<'a> ThreadSlot<'a> {
    #[inline(always)]
    pub fn payload(self) -> &'a [AtomicU64; PAYLOAD_WORDS] {
        &self.0[PAYLOAD..].as_chunks().0[0]
    }

    fn header_words(self, position: BlockPosition) -> &'a [AtomicU64] {
        &self.0[1 + position.number() as usize % 2 * BlockHeader::WORDS..]
    }

    pub fn header(self, position: BlockPosition) -> BlockHeader {
        BlockHeader::from_words(words::load(self.header_words(position)))
    }

    /// Begins an empty block.
    pub fn start(self, position: BlockPosition, header: BlockHeader) {
        words::store(self.header_words(position), header.to_words());
        self.publish(position);
        self.payload()[0].store(0, Ordering::Relaxed);
    }

    /// Shows readers the records up to `position`. A reader that sees any later write of this thread, to the slot or
    /// to its stack, also sees this one.
    #[inline(always)]
    pub fn publish(self, position: BlockPosition) {
        self.0[0].store(position.0, Ordering::Release);
        fence(Ordering::Release);
    }

    /// The block as it is now. It tries again only if the thread moved on to the next block meanwhile.
    pub fn read(self, serial: u64) -> EventBlock {
        let mut position = BlockPosition(self.0[0].load(Ordering::Acquire));
        loop {
            let block = EventBlock::copy(serial, position, self.header(position), self.payload());
            fence(Ordering::Acquire);
            position = BlockPosition(self.0[0].load(Ordering::Acquire));
            if position.number() == block.position.number() {
                return block;
            }
        }
    }
}
