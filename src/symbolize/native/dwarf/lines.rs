//! A unit's line program, run once, and kept as rows that can be searched.

use super::fault::Parsed;
use super::reader::FileReader;
use super::spans::{self, Span};
use super::unit::{Text, Unit};
use super::window::DwarfBytes;
use gimli::{AttributeValue, LineInstruction, Reader};
use std::ops::Range;

/// A place in the source. `file` is a number in the unit's line table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SourcePosition {
    pub line: u32,
    pub file: u16,
    pub column: u16,
}

impl SourcePosition {
    pub const UNKNOWN: Self = Self { file: u16::MAX, line: 0, column: 0 };
    /// What a line sequence starts with.
    const FIRST: Self = Self { file: 1, line: 1, column: 0 };

    /// A unit's files from number 65,535 on are unknown, and columns end there, as LLVM's do.
    #[inline]
    pub fn narrow(number: u64) -> u16 {
        number.try_into().unwrap_or(u16::MAX)
    }
}

/// It holds up to the next row.
#[derive(Clone, Copy)]
struct SequenceRow {
    /// From the start of the sequence.
    offset: u32,
    position: SourcePosition,
}

struct Sequence {
    start: u64,
    rows: Box<[SequenceRow]>,
}

enum PathPart {
    /// In [`LineTable::text`].
    Own(Range<usize>),
    Elsewhere(Text),
}

struct SourceFile {
    name: PathPart,
    folder: u64,
}

#[derive(Default)]
pub(super) struct LineTable {
    /// Of two sequences for one address, the first counts.
    by_address: Vec<Span>,
    sequences: Vec<Sequence>,
    /// By their numbers in the table. Before DWARF 5, there is none with number 0.
    folders: Vec<PathPart>,
    files: Vec<Option<SourceFile>>,
    text: Vec<u8>,
    /// About how many bytes it holds.
    pub memory: usize,
}

impl LineTable {
    pub fn read(reader: &mut FileReader<'_>, unit: &Unit) -> Parsed<Self> {
        let Some(start) = unit.root.line_table else { return Ok(Self::default()) };
        let (len, format) = reader.line.parse(start, |mut bytes| Ok(bytes.read_initial_length()?))?;
        let end = (start + u64::from(format.initial_length_size())).saturating_add(len as u64);
        let section = gimli::DebugLine::from(reader.line.read(start..end)?);
        let program = section.program(gimli::DebugLineOffset(0), unit.encoding.address_size, None, None)?;
        let mut table = Self::default();
        table.take_files(program.header());
        table.run(program.header(), reader.ranges.code_start)?;
        table.memory = table.measure();
        Ok(table)
    }

    /// Carries out gimli's instructions. Its own rows have registers that no profile shows, and take a division each.
    fn run(&mut self, header: &gimli::LineProgramHeader<DwarfBytes<'_>>, code_start: u64) -> Parsed<()> {
        let (line_range, step) = (header.line_range().max(1), u64::from(header.minimum_instruction_length()));
        // What each special opcode adds to the operations and to the line.
        let special: [(u8, i16); 256] = std::array::from_fn(|opcode| {
            let number = (opcode as u8).wrapping_sub(header.opcode_base());
            (number / line_range, i16::from(header.line_base()) + i16::from(number % line_range))
        });
        let (mut instructions, mut spans, mut rows) = (header.instructions(), Vec::new(), Vec::<SequenceRow>::new());
        // An instruction of a VLIW processor has several operations, and `operation` counts those after `address`.
        let (operations, mut operation) = (u64::from(header.maximum_operations_per_instruction()), 0u64);
        let (mut start, mut address, mut position) = (0u64, 0u64, SourcePosition::FIRST);
        while let Some(instruction) = instructions.next_instruction(header)? {
            let (mut advance, mut is_row) = (0, false);
            match instruction {
                LineInstruction::Special(opcode) => {
                    let (operations, lines) = special[usize::from(opcode)];
                    position.line = position.line.wrapping_add_signed(lines.into());
                    (advance, is_row) = (operations.into(), true);
                }
                LineInstruction::Copy => is_row = true,
                LineInstruction::AdvancePc(operations) => advance = operations,
                LineInstruction::ConstAddPc => advance = special[255].0.into(),
                LineInstruction::FixedAddPc(bytes) => (address, operation) = (address.wrapping_add(bytes.into()), 0),
                LineInstruction::AdvanceLine(lines) => position.line = position.line.wrapping_add(lines as u32),
                LineInstruction::SetFile(file) => position.file = SourcePosition::narrow(file),
                LineInstruction::SetColumn(column) => position.column = SourcePosition::narrow(column),
                LineInstruction::SetAddress(to) => {
                    // A linker that drops a function in the middle of a sequence moves it far away.
                    if rows.is_empty() || to < address || start < code_start || to.wrapping_sub(start) > u32::MAX.into()
                    {
                        self.end_sequence(start..address.wrapping_add(1), code_start, &mut rows, &mut spans);
                        start = to;
                    }
                    (address, operation) = (to, 0);
                }
                LineInstruction::EndSequence => {
                    self.end_sequence(start..address, code_start, &mut rows, &mut spans);
                    (start, address, operation, position) = (0, 0, 0, SourcePosition::FIRST);
                }
                _ => {}
            }
            if operations > 1 {
                let all = operation.wrapping_add(advance);
                (advance, operation) = (all / operations, all % operations);
            }
            address = address.wrapping_add(advance.wrapping_mul(step));
            if is_row {
                let offset = address.wrapping_sub(start).try_into().unwrap_or(u32::MAX);
                // Of several rows for one address, the last counts.
                rows.truncate(rows.len() - usize::from(rows.last().is_some_and(|last| last.offset == offset)));
                rows.push(SequenceRow { offset, position });
            }
        }
        spans::flatten(&mut spans, 0, &mut self.by_address);
        Ok(())
    }

    /// Takes the `rows`. Code below `code_start` is what the linker dropped.
    #[inline(never)]
    fn end_sequence(&mut self, code: Range<u64>, code_start: u64, rows: &mut Vec<SequenceRow>, spans: &mut Vec<Span>) {
        if code.start >= code_start && !code.is_empty() && !rows.is_empty() {
            spans.push(Span::new(code.clone(), self.sequences.len() as u32));
            self.sequences.push(Sequence { start: code.start, rows: rows[..].into() });
        }
        rows.clear();
    }

    fn take_files(&mut self, header: &gimli::LineProgramHeader<DwarfBytes<'_>>) {
        let mut part = |value: Option<AttributeValue<DwarfBytes<'_>>>| match value {
            Some(AttributeValue::String(text)) => {
                self.text.extend_from_slice(&text);
                PathPart::Own(self.text.len() - text.len()..self.text.len())
            }
            _ => PathPart::Elsewhere(value.map(|value| Text::of(value, false)).unwrap_or_default()),
        };
        let folders = 0..=header.include_directories().len() as u64;
        self.folders = folders.map(|number| part(header.directory(number))).collect();
        let files = (0..=header.file_names().len() as u64).take(u16::MAX.into()).map(|number| {
            header
                .file(number)
                .map(|file| SourceFile { name: part(Some(file.path_name())), folder: file.directory_index() })
        });
        self.files = files.collect();
    }

    fn measure(&self) -> usize {
        /// What an allocator adds to each small block.
        const BLOCK: usize = 16;
        self.by_address.capacity() * size_of::<Span>()
            + self.sequences.capacity() * size_of::<Sequence>()
            + self.sequences.iter().map(|sequence| BLOCK + size_of_val(&*sequence.rows)).sum::<usize>()
            + (self.folders.capacity() + self.files.capacity()) * size_of::<SourceFile>()
            + self.text.capacity()
    }

    pub fn position(&self, address: u64) -> SourcePosition {
        let row = spans::find(&self.by_address, address).and_then(|span| {
            let Sequence { start, rows } = &self.sequences[span.owner as usize];
            rows[..rows.partition_point(|row| u64::from(row.offset) <= address - start)].last()
        });
        let position = row.map_or(SourcePosition::UNKNOWN, |row| row.position);
        SourcePosition { column: if position.line == 0 { 0 } else { position.column }, ..position }
    }

    /// Each file's number is below this.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Empty if there is no such file.
    pub fn path(&self, reader: &mut FileReader<'_>, unit: &Unit, file: u16) -> Parsed<Vec<u8>> {
        let Some(Some(file)) = self.files.get(file as usize) else { return Ok(Vec::new()) };
        let mut path = reader.text(unit, &unit.root.folder)?;
        let mut add = |path: &mut Vec<u8>, part: &PathPart| match part {
            PathPart::Own(range) => {
                join(path, &self.text[range.clone()]);
                Ok(())
            }
            PathPart::Elsewhere(text) => reader.text(unit, text).map(|text| join(path, &text)),
        };
        // Folder 0 is the unit's own.
        if let Some(folder) = self.folders.get(file.folder as usize).filter(|_| file.folder != 0 || path.is_empty()) {
            add(&mut path, folder)?;
        }
        add(&mut path, &file.name)?;
        if unit.root.language == Some(gimli::DW_LANG_Go) && path.starts_with(b"./") {
            // Go gives every unit the folder `.`, and its runtime shows the paths without it.
            path.drain(..2);
        }
        Ok(path)
    }
}

/// Joins paths of the compiler's host, which may be Windows or not, whatever ours is.
pub(super) fn join(path: &mut Vec<u8>, part: &[u8]) {
    if matches!(part, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
        path.clear();
    }
    match path[..] {
        [] | [.., b'/' | b'\\'] => {}
        [b'\\', ..] | [_, b':', b'\\', ..] => path.push(b'\\'),
        _ => path.push(b'/'),
    }
    path.extend_from_slice(part);
}
