//! Which unit holds which address.

use super::super::table::Point;
use super::cursor::Fault;
use super::sections::Sections;
use super::unit::{Tables, Unit};
use gimli::SectionId;
use std::ops::Range;

/// How many of the units that claim an address are asked. Each user of an inline function may claim its one copy.
pub(super) const CLAIMS: usize = 2;
const NO_UNIT: u64 = u64::MAX;

/// It starts from `.debug_aranges`, which spares reading the units. That may be absent, or list only some compilers'.
#[derive(Default)]
pub(super) struct Index {
    ranges: Vec<(Range<u64>, u64)>,
    /// The offsets of the units in `.debug_aranges`, sorted.
    listed: Vec<u64>,
}

impl Index {
    /// Ranges below `code_start` are of code that the linker dropped. Damage only ends the list early.
    pub fn of_listed_units(sections: &Sections, code_start: u64) -> Self {
        let mut index = Self::default();
        let mut headers = gimli::DebugAranges::from(sections.get(SectionId::DebugAranges)).headers();
        while let Ok(Some(header)) = headers.next() {
            let (unit, mut entries) = (header.debug_info_offset().0 as u64, header.entries());
            while let Ok(Some(entry)) = entries.next() {
                index.add(entry.range().begin..entry.range().end, unit, code_start);
            }
            index.listed.push(unit);
        }
        index.listed.sort_unstable();
        index
    }

    /// Reads the root of each unit that `listed` lacks. Also returns the first that could not be read.
    pub fn of_other_units(sections: &Sections, listed: &Self, code_start: u64) -> (Self, Option<(u64, Fault)>) {
        let (mut index, mut first_fault, mut tables, data) =
            (Self::default(), None, Tables::default(), sections.data());
        for start in data.unit_starts().into_iter().filter(|start| listed.listed.binary_search(start).is_err()) {
            let unit = Unit::parse(data, start, &mut tables, None);
            match unit.and_then(|unit| unit.ranges(&unit.code, |range| index.add(range, start, code_start))) {
                Ok(()) => {}
                Err(Fault::NotCovered) => index.add(code_start..u64::MAX, start, code_start),
                Err(fault) => _ = first_fault.get_or_insert((start, fault)),
            }
        }
        (index, first_fault)
    }

    fn add(&mut self, range: Range<u64>, unit: u64, code_start: u64) {
        if range.start >= code_start && !range.is_empty() {
            self.ranges.push((range, unit));
        }
    }

    /// For each point, the first units that claim it.
    pub fn claims(&self, points: &[Point]) -> Vec<[u64; CLAIMS]> {
        let mut claims = vec![[NO_UNIT; CLAIMS]; points.len()];
        for (range, unit) in &self.ranges {
            let first = points.partition_point(|point| point.address < range.start);
            for (_, claim) in points[first..].iter().zip(&mut claims[first..]).take_while(|x| x.0.address < range.end) {
                if *unit < claim[CLAIMS - 1] && !claim.contains(unit) {
                    claim[CLAIMS - 1] = *unit;
                    claim.sort_unstable();
                }
            }
        }
        claims
    }

    /// An offset at or past the end of a unit.
    pub fn bound(&self, unit: u64) -> u64 {
        self.listed.get(self.listed.partition_point(|&start| start <= unit)).copied().unwrap_or(u64::MAX)
    }

    pub fn memory(&self) -> usize {
        self.ranges.capacity() * size_of::<(Range<u64>, u64)>() + self.listed.capacity() * size_of::<u64>()
    }
}

/// A unit's offset, and the points to look for in it, sorted.
pub(super) type Job = (u64, Vec<Point>);

/// Groups points by their units, in the units' order.
pub(super) fn jobs(claimed: impl Iterator<Item = (u64, Point)>) -> Vec<Job> {
    let mut claimed: Vec<_> = claimed.filter(|&(unit, _)| unit != NO_UNIT).collect();
    claimed.sort_by_key(|&(unit, _)| unit);
    claimed.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|x| x.1).collect())).collect()
}
