//! The container of a PDB, as far as its id: numbered streams, each scattered over blocks of one size.

use super::pe;
use crate::files::bytes::OpenFile;
use crate::util::fields::Fields;
use crate::{Error, ErrorKind, Result};
use std::ops::Range;

const MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0";
/// The length of a stream that was deleted.
const NIL: u32 = u32::MAX;
pub(crate) const INFO_STREAM: u16 = 1;
pub(crate) const DBI_STREAM: u16 = 3;

/// Where the streams are. Together they are no longer than the file, which bounds every read.
pub(crate) struct StreamDirectory {
    pub block_shift: u32,
    /// The length of each stream, and where its blocks are listed in `blocks`.
    streams: Vec<(u32, Range<usize>)>,
    blocks: Vec<u32>,
}

impl StreamDirectory {
    pub fn read(file: &OpenFile) -> Result<Self> {
        let (head, unsupported) = (file.head(), |what| Err(Error::new(ErrorKind::Unsupported, what)));
        if head.starts_with(MAGIC) {
            Self::parse(file)
                .ok_or_else(|| Error::malformed("the PDB is cut short, or its stream directory is damaged"))
        } else if head.starts_with(b"BSJB") {
            unsupported("a portable PDB describes .NET IL, not machine code; use a perf map")
        } else if head.starts_with(b"Microsoft C/C++ program database") {
            unsupported("PDB 2.0 files are not supported")
        } else if head.starts_with(b"Microsoft MSFZ") || head.starts_with(b"MSCF") {
            unsupported("the PDB is compressed; expand it first")
        } else {
            Err(Error::malformed("not a PDB"))
        }
    }

    fn parse(file: &OpenFile) -> Option<Self> {
        let head = file.head();
        let block_len = head.u32_at(32).filter(|len| len.is_power_of_two() && (512..=1 << 20).contains(len))? as usize;
        let file_blocks = usize::try_from(file.len().div_ceil(block_len as u64)).ok()?;
        let whole = |list: &[u8], len: usize| {
            let mut bytes = Vec::new();
            for block in words(list.get(..len.div_ceil(block_len) * 4)?) {
                let start = u64::from(block) * block_len as u64;
                file.append(start..start + block_len.min(len - bytes.len()) as u64, &mut bytes).ok()?;
            }
            Some(bytes)
        };
        // The header lists the blocks that list the directory's blocks.
        let len = head.u32_at(44).filter(|&len| u64::from(len) <= file.len())? as usize;
        let header = file.read(52..file.len().min(block_len as u64)).ok()?;
        let directory = whole(&whole(&header, len.div_ceil(block_len) * 4)?, len)?;

        let lens = directory.bytes_at(4, (directory.u32_at(0)? as usize).checked_mul(4)?)?;
        let (mut streams, mut used) = (Vec::new(), 0);
        for len in words(lens).map(|len| if len == NIL { 0 } else { len }) {
            let first = used;
            used = Some(used + (len as usize).div_ceil(block_len)).filter(|&used| used <= file_blocks)?;
            streams.push((len, first..used));
        }
        let blocks: Vec<u32> = words(directory.bytes_at(4 + lens.len(), used * 4)?).collect();
        let block_shift = block_len.trailing_zeros();
        blocks.iter().all(|&block| (block as usize) < file_blocks).then_some(Self { block_shift, streams, blocks })
    }

    /// A stream's length and blocks. One that does not exist is empty.
    #[inline]
    pub fn stream(&self, number: u16) -> (usize, &[u32]) {
        // 0xffff means "none", even in a file that has that many streams.
        let entry = self.streams.get(usize::from(number)).filter(|_| number != u16::MAX);
        let (len, blocks) = entry.cloned().unwrap_or_default();
        (len as usize, &self.blocks[blocks])
    }

    /// The GUID and age that the image has too.
    pub fn build_id(&self, file: &OpenFile) -> Option<String> {
        let start_of = |number, wanted: usize| {
            let (len, blocks) = self.stream(number);
            let at = u64::from(*blocks.first().filter(|_| len >= wanted)?) << self.block_shift;
            file.read(at..at + wanted as u64).ok()
        };
        let info = start_of(INFO_STREAM, 28)?;
        // Tools that add to a PDB, such as source indexers, raise the age in the info stream only.
        let age = start_of(DBI_STREAM, 12).and_then(|dbi| dbi.u32_at(8)).filter(|&age| age != 0).or(info.u32_at(8))?;
        pe::build_id(&info[12..], age)
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.streams) + size_of_val(&*self.blocks)
    }
}

pub(crate) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}
