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
/// How many units' abbreviations are held at a time while their roots are read.
const UNITS_HELD: usize = 64;

#[derive(Default)]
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
        let mut section = SectionWindow::new(reader.file.section(SectionId::DebugAranges));
        let bytes = section.read(0..section.section.size).unwrap_or_default();
        let (mut headers, mut units, mut spans) = (gimli::DebugAranges::from(bytes).headers(), Vec::new(), Vec::new());
        while let Ok(Some(header)) = headers.next() {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                if entry.address() >= reader.ranges.code_start && entry.length() > 0 {
                    spans.push(Span::new(entry.range().begin..entry.range().end, units.len() as u32));
                }
            }
            units.push(header.debug_info_offset().0 as u64);
        }
        Self::new(units, spans)
    }

    /// From the root of each unit that `listed` lacks. Also returns the first unit that could not be read.
    pub fn of_other_units(reader: &mut FileReader<'_>, listed: &Self) -> (Self, Option<(u64, Fault)>) {
        let listed: foldhash::HashSet<u64> = listed.units.iter().copied().collect();
        let (mut units, mut spans, mut failure) = (Vec::new(), Vec::new(), None);
        let (mut start, mut list_bytes) = (0, 0);
        while start < reader.info.section.size && list_bytes <= MAX_LIST_BYTES {
            let mut fault = FirstFault::default();
            let end = fault.ok(reader.bounds_around(start)).map_or(u64::MAX, |(_, end)| end);
            if fault.0.is_none() && !listed.contains(&start) {
                list_bytes += fault.ok(root_ranges(reader, start, units.len() as u32, &mut spans)).unwrap_or(0);
                units.push(start);
                if units.len().is_multiple_of(UNITS_HELD) {
                    reader.file.forget_unused();
                }
            }
            if list_bytes > MAX_LIST_BYTES {
                fault.0 = Some(Fault::Invalid("the units' range lists are larger than 256 MiB"));
            }
            failure = failure.or(fault.0.map(|fault| (start, fault)));
            start = end;
        }
        (Self::new(units, spans), failure)
    }

    fn new(units: Vec<u64>, mut spans: Vec<Span>) -> Self {
        let claims = std::array::from_fn(|skipped| {
            let mut flat = Vec::new();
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

fn root_ranges(reader: &mut FileReader<'_>, start: u64, number: u32, spans: &mut Vec<Span>) -> Parsed<usize> {
    let unit = reader.parse_unit(start)?;
    reader.ranges.read(&unit, &unit.root.code, RangeOwner { number, may_start_empty: false }, spans)
}
