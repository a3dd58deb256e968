//! A compressed section, decompressed as far as it is read, and kept in stretches that can be dropped and restored.
//!
//! A large program's sections outgrow any sensible limit, and starting a stream anew for each profile takes seconds. So
//! the first pass notes where decompression can resume. In zstd that is each frame. In zlib it is each block that
//! starts on a whole byte, about one in eight, given the 32 KiB before it. flate2 cannot stop at blocks, so this uses
//! its backend, zlib-rs, directly.

use crate::files::OpenFile;
use crate::files::section::{Compression, Stored};
use std::io::{self, BufReader, Read};
use std::ops::Range;
use zlib_rs::{Inflate, InflateFlush, Status};

/// How far back a zlib stream can refer.
const WINDOW_BITS: u8 = 15;
const HISTORY: usize = 1 << WINDOW_BITS;
/// zlib's window and tables.
const INFLATER_BYTES: usize = 48 << 10;
/// The bytes that are read, or inflated, at a time.
const STEP: usize = 64 << 10;
/// Each stretch costs its history even when it is dropped.
const MIN_STRETCH: usize = 256 << 10;
/// Few stretches are longer, so their buffers seldom move.
const USUAL_STRETCH: u64 = 2 << 20;
/// A place to resume at must give this many bytes that equal the stream's own.
const PROOF: usize = 1 << 10;

/// A part of the section that can be decompressed without the others.
#[derive(Default)]
struct Stretch {
    /// In the section.
    start: u64,
    len: usize,
    /// Where its compressed bytes start in the file.
    input: u64,
    /// The bytes before it. Empty in zstd, and at the start of a stream.
    history: Box<[u8]>,
    /// Empty once it is dropped. While it grows, zeros follow the first `len`.
    bytes: Vec<u8>,
    /// The [`CompressedSection::clock`] of its last use.
    used: u64,
}

impl Stretch {
    fn end(&self) -> u64 {
        self.start + self.len as u64
    }
}

pub(super) struct CompressedSection {
    stored: Stored,
    /// From the start of the section, without gaps.
    stretches: Vec<Stretch>,
    /// The zlib stream that is filling the last stretch.
    stream: Option<ZlibStream>,
    /// Where the next zstd frame starts in the file.
    next_frame: u64,
    /// Why nothing follows the last stretch.
    damage: Option<String>,
    clock: u64,
}

impl CompressedSection {
    pub fn new(stored: Stored) -> Self {
        Self { next_frame: stored.range.start, stored, stretches: Vec::new(), stream: None, damage: None, clock: 0 }
    }

    /// How far the section has been decompressed so far.
    pub fn reached(&self) -> u64 {
        self.stretches.last().map_or(0, Stretch::end)
    }

    /// The range must be inside the section.
    pub fn read_into(&mut self, file: &OpenFile, mut at: u64, mut buffer: &mut [u8]) -> Result<(), String> {
        while self.reached() < at + buffer.len() as u64 {
            self.damage.clone().map_or(Ok(()), Err)?;
            let step =
                if self.stored.compression == Compression::Zlib { self.inflate(file) } else { self.unzstd(file) };
            self.damage = step.err();
            if self.damage.is_some() || self.reached() == self.stored.size {
                self.stream = None;
                self.stretches.last_mut().into_iter().for_each(trim);
            }
        }
        self.clock += 1;
        let first = self.stretches.partition_point(|stretch| stretch.end() <= at);
        for stretch in &mut self.stretches[first..] {
            if buffer.is_empty() {
                break;
            }
            if stretch.bytes.is_empty() {
                stretch.bytes = restore(file, &self.stored, stretch)?;
            }
            let source = &stretch.bytes[(at - stretch.start) as usize..stretch.len];
            let filled;
            (filled, buffer) = buffer.split_at_mut(source.len().min(buffer.len()));
            filled.copy_from_slice(&source[..filled.len()]);
            (at, stretch.used) = (at + filled.len() as u64, self.clock);
        }
        Ok(())
    }

    /// Lengthens the last stretch by a step, and starts another where that is possible.
    fn inflate(&mut self, file: &OpenFile) -> Result<(), String> {
        let (stored, left) = (&self.stored, self.stored.size - self.reached());
        let stream = self.stream.get_or_insert_with(|| {
            let bytes = Vec::with_capacity(left.min(USUAL_STRETCH) as usize);
            self.stretches.push(Stretch { input: stored.range.start, bytes, ..Stretch::default() });
            ZlibStream::new(stored.range.clone(), &[])
        });
        let Some(last) = self.stretches.last_mut() else { return Ok(()) };
        let end = last.len + left.min(STEP as u64) as usize;
        last.bytes.try_reserve(end.saturating_sub(last.bytes.len())).map_err(|error| error.to_string())?;
        last.bytes.resize(end, 0);
        let splits = last.len >= MIN_STRETCH && left > MIN_STRETCH as u64;
        let flush = if splits { InflateFlush::Block } else { InflateFlush::NoFlush };
        last.len += stream.step(file, &mut last.bytes[last.len..], flush)?;
        if !splits || last.len == end {
            return Ok(());
        }

        // zlib-rs does not say at which bit the block ended, so try to resume at the next byte, and compare.
        let (input, history) = (stream.position(), &last.bytes[last.len - HISTORY..last.len]);
        let mut trial = ZlibStream::new(input..stored.range.end.min(input + 4 * PROOF as u64), history);
        let mut resumed = vec![0; PROOF];
        if trial.fill(file, &mut resumed).is_err() {
            return Ok(());
        }
        let mut bytes = Vec::with_capacity(left.min(USUAL_STRETCH) as usize);
        bytes.resize(PROOF, 0);
        stream.fill(file, &mut bytes)?;
        if bytes == resumed {
            let next = Stretch { start: last.end(), len: PROOF, input, history: history.into(), bytes, used: 0 };
            trim(last);
            self.stretches.push(next);
        } else {
            last.bytes.truncate(last.len);
            last.bytes.append(&mut bytes);
            last.len += PROOF;
        }
        Ok(())
    }

    /// Adds the next frame. Linkers that compress in parallel write several.
    fn unzstd(&mut self, file: &OpenFile) -> Result<(), String> {
        let (start, input) = (self.reached(), self.next_frame);
        let bytes;
        (bytes, self.next_frame) = zstd_frame(file, input..self.stored.range.end, self.stored.size - start)?;
        if !bytes.is_empty() {
            self.stretches.push(Stretch { start, len: bytes.len(), input, bytes, ..Stretch::default() });
        }
        Ok(())
    }

    /// Drops the stretches that were used longest ago, until `excess` bytes are freed. Returns how many were.
    pub fn shed(&mut self, excess: usize) -> usize {
        let finished = self.stretches.len().saturating_sub(self.stream.is_some().into());
        let mut by_age: Vec<&mut Stretch> = self.stretches[..finished].iter_mut().collect();
        by_age.sort_by_key(|stretch| stretch.used);
        let mut freed = 0;
        for stretch in by_age {
            if freed >= excess {
                break;
            }
            freed += std::mem::take(&mut stretch.bytes).capacity();
        }
        freed
    }

    pub fn memory(&self) -> usize {
        self.stretches.iter().map(|stretch| stretch.bytes.capacity() + stretch.history.len()).sum::<usize>()
            + self.stretches.capacity() * size_of::<Stretch>()
            + self.stream.as_ref().map_or(0, |stream| INFLATER_BYTES + stream.buffer.capacity())
    }
}

fn trim(stretch: &mut Stretch) {
    stretch.bytes.truncate(stretch.len);
    stretch.bytes.shrink_to_fit();
}

/// The bytes of a stretch that was dropped.
fn restore(file: &OpenFile, stored: &Stored, stretch: &Stretch) -> Result<Vec<u8>, String> {
    let input = stretch.input..stored.range.end;
    if stored.compression == Compression::Zlib {
        let mut bytes = vec![0; stretch.len];
        return ZlibStream::new(input, &stretch.history).fill(file, &mut bytes).map(|()| bytes);
    }
    let (bytes, _) = zstd_frame(file, input, stretch.len as u64)?;
    if bytes.len() == stretch.len { Ok(bytes) } else { Err("it changed while it was read".into()) }
}

struct ZlibStream {
    inflater: Inflate,
    /// The part of the file that has not been read into `buffer`.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been inflated.
    taken: usize,
}

impl ZlibStream {
    /// With a `history`, `input` starts with a block. Without, it starts with zlib's header.
    fn new(input: Range<u64>, history: &[u8]) -> Self {
        let mut inflater = Inflate::new(history.is_empty(), WINDOW_BITS);
        if !history.is_empty() {
            // Only a stream with a header can refuse one.
            _ = inflater.set_dictionary(history);
        }
        Self { inflater, unread: input, buffer: Vec::new(), taken: 0 }
    }

    /// The next byte of the file that the inflater will take.
    fn position(&self) -> u64 {
        self.unread.start - (self.buffer.len() - self.taken) as u64
    }

    /// Returns how many bytes it wrote, which may be none.
    fn step(&mut self, file: &OpenFile, output: &mut [u8], flush: InflateFlush) -> Result<usize, String> {
        if self.taken == self.buffer.len() {
            self.buffer.resize((self.unread.end - self.unread.start).min(STEP as u64) as usize, 0);
            file.read_into(self.unread.start, &mut self.buffer).map_err(|error| error.to_string())?;
            (self.unread.start, self.taken) = (self.unread.start + self.buffer.len() as u64, 0);
        }
        let before = (self.inflater.total_in(), self.inflater.total_out());
        let status = self.inflater.decompress(&self.buffer[self.taken..], output, flush);
        let status = status.map_err(|error| self.inflater.error_message().unwrap_or(error.as_str()))?;
        self.taken += (self.inflater.total_in() - before.0) as usize;
        let written = (self.inflater.total_out() - before.1) as usize;
        let is_over = status == Status::StreamEnd || self.buffer.is_empty();
        if written == 0 && is_over { Err("the zlib stream ends early".into()) } else { Ok(written) }
    }

    fn fill(&mut self, file: &OpenFile, mut output: &mut [u8]) -> Result<(), String> {
        while !output.is_empty() {
            let written = self.step(file, output, InflateFlush::NoFlush)?;
            output = &mut output[written..];
        }
        Ok(())
    }
}

/// Up to `max_bytes` of the frame that `input` starts with, and where that frame ends in the file.
fn zstd_frame(file: &OpenFile, input: Range<u64>, max_bytes: u64) -> Result<(Vec<u8>, u64), String> {
    let (mut source, mut bytes) = (BufReader::new(FileRange { file, unread: input }), Vec::new());
    let frame = ruzstd::decoding::StreamingDecoder::new(&mut source).map_err(|error| error.to_string())?;
    frame.take(max_bytes).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    bytes.shrink_to_fit();
    Ok((bytes, source.get_ref().unread.start - source.buffer().len() as u64))
}

struct FileRange<'f> {
    file: &'f OpenFile,
    unread: Range<u64>,
}

impl Read for FileRange<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.unread.end - self.unread.start).min(buffer.len() as u64);
        self.file.read_into(self.unread.start, &mut buffer[..len as usize]).map_err(io::Error::other)?;
        self.unread.start += len;
        Ok(len as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_dropped_stretch_comes_back_without_the_rest_of_the_stream() {
        // Few distinct bytes make blocks of Huffman codes, and all 256 make stored ones.
        let mut state = 1u32;
        let plain: Vec<u8> = (0..3 << 20)
            .map(|at| {
                state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                (state >> if at >> 18 == 5 { 24 } else { 27 }) as u8
            })
            .collect();
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(2));
        encoder.write_all(&plain).unwrap();
        let file = OpenFile::from_bytes(encoder.finish().unwrap(), "section");
        let stored = Stored { range: 0..file.len(), compression: Compression::Zlib, size: plain.len() as u64 };
        let (mut section, mut all) = (CompressedSection::new(stored), vec![0; plain.len()]);
        for _ in 0..2 {
            section.read_into(&file, 0, &mut all).unwrap();
            assert!(all == plain);
            section.shed(usize::MAX);
        }
        assert!(section.stretches.len() > 3 && section.memory() < plain.len() / 6);
        section.read_into(&file, 2 << 20, &mut all[..100]).unwrap();
        assert_eq!(all[..100], plain[2 << 20..][..100]);
        assert!(section.memory() < plain.len() / 2);
    }
}
