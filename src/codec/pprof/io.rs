//! The methods of `Profile` that write and read profile.proto.

use super::spans::SpanRows;
use super::{decode, encode};
use crate::codec::allowance::Allowance;
use crate::codec::gunzip::Gunzip;
use crate::codec::gzip;
use crate::codec::options::WriteOptions;
use crate::{Profile, Result};
use std::io::{Read, Write};

impl Profile {
    /// Writes gzipped profile.proto, which is what pprof and its backends expect. `out` needs no buffer.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_gzip(&self, out: impl Write) -> Result<()> {
        self.write_with(out, &WriteOptions::new())
    }

    /// The bytes that [`write_gzip`](Self::write_gzip) writes, as for the body of a request or a response.
    ///
    /// # Errors
    ///
    /// If the compressor fails.
    pub fn to_gzip(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_gzip(&mut bytes).map(|()| bytes)
    }

    /// Writes profile.proto with another compression, or on several threads.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_with(&self, mut out: impl Write, options: &WriteOptions) -> Result<()> {
        let _own = crate::util::own_work::OwnWork::begin();
        let pieces = encode::PprofPieces::new(self);
        match options.level {
            Some(_) => {
                gzip::write(&gzip::pack(pieces.len(), options, |at, out| pieces.encode(at, out))?, options, &mut out)?
            }
            None => pieces.for_each(|bytes| out.write_all(bytes))?,
        }
        Ok(out.flush()?)
    }

    /// Reads profile.proto, gzipped or not, and checks every reference in it. Writing it again loses nothing; ids
    /// become 1, 2, 3 and so on, and text that is not UTF-8 is [escaped](crate::escape_bytes).
    ///
    /// # Errors
    ///
    /// If the input is empty, cut short or not a valid profile; the message names the first fault. If it is past
    /// one of the limits in `docs/limits.md`, which hold its size and its memory to a multiple of the file's size.
    pub fn read(mut input: impl Read) -> Result<Self> {
        let mut input = Gunzip::new(&mut input as &mut dyn Read)?;
        let allowance = Allowance::new(input.source_bytes());
        decode::read(&mut input, &allowance)
    }

    /// How many samples pprof output has: a sample is written once for each trace link that it has.
    pub(crate) fn encoded_samples(&self) -> usize {
        SpanRows::of(self).map_or(self.samples.labels.len(), |spans| spans.rows.len())
    }

    /// The size of the profile as plain protobuf.
    pub(crate) fn encoded_len(&self) -> usize {
        let mut len = 0;
        _ = encode::PprofPieces::new(self).for_each(|bytes| {
            len += bytes.len();
            Ok(())
        });
        len
    }
}
