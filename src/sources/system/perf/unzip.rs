//! The records of `perf record -z`: one zstd frame that never ends, in pieces that may end anywhere.

use super::fields::FieldReader;
use crate::{Error, Result};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use std::ops::Range;

/// A signature, flags and the size of the window: the header of a frame whose length is not known.
const FRAME_HEADER_BYTES: usize = 6;
/// An empty raw block that is marked as the last.
const LAST_BLOCK: [u8; 3] = [1, 0, 0];
/// Call chains shrink to between a third and a fiftieth, and the stack copies of an idle thread to a few thousandths.
const MAX_RATIO: u64 = 16_384;

#[derive(Default)]
pub(super) struct Unzip {
    big_endian: bool,
    decoder: FrameDecoder,
    /// How much of its output the decoder holds back; `None` outside a frame.
    window: Option<u64>,
    packed: Vec<u8>,
    unpacked: Vec<u8>,
    /// How much of each has been used.
    packed_used: usize,
    unpacked_used: usize,
    bytes_in: u64,
    bytes_out: u64,
    /// How many rounds have ended since one was reported.
    rounds: u32,
    /// What `bytes_out` is when the second of those is out of the decoder.
    out_at: u64,
    /// Whether the input has ended inside a block or a record.
    pub has_leftover: bool,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::malformed(format!("its zstd data is damaged: {error}"))
}

impl Unzip {
    pub fn new(big_endian: bool) -> Self {
        Self { big_endian, ..Self::default() }
    }

    pub fn end_round(&mut self) {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds == 2 {
            self.out_at = self.bytes_out + self.window.unwrap_or(0);
        }
    }

    /// Whether the records that have come out since this was last true include a whole round. perf writes the marks of
    /// rounds outside the frame, and the decoder holds output back, so a mark comes before its records do.
    pub fn round_is_out(&mut self) -> bool {
        let out = self.rounds >= 2 && self.bytes_out >= self.out_at;
        if out {
            self.rounds = 0;
        }
        out
    }

    pub fn feed(&mut self, data: &[u8]) {
        self.bytes_in += data.len() as u64;
        self.packed.drain(..std::mem::take(&mut self.packed_used));
        self.packed.extend_from_slice(data);
    }

    /// Ends the frame, once all input has been fed and read. Says whether that frees more records.
    ///
    /// perf stops asking zstd for output when its input is used up, so its last block may be unfinished. That is dropped.
    pub fn close(&mut self) -> bool {
        self.has_leftover |= self.packed_used < self.packed.len();
        self.packed_used = self.packed.len();
        match self.window {
            Some(_) => self.feed(&LAST_BLOCK),
            None => self.has_leftover |= self.unpacked_used < self.unpacked.len(),
        }
        self.window.is_some()
    }

    pub fn unpacked(&self) -> &[u8] {
        &self.unpacked
    }

    /// The next record's type and flags, and where in [`unpacked`](Self::unpacked) its body is.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u32, u16, Range<usize>)>> {
        loop {
            let mut rest = FieldReader { rest: &self.unpacked[self.unpacked_used..], big_endian: self.big_endian };
            if rest.rest.len() >= 8 {
                let (kind, misc, len) = rest.record_head()?;
                if len <= rest.rest.len() {
                    self.unpacked_used += 8 + len;
                    return Ok(Some((kind, misc, self.unpacked_used - len..self.unpacked_used)));
                }
            }
            if !self.unpack_block()? {
                return Ok(None);
            }
        }
    }

    /// Says whether there was a whole block.
    fn unpack_block(&mut self) -> Result<bool> {
        if self.window.is_none() {
            let header = self.packed[self.packed_used..].first_chunk::<FRAME_HEADER_BYTES>();
            let Some(&header @ [.., flags, window]) = header else { return Ok(false) };
            if flags != 0 {
                return Err(damaged("the frame is not of the kind that perf writes"));
            }
            self.decoder.reset(&header[..]).map_err(damaged)?;
            self.window = Some((8 + u64::from(window & 7)) << (7 + (window >> 3)));
            self.packed_used += FRAME_HEADER_BYTES;
        }
        let rest = &self.packed[self.packed_used..];
        let Some(&[low, middle, high]) = rest.first_chunk() else { return Ok(false) };
        let head = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let one_repeated_byte = head >> 1 & 3 == 1;
        let Some(block) = rest.get(..3 + if one_repeated_byte { 1 } else { head >> 3 }) else { return Ok(false) };
        self.packed_used += block.len();
        if self.decoder.decode_blocks(block, BlockDecodingStrategy::UptoBlocks(1)).map_err(damaged)? {
            self.window = None;
        }
        self.unpacked.drain(..std::mem::take(&mut self.unpacked_used));
        self.bytes_out += self.decoder.collect_to_writer(&mut self.unpacked)? as u64;
        if self.bytes_out > self.bytes_in.saturating_mul(MAX_RATIO).max(1 << 20) {
            return Err(Error::limit(format!("it unpacks to more than {MAX_RATIO} times its size")));
        }
        Ok(true)
    }
}
