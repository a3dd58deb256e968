//! Finds the record of a function.

use super::image::WordFormat;
use crate::symbolize::native::pages::PagedFile;
use std::ops::Range;

// Byte offsets in a function's record, `runtime._func`. Two arrays of 32-bit offsets follow it: tables, then data.
pub(super) const NAME: usize = 4;
pub(super) const FILE_VALUES: usize = 20;
pub(super) const LINE_VALUES: usize = 24;
pub(super) const PC_VALUES_COUNT: usize = 28;
pub(super) const UNIT: usize = 32;
pub(super) const START_LINE: usize = 36;
pub(super) const ID: usize = 40;
pub(super) const DATA_COUNT: usize = 43;
pub(super) const ARRAYS: usize = 44;

/// Where the tables are in the file.
pub(super) struct FunctionTable {
    pub words: WordFormat,
    /// The bytes of an instruction unit.
    pub instruction_unit: u8,
    pub names: Range<u64>,
    /// For each compilation unit, the offsets in `files` of its files.
    pub units: Range<u64>,
    pub files: Range<u64>,
    pub pc_values: Range<u64>,
    pub functions: Range<u64>,
    /// Sorted pairs of an offset in the code and an offset in `functions`. The last only marks the end.
    pub index: Range<u64>,
    /// `go:func.*`, which holds the inline trees.
    pub function_data: Range<u64>,
    /// The link-time address and the text offsets of each piece of code. An external linker may move them apart.
    pub text_sections: Vec<(u64, Range<u32>)>,
    pub wrapper_id: Option<u8>,
}

impl FunctionTable {
    /// The id of wrappers changes between versions. It is always the highest, and `runtime.deferreturn` has it.
    pub fn find_wrapper_id(&self, pages: &PagedFile) -> Option<u8> {
        let mut highest = None;
        for record in (0..self.len()).map_while(|number| self.record(pages, number)) {
            if Some(record[ID]) >= highest && record[ID] != 0 {
                highest = Some(record[ID]);
                if pages.within(&self.names, self.words.u32(record, NAME)?.into()).starts_with(b"runtime.deferreturn\0")
                {
                    break;
                }
            }
        }
        highest
    }

    fn len(&self) -> u64 {
        ((self.index.end - self.index.start) / 8).saturating_sub(1)
    }

    /// Where a function starts, from the start of the code.
    #[inline]
    pub fn entry(&self, pages: &PagedFile, number: u64) -> u32 {
        self.words.u32(pages.within(&self.index, 8 * number), 0).unwrap_or(u32::MAX)
    }

    /// A function's record, and some of what follows it.
    pub fn record<'a>(&self, pages: &'a PagedFile, number: u64) -> Option<&'a [u8]> {
        let offset = self.words.u32(pages.within(&self.index, 8 * number), 4)?;
        Some(pages.within(&self.functions, offset.into())).filter(|record| record.len() >= ARRAYS)
    }

    /// The function whose code or padding holds an offset from the start of the code. It is often the one after `last`.
    pub fn number_at(&self, pages: &PagedFile, offset: u32, last: u64) -> Option<u64> {
        let (mut low, mut high) = (0, self.len() + 1);
        if (self.entry(pages, last + 1)..self.entry(pages, last + 2)).contains(&offset) {
            (low, high) = (last + 2, last + 2);
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.entry(pages, middle) <= offset { (middle + 1, high) } else { (low, middle) };
        }
        low.checked_sub(1).filter(|&number| number < self.len())
    }
}
