//! What a recording says about itself: in sections of a file, or in the first records of a pipe.

use super::abi::{CpuMode, feature, kind, misc};
use super::attr::RecordedEvent;
use super::fields::FieldReader;
use crate::sources::shared::perf_events::MAX_EVENTS;
use crate::util::text::hex;
use crate::{Error, Result, escape_bytes};
use foldhash::HashMap;

/// The most memory that the header's ids and build ids may take.
pub(super) const MAX_HEADER_BYTES: usize = 256 << 20;

const CLOCK_REALTIME: u32 = 0;

#[derive(Default)]
pub(super) struct RecordingHeader {
    pub big_endian: bool,
    pub is_pipe: bool,
    /// Whether the kernel's records are in other files of the same folder.
    pub is_split: bool,
    pub events: Vec<RecordedEvent>,
    /// An event has an id for each processor or thread that it was opened on.
    pub by_id: HashMap<u64, usize>,
    /// By path. The id is empty for a path that had several files in turn, since nothing says which ran when.
    pub build_ids: HashMap<Vec<u8>, String>,
    /// A path that has two build ids.
    pub ambiguous_path: Option<String>,
    /// As `uname` gives them.
    pub host: Option<String>,
    pub release: Option<String>,
    pub architecture: Option<String>,
    /// The kernel's symbols, as `perf record --kcore` saved them in the recording's folder.
    pub kallsyms: Option<std::sync::Arc<std::path::Path>>,
    /// A time on the records' clock when the recording began, and the same time in nanoseconds since 1970.
    clock_reading: Option<(u64, u64)>,
    /// Of `by_id` and `build_ids`.
    bytes: usize,
}

impl RecordingHeader {
    /// The sections that [`feature`](Self::feature) reads.
    pub const FEATURES: [u32; 7] = {
        use feature::*;
        [BUILD_ID, HOSTNAME, OS_RELEASE, ARCH, EVENT_DESC, DIR_FORMAT, CLOCK_DATA]
    };

    pub fn new(big_endian: bool, is_pipe: bool) -> Self {
        Self { big_endian, is_pipe, ..Self::default() }
    }

    #[inline]
    pub fn fields<'a>(&self, rest: &'a [u8]) -> FieldReader<'a> {
        FieldReader { rest, big_endian: self.big_endian }
    }

    /// The id of the records' clock, unless that is perf's own.
    pub fn clock(&self) -> Option<u32> {
        self.events.first()?.clock()
    }

    /// A time on the records' clock, and the same time in nanoseconds since 1970.
    pub fn clock_reading(&self) -> Option<(u64, u64)> {
        self.clock_reading.or((self.clock() == Some(CLOCK_REALTIME)).then_some((0, 0)))
    }

    /// Adds the event whose attributes `bytes` start with, and steps over them.
    pub fn add_event(&mut self, bytes: &mut FieldReader<'_>) -> Result<()> {
        if self.events.len() == MAX_EVENTS {
            return Err(Error::limit(format!("there are more than {MAX_EVENTS} events")));
        }
        self.events.push(RecordedEvent::read(bytes)?);
        Ok(())
    }

    /// Gives ids to the event that was added last.
    pub fn add_ids(&mut self, ids: FieldReader<'_>) -> Result<()> {
        self.reserve(ids.rest.len().saturating_mul(4))?;
        let index = self.events.len().saturating_sub(1);
        self.by_id.extend(ids.words().map(|id| (id, index)));
        Ok(())
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        match self.bytes > MAX_HEADER_BYTES {
            true => Err(Error::limit(format!("the header's ids take over {} MiB", MAX_HEADER_BYTES >> 20))),
            false => Ok(()),
        }
    }

    pub fn feature(&mut self, number: u32, mut bytes: FieldReader<'_>) -> Result<()> {
        match number {
            feature::BUILD_ID => {
                while !bytes.rest.is_empty() {
                    let (_, misc, len) = bytes.record_head()?;
                    self.build_id(misc, bytes.take(len as u64, 1)?)?;
                }
            }
            feature::HOSTNAME => self.host = string(bytes)?,
            feature::OS_RELEASE => self.release = string(bytes)?,
            feature::ARCH => self.architecture = string(bytes)?,
            feature::EVENT_DESC => {
                let (count, attr_size) = (bytes.u32()?, bytes.u32()?);
                for event in self.events.iter_mut().take(count as usize) {
                    bytes.take(attr_size.into(), 1)?;
                    let (ids, len) = (bytes.u32()?, bytes.u32()?);
                    event.set_name(name(bytes.take(len.into(), 1)?));
                    bytes.take(ids.into(), 8)?;
                }
            }
            feature::CLOCK_DATA => {
                let (version, _clock, wall, own) = (bytes.u32()?, bytes.u32()?, bytes.u64()?, bytes.u64()?);
                self.clock_reading = (version == 1).then_some((own, wall));
            }
            feature::DIR_FORMAT => self.is_split = true,
            _ => {}
        }
        Ok(())
    }

    pub fn build_id(&mut self, flags: u16, mut body: FieldReader<'_>) -> Result<()> {
        let (_pid, field) = (body.u32()?, body.take(24, 1)?.rest);
        let len = match flags & misc::BUILD_ID_SIZE {
            // Before 5.11, perf padded shorter ids with zeros and gave no length.
            0 => [8, 16].into_iter().find(|&len| field[len..20].iter().all(|&byte| byte == 0)).unwrap_or(20),
            _ => field[20].min(20).into(),
        };
        let (path, id) = (body.text(), hex(&field[..len]));
        match self.build_ids.get_mut(path) {
            _ if CpuMode::of(flags) == CpuMode::Foreign => {}
            Some(known) if *known == id => {}
            Some(known) => {
                known.clear();
                self.ambiguous_path = Some(escape_bytes(path).into_owned());
            }
            None => {
                self.reserve(path.len() + 192)?;
                self.build_ids.insert(path.to_vec(), id);
            }
        }
        Ok(())
    }

    /// A pipe may name its events one by one.
    pub fn update_event(&mut self, mut body: FieldReader<'_>) -> Result<()> {
        const NAME: u64 = 2;
        let (what, id) = (body.u64()?, body.u64()?);
        if let (NAME, Some(&index)) = (what, self.by_id.get(&id)) {
            self.events[index].set_name(name(body));
        }
        Ok(())
    }

    /// The index of the event that a record of the kernel's is from; `None` for a sample whose id no event has.
    ///
    /// perf requires all events to keep their id at one place, and gives the records that it makes up the id 0.
    #[inline]
    pub fn event_of(&self, kind: u32, body: &[u8]) -> Result<Option<usize>> {
        match &self.events[..] {
            [] => Err(Error::malformed("it comes before any event is described")),
            [_] => Ok(Some(0)),
            [first, ..] => Ok(match first.id_of(kind, self.fields(body)).map(|id| (id, self.by_id.get(&id))) {
                Some((_, Some(&index))) => Some(index),
                Some((1.., None)) if kind == kind::SAMPLE => None,
                _ => Some(0),
            }),
        }
    }
}

/// A text that starts with its length.
fn string(mut bytes: FieldReader<'_>) -> Result<Option<String>> {
    let len = bytes.u32()?;
    bytes.take(len.into(), 1).map(name)
}

/// Real names have well under 1,024 bytes. The rest is dropped.
fn name(field: FieldReader<'_>) -> Option<String> {
    let text = field.text();
    Some(escape_bytes(&text[..text.len().min(1024)]).into_owned()).filter(|name| !name.is_empty())
}
