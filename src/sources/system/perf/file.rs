//! The first bytes of a recording, and the sections of one that was written to a file.

use super::bytes::Bytes;
use super::header::Header;
use crate::{Error, ErrorKind, Result};
use linux_perf_data::{Endianness, FeatureSet};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

/// The size of a file's header.
const HEADER_BYTES: u64 = 104;
/// The most that is read of all sections together, but for the records.
const MAX_SECTION_BYTES: u64 = 256 << 20;

/// The signature, and the size of the header.
pub(super) struct Magic {
    pub bytes: [u8; 16],
    pub endian: Endianness,
}

impl Magic {
    pub const BYTES: u64 = 16;

    pub fn read(input: &mut dyn Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(Self::BYTES).read_to_end(&mut bytes)?;
        let endian = match bytes.first_chunk() {
            Some(b"PERFILE2") => Endianness::LittleEndian,
            Some(b"2ELIFREP") => Endianness::BigEndian,
            _ if bytes.is_empty() => return Err(Error::malformed("the input is empty")),
            _ => return Err(Error::malformed("this is not perf.data, which starts with PERFILE2")),
        };
        let bytes = bytes.try_into().map_err(|_| Error::malformed("the recording is cut short in its header"))?;
        Ok(Self { bytes, endian })
    }

    pub fn is_pipe(&self) -> bool {
        Bytes { rest: &self.bytes[8..], endian: self.endian }.u64().is_ok_and(|size| size == Self::BYTES)
    }
}

struct Sections<R> {
    input: R,
    len: u64,
    room: u64,
}

impl<R: Read + Seek> Sections<R> {
    fn check(&self, what: &str, section: &Range<u64>) -> Result<()> {
        if section.end > self.len {
            let (len, end) = (self.len, section.end);
            let message = format!("the recording is cut short or damaged: {what} would end at byte {end} of {len}");
            return Err(Error::malformed(message));
        }
        Ok(())
    }

    fn read(&mut self, what: &str, section: Range<u64>) -> Result<Vec<u8>> {
        self.check(what, &section)?;
        let size = section.end - section.start;
        let over = || Error::limit(format!("with {what}, the header is over {} MiB", MAX_SECTION_BYTES >> 20));
        self.room = self.room.checked_sub(size).ok_or_else(over)?;
        let mut bytes = vec![0; size as usize];
        self.input.seek(SeekFrom::Start(section.start))?;
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn section(bytes: &mut Bytes<'_>) -> Result<Range<u64>> {
    let (start, size) = (bytes.u64()?, bytes.u64()?);
    Ok(start..start.saturating_add(size))
}

/// Also returns where the records are, and leaves `input` at the first.
pub(super) fn read_header(input: &mut (impl Read + Seek), magic: &Magic) -> Result<(Header, Range<u64>)> {
    let mut file = Sections { len: input.seek(SeekFrom::End(0))?, input, room: MAX_SECTION_BYTES };
    let mut header = Header::new(magic.endian);
    let fields = file.read("the header", Magic::BYTES..HEADER_BYTES)?;
    let mut fields = header.bytes(&fields);
    let (entry_size, events, data, _) =
        (fields.u64()?, section(&mut fields)?, section(&mut fields)?, section(&mut fields)?);
    let features = FeatureSet([fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?]);
    if data.is_empty() {
        return Err(Error::malformed("the header tells of no records: perf record was killed, or is still running"));
    }
    file.check("the records", &data)?;

    let place = format!("the events at byte {}", events.start);
    let events = file.read("the events", events)?;
    let mut events = header.bytes(&events);
    while !events.rest.is_empty() {
        let ids = events.take(entry_size, 1).and_then(|mut entry| {
            header.add_source(&mut entry.take(entry_size.saturating_sub(16), 1)?)?;
            section(&mut entry)
        });
        let ids = file.read("an event's ids", ids.map_err(|error| error.at(&place))?)?;
        header.add_ids(header.bytes(&ids));
    }

    let table = file.read("the list of sections", data.end..data.end.saturating_add(16 * features.len() as u64))?;
    let mut table = header.bytes(&table);
    for feature in features.iter() {
        let (what, section) = (format!("the section {feature}"), section(&mut table)?);
        file.check(&what, &section)?;
        if Header::FEATURES.contains(&feature) {
            let (start, bytes) = (section.start, file.read(&what, section)?);
            header.feature(feature, header.bytes(&bytes)).map_err(|error| match error.kind() {
                ErrorKind::Malformed => error.at(format_args!("{what} at byte {start}")),
                _ => error,
            })?;
        }
    }
    file.input.seek(SeekFrom::Start(data.start))?;
    Ok((header, data))
}
