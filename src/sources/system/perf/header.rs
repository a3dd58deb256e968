//! What a recording says about itself: in sections of a file, or in the first records of a pipe.

use super::bytes::Bytes;
use crate::util::text::hex;
use crate::{Error, ErrorKind, Result, escape_bytes};
use byteorder::{BigEndian, LittleEndian};
use foldhash::HashMap;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_BUILD_ID_SIZE;
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
};
use linux_perf_data::{Endianness, Feature};

/// Every tracepoint of a kernel at once is about 3,000.
const MAX_EVENTS: usize = 1 << 14;

/// One of the events that were recorded.
pub(super) struct Source {
    pub attr: PerfEventAttr,
    pub layout: RecordParseInfo,
    /// With the bits that `attr` does not know.
    pub read_format: u64,
    pub name: Option<String>,
}

pub(super) struct Header {
    pub endian: Endianness,
    pub sources: Vec<Source>,
    /// An event has an id for each processor or thread that it was opened on.
    pub by_id: HashMap<u64, usize>,
    /// By path.
    pub build_ids: HashMap<Vec<u8>, String>,
    /// A path that has two build ids.
    pub ambiguous_path: Option<String>,
    /// What to add to a sample's time to get nanoseconds since 1970.
    pub wall_clock: Option<u64>,
}

impl Header {
    /// The sections that [`feature`](Self::feature) reads.
    pub const FEATURES: [Feature; 4] =
        [Feature::BUILD_ID, Feature::EVENT_DESC, Feature::CLOCK_DATA, Feature::DIR_FORMAT];

    pub fn new(endian: Endianness) -> Self {
        let (sources, by_id, build_ids) = Default::default();
        Self { endian, sources, by_id, build_ids, ambiguous_path: None, wall_clock: None }
    }

    pub fn bytes<'a>(&self, rest: &'a [u8]) -> Bytes<'a> {
        Bytes { rest, endian: self.endian }
    }

    /// Adds the event whose attributes `bytes` start with, and steps over them.
    pub fn add_source(&mut self, bytes: &mut Bytes<'_>) -> Result<()> {
        if self.sources.len() == MAX_EVENTS {
            return Err(Error::limit(format!("there are more than {MAX_EVENTS} events")));
        }
        let parsed = match self.endian {
            Endianness::LittleEndian => PerfEventAttr::parse::<_, LittleEndian>(bytes.rest),
            Endianness::BigEndian => PerfEventAttr::parse::<_, BigEndian>(bytes.rest),
        };
        let (attr, size) = parsed.map_err(|_| Error::malformed("an event is damaged, or of an unknown kind"))?;
        let mut fields = bytes.take(size, 1)?;
        let read_format = fields.take(4, 8).and_then(|_| fields.u64())?;
        self.sources.push(Source { attr, layout: RecordParseInfo::new(&attr, self.endian), read_format, name: None });
        Ok(())
    }

    /// Gives ids to the event that was added last.
    pub fn add_ids(&mut self, ids: Bytes<'_>) {
        let index = self.sources.len().saturating_sub(1);
        self.by_id.extend(ids.words().map(|id| (id, index)));
    }

    pub fn feature(&mut self, feature: Feature, mut bytes: Bytes<'_>) -> Result<()> {
        match feature {
            Feature::BUILD_ID => {
                while !bytes.rest.is_empty() {
                    let (_, misc, len) = bytes.record_head()?;
                    self.build_id(misc, bytes.take(len as u64, 1)?)?;
                }
            }
            Feature::EVENT_DESC => {
                let (count, attr_size) = (bytes.u32()?, bytes.u32()?);
                for source in self.sources.iter_mut().take(count as usize) {
                    bytes.take(attr_size.into(), 1)?;
                    let (ids, len) = (bytes.u32()?, bytes.u32()?);
                    source.name = name(bytes.take(len.into(), 1)?);
                    bytes.take(ids.into(), 8)?;
                }
            }
            Feature::CLOCK_DATA => {
                let (version, _clock, wall, own) = (bytes.u32()?, bytes.u32()?, bytes.u64()?, bytes.u64()?);
                self.wall_clock = (version == 1).then(|| wall.wrapping_sub(own));
            }
            Feature::DIR_FORMAT => {
                let message = "its samples are in other files, which are not read; record without --threads";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn build_id(&mut self, misc: u16, mut body: Bytes<'_>) -> Result<()> {
        let (_pid, field) = (body.u32()?, body.take(24, 1)?.rest);
        let len = match misc & PERF_RECORD_MISC_BUILD_ID_SIZE {
            // Before 5.11, perf padded shorter ids with zeros and gave no length.
            0 => [8, 16].into_iter().find(|&len| field[len..20].iter().all(|&byte| byte == 0)).unwrap_or(20),
            _ => field[20].min(20).into(),
        };
        if !matches!(CpuMode::from_misc(misc), CpuMode::GuestKernel | CpuMode::GuestUser) {
            let id = hex(&field[..len]);
            if *self.build_ids.entry(body.text().to_vec()).or_insert_with(|| id.clone()) != id {
                self.ambiguous_path = Some(escape_bytes(body.text()).into_owned());
            }
        }
        Ok(())
    }

    /// A pipe may name its events one by one.
    pub fn update_source(&mut self, mut body: Bytes<'_>) -> Result<()> {
        const NAME: u64 = 2;
        let (what, id) = (body.u64()?, body.u64()?);
        if let (NAME, Some(&index)) = (what, self.by_id.get(&id)) {
            self.sources[index].name = name(body);
        }
        Ok(())
    }

    /// The index of the event that a record of the kernel's is from. perf requires all events to keep their id at one
    /// place, and gives the records that it makes up the id 0.
    #[inline]
    pub fn source_of(&self, kind: u32, body: &[u8]) -> Result<usize> {
        match self.sources.len() {
            0 => Err(Error::malformed("it comes before any event is described")),
            1 => Ok(0),
            _ => match self.record(0, kind, 0, body).id().map(|id| (id, self.by_id.get(&id))) {
                Some((_, Some(&index))) => Ok(index),
                Some((id @ 1.., None)) if RecordType(kind) == RecordType::SAMPLE => {
                    Err(Error::malformed(format!("no event has its id, {id}")))
                }
                _ => Ok(0),
            },
        }
    }

    #[inline]
    pub fn record<'a>(&self, source: usize, kind: u32, misc: u16, body: &'a [u8]) -> RawEventRecord<'a> {
        RawEventRecord::new(RecordType(kind), misc, RawData::Single(body), self.sources[source].layout)
    }
}

fn name(field: Bytes<'_>) -> Option<String> {
    Some(escape_bytes(field.text()).into_owned()).filter(|name| !name.is_empty())
}
