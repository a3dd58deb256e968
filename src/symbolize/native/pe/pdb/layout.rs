//! Converts between an image's RVAs and the sections and offsets that a PDB speaks of.

use super::msf::{Msf, NO_STREAM, pairs};
use crate::symbolize::native::pe::image::{PeSection, Rva};
use crate::util::fields::Fields;

// Positions in the list of debug streams.
const OMAP_TO_SOURCE: usize = 3;
const OMAP_FROM_SOURCE: usize = 4;
const SECTIONS: usize = 5;
const ORIGINAL_SECTIONS: usize = 10;

/// The *place* of some code: where the linker put it. Sections count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SectionOffset {
    pub section: u16,
    pub offset: u32,
}

impl SectionOffset {
    /// Records have the offset first, and the section right after it.
    #[inline]
    pub fn read(bytes: &[u8], at: usize) -> Option<Self> {
        Some(Self { offset: bytes.u32_at(at)?, section: bytes.u16_at(at + 4)? })
    }
}

#[derive(Clone, Copy)]
pub(super) struct CodeSpan {
    pub start: SectionOffset,
    pub len: u32,
}

impl CodeSpan {
    #[inline]
    pub fn contains(&self, place: SectionOffset) -> bool {
        place.section == self.start.section && place >= self.start && place.offset - self.start.offset < self.len
    }
}

/// The last of `items` that starts at or before `place`. They are sorted by their starts.
pub(super) fn last_from<T>(items: &[T], place: SectionOffset, span: impl Fn(&T) -> CodeSpan) -> Option<&T> {
    items[..items.partition_point(|item| span(item).start <= place)].last()
}

pub(super) struct SectionLayout {
    /// As the linker wrote them.
    sections: Vec<PeSection>,
    /// Many of Windows's own images were reordered after linking. These "OMAP" tables then give, for each run of
    /// code, its RVA before and after. Both are empty for other images.
    to_linked: Vec<(u32, u32)>,
    from_linked: Vec<(u32, u32)>,
}

impl SectionLayout {
    /// `debug_streams` is the list of stream numbers at the end of the DBI stream.
    pub fn read(msf: Msf<'_>, debug_streams: &[u8]) -> Option<Self> {
        let stream = |position: usize| msf.stream(debug_streams.u16_at(position * 2).unwrap_or(NO_STREAM)).all();
        let to_linked: Vec<_> = pairs(&stream(OMAP_TO_SOURCE)?).collect();
        let from_linked = pairs(&stream(OMAP_FROM_SOURCE)?).collect();
        let sections = PeSection::parse_all(&stream(if to_linked.is_empty() { SECTIONS } else { ORIGINAL_SECTIONS })?);
        (!sections.is_empty()).then_some(Self { sections, to_linked, from_linked })
    }

    pub fn is_reordered(&self) -> bool {
        !self.to_linked.is_empty()
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.sections) + size_of_val(&*self.to_linked) + size_of_val(&*self.from_linked)
    }

    /// `None` outside the code.
    pub fn place(&self, rva: Rva) -> Option<SectionOffset> {
        let linked = Rva(translate(&self.to_linked, rva.0)?);
        let (index, section) = PeSection::holding(&self.sections, linked).filter(|(_, section)| section.is_code())?;
        Some(SectionOffset { section: u16::try_from(index + 1).ok()?, offset: linked.0 - section.start.0 })
    }

    pub fn rva(&self, place: SectionOffset) -> Option<Rva> {
        let section = self.sections.get(usize::from(place.section).checked_sub(1)?)?;
        translate(&self.from_linked, section.start.0.checked_add(place.offset)?).map(Rva)
    }
}

/// Looks an RVA up in an OMAP table. An empty table changes nothing.
fn translate(table: &[(u32, u32)], address: u32) -> Option<u32> {
    if table.is_empty() {
        return Some(address);
    }
    let &(from, to) = table[..table.partition_point(|run| run.0 <= address)].last()?;
    // Code that maps to 0 was added or removed by the reordering.
    to.checked_add(address.checked_sub(from)?).filter(|_| to != 0)
}
