//! A unit's line program, run once by gimli, and kept as rows that can be searched.

use super::fault::Parsed;
use super::reader::FileReader;
use super::spans::{self, Span};
use super::unit::{Text, Unit};
use super::window::Bytes;
use gimli::{ColumnType, Reader};

/// A place in the source. `file` is a number in the unit's line table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const UNKNOWN: Self = Self { file: u32::MAX, line: 0, column: 0 };
}

/// It holds up to the next row.
#[derive(Clone, Copy)]
struct LineRow {
    /// From the start of the sequence.
    offset: u32,
    position: Position,
}

struct Sequence {
    start: u64,
    rows: Box<[LineRow]>,
}

struct SourceFile {
    name: Text,
    folder: u64,
}

#[derive(Default)]
pub(super) struct LineTable {
    /// Of two sequences for one address, the first counts.
    by_address: Vec<Span>,
    sequences: Vec<Sequence>,
    /// By their numbers in the table. Before DWARF 5, there is none with number 0.
    folders: Vec<Text>,
    files: Vec<Option<SourceFile>>,
    /// About how many bytes it holds.
    pub memory: usize,
}

impl LineTable {
    pub fn read(reader: &mut FileReader<'_>, unit: &Unit) -> Parsed<Self> {
        let Some(start) = unit.root.line_table else { return Ok(Self::default()) };
        let (len, format) = reader.line.parse(start, |mut bytes| Ok(bytes.read_initial_length()?))?;
        let end = (start + u64::from(format.initial_length_size())).saturating_add(len as u64);
        let section = gimli::DebugLine::from(reader.line.read(start..end)?);
        let mut program = section.program(gimli::DebugLineOffset(0), unit.encoding.address_size, None, None)?.rows();

        let (mut table, mut spans, mut rows) = (Self::default(), Vec::new(), Vec::<LineRow>::new());
        let mut first = None;
        while let Some((_, row)) = program.next_row()? {
            let start = *first.get_or_insert(row.address());
            if row.end_sequence() {
                if start >= reader.ranges.code_start && start < row.address() {
                    spans.push(Span::new(start..row.address(), table.sequences.len() as u32));
                    table.sequences.push(Sequence { start, rows: rows[..].into() });
                }
                first = None;
                rows.clear();
                continue;
            }
            let Ok(offset) = u32::try_from(row.address().wrapping_sub(start)) else { continue };
            let line = row.line().map_or(0, |line| line.get() as u32);
            let column = match row.column() {
                ColumnType::Column(column) if line != 0 => column.get() as u32,
                _ => 0,
            };
            let new = LineRow { offset, position: Position { file: row.file_index() as u32, line, column } };
            match rows.last_mut() {
                Some(last) if last.offset == offset => *last = new,
                Some(last) if last.position == new.position => {}
                _ => rows.push(new),
            }
        }
        spans::flatten(&mut spans, 0, &mut table.by_address);
        table.take_files(program.header());
        table.memory = table.measure();
        Ok(table)
    }

    fn take_files(&mut self, header: &gimli::LineProgramHeader<Bytes<'_>>) {
        let text = |value| Text::of(value, false);
        let folders = 0..=header.include_directories().len() as u64;
        self.folders = folders.map(|number| header.directory(number).map(text).unwrap_or_default()).collect();
        let files = (0..=header.file_names().len() as u64).map(|number| header.file(number));
        let source =
            |file: &gimli::FileEntry<_>| SourceFile { name: text(file.path_name()), folder: file.directory_index() };
        self.files = files.map(|file| file.map(source)).collect();
    }

    fn measure(&self) -> usize {
        /// What an allocator adds to each small block.
        const BLOCK: usize = 16;
        let texts = self.folders.iter().chain(self.files.iter().flatten().map(|file| &file.name));
        self.by_address.capacity() * size_of::<Span>()
            + self.sequences.capacity() * size_of::<Sequence>()
            + self.sequences.iter().map(|sequence| BLOCK + size_of_val(&*sequence.rows)).sum::<usize>()
            + texts.map(|text| BLOCK + size_of::<SourceFile>() + text.memory()).sum::<usize>()
    }

    pub fn position(&self, address: u64) -> Position {
        let row = spans::find(&self.by_address, address).and_then(|span| {
            let Sequence { start, rows } = &self.sequences[span.owner as usize];
            rows[..rows.partition_point(|row| u64::from(row.offset) <= address - start)].last()
        });
        row.map_or(Position::UNKNOWN, |row| row.position)
    }

    /// Each file's number is below this.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Empty if there is no such file.
    pub fn path(&self, reader: &mut FileReader<'_>, unit: &Unit, file: u32) -> Parsed<Vec<u8>> {
        let Some(Some(file)) = self.files.get(file as usize) else { return Ok(Vec::new()) };
        let mut path = reader.text(unit, &unit.root.folder)?;
        // Folder 0 is the unit's own.
        if let Some(folder) = self.folders.get(file.folder as usize).filter(|_| file.folder != 0 || path.is_empty()) {
            join(&mut path, &reader.text(unit, folder)?);
        }
        join(&mut path, &reader.text(unit, &file.name)?);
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
