//! A PE file by its RVAs, and what its unwind tables say about where functions start and end.

use crate::files::OpenFile;
use crate::symbolize::native::pages::PagedFile;
use crate::util::fields::Fields;
use object::pe::{self, ImageNtHeaders32, ImageNtHeaders64, ImageSectionHeader};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use object::{LittleEndian, ReadRef};
use std::ops::Range;
use std::sync::Arc;

pub(super) const X86: u16 = 0x14c;
pub(super) const X86_64: u16 = 0x8664;
pub(super) const ARM64: u16 = 0xaa64;

pub(super) const SECTION_IS_CODE: u32 = 0x20 | 0x2000_0000;
const UNWIND_IS_CHAINED: u8 = 4 << 3;
/// Windows gives up on a longer chain of unwind entries, too.
const MAX_UNWIND_CHAIN: usize = 32;

/// An offset from the image's load address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rva(pub u32);

#[derive(Clone)]
pub(super) struct PeSection {
    pub start: Rva,
    len: u32,
    file_offset: u32,
    file_len: u32,
    flags: u32,
}

impl PeSection {
    /// From a list of section headers. They are in the order of their RVAs.
    pub fn parse_all(headers: &[u8]) -> Vec<Self> {
        let headers = object::pod::slice_from_bytes(headers, headers.len() / size_of::<ImageSectionHeader>());
        headers.map_or(&[][..], |(headers, _)| headers).iter().map(Self::new).collect()
    }

    fn new(header: &ImageSectionHeader) -> Self {
        let (len, file_len) = (header.virtual_size.get(LittleEndian), header.size_of_raw_data.get(LittleEndian));
        Self {
            start: Rva(header.virtual_address.get(LittleEndian)),
            len: if len == 0 { file_len } else { len },
            file_offset: header.pointer_to_raw_data.get(LittleEndian),
            file_len,
            flags: header.characteristics.get(LittleEndian).0,
        }
    }

    /// The section that holds `rva`, and its index.
    pub fn holding(sections: &[Self], rva: Rva) -> Option<(usize, &Self)> {
        let index = sections.partition_point(|section| section.start <= rva).checked_sub(1)?;
        (rva.0.checked_sub(sections[index].start.0)? < sections[index].len).then_some((index, &sections[index]))
    }

    pub fn is_code(&self) -> bool {
        self.flags & SECTION_IS_CODE != 0
    }
}

pub(super) struct PeImage {
    pub pages: PagedFile,
    pub machine: u16,
    pub preferred_base: u64,
    /// The RVAs of the export table, and of the unwind table.
    pub exports: Range<u32>,
    unwind_table: Range<u32>,
    sections: Vec<PeSection>,
}

/// What the unwind tables say about an address.
#[derive(Clone, Copy)]
pub(super) struct FunctionBounds {
    /// The start of its function. Functions that neither call nor use the stack have no entry, and on x86 none has.
    pub entry: Option<Rva>,
    /// A symbol below this belongs to another function, unless it is at `entry`.
    pub earliest_start: Rva,
}

impl PeImage {
    /// `None` if the headers are damaged. Each resolver makes its own, since it keeps the pages that it has read.
    pub fn new(file: &Arc<OpenFile>) -> Option<Self> {
        let data = &file.for_object();
        Self::parse::<ImageNtHeaders64>(file, data).or_else(|| Self::parse::<ImageNtHeaders32>(file, data))
    }

    fn parse<'a, Headers: ImageNtHeaders>(file: &Arc<OpenFile>, data: impl ReadRef<'a>) -> Option<Self> {
        let mut at = pe::ImageDosHeader::parse(data).ok()?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(data, &mut at).ok()?;
        let directory = |index| {
            let (start, len) = directories.get(index).map_or((0, 0), |directory| directory.address_range());
            start..start.saturating_add(len)
        };
        Some(Self {
            pages: PagedFile::new(file.clone()),
            machine: headers.file_header().machine.get(LittleEndian).0,
            preferred_base: headers.optional_header().image_base(),
            exports: directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT),
            unwind_table: directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION),
            sections: headers.sections(data, at).ok()?.iter().map(PeSection::new).collect(),
        })
    }

    /// Where the bytes from `rva` to the end of its section are in the file.
    pub fn stored_from(&self, rva: Rva) -> Option<Range<u64>> {
        let (_, section) = PeSection::holding(&self.sections, rva)?;
        let at = |offset: u32| u64::from(section.file_offset) + u64::from(offset);
        Some(at(rva.0 - section.start.0)..at(section.file_len.min(section.len))).filter(|range| !range.is_empty())
    }

    /// Enough of the bytes from `rva` on for any one record.
    fn record_at(&self, rva: u32) -> Option<&[u8]> {
        Some(self.pages.within(&self.stored_from(Rva(rva))?, 0))
    }

    /// `None` outside the code, or if the tables are damaged there.
    pub fn function_bounds(&self, rva: Rva) -> Option<FunctionBounds> {
        let (_, section) = PeSection::holding(&self.sections, rva).filter(|(_, section)| section.is_code())?;
        let (mut low, mut high) = (0, self.unwind_entries());
        while low < high {
            let middle = low.midpoint(high);
            if self.unwind_entry(middle)?.u32_at(0)? <= rva.0 { low = middle + 1 } else { high = middle }
        }
        let row = low.checked_sub(1).and_then(|last| self.unwind_entry(last));
        let Some(row) = row else { return Some(FunctionBounds { entry: None, earliest_start: section.start }) };
        let Range { start, end } = self.code_of(row)?;
        if rva >= end {
            return Some(FunctionBounds { entry: None, earliest_start: end.max(section.start) });
        }
        Some(FunctionBounds {
            entry: Some(if self.machine == X86_64 { self.x86_64_function_start(row)? } else { start }),
            earliest_start: start,
        })
    }

    /// The link-time addresses of the first part of each function that has an unwind entry.
    pub fn functions(&self) -> Vec<Range<u64>> {
        let linked = |rva: Rva| self.preferred_base.saturating_add(rva.0.into());
        let first_parts = (0..self.unwind_entries()).map_while(|index| self.unwind_entry(index)).filter_map(|row| {
            self.code_of(row)
                .filter(|code| self.machine != X86_64 || self.x86_64_function_start(row) == Some(code.start))
        });
        first_parts.map(|code| linked(code.start)..linked(code.end)).collect()
    }

    fn unwind_entry_len(&self) -> u32 {
        if self.machine == X86_64 { 12 } else { 8 }
    }

    fn unwind_entries(&self) -> u32 {
        let has_table = matches!(self.machine, X86_64 | ARM64);
        if has_table { (self.unwind_table.end - self.unwind_table.start) / self.unwind_entry_len() } else { 0 }
    }

    fn unwind_entry(&self, index: u32) -> Option<&[u8]> {
        self.record_at(self.unwind_table.start + index * self.unwind_entry_len())
    }

    /// The code that an unwind entry describes.
    fn code_of(&self, row: &[u8]) -> Option<Range<Rva>> {
        let start = row.u32_at(0)?;
        let end = if self.machine == X86_64 { row.u32_at(4)? } else { start.checked_add(self.arm64_len(row)?)? };
        Some(Rva(start)..Rva(end))
    }

    /// A short function's length is packed into its entry. Otherwise the entry points to a record that has it.
    fn arm64_len(&self, row: &[u8]) -> Option<u32> {
        let word = row.u32_at(4)?;
        let packed = word & 3 != 0;
        Some(4 * if packed { word >> 2 & 0x7ff } else { self.record_at(word)?.u32_at(0)? & 0x3_ffff })
    }

    /// A function in several parts has an unwind entry for each, chained to that of its start.
    fn x86_64_function_start<'a>(&'a self, mut row: &'a [u8]) -> Option<Rva> {
        for _ in 0..MAX_UNWIND_CHAIN {
            let link = row.u32_at(8)?;
            let target = self.record_at(link & !1)?;
            row = match *target.first_chunk()? {
                // The link leads straight to another entry.
                _ if link & 1 != 0 => target,
                // The other entry follows the unwind codes.
                [flags, _, codes, _] if flags & UNWIND_IS_CHAINED != 0 => {
                    self.record_at(link.checked_add(4 + u32::from(codes).next_multiple_of(2) * 2)?)?
                }
                _ => return row.u32_at(0).map(Rva),
            };
        }
        None
    }
}
