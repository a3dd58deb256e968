//! Which unit holds which address.

use super::fault::{Fault, FirstFault, Parsed};
use super::ranges::RangeOwner;
use super::reader::FileReader;
use super::spans::{self, Span};
use super::window::SectionWindow;
use gimli::SectionId;

/// How many of the units that claim an address are asked. Each user of an inline function may claim its one copy.
pub(super) const CLAIMS: usize = 2;
/// Any number of units can point to one long range list. The largest programs have a few million ranges.
const MAX_LIST_BYTES: usize = 256 << 20;

pub(super) struct UnitIndex {
    /// The offset of each unit, by the number that its spans have.
    units: Vec<u64>,
    /// The first unit that claims each address, and the second.
    claims: [Vec<Span>; CLAIMS],
}

impl UnitIndex {
    /// From `.debug_aranges`, which spares reading the units. It may be absent, or list only some compilers' units.
    /// Damage only ends the list early.
    pub fn of_listed_units(reader: &FileReader<'_>) -> Self {
        let mut section = SectionWindow::new(reader.file.section(SectionId::DebugAranges), reader.info.budget);
        let (mut units, mut spans, mut start) = (Vec::new(), Vec::new(), 0);
        while let Ok(end) = section.end_of_unit(start)
            && let Ok(bytes) = section.read(start..end)
            && let Ok(Some(header)) = gimli::DebugAranges::from(bytes).headers().next()
        {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                if entry.address() >= reader.ranges.code_start && entry.length() > 0 {
                    spans.push(Span::new(entry.range().begin..entry.range().end, units.len() as u32));
                }
            }
            units.push(header.debug_info_offset().0 as u64);
            start = end;
        }
        Self::new(units, spans)
    }

    fn new(units: Vec<u64>, mut spans: Vec<Span>) -> Self {
        let claims = std::array::from_fn(|skipped| {
            let mut flat = Vec::with_capacity(if skipped == 0 { spans.len() } else { 0 });
            spans::flatten(&mut spans, skipped, &mut flat);
            flat.shrink_to_fit();
            flat
        });
        Self { units, claims }
    }

    /// The offset of the unit that claims `address` after `turn` others.
    pub fn claim(&self, turn: usize, address: u64) -> Option<u64> {
        spans::find(&self.claims[turn], address).map(|span| self.units[span.owner as usize])
    }

    pub fn memory(&self) -> usize {
        self.claims.iter().map(|spans| size_of_val(&**spans)).sum::<usize>() + self.units.capacity() * size_of::<u64>()
    }
}

/// Collects the ranges of the units that `.debug_aranges` lacks, from their roots.
///
/// They are needed only for an address that no listed unit knows. But in a compressed section, going back for them
/// would be another pass, so there it keeps up with the lookups.
pub(super) struct UnlistedUnits {
    /// Sorted.
    listed: Vec<u64>,
    /// Where the first unit starts that it has not looked at.
    next: u64,
    units: Vec<u64>,
    spans: Vec<Span>,
    list_bytes: usize,
    /// The first unit that could not be read.
    failure: Option<(u64, Fault)>,
}

impl UnlistedUnits {
    pub fn new(listed: &UnitIndex) -> Self {
        let mut listed = listed.units.clone();
        listed.sort_unstable();
        Self { listed, next: 0, units: Vec::new(), spans: Vec::new(), list_bytes: 0, failure: None }
    }

    /// Looks at the units that start at or before `offset`.
    pub fn read_up_to(&mut self, offset: u64, reader: &mut FileReader<'_>) {
        while self.next <= offset && self.next < reader.info.section.size && self.list_bytes <= MAX_LIST_BYTES {
            let (start, mut fault) = (self.next, FirstFault::default());
            self.next = fault.ok(reader.bounds_around(start)).map_or(u64::MAX, |(_, end)| end);
            if fault.0.is_none() && self.listed.binary_search(&start).is_err() {
                let mut list_bytes = 0;
                if fault.ok(self.read_root(start, reader, &mut list_bytes)).is_some() {
                    self.units.push(start);
                }
                self.list_bytes += list_bytes;
            }
            if self.list_bytes > MAX_LIST_BYTES {
                fault.0 = Some(Fault::Invalid("the units' range lists are larger than 256 MiB"));
            }
            self.failure = self.failure.take().or(fault.0.map(|fault| (start, fault)));
        }
    }

    fn read_root(&mut self, start: u64, reader: &mut FileReader<'_>, list_bytes: &mut usize) -> Parsed<()> {
        let owner = RangeOwner { number: self.units.len() as u32, may_start_empty: false };
        let unit = reader.parse_unit(start)?;
        reader.ranges.read(&unit, &unit.root.code, owner, &mut self.spans, list_bytes)
    }

    /// Also returns the first unit that could not be read.
    pub fn into_index(mut self, reader: &mut FileReader<'_>) -> (UnitIndex, Option<(u64, Fault)>) {
        self.read_up_to(u64::MAX, reader);
        (UnitIndex::new(self.units, self.spans), self.failure)
    }

    pub fn memory(&self) -> usize {
        (self.listed.capacity() + self.units.capacity()) * size_of::<u64>() + self.spans.capacity() * size_of::<Span>()
    }
}
