//! The line table of a procedure's own code. In inlined code, it has the line of the outermost call.

use crate::util::fields::Fields;

const HAS_COLUMNS: u16 = 1;
/// The higher bits of a line number are flags.
pub(super) const LINE_MASK: u32 = 0xff_ffff;
/// These are no lines. They only tell a debugger whether to step into code that has no source.
const STEPPING_HINTS: [u32; 2] = [0xfe_efee, 0xf0_0f00];

/// A place in the source.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SourceLine {
    /// An offset in the module's list of files.
    pub file: u32,
    pub line: u32,
    pub column: u16,
}

impl SourceLine {
    pub const UNKNOWN: Self = Self { file: u32::MAX, line: 0, column: 0 };

    #[inline]
    pub fn new(file: u32, line: u32, column: u16) -> Self {
        Self { file, line: if STEPPING_HINTS.contains(&line) { 0 } else { line }, column }
    }
}

/// Rows by their offset from the table's start.
#[derive(Default)]
pub(super) struct ProcedureLines(Vec<(u32, SourceLine)>);

impl ProcedureLines {
    /// Replaces the rows. A damaged table leaves none.
    pub fn read(&mut self, subsection: &[u8]) -> Option<()> {
        let mut rows = std::mem::take(&mut self.0);
        rows.clear();
        // After a header come blocks. Each has a file, a count, its own length, its rows, and then their columns.
        let (has_columns, mut blocks) = (subsection.u16_at(6)? & HAS_COLUMNS != 0, subsection.get(12..)?);
        while !blocks.is_empty() {
            let block;
            (block, blocks) = blocks.split_at_checked(blocks.u32_at(8)? as usize)?;
            let (file, count) = (block.u32_at(0)?, block.u32_at(4)? as usize);
            let (lines, columns) = block.get(12..)?.split_at_checked(count.checked_mul(8)?)?;
            for (index, (offset, line)) in super::msf::pairs(lines).enumerate() {
                let column = if has_columns { columns.u16_at(index * 4)? } else { 0 };
                rows.push((offset, SourceLine::new(file, line & LINE_MASK, column)));
            }
        }
        // Each file has a block of its own.
        rows.sort_by_key(|row| row.0);
        self.0 = rows;
        Some(())
    }

    /// The row in force at `offset`.
    pub fn at(&self, offset: u32) -> Option<SourceLine> {
        self.0[..self.0.partition_point(|row| row.0 <= offset)].last().map(|row| row.1)
    }

    /// The first row at or after `offset`. At a function's entry, that is its opening line, even if the first
    /// statement starts there too.
    pub fn first_from(&self, offset: u32) -> Option<SourceLine> {
        self.0.get(self.0.partition_point(|row| row.0 < offset)).map(|row| row.1)
    }
}
