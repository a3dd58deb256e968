//! The container of a PDB, the "multi-stream file": numbered streams, each scattered over blocks of one size.

use crate::files::OpenFile;
use crate::files::id::pdb::StreamDirectory;
pub(super) use crate::files::id::pdb::words;
use crate::symbolize::native::pages::PagedFile;
use crate::util::fields::Fields;
use std::borrow::Cow;
use std::sync::Arc;

/// In the place of a stream's number, it says that there is none.
pub(super) const NO_STREAM: u16 = u16::MAX;
/// A [`StreamScanner`] leaves the pages of a stream up to this long in memory, for the lookups that follow.
const MAX_KEPT_STREAM: usize = 2 << 20;

/// A file with its directory.
#[derive(Clone, Copy)]
pub(super) struct Msf<'a> {
    pub pages: &'a PagedFile,
    pub directory: &'a StreamDirectory,
}

#[derive(Clone, Copy)]
pub(super) struct PdbStream<'a> {
    pages: &'a PagedFile,
    blocks: &'a [u32],
    block_shift: u32,
    len: usize,
}

/// Goes once through a stream. With link-time optimization, one stream can be most of the file.
pub(super) struct StreamScanner<'a> {
    msf: Msf<'a>,
    number: u16,
    /// For a long stream. Nobody else borrows these, so they can be dropped on the way.
    own_pages: Option<PagedFile>,
}

impl<'a> StreamScanner<'a> {
    pub fn new(msf: Msf<'a>, number: u16, file: &Arc<OpenFile>) -> Self {
        let is_long = msf.stream(number).len() > MAX_KEPT_STREAM;
        Self { msf, number, own_pages: is_long.then(|| PagedFile::new(file.clone())) }
    }

    /// The stream, for one more step.
    #[inline]
    pub fn step(&mut self) -> PdbStream<'_> {
        self.own_pages.iter_mut().for_each(PagedFile::trim);
        Msf { pages: self.own_pages.as_ref().unwrap_or(self.msf.pages), ..self.msf }.stream(self.number)
    }
}

/// A symbol or a type. In a stream, each starts with 16 bits for its length and 16 for its kind.
pub(super) struct PdbRecord<'a> {
    pub kind: u16,
    pub body: Cow<'a, [u8]>,
    /// The offset of the record after it.
    pub next: usize,
}

impl<'a> Msf<'a> {
    /// A stream that does not exist is empty.
    #[inline]
    pub fn stream(self, number: u16) -> PdbStream<'a> {
        let (len, blocks) = self.directory.stream(number);
        PdbStream { pages: self.pages, blocks, block_shift: self.directory.block_shift, len }
    }
}

impl<'a> PdbStream<'a> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Copies only if the bytes are not in one page of the file.
    #[inline]
    pub fn read(&self, at: usize, len: usize) -> Option<Cow<'a, [u8]>> {
        let end = at.checked_add(len).filter(|&end| end <= self.len)?;
        if len == 0 {
            return Some(Cow::Borrowed(&[]));
        }
        let blocks = self.blocks.get(at >> self.block_shift..=(end - 1) >> self.block_shift)?;
        if blocks.windows(2).all(|pair| pair[0].wrapping_add(1) == pair[1]) {
            return self.pages.bytes(self.position(at)?, len);
        }
        self.gather(at, end).map(Cow::Owned)
    }

    /// Copies bytes whose blocks are not next to each other.
    fn gather(&self, mut at: usize, end: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(end - at);
        while at < end {
            let piece = self.left_in_block(at).min(end - at);
            bytes.extend_from_slice(&self.pages.bytes(self.position(at)?, piece)?);
            at += piece;
        }
        Some(bytes)
    }

    /// The offset in the file of an offset in the stream.
    #[inline]
    fn position(&self, at: usize) -> Option<u64> {
        let block = u64::from(*self.blocks.get(at >> self.block_shift)?) << self.block_shift;
        Some(block + (at as u64 & ((1 << self.block_shift) - 1)))
    }

    fn left_in_block(&self, at: usize) -> usize {
        (1 << self.block_shift) - (at & ((1 << self.block_shift) - 1))
    }

    pub fn all(&self) -> Option<Cow<'a, [u8]>> {
        self.read(0, self.len)
    }

    #[inline]
    pub fn u32_at(&self, at: usize) -> Option<u32> {
        self.read(at, 4)?.u32_at(0)
    }

    /// The bytes up to the next NUL, if it comes within `max_len`.
    pub fn text_at(&self, at: usize, max_len: usize) -> Option<Cow<'a, [u8]>> {
        let left = self.len.checked_sub(at)?.min(max_len);
        let len_within = |len: usize| memchr::memchr(0, &self.read(at, len.min(left))?);
        self.read(at, len_within(self.left_in_block(at)).or_else(|| len_within(left))?)
    }

    #[inline]
    pub fn record_at(&self, at: usize) -> Option<PdbRecord<'a>> {
        let header = self.u32_at(at)?;
        let body = self.read(at + 4, usize::from(header as u16).checked_sub(2)?)?;
        Some(PdbRecord { kind: (header >> 16) as u16, next: at + 4 + body.len(), body })
    }
}

/// Pairs of little-endian 32-bit numbers.
pub(super) fn pairs(bytes: &[u8]) -> impl ExactSizeIterator<Item = (u32, u32)> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).map(|pair| (pair as u32, (pair >> 32) as u32))
}
