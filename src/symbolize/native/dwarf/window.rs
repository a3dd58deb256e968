//! A section, and a thread's buffer for the part of it that is being parsed.

use super::super::budget::CallMemory;
use super::compressed::CompressedSection;
use super::fault::{Fault, Parsed};
use crate::files::OpenFile;
use crate::files::section::{Compression, Stored};
use crate::util::lock;
use gimli::{EndianSlice, RunTimeEndian, SectionId};
use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(super) type DwarfBytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// A read after a jump takes the least, and reads that go forward take more and more.
const READ_AHEAD: Range<usize> = 512..32 << 10;
/// A read that starts within this many bytes after the last one counts as going forward. Copying them costs about as
/// much as a system call.
const NEAR: u64 = 4 << 10;
/// The most that a window holds, and so the most that one string, entry, range list or table may take.
pub(super) const MAX_WINDOW_BYTES: usize = 64 << 20;
const TOO_LARGE: Fault = Fault::Invalid("a string, list or table is larger than 64 MiB");

/// An unsigned LEB128 number. Nearly all have one byte or two, which is quicker to see here than to call gimli for.
#[inline(always)]
pub(super) fn read_number(input: &mut DwarfBytes<'_>) -> gimli::Result<u64> {
    let (number, len) = match *input.slice() {
        [low @ ..0x80, ..] => (low.into(), 1),
        [low, high @ ..0x80, ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
        _ => return gimli::Reader::read_uleb128(input),
    };
    *input = input.range_from(len..);
    Ok(number)
}

/// A signed LEB128 number.
#[inline(always)]
pub(super) fn read_signed_number(input: &mut DwarfBytes<'_>) -> gimli::Result<i64> {
    let (number, len) = match *input.slice() {
        [low @ ..0x80, ..] => (i64::from(low) << 57 >> 57, 1),
        [low, high @ ..0x80, ..] => ((i64::from(low & 0x7f) | i64::from(high) << 7) << 50 >> 50, 2),
        _ => return gimli::Reader::read_sleb128(input),
    };
    *input = input.range_from(len..);
    Ok(number)
}

/// Any threads may read it at once. One that the file lacks is empty.
pub(super) struct DebugSection {
    pub id: SectionId,
    pub size: u64,
    pub endian: RunTimeEndian,
    pub compression: Compression,
    file: Arc<OpenFile>,
    /// In the file.
    start: u64,
    pub compressed: Option<Box<Mutex<CompressedSection>>>,
}

impl DebugSection {
    pub fn new(id: SectionId, file: &Arc<OpenFile>, stored: Option<Stored>, endian: RunTimeEndian) -> Self {
        let (start, size) = stored.as_ref().map_or((0, 0), |stored| (stored.range.start, stored.size));
        let compression = stored.as_ref().map_or(Compression::None, |stored| stored.compression);
        let compressed = stored.filter(|_| compression != Compression::None);
        let compressed = compressed.map(|stored| Box::new(Mutex::new(CompressedSection::new(file, stored))));
        Self { id, size, endian, compression, file: file.clone(), start, compressed }
    }

    fn read_into(&self, at: u64, buffer: &mut [u8], budget: &CallMemory) -> crate::Result<()> {
        let Some(compressed) = &self.compressed else { return self.file.read_into(self.start + at, buffer) };
        let read = lock(compressed).read_into(at, buffer, budget);
        read.map_err(|why| self.file.damaged(format_args!("{}: {why}", self.id.name())))
    }
}

/// Its buffer is used again for each read, so reading a section of any size touches little new memory.
pub(super) struct SectionWindow<'f> {
    pub section: &'f DebugSection,
    pub budget: &'f CallMemory,
    /// The part of the section that `buffer` starts with.
    held: Range<u64>,
    buffer: Vec<u8>,
}

impl<'f> SectionWindow<'f> {
    pub fn new(section: &'f DebugSection, budget: &'f CallMemory) -> Self {
        Self { section, budget, held: 0..0, buffer: Vec::new() }
    }

    /// The bytes of `range`, if they need no read.
    #[inline]
    pub fn peek(&self, range: Range<u64>) -> Option<DwarfBytes<'_>> {
        let is_held = self.held.start <= range.start && range.start <= range.end && range.end <= self.held.end;
        let place = |at: u64| (at - self.held.start) as usize;
        is_held.then(|| DwarfBytes::new(&self.buffer[place(range.start)..place(range.end)], self.section.endian))
    }

    #[inline]
    pub fn read(&mut self, range: Range<u64>) -> Parsed<DwarfBytes<'_>> {
        if self.peek(range.clone()).is_none() {
            if range.start > range.end || range.end > self.section.size {
                return Err(Fault::CUT_SHORT);
            }
            self.fill(range.start, usize::try_from(range.end - range.start).unwrap_or(usize::MAX))?;
        }
        self.peek(range).ok_or(Fault::CUT_SHORT)
    }

    /// Parses an item of unknown length. `parse` runs again, on more bytes, whenever it meets their end.
    #[inline]
    pub fn parse<T>(&mut self, at: u64, mut parse: impl FnMut(DwarfBytes<'_>) -> Parsed<T>) -> Parsed<T> {
        let mut tried = 0;
        loop {
            if let Some(bytes) = self.peek(at..self.held.end) {
                match parse(bytes) {
                    Err(Fault::Syntax(gimli::Error::UnexpectedEof(_))) => tried = bytes.len(),
                    result => return result,
                }
            }
            if at.saturating_add(tried as u64) >= self.section.size {
                return Err(Fault::CUT_SHORT);
            } else if tried >= MAX_WINDOW_BYTES {
                return Err(TOO_LARGE);
            }
            self.fill(at, (4 * tried).min(MAX_WINDOW_BYTES))?;
        }
    }

    /// Parses a run of items, `chunk_len` bytes at a time. `parse` gets a chunk and its offset, and keeps its last
    /// argument at the end of the last whole item. If it meets the chunk's end inside an item, the next chunk starts there.
    #[inline(always)]
    pub fn scan(
        &mut self,
        range: Range<u64>,
        chunk_len: usize,
        mut parse: impl FnMut(DwarfBytes<'_>, u64, &mut usize) -> Parsed<()>,
    ) -> Parsed<()> {
        if range.start > range.end || range.end > self.section.size {
            return Err(Fault::CUT_SHORT);
        }
        let (mut at, mut len) = (range.start, chunk_len as u64);
        while at < range.end {
            let (end, mut parsed) = (range.end.min(at + len), 0);
            match parse(self.read(at..end)?, at, &mut parsed) {
                Err(Fault::Syntax(gimli::Error::UnexpectedEof(_))) if end < range.end => {}
                result => result?,
            }
            len = if parsed == 0 { 2 * len } else { chunk_len as u64 };
            at = at.saturating_add(parsed as u64);
        }
        if at > range.end { Err(Fault::Invalid("an entry runs past its end")) } else { Ok(()) }
    }

    /// Where the unit or table that starts at `start` ends, by the length that it begins with.
    pub fn end_of_unit(&mut self, start: u64) -> Parsed<u64> {
        let (len, format) = self.parse(start, |mut bytes| Ok(gimli::Reader::read_initial_length(&mut bytes)?))?;
        Ok((start + u64::from(format.initial_length_size())).saturating_add(len as u64))
    }

    /// The number of `width` bytes at `index` of the table that starts at `base`.
    #[inline]
    pub fn table_item(&mut self, base: u64, index: u64, width: u8) -> Parsed<u64> {
        let at = base.saturating_add(index.saturating_mul(width.into()));
        Ok(gimli::Reader::read_address(&mut self.read(at..at.saturating_add(width.into()))?, width)?)
    }

    /// Holds at least `len` bytes from `at` on, or all that there are.
    #[inline(never)]
    fn fill(&mut self, at: u64, len: usize) -> Parsed<()> {
        if len > MAX_WINDOW_BYTES {
            return Err(TOO_LARGE);
        }
        let held = std::mem::replace(&mut self.held, 0..0);
        let goes_forward = (held.start..held.end + NEAR).contains(&at);
        let ahead = if goes_forward { 2 * (held.end - held.start) as usize } else { 0 };
        let len = (len.max(ahead.clamp(READ_AHEAD.start, READ_AHEAD.end)) as u64).min(self.section.size - at) as usize;
        // What is held already is not read again: in a compressed section, that would be a step back.
        let overlap =
            if held.contains(&at) { (at - held.start) as usize..(held.end - held.start) as usize } else { 0..0 };
        let kept = overlap.len().min(len);
        self.buffer.copy_within(overlap, 0);
        if len > self.buffer.len() {
            self.buffer.reserve_exact(len - self.buffer.len());
            self.buffer.resize(len, 0);
        }
        self.section.read_into(at + kept as u64, &mut self.buffer[kept..len], self.budget)?;
        self.held = at..at + len as u64;
        Ok(())
    }
}
