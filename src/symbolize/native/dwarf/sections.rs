//! The DWARF sections of one file, decompressed when and as far as they are needed.

use super::unit::Data;
use crate::files::OpenFile;
use crate::util::lock;
use crate::{Error, Result};
use gimli::{EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The most that one section may grow to.
const MAX_SECTION: u64 = 16 << 30;
/// A header's size is a claim, so buffers grow by this much at most before data has come to fill them.
const STEP: usize = 16 << 20;

/// Those that names and lines need. Locations, macros and name indexes are never touched.
const USED: [SectionId; 11] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
];

struct Section {
    id: SectionId,
    /// In the file.
    stored: Range<usize>,
    format: CompressionFormat,
    size: u64,
    /// What has been decompressed so far.
    data: Vec<u8>,
    /// Where a zlib stream was left.
    inflater: Option<Box<flate2::Decompress>>,
}

pub(super) struct Sections {
    pub file: Arc<OpenFile>,
    pub endian: RunTimeEndian,
    list: Vec<Section>,
}

impl Sections {
    /// `object` was parsed from `file`, from byte `base` on. With `split`, the sections are those that end in `.dwo`.
    pub fn new(file: &Arc<OpenFile>, base: usize, object: &object::File<'_>, split: bool) -> Result<Self> {
        let mut list = Vec::new();
        for section in object.sections() {
            let Some(id) = section.name().ok().and_then(|name| identify(name, split)) else { continue };
            let place = section.compressed_file_range().map_err(|error| file.damaged(error))?;
            let start = usize::try_from(place.offset).ok().and_then(|offset| offset.checked_add(base));
            let stored = start.and_then(|at| Some(at..at.checked_add(place.compressed_size.try_into().ok()?)?));
            let stored = stored.filter(|range| range.end as u64 <= file.len());
            let stored = stored.ok_or_else(|| file.damaged(format_args!("{} is past the end", id.name())))?;
            // A `.dwo` file has a `.debug_info.dwo` for each type unit, and then that of the code.
            list.retain(|earlier: &Section| earlier.id != id);
            let (format, size) = (place.format, place.uncompressed_size);
            list.push(Section { id, stored, format, size, data: Vec::new(), inflater: None });
        }
        list.sort_by_key(|section| std::cmp::Reverse(section.stored.len()));
        let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Self { file: file.clone(), endian, list })
    }

    /// The whole size of a section; 0 if there is none.
    pub fn size(&self, id: SectionId) -> u64 {
        self.list.iter().find(|section| section.id == id).map_or(0, |section| section.size)
    }

    /// Makes at least the first `wanted(id)` bytes of each section readable.
    pub fn load(&mut self, threads: &crate::util::parallel::Crew, wanted: impl Fn(SectionId) -> u64) -> Result<()> {
        let short = |section: &&mut Section| {
            section.format != CompressionFormat::None
                && (section.data.len() as u64) < wanted(section.id).min(section.size)
        };
        let jobs: Vec<_> = self.list.iter_mut().filter(short).map(|job| (wanted(job.id), Mutex::new(job))).collect();
        let work = |_: &mut (), job: usize| lock(&jobs[job].1).decompress(&self.file, jobs[job].0);
        threads.map(jobs.len(), 1, || (), work).into_iter().collect()
    }

    /// As much of a section as is readable.
    pub fn get(&self, id: SectionId) -> Reader<'_> {
        let bytes = self.list.iter().find(|section| section.id == id).map(|section| match section.format {
            CompressionFormat::None => &self.file[section.stored.clone()],
            _ => &section.data[..],
        });
        EndianSlice::new(bytes.unwrap_or_default(), self.endian)
    }

    pub fn data(&self) -> Data<'_> {
        let get = |id| self.get(id).slice();
        Data {
            info: get(SectionId::DebugInfo),
            abbrev: get(SectionId::DebugAbbrev),
            line: get(SectionId::DebugLine),
            str: get(SectionId::DebugStr),
            str_offsets: get(SectionId::DebugStrOffsets),
            line_str: get(SectionId::DebugLineStr),
            addr: get(SectionId::DebugAddr),
            ranges: get(SectionId::DebugRanges),
            rnglists: get(SectionId::DebugRngLists),
            shared_str: &[],
            big_endian: self.endian == RunTimeEndian::Big,
        }
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id)));
        dwarf
    }

    pub fn memory(&self) -> usize {
        /// zlib's window and tables.
        const INFLATER: usize = 48 << 10;
        let each = |section: &Section| section.data.capacity() + section.inflater.as_ref().map_or(0, |_| INFLATER);
        self.list.iter().map(each).sum()
    }
}

/// ELF and PE have `.debug_x` or `.zdebug_x`. Mach-O has `__debug_x`, cut to 16 bytes.
fn identify(name: &str, split: bool) -> Option<SectionId> {
    let stem = name.trim_start_matches(['.', '_']);
    let stem = stem.strip_prefix('z').unwrap_or(stem);
    let stem = if split && stem != "debug_cu_index" { stem.strip_suffix(".dwo")? } else { stem };
    let cut = name.len() == 16 && name.starts_with("__");
    USED.into_iter().find(|id| id.name()[1..] == *stem || cut && id.name()[1..].starts_with(stem))
}

impl Section {
    fn decompress(&mut self, file: &OpenFile, wanted: u64) -> Result<()> {
        let (stored, name) = (&file[self.stored.clone()], self.id.name());
        if self.size > MAX_SECTION.min(isize::MAX as u64) {
            return Err(Error::limit(format!("{name} is larger than 16 GiB")).at(file.path().display()));
        }
        let result = match self.format {
            CompressionFormat::Zlib => self.inflate(stored, wanted.min(self.size) as usize),
            CompressionFormat::Zstandard => self.unzstd(stored),
            _ => Err("unknown compression".into()),
        };
        result.map_err(|why| {
            (self.data, self.inflater) = (Vec::new(), None);
            file.damaged(format_args!("{name}: {why}"))
        })
    }

    fn inflate(&mut self, stored: &[u8], wanted: usize) -> Result<(), String> {
        let inflater = self.inflater.get_or_insert_with(|| Box::new(flate2::Decompress::new(true)));
        while self.data.len() < wanted {
            let (before, read) = (self.data.len(), inflater.total_in() as usize);
            let more = (wanted - before).min(STEP.max(before));
            self.data.try_reserve_exact(more).map_err(|error| error.to_string())?;
            let status = inflater.decompress_vec(&stored[read..], &mut self.data, flate2::FlushDecompress::None);
            status.map_err(|error| error.to_string())?;
            if self.data.len() == before {
                return Err("the zlib stream ends early".into());
            }
        }
        if self.data.len() as u64 >= self.size {
            self.inflater = None;
        }
        Ok(())
    }

    /// Linkers that compress in parallel write several frames.
    fn unzstd(&mut self, mut stored: &[u8]) -> Result<(), String> {
        self.data.reserve_exact((self.size as usize).min(STEP));
        while (self.data.len() as u64) < self.size {
            let frame = ruzstd::decoding::StreamingDecoder::new(&mut stored).map_err(|error| error.to_string())?;
            frame.take(self.size - self.data.len() as u64).read_to_end(&mut self.data).map_err(|e| e.to_string())?;
        }
        self.data.shrink_to_fit();
        Ok(())
    }
}
