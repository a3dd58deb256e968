//! A unit's line table, cut into pieces, of which only the wanted ones have their rows.
//!
//! The program is run once from its start. That notes, for each piece, its addresses, its instructions and the registers
//! that they start with. Any piece can then be run again by itself.

use super::fault::{Fault, Parsed};
use super::line_program::{LineEvent, LineProgram, LineRegisters, SourcePosition};
use super::paths::SourceFiles;
use super::reader::FileReader;
use super::spans::{self, Span};
use super::unit::Unit;
use super::window::{DwarfBytes, SectionWindow};
use gimli::{Endianity, Reader};
use std::ops::Range;

/// A sequence with more rows is cut.
const ROWS_PER_PIECE: usize = 256;

/// It holds up to the next row.
#[derive(Clone, Copy)]
struct PieceRow {
    /// From the piece's first address.
    offset: u32,
    position: SourcePosition,
}

/// A sequence, or a part of a long one.
struct LinePiece {
    /// In `.debug_line`.
    instructions: Range<u64>,
    registers: LineRegisters,
    /// Whether `registers` are its first row, as they are after a cut.
    starts_with_row: bool,
    /// Empty until it is wanted.
    rows: Box<[PieceRow]>,
}

impl LinePiece {
    fn new(offset: u64, registers: &LineRegisters, starts_with_row: bool) -> Self {
        Self { instructions: offset..offset, registers: *registers, starts_with_row, rows: Box::default() }
    }

    /// Of several rows for one address, the last counts.
    #[inline(always)]
    fn add_row(&self, registers: &LineRegisters, rows: &mut Vec<PieceRow>) {
        let offset = registers.address.wrapping_sub(self.registers.address).try_into().unwrap_or(u32::MAX);
        rows.truncate(rows.len() - usize::from(rows.last().is_some_and(|last| last.offset == offset)));
        rows.push(PieceRow { offset, position: registers.position });
    }
}

#[derive(Default)]
pub(super) struct LineTable {
    pub files: SourceFiles,
    program: LineProgram,
    /// Of two pieces for one address, the first counts.
    by_address: Vec<Span>,
    pieces: Vec<LinePiece>,
    row_bytes: usize,
}

impl LineTable {
    /// The pieces whose code `is_wanted` get their rows.
    pub fn read(reader: &mut FileReader<'_>, unit: &Unit, is_wanted: &dyn Fn(&Span) -> bool) -> Parsed<Self> {
        let Some(start) = unit.root.line_table else { return Ok(Self::default()) };
        let end = reader.line.end_of_unit(start)?;
        let bytes = reader.line.parse(start, header_without_program)?;
        let section = gimli::DebugLine::new(&bytes, reader.line.section.endian);
        let program = section.program(gimli::DebugLineOffset(0), unit.encoding.address_size, None, None)?;
        let (files, program) = (SourceFiles::new(program.header()), LineProgram::new(program.header()));
        let mut table = Self { files, program, ..Self::default() };
        table.cut(&mut reader.line, start + bytes.len() as u64..end, reader.ranges.code_start, is_wanted)?;
        Ok(table)
    }

    /// Runs the whole program. Code below `code_start` is what the linker dropped.
    fn cut(
        &mut self,
        section: &mut SectionWindow<'_>,
        instructions: Range<u64>,
        code_start: u64,
        is_wanted: &dyn Fn(&Span) -> bool,
    ) -> Parsed<()> {
        let mut piece = LinePiece::new(instructions.start, &LineRegisters::FIRST, false);
        let (mut rows, mut spans) = (Vec::<PieceRow>::new(), Vec::new());
        // A sequence counts only once it has ended.
        let (mut sequence_start, mut ended_pieces) = (0, 0);
        self.program.run(section, instructions, LineRegisters::FIRST, |event, registers, offset| {
            let address = registers.address;
            let end = match event {
                LineEvent::Row if sequence_start < code_start => return,
                LineEvent::Row => {
                    piece.add_row(registers, &mut rows);
                    if rows.len() <= ROWS_PER_PIECE {
                        return;
                    }
                    address
                }
                LineEvent::Jump { from } => {
                    // A linker that drops a function in the middle of a sequence moves it far away.
                    let is_near = address >= from && address.wrapping_sub(sequence_start) <= u32::MAX.into();
                    if is_near && !rows.is_empty() && sequence_start >= code_start {
                        return;
                    }
                    from.wrapping_add(1)
                }
                LineEvent::End { address } => address,
            };
            let is_cut = matches!(event, LineEvent::Row);
            let mut done = std::mem::replace(&mut piece, LinePiece::new(offset, registers, is_cut));
            if sequence_start >= code_start && done.registers.address < end && !rows.is_empty() {
                let code = Span::new(done.registers.address..end, self.pieces.len() as u32);
                done.instructions.end = offset;
                done.rows = if is_wanted(&code) { rows[..].into() } else { Box::default() };
                self.row_bytes += size_of_val(&*done.rows);
                self.pieces.push(done);
                spans.push(code);
            }
            rows.clear();
            match is_cut {
                true => piece.add_row(registers, &mut rows),
                false => (sequence_start, ended_pieces) = (address, spans.len()),
            }
        })?;
        spans::flatten(&mut spans[..ended_pieces], 0, &mut self.by_address);
        self.by_address.shrink_to_fit();
        self.pieces.shrink_to_fit();
        Ok(())
    }

    /// Gives their rows to the pieces whose code `is_wanted`, in the order of the section.
    pub fn decode_all(&mut self, section: &mut SectionWindow<'_>, is_wanted: &dyn Fn(&Span) -> bool) -> Parsed<()> {
        let lacking = self.by_address.iter().filter(|span| self.pieces[span.owner as usize].rows.is_empty());
        let mut numbers: Vec<u32> = lacking.filter(|span| is_wanted(span)).map(|span| span.owner).collect();
        numbers.sort_unstable();
        numbers.into_iter().try_for_each(|number| self.decoded(number, section).map(drop))
    }

    /// Forgets the pieces that have no rows.
    pub fn drop_undecoded(&mut self) {
        spans::retain_owners(&mut self.by_address, &mut self.pieces, |piece| !piece.rows.is_empty());
    }

    fn decoded(&mut self, number: u32, section: &mut SectionWindow<'_>) -> Parsed<&LinePiece> {
        let piece = &mut self.pieces[number as usize];
        if piece.rows.is_empty() {
            let mut rows = Vec::with_capacity(ROWS_PER_PIECE + 1);
            if piece.starts_with_row {
                piece.add_row(&piece.registers, &mut rows);
            }
            self.program.run(section, piece.instructions.clone(), piece.registers, |event, registers, _| {
                if let LineEvent::Row = event {
                    piece.add_row(registers, &mut rows);
                }
            })?;
            piece.rows = rows[..].into();
            self.row_bytes += size_of_val(&*piece.rows);
        }
        Ok(piece)
    }

    pub fn position(&mut self, address: u64, section: &mut SectionWindow<'_>) -> Parsed<SourcePosition> {
        let Some(span) = spans::find(&self.by_address, address) else { return Ok(SourcePosition::UNKNOWN) };
        let LinePiece { registers, rows, .. } = self.decoded(span.owner, section)?;
        let row = rows[..rows.partition_point(|row| u64::from(row.offset) <= address - registers.address)].last();
        let position = row.map_or(SourcePosition::UNKNOWN, |row| row.position);
        Ok(SourcePosition { column: if position.line == 0 { 0 } else { position.column }, ..position })
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.by_address) + size_of_val(&*self.pieces) + self.row_bytes + self.files.memory()
    }
}

/// gimli parses a header only together with its whole program. This copies the header, with a length that ends there.
fn header_without_program(table: DwarfBytes<'_>) -> Parsed<Vec<u8>> {
    let mut input = table;
    let (table_len, format) = input.read_initial_length()?;
    let length_end = input.offset_from(table);
    if input.read_u16()? >= 5 {
        // The sizes of an address and of a segment selector.
        input.skip(2)?;
    }
    let rest = input.read_length(format)?;
    input.skip(rest)?;
    let mut header = table.slice()[..input.offset_from(table)].to_vec();
    let (len, width) = (header.len() - length_end, usize::from(format.word_size()));
    if len > table_len {
        return Err(Fault::Invalid("its line table is shorter than its header"));
    }
    let field = &mut header[length_end - width..length_end];
    field.copy_from_slice(&(len as u64).to_le_bytes()[..width]);
    if table.endian().is_big_endian() {
        field.reverse();
    }
    Ok(header)
}
