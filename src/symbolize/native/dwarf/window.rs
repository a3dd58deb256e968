//! A section, and a thread's buffer for the part of it that is being parsed.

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
/// The most that one string, entry, range list or abbreviation table may take.
const MAX_ITEM_BYTES: usize = 64 << 20;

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

/// Any threads may read it at once. One that the file lacks is empty.
pub(super) struct DebugSection {
    pub id: SectionId,
    pub size: u64,
    pub endian: RunTimeEndian,
    file: Arc<OpenFile>,
    /// In the file.
    start: u64,
    compressed: Option<Box<Mutex<CompressedSection>>>,
}

impl DebugSection {
    pub fn new(id: SectionId, file: &Arc<OpenFile>, stored: Option<Stored>, endian: RunTimeEndian) -> Self {
        let (start, size) = stored.as_ref().map_or((0, 0), |stored| (stored.range.start, stored.size));
        let compressed = stored.filter(|stored| stored.compression != Compression::None);
        let compressed = compressed.map(|stored| Box::new(Mutex::new(CompressedSection::new(stored))));
        Self { id, size, endian, file: file.clone(), start, compressed }
    }

    fn read_into(&self, at: u64, buffer: &mut [u8]) -> crate::Result<()> {
        let Some(compressed) = &self.compressed else { return self.file.read_into(self.start + at, buffer) };
        let read = lock(compressed).read_into(&self.file, at, buffer);
        read.map_err(|why| self.file.damaged(format_args!("{}: {why}", self.id.name())))
    }

    /// How far a compressed section has been decompressed; 0 for any other.
    pub fn decompressed_len(&self) -> u64 {
        self.compressed.as_ref().map_or(0, |compressed| lock(compressed).reached())
    }

    /// Frees about `excess` bytes if it can, and returns how many it freed.
    pub fn shed(&self, excess: usize) -> usize {
        self.compressed.as_ref().map_or(0, |compressed| lock(compressed).shed(excess))
    }

    pub fn memory(&self) -> usize {
        self.compressed.as_ref().map_or(0, |section| size_of::<CompressedSection>() + lock(section).memory())
    }
}

/// Its buffer is used again for each read, so reading a section of any size touches little new memory.
pub(super) struct SectionWindow<'f> {
    pub section: &'f DebugSection,
    /// The part of the section that `buffer` starts with.
    held: Range<u64>,
    buffer: Vec<u8>,
}

impl<'f> SectionWindow<'f> {
    pub fn new(section: &'f DebugSection) -> Self {
        Self { section, held: 0..0, buffer: Vec::new() }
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
            } else if tried >= MAX_ITEM_BYTES {
                return Err(Fault::Invalid("a string, list or table is larger than 64 MiB"));
            }
            self.fill(at, (4 * tried).min(MAX_ITEM_BYTES))?;
        }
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
        let goes_on = (self.held.start..self.held.end + NEAR).contains(&at);
        let ahead = if goes_on { 2 * (self.held.end - self.held.start) as usize } else { 0 };
        let len = (len.max(ahead.clamp(READ_AHEAD.start, READ_AHEAD.end)) as u64).min(self.section.size - at) as usize;
        self.held = 0..0;
        if len > self.buffer.len() {
            // A compressed section's size is only a claim, so see the last byte before making room for all.
            if self.section.compressed.is_some() {
                self.section.read_into(at + len as u64 - 1, &mut [0])?;
            }
            self.buffer
                .try_reserve(len - self.buffer.len())
                .map_err(|_| Fault::Invalid("it does not fit in memory"))?;
            self.buffer.resize(len, 0);
        }
        self.section.read_into(at, &mut self.buffer[..len])?;
        self.held = at..at + len as u64;
        Ok(())
    }
}
