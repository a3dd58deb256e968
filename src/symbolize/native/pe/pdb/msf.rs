//! The container of a PDB: numbered streams, each scattered over blocks of one size.

use crate::util::fields::Fields;
use crate::{Error, ErrorKind, Result};
use std::borrow::Cow;
use std::ops::Range;

const MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0";
/// The length of a stream that was deleted.
const NIL: u32 = u32::MAX;

/// Where the streams are. Together they are no longer than the file, which bounds every read.
pub(super) struct Directory {
    block_shift: u32,
    /// The length of each stream, and where its blocks are listed in `blocks`.
    streams: Vec<(u32, Range<usize>)>,
    blocks: Vec<u32>,
}

/// A file with its directory.
#[derive(Clone, Copy)]
pub(super) struct Msf<'a> {
    pub file: &'a [u8],
    pub directory: &'a Directory,
}

#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    file: &'a [u8],
    blocks: &'a [u32],
    block_shift: u32,
    len: usize,
}

/// A symbol or a type.
pub(super) struct Record<'a> {
    pub kind: u16,
    pub body: Cow<'a, [u8]>,
    /// The offset of the record after it.
    pub next: usize,
}

impl Directory {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let unsupported = |what| Err(Error::new(ErrorKind::Unsupported, what));
        if file.starts_with(MAGIC) {
            Self::read(file).ok_or_else(|| Error::malformed("the PDB is cut short, or its stream directory is damaged"))
        } else if file.starts_with(b"BSJB") {
            unsupported("a portable PDB describes .NET IL, not machine code; use a perf map")
        } else if file.starts_with(b"Microsoft C/C++ program database") {
            unsupported("PDB 2.0 files are not supported")
        } else if file.starts_with(b"Microsoft MSFZ") || file.starts_with(b"MSCF") {
            unsupported("the PDB is compressed; expand it first")
        } else {
            Err(Error::malformed("not a PDB"))
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.streams) + size_of_val(&*self.blocks)
    }

    fn read(file: &[u8]) -> Option<Self> {
        let block_len = file.u32_at(32).filter(|len| len.is_power_of_two() && (512..=1 << 20).contains(len))? as usize;
        let block_shift = block_len.trailing_zeros();
        let file_blocks = file.len().div_ceil(block_len);
        let whole = |list: &[u8], len: usize| {
            let blocks: Vec<u32> = words(list.get(..len.div_ceil(block_len) * 4)?).collect();
            Stream { file, blocks: &blocks, block_shift, len }.read(0, len).map(Cow::into_owned)
        };
        // The header lists the blocks that list the directory's blocks.
        let len = file.u32_at(44).map(|len| len as usize).filter(|&len| len <= file.len())?;
        let directory = whole(&whole(file.get(52..)?, len.div_ceil(block_len) * 4)?, len)?;

        let lens = directory.bytes_at(4, (directory.u32_at(0)? as usize).checked_mul(4)?)?;
        let (mut streams, mut used) = (Vec::new(), 0);
        for len in words(lens).map(|len| if len == NIL { 0 } else { len }) {
            let first = used;
            used = Some(used + (len as usize).div_ceil(block_len)).filter(|&used| used <= file_blocks)?;
            streams.push((len, first..used));
        }
        let blocks: Vec<u32> = words(directory.bytes_at(4 + lens.len(), used * 4)?).collect();
        blocks.iter().all(|&block| (block as usize) < file_blocks).then_some(Self { block_shift, streams, blocks })
    }
}

impl<'a> Msf<'a> {
    /// A stream that does not exist is empty.
    #[inline]
    pub fn stream(self, number: u16) -> Stream<'a> {
        // 0xffff means "none", even in a file that has that many streams.
        let entry = self.directory.streams.get(usize::from(number)).filter(|_| number != u16::MAX);
        let (len, blocks) = entry.cloned().unwrap_or_default();
        let (blocks, block_shift) = (&self.directory.blocks[blocks], self.directory.block_shift);
        Stream { file: self.file, blocks, block_shift, len: len as usize }
    }
}

impl<'a> Stream<'a> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Copies only if the bytes are not in one piece in the file.
    #[inline]
    pub fn read(&self, at: usize, len: usize) -> Option<Cow<'a, [u8]>> {
        let end = at.checked_add(len).filter(|&end| end <= self.len)?;
        if len == 0 {
            return Some(Cow::Borrowed(&[]));
        }
        let blocks = self.blocks.get(at >> self.block_shift..=(end - 1) >> self.block_shift)?;
        if blocks.windows(2).all(|pair| pair[0].wrapping_add(1) == pair[1]) {
            return self.file.bytes_at(self.position(at)?, len).map(Cow::Borrowed);
        }
        self.gather(at, end).map(Cow::Owned)
    }

    fn gather(&self, mut at: usize, end: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(end - at);
        while at < end {
            let piece = self.left_in_block(at).min(end - at);
            bytes.extend_from_slice(self.file.bytes_at(self.position(at)?, piece)?);
            at += piece;
        }
        Some(bytes)
    }

    #[inline]
    fn position(&self, at: usize) -> Option<usize> {
        let block = u64::from(*self.blocks.get(at >> self.block_shift)?) << self.block_shift;
        usize::try_from(block + (at as u64 & ((1 << self.block_shift) - 1))).ok()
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
    pub fn record_at(&self, at: usize) -> Option<Record<'a>> {
        let header = self.u32_at(at)?;
        let body = self.read(at + 4, usize::from(header as u16).checked_sub(2)?)?;
        Some(Record { kind: (header >> 16) as u16, next: at + 4 + body.len(), body })
    }
}

pub(super) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

pub(super) fn pairs(bytes: &[u8]) -> impl ExactSizeIterator<Item = (u32, u32)> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).map(|pair| (pair as u32, (pair >> 32) as u32))
}
