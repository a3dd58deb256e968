//! Cuts a recording into records. Those of perf itself take effect at once, and the kernel's are sorted first.

use super::PerfOptions;
use super::bytes::Bytes;
use super::convert::Converter;
use super::header::Header;
use super::rounds::{Record, Rounds};
use super::unzip::Unzip;
use crate::system::Summary;
use crate::{Error, RawProfile, Result};
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{Feature, UserRecordType as User};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

/// Reads the records in `data`. A pipe's end is `u64::MAX`.
pub(super) fn read(
    input: &mut dyn Read,
    header: Header,
    data: Range<u64>,
    options: &PerfOptions,
) -> Result<(RawProfile, Summary)> {
    let mut input = BufReader::with_capacity(1 << 17, input.take(data.end - data.start));
    let mut reader = Reader { header, options, rounds: Rounds::default(), unzip: None, converter: None };
    let (mut offset, mut body) = (data.start, vec![0; 1 << 16]);
    while !input.fill_buf()?.is_empty() {
        let len = reader.next(&mut input, &mut body, offset).map_err(|error| match error.io_kind() {
            Some(io::ErrorKind::UnexpectedEof) => at(Error::malformed("the recording is cut short in it"), offset),
            _ => at(error, offset),
        })?;
        offset += len;
        reader.deliver()?;
    }
    if let Some(mut unzip) = reader.unzip.take() {
        let mut take = |kind, misc, body: &[u8]| reader.record(kind, misc, body, offset);
        unzip.finish(&mut take).map_err(|error| error.at("the last compressed record"))?;
    }
    if reader.header.sources.is_empty() {
        return Err(Error::malformed("the recording describes no event"));
    }
    reader.rounds.release_all();
    reader.deliver()?;
    let converter = reader.converter.map_or_else(|| Converter::new(&reader.header, options), Ok)?;
    converter.finish(&reader.header)
}

fn at(error: Error, offset: u64) -> Error {
    error.at(format_args!("the record at byte {offset}"))
}

struct Reader<'a> {
    header: Header,
    options: &'a PerfOptions,
    rounds: Rounds,
    unzip: Option<Unzip>,
    /// Made for the first record that is due, when a pipe has described its events.
    converter: Option<Converter>,
}

impl Reader<'_> {
    /// Returns the number of bytes read.
    fn next(&mut self, input: &mut impl Read, buffer: &mut [u8], offset: u64) -> Result<u64> {
        let mut head = [0; 8];
        input.read_exact(&mut head)?;
        let (kind, misc, len) = self.header.bytes(&head).record_head()?;
        input.read_exact(&mut buffer[..len])?;
        let mut body = self.header.bytes(&buffer[..len]);
        // Two kinds of record are followed by data that their size leaves out.
        let mut trailer = 0;
        match User::try_from(RecordType(kind)) {
            Some(User::PERF_HEADER_TRACING_DATA) => trailer = body.u32()?.into(),
            Some(User::PERF_AUXTRACE) => trailer = body.u64()?,
            Some(User::PERF_COMPRESSED) => self.compressed(body, offset)?,
            Some(User::PERF_COMPRESSED2) => {
                let size = body.u64()?;
                self.compressed(body.take(size, 1)?, offset)?;
            }
            _ => self.record(kind, misc, body.rest, offset)?,
        }
        if trailer > 0 && io::copy(&mut input.take(trailer), &mut io::sink())? < trailer {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(8 + len as u64 + trailer)
    }

    fn compressed(&mut self, data: Bytes<'_>, offset: u64) -> Result<()> {
        let mut unzip = self.unzip.take().unwrap_or_else(|| Unzip::new(data.endian));
        unzip.feed(data.rest, &mut |kind, misc, body| {
            self.record(kind, misc, body, offset)?;
            // A few bytes can stand for any number of records.
            self.deliver()
        })?;
        if unzip.round_is_out() {
            self.rounds.end_round();
        }
        self.unzip = Some(unzip);
        Ok(())
    }

    #[inline]
    fn record(&mut self, kind: u32, misc: u16, body: &[u8], offset: u64) -> Result<()> {
        let mut bytes = self.header.bytes(body);
        match User::try_from(RecordType(kind)) {
            None => {
                let source = self.header.source_of(kind, body)?;
                let time = self.header.record(source, kind, misc, body).timestamp();
                self.rounds.push(Record { kind, misc, source, time, offset }, body);
            }
            Some(User::PERF_FINISHED_ROUND) => match &mut self.unzip {
                Some(unzip) => unzip.end_round(),
                None => self.rounds.end_round(),
            },
            Some(User::PERF_HEADER_ATTR) if self.converter.is_some() => {
                return Err(Error::malformed("it describes an event after the samples have begun"));
            }
            Some(User::PERF_HEADER_ATTR) => {
                self.header.add_source(&mut bytes)?;
                self.header.add_ids(bytes);
            }
            Some(User::PERF_HEADER_FEATURE) => {
                let feature = Feature(bytes.u64()?.try_into().unwrap_or(u32::MAX));
                self.header.feature(feature, bytes)?;
            }
            Some(User::PERF_HEADER_BUILD_ID) => self.header.build_id(misc, bytes)?,
            Some(User::PERF_EVENT_UPDATE) => self.header.update_source(bytes)?,
            Some(_) => {}
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self) -> Result<()> {
        if !self.rounds.any_due() {
            return Ok(());
        }
        let converter = match &mut self.converter {
            Some(converter) => converter,
            empty => empty.insert(Converter::new(&self.header, self.options)?),
        };
        self.rounds.drain(|record, body| {
            converter.record(&self.header, record, body).map_err(|error| at(error, record.offset))
        })
    }
}
