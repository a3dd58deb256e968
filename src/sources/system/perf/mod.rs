//! Reads `perf.data`, as `perf record` writes it to a file or a pipe, compressed or not.
//!
//! linux-perf-data is not used. That crate allocates whatever a damaged header asks for, takes a cut pipe for a whole
//! one, misreads counter values and big-endian flags, and refuses the clocks and events that it does not know.

mod abi;
mod attr;
mod binary_match;
mod chain;
mod convert;
mod counts;
mod deferred;
mod fields;
mod file;
mod findings;
mod folder;
mod header;
mod held;
mod huge_pages;
mod images;
mod jit;
mod longest;
mod mmap;
mod off_cpu;
mod records;
mod rounds;
mod sample;
mod sampling;
mod stream;
mod unwinding;
mod unzip;

pub(crate) use folder::read_folder;

use super::summary::Summary;
use crate::sources::shared::ReadSeek;
use crate::sources::shared::options::ImportOptions;
use crate::{RawProfile, Result};
use file::Magic;
use header::RecordingHeader;
use records::RecordReader;
use std::io::Read;

/// Whether `head` starts what `perf record -o -` writes, which can be read in order. A recording that was written to a
/// file has its build ids at its end.
pub(crate) fn is_pipe_format(mut head: &[u8]) -> bool {
    Magic::read(&mut head).is_ok_and(|magic| magic.is_pipe())
}

/// Reads a recording in the [pipe format](is_pipe_format) as it comes.
pub(crate) fn read_pipe(input: &mut dyn Read, options: &ImportOptions) -> Result<(RawProfile, Summary)> {
    let big_endian = Magic::read(input)?.big_endian;
    let records = RecordReader::new(input, Magic::BYTES..u64::MAX, big_endian);
    stream::read(records, RecordingHeader::new(big_endian, true), options)
}

/// Reads a recording in either format, from its first byte.
pub(crate) fn read_file(mut input: &mut dyn ReadSeek, options: &ImportOptions) -> Result<(RawProfile, Summary)> {
    input.rewind()?;
    let magic = Magic::read(&mut input)?;
    let (header, data) = match magic.is_pipe() {
        true => (RecordingHeader::new(magic.big_endian, true), Magic::BYTES..u64::MAX),
        false => file::read_header(&mut input, &magic)?,
    };
    stream::read(RecordReader::new(input, data, magic.big_endian).seekable(), header, options)
}
