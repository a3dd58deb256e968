//! Reads a section, compressed or not.

use super::bytes::OpenFile;
use super::id;
use super::outline::{Outline, Section};
use crate::{Error, Result};
use std::io::Read;
use std::ops::Range;

/// The most that one section may grow to.
const MAX_SECTION_BYTES: u64 = 16 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Zlib,
    Zstd,
}

/// How a section is stored.
#[derive(Clone)]
pub(crate) struct Stored {
    /// In the file, after any compression header.
    pub range: Range<u64>,
    pub compression: Compression,
    /// Its length when decompressed. For a compressed section, that is only the header's claim.
    pub size: u64,
}

impl Stored {
    pub fn of(file: &OpenFile, outline: &Outline, section: &Section) -> Result<Self> {
        let (range, name) = (section.stored.clone().unwrap_or_default(), &section.name);
        if range.end > file.len() {
            return Err(file.damaged(format_args!("{name} is past the end")));
        }
        let is_gnu = name.starts_with(".zdebug_") || name.starts_with("__zdebug_");
        if !section.is_compressed && !is_gnu {
            return Ok(Self { size: range.end - range.start, range, compression: Compression::None });
        }
        let header_len = if section.is_compressed && outline.wide { 24 } else { 12 };
        let header = file.read(range.start..range.end.min(range.start + header_len))?;
        let number = |field: Range<usize>, big_endian| id::elf::number(&header, field.start, field.len(), big_endian);
        let (compression, size) = match number(0..4, outline.big_endian) {
            _ if !section.is_compressed => {
                (header.starts_with(b"ZLIB").then_some(Compression::Zlib), number(4..12, true))
            }
            kind => (
                kind.and_then(|kind| {
                    [Compression::Zlib, Compression::Zstd].get(kind.wrapping_sub(1) as usize).copied()
                }),
                number(if outline.wide { 8..16 } else { 4..8 }, outline.big_endian),
            ),
        };
        let whole = compression.zip(size).filter(|_| header.len() as u64 == header_len);
        let (compression, size) = whole.ok_or_else(|| file.damaged(format_args!("{name}: unknown compression")))?;
        if size > MAX_SECTION_BYTES.min(isize::MAX as u64) {
            return Err(Error::limit(format!("{name} is larger than 16 GiB")).at(file.path().display()));
        }
        Ok(Self { range: range.start + header_len..range.end, compression, size })
    }
}

/// All of the section with this name, decompressed; `None` if there is none. It is refused if it is over `max_bytes`.
pub(crate) fn read(file: &OpenFile, outline: &Outline, name: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
    let Some(section) = outline.section(name).filter(|section| section.stored.is_some()) else { return Ok(None) };
    let Stored { range, compression, size } = Stored::of(file, outline, section)?;
    if size > max_bytes {
        return Err(Error::limit(format!("{name} is larger than {max_bytes} bytes")).at(file.path().display()));
    }
    let (stored, mut bytes) = (file.read(range)?, Vec::new());
    let damaged = |why: &dyn std::fmt::Display| file.damaged(format_args!("{name}: {why}"));
    match compression {
        Compression::None => bytes = stored,
        Compression::Zlib => {
            flate2::bufread::ZlibDecoder::new(&stored[..])
                .take(size)
                .read_to_end(&mut bytes)
                .map_err(|e| damaged(&e))?;
        }
        // Linkers that compress in parallel write several frames.
        Compression::Zstd => {
            let mut rest = &stored[..];
            while (bytes.len() as u64) < size {
                let frame = ruzstd::decoding::StreamingDecoder::new(&mut rest).map_err(|e| damaged(&e))?;
                frame.take(size - bytes.len() as u64).read_to_end(&mut bytes).map_err(|e| damaged(&e))?;
            }
        }
    }
    Ok(Some(bytes))
}
