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
//! linux-perf-data decodes event attributes and the records about processes. The framing and the samples are read
//! here: that crate allocates whatever a damaged header asks for, takes a cut pipe for a whole one, and misreads
//! samples that hold counter values.

mod bytes;
mod columns;
mod convert;
mod file;
mod header;
mod images;
mod rounds;
mod sample;
mod seen;
mod stream;
mod unzip;

use super::Summary;
use crate::{Error, RawProfile, Result};
use file::Magic;
use header::Header;
use std::io::{Cursor, Read, Seek};

/// The most that [`read_stream`] holds of a recording that was written to a file.
const MAX_SPOOLED: u64 = 1 << 30;

/// How [`read`] reads.
#[derive(Clone, Debug, Default)]
pub struct PerfOptions {
    pids: Option<Vec<u32>>,
    max_memory: Option<usize>,
}

impl PerfOptions {
    /// Reads all processes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts only the processes with these ids into the profile. The summary still counts all.
    #[must_use]
    pub fn with_pids(mut self, pids: impl IntoIterator<Item = u32>) -> Self {
        self.pids = Some(pids.into_iter().collect());
        self
    }

    /// Limits the memory of the distinct stacks, as [`ProfileBuilder::set_max_memory`](crate::ProfileBuilder::set_max_memory)
    /// does.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = Some(bytes);
        self
    }
}

/// Reads a recording from its first byte. `input` needs no buffer. No other file is opened, and the clock is not used.
///
/// The first sample type is `samples/count`, and each event has one more. With several events, samples have the label
/// `event`. Stacks that perf left to be unwound later are not: they are marked as cut, and the profile's
/// [notes](crate::Diagnostics::notes) say how to record instead.
///
/// # Errors
///
/// If it is not perf.data, is damaged or cut short, or is a part of a `perf record --threads` folder. The message gives
/// the byte.
pub fn read(mut input: impl Read + Seek, options: &PerfOptions) -> Result<(RawProfile, Summary)> {
    input.rewind()?;
    let magic = Magic::read(&mut input)?;
    if magic.is_pipe() {
        return stream::read(&mut input, Header::new(magic.endian), Magic::BYTES..u64::MAX, options);
    }
    let (header, data) = file::read_header(&mut input, &magic)?;
    stream::read(&mut input, header, data, options)
}

/// Like [`read`], for an input that cannot seek. What `perf record -o -` writes is read as it comes. A recording that
/// was written to a file has its build ids at its end, so it is first copied into memory.
///
/// # Errors
///
/// As for [`read`], or if such a copy would be over 1 GiB.
pub fn read_stream(mut input: impl Read, options: &PerfOptions) -> Result<(RawProfile, Summary)> {
    let magic = Magic::read(&mut input)?;
    if magic.is_pipe() {
        return stream::read(&mut input, Header::new(magic.endian), Magic::BYTES..u64::MAX, options);
    }
    let mut bytes = magic.bytes.to_vec();
    if input.take(MAX_SPOOLED).read_to_end(&mut bytes)? as u64 == MAX_SPOOLED {
        return Err(Error::limit("a recording of over 1 GiB that was written to a file must be read as a file"));
    }
    read(Cursor::new(bytes), options)
}
