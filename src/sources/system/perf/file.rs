//! The first bytes of a recording, and the sections of one that was written to a file.

use super::abi::feature;
use super::fields::FieldReader;
use super::header::{MAX_HEADER_BYTES, RecordingHeader};
use crate::{Error, ErrorKind, Result};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

/// The size of a file's header.
const HEADER_BYTES: u64 = 104;
/// The most that is read of all sections together, but for the records.
const MAX_SECTION_BYTES: u64 = MAX_HEADER_BYTES as u64;

/// The signature, and the size of the header.
pub(super) struct Magic {
    pub bytes: [u8; 16],
    pub big_endian: bool,
}

impl Magic {
    pub const BYTES: u64 = 16;

    pub fn read(input: &mut dyn Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(Self::BYTES).read_to_end(&mut bytes)?;
        let big_endian = match bytes.first_chunk() {
            Some(b"PERFILE2") => false,
            Some(b"2ELIFREP") => true,
            _ if bytes.is_empty() => return Err(Error::malformed("the input is empty")),
            _ => return Err(Error::malformed("this is not perf.data, which starts with PERFILE2")),
        };
        let bytes = bytes.try_into().map_err(|_| Error::malformed("the recording is cut short in its header"))?;
        Ok(Self { bytes, big_endian })
    }

    pub fn is_pipe(&self) -> bool {
        FieldReader { rest: &self.bytes[8..], big_endian: self.big_endian }.u64().is_ok_and(|size| size == Self::BYTES)
    }
}

struct SectionReader<R> {
    input: R,
    len: u64,
    room: u64,
}

impl<R: Read + Seek> SectionReader<R> {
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

fn section(bytes: &mut FieldReader<'_>) -> Result<Range<u64>> {
    let (start, size) = (bytes.u64()?, bytes.u64()?);
    Ok(start..start.saturating_add(size))
}

/// The numbers of the sections that the file has.
fn features(mut bitmap: [u64; 4], big_endian: bool) -> Vec<u32> {
    // The bitmap is made of C's `long`, so a big-endian 32-bit machine has the halves of each word the other way round.
    // perf always stores the host's name, and that shows the order.
    let has_host = |word: u64| word >> feature::HOSTNAME & 1 != 0;
    if big_endian && !has_host(bitmap[0]) && has_host(bitmap[0].rotate_left(32)) {
        bitmap = bitmap.map(|word| word.rotate_left(32));
    }
    (0..256).filter(|&number| bitmap[number as usize / 64] >> (number % 64) & 1 != 0).collect()
}

/// Also returns where the records are, and leaves `input` at the first.
pub(super) fn read_header(input: &mut (impl Read + Seek), magic: &Magic) -> Result<(RecordingHeader, Range<u64>)> {
    let mut file = SectionReader { len: input.seek(SeekFrom::End(0))?, input, room: MAX_SECTION_BYTES };
    let mut header = RecordingHeader::new(magic.big_endian, false);
    let fields = file.read("the header", Magic::BYTES..HEADER_BYTES)?;
    let mut fields = header.fields(&fields);
    let (entry_size, events, data, _) =
        (fields.u64()?, section(&mut fields)?, section(&mut fields)?, section(&mut fields)?);
    let features = features([fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?], magic.big_endian);
    if data.is_empty() {
        return Err(Error::malformed("the header tells of no records: perf record was killed, or is still running"));
    }
    file.check("the records", &data)?;

    let place = format!("the events at byte {}", events.start);
    let events = file.read("the events", events)?;
    let mut events = header.fields(&events);
    while !events.rest.is_empty() {
        let ids = events.take(entry_size, 1).and_then(|mut entry| {
            header.add_event(&mut entry.take(entry_size.saturating_sub(16), 1)?)?;
            section(&mut entry)
        });
        let ids = file.read("an event's ids", ids.map_err(|error| error.at(&place))?)?;
        header.add_ids(header.fields(&ids))?;
    }

    let table = file.read("the list of sections", data.end..data.end.saturating_add(16 * features.len() as u64))?;
    let mut table = header.fields(&table);
    for feature in features {
        let (what, section) = (format!("the section {feature}"), section(&mut table)?);
        file.check(&what, &section)?;
        if RecordingHeader::FEATURES.contains(&feature) {
            let (start, bytes) = (section.start, file.read(&what, section)?);
            header.feature(feature, header.fields(&bytes)).map_err(|error| match error.kind() {
                ErrorKind::Malformed => error.at(format_args!("{what} at byte {start}")),
                _ => error,
            })?;
        }
    }
    file.input.seek(SeekFrom::Start(data.start))?;
    Ok((header, data))
}
