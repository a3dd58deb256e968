//! A PE file by its RVAs, and what its unwind tables say about where functions start and end.

use crate::files::OpenFile;
use crate::files::id::pe::{Headers, SECTION_HEADER_LEN};
use crate::util::fields::Fields;
use std::ops::Range;
use std::sync::Arc;

pub(super) const X86: u16 = 0x14c;
pub(super) const X86_64: u16 = 0x8664;
pub(super) const ARM64: u16 = 0xaa64;

const EXPORT_DIRECTORY: usize = 0;
const EXCEPTION_DIRECTORY: usize = 3;
pub(super) const SECTION_IS_CODE: u32 = 0x20 | 0x2000_0000;
const UNWIND_IS_CHAINED: u8 = 4 << 3;
/// Windows gives up on a longer chain of unwind entries, too.
const MAX_CHAIN: usize = 32;

/// An offset from the image's load address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rva(pub u32);

pub(super) struct Section {
    pub start: Rva,
    len: u32,
    file_offset: u32,
    file_len: u32,
    flags: u32,
}

impl Section {
    /// From a list of section headers. They are in the order of their RVAs.
    pub fn all(headers: &[u8]) -> Vec<Self> {
        let section = |header: &[u8]| {
            let [len, start, file_len, file_offset, flags] =
                [8, 12, 16, 20, 36].map(|at| header.u32_at(at).unwrap_or(0));
            Self { start: Rva(start), len: if len == 0 { file_len } else { len }, file_offset, file_len, flags }
        };
        headers.chunks_exact(SECTION_HEADER_LEN).map(section).collect()
    }

    /// With its index.
    pub fn holding(sections: &[Self], rva: Rva) -> Option<(usize, &Self)> {
        let index = sections.partition_point(|section| section.start <= rva).checked_sub(1)?;
        (rva.0.checked_sub(sections[index].start.0)? < sections[index].len).then_some((index, &sections[index]))
    }

    pub fn is_code(&self) -> bool {
        self.flags & SECTION_IS_CODE != 0
    }
}

pub(super) struct Image {
    pub file: Arc<OpenFile>,
    pub machine: u16,
    pub preferred_base: u64,
    pub exports: Range<u32>,
    unwind_table: Range<u32>,
    sections: Vec<Section>,
}

/// What the unwind tables say about an address.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// The start of its function. Functions that neither call nor use the stack have no entry, and on x86 none has.
    pub entry: Option<Rva>,
    /// Any other symbol below this belongs to another function.
    pub floor: Rva,
}

fn bytes_from<'a>(file: &'a [u8], sections: &[Section], rva: Rva) -> Option<&'a [u8]> {
    let (_, section) = Section::holding(sections, rva)?;
    let bytes = file.bytes_at(section.file_offset as usize, section.file_len.min(section.len) as usize)?;
    bytes.get((rva.0 - section.start.0) as usize..)
}

impl Image {
    pub fn new(file: Arc<OpenFile>) -> Option<Self> {
        let headers = Headers::parse(&file)?;
        Some(Self {
            machine: headers.machine,
            preferred_base: headers.preferred_base,
            exports: headers.directory(EXPORT_DIRECTORY),
            unwind_table: headers.directory(EXCEPTION_DIRECTORY),
            sections: Section::all(headers.section_headers),
            file,
        })
    }

    /// The bytes from `rva` to the end of its section.
    pub fn bytes_from(&self, rva: Rva) -> Option<&[u8]> {
        bytes_from(&self.file, &self.sections, rva)
    }

    /// `None` outside the code, or if the tables are damaged there.
    pub fn bounds(&self, rva: Rva) -> Option<Bounds> {
        let (_, section) = Section::holding(&self.sections, rva).filter(|(_, section)| section.is_code())?;
        let table = self.unwind_table()?;
        let row = match self.machine {
            X86_64 => last_row::<12>(table, rva),
            ARM64 => last_row::<8>(table, rva),
            _ => None,
        };
        let Some(row) = row else { return Some(Bounds { entry: None, floor: section.start }) };
        let start = Rva(row.u32_at(0)?);
        let end =
            Rva(if self.machine == X86_64 { row.u32_at(4)? } else { start.0.checked_add(self.arm64_len(row)?)? });
        if rva >= end {
            return Some(Bounds { entry: None, floor: end.max(section.start) });
        }
        Some(Bounds { entry: Some(if self.machine == X86_64 { self.x86_64_entry(row)? } else { start }), floor: start })
    }

    /// The link-time address of each function that has an unwind entry.
    pub fn function_starts(&self) -> Vec<u64> {
        let rows = self.unwind_table().unwrap_or_default().chunks_exact(if self.machine == X86_64 { 12 } else { 8 });
        let starts =
            rows.filter_map(|row| self.bounds(Rva(row.u32_at(0)?)).filter(|bounds| bounds.entry == Some(bounds.floor)));
        starts.map(|bounds| self.preferred_base.saturating_add(bounds.floor.0.into())).collect()
    }

    fn unwind_table(&self) -> Option<&[u8]> {
        match self.unwind_table.len() {
            0 => Some(&[]),
            len => self.bytes_from(Rva(self.unwind_table.start))?.get(..len),
        }
    }

    fn arm64_len(&self, row: &[u8]) -> Option<u32> {
        let word = row.u32_at(4)?;
        let packed = word & 3 != 0;
        Some(4 * if packed { word >> 2 & 0x7ff } else { self.bytes_from(Rva(word))?.u32_at(0)? & 0x3_ffff })
    }

    /// A function in several parts has a row for each, chained to that of its start.
    fn x86_64_entry<'a>(&'a self, mut row: &'a [u8]) -> Option<Rva> {
        for _ in 0..MAX_CHAIN {
            let link = row.u32_at(8)?;
            let target = self.bytes_from(Rva(link & !1))?;
            row = match *target.first_chunk()? {
                _ if link & 1 != 0 => target,
                [flags, _, codes, _] if flags & UNWIND_IS_CHAINED != 0 => {
                    target.get(4 + usize::from(codes).next_multiple_of(2) * 2..)?
                }
                _ => return row.u32_at(0).map(Rva),
            };
        }
        None
    }
}

/// The last row that starts at or before `rva`.
fn last_row<const LEN: usize>(table: &[u8], rva: Rva) -> Option<&[u8]> {
    let rows = table.as_chunks::<LEN>().0;
    Some(rows[..rows.partition_point(|row| row.u32_at(0) <= Some(rva.0))].last()?)
}
