//! The records of `perf record -z`: one zstd frame that never ends, in pieces that may end anywhere.

use super::bytes::Bytes;
use crate::{Error, Result};
use linux_perf_data::Endianness;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// A signature, flags and the size of the window: the header of a frame whose length is not known.
const FRAME_HEADER_BYTES: usize = 6;
/// An empty raw block that is marked as the last.
const LAST_BLOCK: [u8; 3] = [1, 0, 0];
/// Real recordings shrink to between a third and a fiftieth.
const MAX_RATIO: u64 = 4096;

/// Takes a record's type, flags and body.
type Sink<'a> = dyn FnMut(u32, u16, &[u8]) -> Result<()> + 'a;

pub(super) struct Unzip {
    endian: Endianness,
    decoder: FrameDecoder,
    /// How much of its output the decoder holds back; `None` outside a frame.
    window: Option<u64>,
    packed: Vec<u8>,
    unpacked: Vec<u8>,
    bytes_in: u64,
    bytes_out: u64,
    /// How many rounds have ended since one was reported.
    rounds: u32,
    /// What `bytes_out` is when the second of those is out of the decoder.
    out_at: u64,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::malformed(format!("its zstd data is damaged: {error}"))
}

impl Unzip {
    pub fn new(endian: Endianness) -> Self {
        let (decoder, window, packed, unpacked, bytes_in, bytes_out, rounds, out_at) = Default::default();
        Self { endian, decoder, window, packed, unpacked, bytes_in, bytes_out, rounds, out_at }
    }

    pub fn end_round(&mut self) {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds == 2 {
            self.out_at = self.bytes_out + self.window.unwrap_or(0);
        }
    }

    /// Whether a whole round has been handed on that began after this was last true. The marks of rounds are outside
    /// the frame, so they run ahead of their records.
    pub fn round_is_out(&mut self) -> bool {
        let out = self.rounds >= 2 && self.bytes_out >= self.out_at;
        if out {
            self.rounds = 0;
        }
        out
    }

    pub fn feed(&mut self, data: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        self.bytes_in += data.len() as u64;
        let mut packed = std::mem::take(&mut self.packed);
        packed.extend_from_slice(data);
        let mut rest = &packed[..];
        loop {
            if self.window.is_none() {
                let Some(&header @ [.., flags, window]) = rest.first_chunk::<FRAME_HEADER_BYTES>() else { break };
                if flags != 0 {
                    return Err(damaged("the frame is not of the kind that perf writes"));
                }
                self.decoder.reset(&header[..]).map_err(damaged)?;
                self.window = Some((8 + u64::from(window & 7)) << (7 + (window >> 3)));
                rest = &rest[FRAME_HEADER_BYTES..];
            }
            let Some(&[low, middle, high]) = rest.first_chunk() else { break };
            let head = u32::from_le_bytes([low, middle, high, 0]) as usize;
            let one_repeated_byte = head >> 1 & 3 == 1;
            let Some(block) = rest.split_off(..3 + if one_repeated_byte { 1 } else { head >> 3 }) else { break };
            if self.decoder.decode_blocks(block, BlockDecodingStrategy::UptoBlocks(1)).map_err(damaged)? {
                self.window = None;
            }
            self.hand_on(sink)?;
        }
        self.packed = rest.to_vec();
        Ok(())
    }

    pub fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        if self.packed.is_empty() && self.window.is_some() {
            self.feed(&LAST_BLOCK, sink)?;
        }
        match self.packed.is_empty() && self.unpacked.is_empty() {
            true => Ok(()),
            false => Err(Error::malformed("the recording is cut short in it")),
        }
    }

    fn hand_on(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        self.bytes_out += self.decoder.collect_to_writer(&mut self.unpacked)? as u64;
        if self.bytes_out > self.bytes_in.saturating_mul(MAX_RATIO).max(1 << 20) {
            return Err(Error::limit(format!("it unpacks to more than {MAX_RATIO} times its size")));
        }
        let mut rest = Bytes { rest: &self.unpacked, endian: self.endian };
        while rest.rest.len() >= 8 {
            let mut next = rest;
            let (kind, misc, len) = next.record_head()?;
            let Some(body) = next.rest.split_off(..len) else { break };
            sink(kind, misc, body)?;
            rest = next;
        }
        self.unpacked.drain(..self.unpacked.len() - rest.rest.len());
        Ok(())
    }
}
