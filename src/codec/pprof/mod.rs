//! profile.proto, with or without gzip.

mod decode;
mod encode;
mod fields;
mod gzip;
mod spans;
mod wire;

#[allow(dead_code, clippy::all, reason = "generated")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/perftools.profiles.rs"));
}

use super::gunzip;
use crate::{Profile, Result};
use std::io::{Read, Write};

/// The numbers of `Profile`'s repeated fields. Their entries are encoded and decoded one at a time, through one
/// reused message, so that a profile never exists as a tree of small allocations.
mod field {
    pub const SAMPLE: u8 = 2;
    pub const MAPPING: u8 = 3;
    pub const LOCATION: u8 = 4;
    pub const FUNCTION: u8 = 5;
    pub const STRING: u8 = 6;

    pub mod sample {
        pub const LOCATION_ID: u8 = 1;
        pub const VALUE: u8 = 2;
        pub const LABEL: u8 = 3;
    }

    pub mod location {
        pub const LINE: u8 = 4;
        pub const IS_FOLDED: u8 = 5;
    }
}

/// How [`Profile::write_with`] writes.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    level: Option<u32>,
    threads: usize,
}

impl WriteOptions {
    /// gzip at the default level, on the calling thread.
    pub fn new() -> Self {
        Self { level: Some(gzip::DEFAULT_LEVEL), threads: 1 }
    }

    /// Sets the gzip level, from 1 (fastest) to 9 (smallest); `None` writes plain protobuf.
    #[must_use]
    pub fn with_gzip_level(mut self, level: Option<u32>) -> Self {
        self.level = level.map(|level| level.min(9));
        self
    }

    /// Lets the write use this many threads, the caller's included. They end before it returns, and the bytes are
    /// the same for any number.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl Profile {
    /// Writes gzipped profile.proto, which is what pprof and its backends expect. `out` needs no buffer.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_gzip(&self, out: impl Write) -> Result<()> {
        self.write_with(out, &WriteOptions::new())
    }

    /// Writes profile.proto with another compression, or on several threads.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_with(&self, mut out: impl Write, options: &WriteOptions) -> Result<()> {
        let pieces = encode::Pieces::new(self);
        match options.level {
            Some(level) => gzip::write(&pieces, level, options.threads, &mut out)?,
            None => pieces.for_each(|bytes| out.write_all(bytes))?,
        }
        Ok(out.flush()?)
    }

    /// Reads profile.proto, gzipped or not, and checks every reference in it. Writing it again loses nothing; ids
    /// become 1, 2, 3 and so on, and text that is not UTF-8 is [escaped](crate::escape_bytes).
    ///
    /// # Errors
    ///
    /// If the input is empty, cut short or not a valid profile; the message names the first fault. If it is over
    /// 2 GiB uncompressed, or gzip that has grown past 64 MiB and to 250 times its size.
    pub fn read(mut input: impl Read) -> Result<Self> {
        decode::read(&mut gunzip::Gunzip::new(&mut input as &mut dyn Read)?)
    }

    /// The size of the profile as plain protobuf.
    pub(crate) fn encoded_len(&self) -> usize {
        let mut len = 0;
        _ = encode::Pieces::new(self).for_each(|bytes| {
            len += bytes.len();
            Ok(())
        });
        len
    }
}
