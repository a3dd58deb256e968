//! The addresses of an entry's code.
//!
//! Range lists are decoded here because gimli ends two kinds too early: one that reaches the end of the bytes at hand,
//! and one of GCC's that starts with an empty range.

use super::fault::{Fault, Parsed};
use super::spans::Span;
use super::unit::{CodeAttributes, Operand, Unit};
use super::window::{DwarfBytes, SectionWindow, read_number};
use gimli::Reader;
use gimli::constants as dw;
use std::ops::Range;

/// How many empty ranges a list may start with.
const MAX_LEADING_EMPTY: usize = 8;

pub(super) struct RangeReader<'f> {
    pub addr: SectionWindow<'f>,
    pub ranges: SectionWindow<'f>,
    pub rnglists: SectionWindow<'f>,
    /// Linkers leave the debug info of dropped functions behind, at or near address 0. The real code starts here.
    pub code_start: u64,
}

/// The entry whose ranges are wanted.
pub(super) struct RangeOwner {
    /// The owner that its spans get.
    pub number: u32,
    /// Whether it is an inlined call in the function that starts at the unit's base address, and has the
    /// `DW_AT_entry_pc` that GCC gives each call with a list. From other producers, two zeros are an empty list.
    pub may_start_empty: bool,
}

impl RangeReader<'_> {
    /// `None` if the operand is no address.
    #[inline]
    pub fn address(&mut self, unit: &Unit, operand: Operand) -> Parsed<Option<u64>> {
        match operand {
            Operand::Direct(address) => Ok(Some(address)),
            Operand::Indexed(index) => indexed_address(&mut self.addr, unit, index).map(Some),
            Operand::Absent | Operand::Length(_) => Ok(None),
        }
    }

    /// Appends the entry's ranges to `spans`, in their stored order, without those that are empty or of dropped code.
    /// `list_bytes` is set to how much of a list it read, also of a damaged one.
    #[inline]
    pub fn read(
        &mut self,
        unit: &Unit,
        code: &CodeAttributes,
        owner: RangeOwner,
        spans: &mut Vec<Span>,
        list_bytes: &mut usize,
    ) -> Parsed<()> {
        let (bases, address_size) = (&unit.root.bases, unit.encoding.address_size);
        // Other linkers mark dropped code with the highest address or the one before it.
        let (live, before) = (self.code_start..highest_address(address_size) - 1, spans.len());
        let add = |spans: &mut Vec<Span>, range: Range<u64>| {
            if live.contains(&range.start) && !range.is_empty() {
                spans.push(Span::new(range, owner.number));
            }
        };
        let list = match code.ranges {
            Operand::Direct(offset) | Operand::Length(offset) => bases.ranges.saturating_add(offset),
            Operand::Indexed(index) => {
                let word = unit.encoding.format.word_size();
                bases.rnglists.saturating_add(self.rnglists.table_item(bases.rnglists, index, word)?)
            }
            Operand::Absent => {
                if let Some(low) = self.address(unit, code.low)? {
                    let length = if let Operand::Length(length) = code.high { length } else { 0 };
                    add(spans, low..self.address(unit, code.high)?.unwrap_or(low.wrapping_add(length)));
                }
                return Ok(());
            }
        };
        let section = if unit.encoding.version < 5 { &mut self.ranges } else { &mut self.rnglists };
        let read = section.parse(list, |start| {
            spans.truncate(before);
            let mut input = start;
            let read = match unit.encoding.version {
                ..5 => read_pairs(&mut input, unit, owner.may_start_empty, |range| add(spans, range)),
                _ => read_entries(&mut input, unit, &mut self.addr, |range| add(spans, range)),
            };
            *list_bytes = input.offset_from(start);
            read
        });
        read.inspect_err(|_| spans.truncate(before))
    }
}

#[inline]
fn highest_address(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(size))
}

#[inline]
fn indexed_address(table: &mut SectionWindow<'_>, unit: &Unit, index: u64) -> Parsed<u64> {
    table.table_item(unit.root.bases.addr, index, unit.encoding.address_size)
}

/// A list in `.debug_ranges`. Two zeros end it, but GCC also writes them for an empty range at the base address.
#[inline]
fn read_pairs(
    input: &mut DwarfBytes<'_>,
    unit: &Unit,
    may_start_empty: bool,
    mut add: impl FnMut(Range<u64>),
) -> Parsed<()> {
    let (mut base, size) = (unit.root.bases.address, unit.encoding.address_size);
    let mut empty_allowed = if may_start_empty { MAX_LEADING_EMPTY } else { 0 };
    loop {
        match (input.read_address(size)?, input.read_address(size)?) {
            (0, 0) if empty_allowed == 0 => return Ok(()),
            (0, 0) => empty_allowed -= 1,
            (start, end) => {
                empty_allowed = 0;
                if start == highest_address(size) {
                    base = end;
                } else {
                    add(base.saturating_add(start)..base.saturating_add(end));
                }
            }
        }
    }
}

/// A list in `.debug_rnglists`.
#[inline]
fn read_entries(
    input: &mut DwarfBytes<'_>,
    unit: &Unit,
    table: &mut SectionWindow<'_>,
    mut add: impl FnMut(Range<u64>),
) -> Parsed<()> {
    let (mut base, size) = (unit.root.bases.address, unit.encoding.address_size);
    let mut indexed = |input: &mut DwarfBytes<'_>| indexed_address(table, unit, read_number(input)?);
    let sized = |start: u64, len: u64| start..start.saturating_add(len);
    loop {
        match gimli::DwRle(input.read_u8()?) {
            dw::DW_RLE_end_of_list => return Ok(()),
            dw::DW_RLE_base_addressx => base = indexed(input)?,
            dw::DW_RLE_base_address => base = input.read_address(size)?,
            dw::DW_RLE_startx_endx => add(indexed(input)?..indexed(input)?),
            dw::DW_RLE_startx_length => add(sized(indexed(input)?, read_number(input)?)),
            dw::DW_RLE_start_end => add(input.read_address(size)?..input.read_address(size)?),
            dw::DW_RLE_start_length => add(sized(input.read_address(size)?, read_number(input)?)),
            dw::DW_RLE_offset_pair => {
                add(base.saturating_add(read_number(input)?)..base.saturating_add(read_number(input)?));
            }
            _ => return Err(Fault::Invalid("a range list has an unknown kind of entry")),
        }
    }
}
