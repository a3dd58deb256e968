//! A function's PC-value tables: the file, line or inlined call at each offset from its entry.

use crate::symbolize::native::pages::PagedFile;
use std::ops::Range;

/// The most that two varints take.
const MAX_PAIR_BYTES: usize = 10;

/// One table, decoded only as far as it has been asked. Its memory is reused from function to function.
///
/// The encoding is pairs of varints: a zigzag change of the value, which starts at -1, and the number of instruction
/// units for which the value holds. A change of 0 after the first pair ends it.
pub(super) struct PcValues<'a> {
    pages: &'a PagedFile,
    /// Where all such tables are in the file.
    tables: &'a Range<u64>,
    /// The bytes of an instruction unit.
    instruction_unit: u32,
    /// The next bytes, and the offset in `tables` of their end. That is 0 once the table has ended.
    undecoded: (&'a [u8], u64),
    /// The offset at which each value stops holding.
    rows: Vec<(u32, i32)>,
}

impl<'a> PcValues<'a> {
    pub fn new(pages: &'a PagedFile, tables: &'a Range<u64>, instruction_unit: u8) -> Self {
        Self { pages, tables, instruction_unit: instruction_unit.into(), undecoded: (&[], 0), rows: Vec::new() }
    }

    /// Starts on the table at `offset`. Offset 0 means that there is no table.
    pub fn start_at(&mut self, offset: u32) {
        self.undecoded = if offset == 0 { (&[], 0) } else { self.bytes_from(offset.into()) };
        self.rows.clear();
    }

    fn bytes_from(&self, offset: u64) -> (&'a [u8], u64) {
        let bytes = self.pages.within(self.tables, offset);
        (bytes, offset + bytes.len() as u64)
    }

    /// Whether the table has been decoded to its end, and that is at or before `pc`.
    pub fn ends_before(&self, pc: u32) -> bool {
        self.undecoded.1 == 0 && self.rows.last().is_some_and(|&(end, _)| end <= pc)
    }

    /// `None` past the function's last instruction.
    #[inline]
    pub fn at(&mut self, pc: u32) -> Option<i32> {
        match self.rows[..] {
            [.., (start, _), (end, value)] if (start..end).contains(&pc) => Some(value),
            [.., (end, _)] if pc < end => Some(self.rows[self.rows.partition_point(|row| row.0 <= pc)].1),
            _ => self.decode_up_to(pc),
        }
    }

    fn decode_up_to(&mut self, pc: u32) -> Option<i32> {
        let (mut end, mut value) = self.rows.last().copied().unwrap_or((0, -1));
        let (mut rest, mut rest_end) = std::mem::take(&mut self.undecoded);
        while end <= pc {
            if rest.len() < MAX_PAIR_BYTES && rest_end != 0 {
                (rest, rest_end) = self.bytes_from(rest_end - rest.len() as u64);
            }
            let change = varint(&mut rest).filter(|&change| change != 0 || self.rows.is_empty())?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.checked_add(varint(&mut rest)?.checked_mul(self.instruction_unit)?)?;
            self.rows.push((end, value));
        }
        self.undecoded = (rest, rest_end);
        Some(value)
    }
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
