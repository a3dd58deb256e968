//! Reads `perf.data`, as `perf record` writes it to a file or a pipe, compressed or not.
//!
//! ```
//! use pprof_deck::system::perf::{self, PerfOptions};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/system/plain.data");
//! let (raw, summary) = perf::read(std::fs::File::open(path)?, &PerfOptions::new())?;
//! let profile = raw.resolve(&());
//! assert_eq!(profile.sample_types().next(), Some(("samples", "count")));
//! println!("{summary}");
//! # Ok::<(), pprof_deck::Error>(())
//! ```
//!
//! linux-perf-data is not used. That crate allocates whatever a damaged header asks for, takes a cut pipe for a whole
//! one, misreads counter values and big-endian flags, and refuses the clocks and events that it does not know.

mod abi;
mod attr;
mod chain;
mod columns;
mod convert;
mod counts;
mod deferred;
mod fields;
mod file;
mod findings;
mod folder;
mod header;
mod huge_pages;
mod images;
#[cfg(feature = "unwind")]
mod jit;
mod mmap;
#[cfg(feature = "native")]
mod named_binary;
mod off_cpu;
mod options;
mod records;
mod rounds;
mod sample;
mod sampling;
mod stream;
#[cfg(feature = "unwind")]
mod unwinding;
mod unzip;

pub use options::PerfOptions;

use super::summary::Summary;
use crate::{Error, RawProfile, Result};
use file::Magic;
use header::RecordingHeader;
use records::RecordReader;
use std::io::{Cursor, Read, Seek};
use std::path::Path;

/// The most that [`read_stream`] holds of a recording that was written to a file.
const MAX_SPOOLED: u64 = 1 << 30;

/// Reads a recording from its first byte. `input` needs no buffer. The clock is not used, and no other file is
/// opened unless `options` have an unwinder or a binary.
///
/// The first sample type is `samples/count`, and each event has one more. With several events, samples have the label
/// `event`. Stack copies need an unwinder. Without one they are marked as cut, and the profile's
/// [notes](crate::Diagnostics::notes) say so.
///
/// # Errors
///
/// If it is not perf.data, is damaged or cut short, or is a part of a `perf record --threads` folder. The message gives
/// the byte.
pub fn read(mut input: impl Read + Seek, options: &PerfOptions) -> Result<(RawProfile, Summary)> {
    input.rewind()?;
    let magic = Magic::read(&mut input)?;
    let (header, data) = match magic.is_pipe() {
        true => (RecordingHeader::new(magic.big_endian, true), Magic::BYTES..u64::MAX),
        false => file::read_header(&mut input, &magic)?,
    };
    // One copy of the reader's code serves all kinds of input.
    let input: &mut dyn ReadSeek = &mut input;
    stream::read(RecordReader::new(input, data, magic.big_endian).seekable(), header, options)
}

trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// Like [`read`], for an input that cannot seek. What `perf record -o -` writes is read as it comes. A recording that
/// was written to a file has its build ids at its end, so it is first copied into memory.
///
/// # Errors
///
/// As for [`read`], or if such a copy would be over 1 GiB.
pub fn read_stream(mut input: impl Read, options: &PerfOptions) -> Result<(RawProfile, Summary)> {
    let magic = Magic::read(&mut input)?;
    if magic.is_pipe() {
        let records = RecordReader::new(&mut input as &mut dyn Read, Magic::BYTES..u64::MAX, magic.big_endian);
        return stream::read(records, RecordingHeader::new(magic.big_endian, true), options);
    }
    let mut bytes = magic.bytes.to_vec();
    if input.take(MAX_SPOOLED).read_to_end(&mut bytes)? as u64 == MAX_SPOOLED {
        return Err(Error::limit("a recording of over 1 GiB that was written to a file must be read as a file"));
    }
    read(Cursor::new(bytes), options)
}

/// Like [`read`], for the folder that `perf record --threads` or `--kcore` writes. The kernel's symbols are taken from
/// that folder if it has them.
///
/// # Errors
///
/// As for [`read`], or if one of the folder's files is missing. The message names the file.
pub fn read_dir(folder: impl AsRef<Path>, options: &PerfOptions) -> Result<(RawProfile, Summary)> {
    folder::read(folder.as_ref(), options)
}
