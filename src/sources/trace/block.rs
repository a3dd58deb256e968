//! A run of one thread's records, packed into bits. It can be read without the blocks before it.
//!
//! A record is a tag, the nanoseconds since the record before, and for some tags more numbers. A number is its length
//! in nibbles (4 bits, where 15 means 16), then the nibbles. A function is stored as its distance from the last one.

use super::sync::{AtomicU64, MODEL_CHECKING, Ordering};

pub(super) const PAYLOAD_WORDS: usize = if MODEL_CHECKING { 6 } else { 56 };
/// The last word is spare, so that a write can always touch two.
pub(super) const PAYLOAD_BITS: usize = 64 * (PAYLOAD_WORDS - 1);
/// A long tag and three numbers.
pub(super) const MAX_RECORD_BITS: usize = 6 + 3 * 68;
/// A thread's name goes into its last block, so that it lasts exactly as long as its events.
pub(super) const MAX_NAME: usize = if MODEL_CHECKING { 8 } else { 256 };

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Leave,
    TailCall,
    Unwind,
    /// Its leave never came: a call further out ended, or the thread did.
    Mended,
}

const EXITS: [Exit; 4] = [Exit::Leave, Exit::TailCall, Exit::Unwind, Exit::Mended];

/// A call that has begun.
#[derive(Clone, Copy, Debug)]
pub(super) struct EnteredCall {
    pub function: u64,
    pub entered: u64,
}

/// An event as it is stored. Missing leaves have been filled in already, so each exit ends the innermost call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Record {
    Enter(u64),
    /// It names its call only if that began before this block.
    Exit(Exit, Option<EnteredCall>),
    /// A call that found no room on the stack.
    DeepEnter,
    /// The last such call has ended.
    DeepExit,
    /// An exit that matched no open call.
    Unmatched,
    /// The next event's time was before the last one's.
    BackwardTime,
    /// The thread ended. The bytes of its name follow.
    End {
        id: u64,
        name_len: usize,
    },
}

/// The two bits of a short tag. `LONG` is followed by four more.
mod tag {
    pub const ENTER: u64 = 0;
    pub const LEAVE: u64 = 1;
    pub const TAIL_CALL: u64 = 2;
    pub const LONG: u64 = 3;
}

/// Those four bits. The two kinds of exit add their `Exit`.
mod code {
    pub const EXIT: u64 = 0;
    pub const NAMED_EXIT: u64 = 4;
    pub const DEEP_ENTER: u64 = 8;
    pub const DEEP_EXIT: u64 = 9;
    pub const UNMATCHED: u64 = 10;
    pub const BACKWARD_TIME: u64 = 11;
    pub const END: u64 = 12;
}

/// The state of a thread where a block begins.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockHeader {
    /// The time of the record before.
    pub time: u64,
    pub depth: usize,
    /// Whether a call that found no room on the stack is open.
    pub too_deep: bool,
    /// The epoch of every function in the block.
    pub epoch: u64,
    /// How many calls the thread has made before.
    pub calls: u64,
}

impl BlockHeader {
    pub const WORDS: usize = 4;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        [self.time, (self.depth as u64) << 1 | u64::from(self.too_deep), self.epoch, self.calls]
    }

    pub fn from_words([time, depth, epoch, calls]: [u64; Self::WORDS]) -> Self {
        Self { time, depth: (depth >> 1) as usize, too_deep: depth & 1 == 1, epoch, calls }
    }
}

/// A block's number among its thread's, and how many of its bits are filled. One word, so they change together.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockPosition(pub u64);

impl BlockPosition {
    pub fn number(self) -> u64 {
        self.0 >> 16
    }

    #[inline]
    pub fn bits(self) -> usize {
        self.0 as u16 as usize
    }

    pub fn words(self) -> usize {
        self.bits().div_ceil(64)
    }

    pub fn next_block(self) -> Self {
        Self((self.number() + 1) << 16)
    }
}

/// Appends records to a payload whose first word started as 0.
#[derive(Default)]
pub(super) struct Encoder {
    pub position: BlockPosition,
    /// The time of the last record.
    pub time: u64,
    function: u64,
}

impl Encoder {
    pub fn start_next_block(&mut self) {
        (self.position, self.function) = (self.position.next_block(), 0);
    }

    /// There must be room for [`MAX_RECORD_BITS`], and `time` must not go back.
    #[inline(always)]
    pub fn record(&mut self, payload: &[AtomicU64; PAYLOAD_WORDS], time: u64, record: Record) {
        let long = |code: u64| (code << 2 | tag::LONG, 6);
        let (tag, tag_bits) = match record {
            Record::Enter(_) => (tag::ENTER, 2),
            Record::Exit(Exit::Leave, None) => (tag::LEAVE, 2),
            Record::Exit(Exit::TailCall, None) => (tag::TAIL_CALL, 2),
            Record::Exit(exit, None) => long(code::EXIT + exit as u64),
            Record::Exit(exit, Some(_)) => long(code::NAMED_EXIT + exit as u64),
            Record::DeepEnter => long(code::DEEP_ENTER),
            Record::DeepExit => long(code::DEEP_EXIT),
            Record::Unmatched => long(code::UNMATCHED),
            Record::BackwardTime => long(code::BACKWARD_TIME),
            Record::End { .. } => long(code::END),
        };
        self.number(payload, tag, tag_bits, time - self.time);
        self.time = time;
        match record {
            Record::Enter(function) => self.function(payload, function),
            Record::Exit(_, Some(call)) => {
                self.function(payload, call.function);
                self.number(payload, 0, 0, time - call.entered);
            }
            Record::End { id, name_len } => {
                self.number(payload, 0, 0, id);
                self.number(payload, 0, 0, name_len as u64);
            }
            _ => {}
        }
    }

    pub fn bytes(&mut self, payload: &[AtomicU64; PAYLOAD_WORDS], bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.bits(payload, byte.into(), 8));
    }

    #[inline(always)]
    fn function(&mut self, payload: &[AtomicU64; PAYLOAD_WORDS], function: u64) {
        let distance = function.wrapping_sub(self.function) as i64;
        self.function = function;
        self.number(payload, 0, 0, (distance << 1 ^ distance >> 63) as u64);
    }

    #[inline(always)]
    fn number(&mut self, payload: &[AtomicU64; PAYLOAD_WORDS], prefix: u64, prefix_bits: u32, number: u64) {
        if number < 1 << 52 {
            let nibbles = (number | 1).ilog2() / 4 + 1;
            self.bits(
                payload,
                (number << 4 | u64::from(nibbles)) << prefix_bits | prefix,
                prefix_bits + 4 + 4 * nibbles,
            );
        } else {
            self.bits(payload, 15 << prefix_bits | prefix, prefix_bits + 4);
            self.bits(payload, number, 64);
        }
    }

    /// Writes the next word too, be it with 0: that clears it, and saves a branch that could not be predicted.
    #[inline(always)]
    fn bits(&mut self, payload: &[AtomicU64; PAYLOAD_WORDS], value: u64, count: u32) {
        let (index, offset) = (self.position.bits() / 64, self.position.bits() % 64);
        payload[index + 1].store(value >> 1 >> (63 - offset), Ordering::Relaxed);
        payload[index].store(payload[index].load(Ordering::Relaxed) | value << offset, Ordering::Relaxed);
        self.position.0 += u64::from(count);
    }
}

/// A snapshot's copy of a block.
#[derive(Clone)]
pub(super) struct EventBlock {
    /// The serial number of its thread.
    pub serial: u64,
    pub position: BlockPosition,
    pub header: BlockHeader,
    payload: [u64; PAYLOAD_WORDS],
}

impl EventBlock {
    /// The caller checks afterwards that nobody wrote meanwhile. Until then, the parts may be of different blocks.
    pub fn copy(serial: u64, position: BlockPosition, header: BlockHeader, words: &[AtomicU64]) -> Self {
        let mut payload = [0; PAYLOAD_WORDS];
        let filled = payload.iter_mut().zip(words).take(position.words());
        filled.for_each(|(copy, word)| *copy = word.load(Ordering::Relaxed));
        Self { serial, position, header, payload }
    }

    pub fn records(&self) -> RecordDecoder<'_> {
        RecordDecoder { block: self, at: 0, time: self.header.time, function: 0 }
    }

    /// The id and the name of the thread, if this is its last block.
    pub fn ended_thread(&self) -> Option<(u64, Box<[u8]>)> {
        let mut records = self.records();
        let (id, len) = records.find_map(|(_, record)| match record {
            Record::End { id, name_len } => Some((id, name_len)),
            _ => None,
        })?;
        records.at -= 8 * len;
        Some((id, (0..len).map(|_| records.bits(8) as u8).collect()))
    }
}

/// Yields each record with its time.
pub(super) struct RecordDecoder<'a> {
    block: &'a EventBlock,
    at: usize,
    time: u64,
    function: u64,
}

impl RecordDecoder<'_> {
    #[inline]
    fn bits(&mut self, count: usize) -> u64 {
        let (words, offset) = (&self.block.payload[self.at / 64..], self.at % 64);
        self.at += count;
        ((u128::from(words[1]) << 64 | u128::from(words[0])) >> offset) as u64 & u64::MAX >> (64 - count)
    }

    #[inline]
    fn number(&mut self) -> u64 {
        let nibbles = self.bits(4) as usize;
        self.bits(if nibbles == 15 { 64 } else { 4 * nibbles })
    }

    #[inline]
    fn function(&mut self) -> u64 {
        let zigzag = self.number();
        self.function = self.function.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
        self.function
    }
}

impl Iterator for RecordDecoder<'_> {
    type Item = (u64, Record);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.at >= self.block.position.bits() {
            return None;
        }
        let tag = self.bits(2);
        let code = if tag == tag::LONG { self.bits(4) } else { 0 };
        self.time += self.number();
        let record = match (tag, code) {
            (tag::ENTER, _) => Record::Enter(self.function()),
            (tag::LEAVE, _) => Record::Exit(Exit::Leave, None),
            (tag::TAIL_CALL, _) => Record::Exit(Exit::TailCall, None),
            (_, code::EXIT..code::NAMED_EXIT) => Record::Exit(EXITS[code as usize % 4], None),
            (_, code::NAMED_EXIT..code::DEEP_ENTER) => {
                let call = EnteredCall { function: self.function(), entered: self.time - self.number() };
                Record::Exit(EXITS[code as usize % 4], Some(call))
            }
            (_, code::DEEP_ENTER) => Record::DeepEnter,
            (_, code::DEEP_EXIT) => Record::DeepExit,
            (_, code::UNMATCHED) => Record::Unmatched,
            (_, code::BACKWARD_TIME) => Record::BackwardTime,
            _ => {
                let (id, name_len) = (self.number(), self.number() as usize);
                self.at += 8 * name_len;
                Record::End { id, name_len }
            }
        };
        Some((self.time, record))
    }
}
