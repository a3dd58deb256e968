//! The DBI ("debug information") stream: the modules of a PDB, and which of them holds an address.

use super::layout::{CodeSpan, SectionLayout, SectionOffset, last_from};
use super::module::{ModuleIndex, StreamLens};
use super::msf::{Msf, NO_STREAM, pairs};
use crate::files::id::pdb::{DBI_STREAM, INFO_STREAM};
use crate::symbolize::native::pe::image::SECTION_IS_CODE;
use crate::util::fields::Fields;
use std::cell::OnceCell;

const HEADER_LEN: usize = 64;
// Where the fields of the header are.
const PUBLICS_STREAM_FIELD: usize = 16;
const SYMBOLS_STREAM_FIELD: usize = 20;
const MACHINE_FIELD: usize = 58;
/// The length of each part that follows the header, in the order of the parts.
const PART_LEN_FIELDS: [usize; 7] = [24, 28, 32, 36, 40, 52, 48];
// The parts that we read.
const MODULES: usize = 0;
const CONTRIBUTIONS: usize = 1;
const DEBUG_STREAMS: usize = 6;

/// Contributions of this version have a further field.
const CONTRIBUTIONS_V2: u32 = 0xeffe_0000 + 20_140_516;
const SECTION_IS_DATA: u32 = 0x40 | 0x80;
const SECTION_IS_COMDAT: u32 = 0x1000;

pub(super) struct Dbi {
    pub layout: SectionLayout,
    pub modules: Vec<ModuleEntry>,
    /// Only those with code, sorted by their starts.
    contributions: Vec<Contribution>,
    pub machine: u16,
    /// The stream that lists the public symbols by address, and the one that has their records.
    pub publics_stream: u16,
    pub symbols_stream: u16,
}

/// What the DBI stream says of a module.
pub(super) struct ModuleEntry {
    pub name: Box<[u8]>,
    pub stream: u16,
    pub lens: StreamLens,
    /// Read when an address first falls into it. `None` if it is damaged.
    pub index: OnceCell<Option<Box<ModuleIndex>>>,
}

/// One section of one object file, as the linker placed it.
#[derive(Clone, Copy)]
pub(super) struct Contribution {
    pub span: CodeSpan,
    pub module: u16,
    /// Whether the compiler made it for a single function.
    pub is_comdat: bool,
}

/// The number of the stream called `/names`, which has the paths of the source files. The info stream maps the names
/// of streams to their numbers.
pub(super) fn names_stream(msf: Msf<'_>) -> Option<u16> {
    let info = msf.stream(INFO_STREAM).all()?;
    let names = info.bytes_at(32, info.u32_at(28)? as usize)?;
    // A hash table: its length and capacity, two bit sets, then the entries.
    let mut table = info.get(32 + names.len() + 8..)?;
    for _ in 0..2 {
        table = table.get(4..)?.get((table.u32_at(0)? as usize).checked_mul(4)?..)?;
    }
    let mut entries = pairs(table).take(info.u32_at(32 + names.len())? as usize);
    entries.find(|entry| names.bytes_at(entry.0 as usize, 7) == Some(b"/names\0"))?.1.try_into().ok()
}

impl Dbi {
    /// An error names the part that is missing or damaged.
    pub fn read(msf: Msf<'_>) -> Result<Self, &'static str> {
        let stream = msf.stream(DBI_STREAM);
        let header =
            stream.read(0, HEADER_LEN).filter(|header| header.u32_at(0) == Some(u32::MAX)).ok_or("DBI stream")?;
        let lens = PART_LEN_FIELDS.map(|at| header.u32_at(at).unwrap_or(0) as usize);
        let part = |n: usize| stream.read(lens[..n].iter().copied().try_fold(HEADER_LEN, usize::checked_add)?, lens[n]);
        Ok(Self {
            modules: part(MODULES).and_then(|bytes| modules(&bytes)).ok_or("list of modules")?,
            contributions: part(CONTRIBUTIONS)
                .map(|bytes| contributions(&bytes))
                .ok_or("list of section contributions")?,
            layout: part(DEBUG_STREAMS).and_then(|bytes| SectionLayout::read(msf, &bytes)).ok_or("list of sections")?,
            machine: header.u16_at(MACHINE_FIELD).unwrap_or(0),
            publics_stream: header.u16_at(PUBLICS_STREAM_FIELD).unwrap_or(NO_STREAM),
            symbols_stream: header.u16_at(SYMBOLS_STREAM_FIELD).unwrap_or(NO_STREAM),
        })
    }

    pub fn memory(&self) -> usize {
        /// About the length of an object file's path.
        const NAME_BYTES: usize = 128;
        self.modules.len() * (size_of::<ModuleEntry>() + NAME_BYTES)
            + size_of_val(&*self.contributions)
            + self.layout.memory()
    }

    /// A PDB without any contributions gets the whole section, in no module.
    pub fn contribution(&self, place: SectionOffset) -> Option<Contribution> {
        if self.contributions.is_empty() {
            return Some(Contribution {
                span: CodeSpan { start: SectionOffset { offset: 0, ..place }, len: u32::MAX },
                module: u16::MAX,
                is_comdat: false,
            });
        }
        let found = last_from(&self.contributions, place, |contribution| contribution.span)?;
        found.span.contains(place).then_some(*found)
    }
}

/// Each entry has 64 bytes of fields, the path of the object file, and that of its library.
fn modules(mut bytes: &[u8]) -> Option<Vec<ModuleEntry>> {
    let (mut modules, mut streams) = (Vec::new(), foldhash::HashSet::default());
    while !bytes.is_empty() {
        let (name, stream) = (bytes.text_at(64)?, bytes.u16_at(34)?);
        // Modules that shared a stream could make the indices far larger than the file.
        if stream != NO_STREAM && !streams.insert(stream) {
            return None;
        }
        modules.push(ModuleEntry {
            name: name.into(),
            stream,
            lens: StreamLens {
                symbols: bytes.u32_at(36)?,
                old_lines: bytes.u32_at(40)?,
                subsections: bytes.u32_at(44)?,
            },
            index: OnceCell::new(),
        });
        let library = 64 + name.len() + 1;
        bytes = bytes.get((library + bytes.text_at(library)?.len() + 1).next_multiple_of(4)..).unwrap_or_default();
    }
    Some(modules)
}

fn contributions(bytes: &[u8]) -> Vec<Contribution> {
    let entry_len = if bytes.u32_at(0) == Some(CONTRIBUTIONS_V2) { 32 } else { 28 };
    let code = bytes.get(4..).unwrap_or_default().chunks_exact(entry_len).filter_map(|entry| {
        let start = SectionOffset { section: entry.u16_at(0)?, offset: entry.u32_at(4)? };
        let (len, flags, module) = (entry.u32_at(8)?, entry.u32_at(12)?, entry.u16_at(16)?);
        let is_data = flags & SECTION_IS_DATA != 0 && flags & SECTION_IS_CODE == 0;
        let is_comdat = flags & SECTION_IS_COMDAT != 0;
        (len != 0 && !is_data).then_some(Contribution { span: CodeSpan { start, len }, module, is_comdat })
    });
    let mut code: Vec<_> = code.collect();
    code.sort_by_key(|contribution| contribution.span.start);
    code
}
