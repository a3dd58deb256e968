//! The stream of one module of a PDB: its procedures with their inline sites, and its line tables.

use super::Choices;
use super::msf::{put, words};
use crate::code::{FunctionCode, Position};
use crate::program::{FILES, FUNCTIONS};
use std::ops::Range;

pub const TEXT_SECTION: usize = 2;

const S_END: usize = 0x0006;
const S_BLOCK32: usize = 0x1103;
const S_LPROC32: usize = 0x110f;
const S_GPROC32: usize = 0x1110;
const S_SEPCODE: usize = 0x1132;
const S_LOCAL: usize = 0x113e;
const S_INLINESITE: usize = 0x114d;
const S_INLINESITE_END: usize = 0x114e;
const S_INLINESITE2: usize = 0x115d;

const LINES: usize = 0xf2;
const FILE_CHECKSUMS: usize = 0xf4;
const INLINEE_LINES: usize = 0xf6;
const IMPORTS: usize = 0xf7;
const EXPORTS: usize = 0xf8;
/// An entry among the checksums, with an MD5 sum.
const FILE_ENTRY_LEN: usize = 24;
const IS_STATEMENT: usize = 1 << 31;
const PRIVATE_ID: usize = 1 << 31;

/// The opcodes of binary annotations, under Microsoft's names.
#[derive(Clone, Copy)]
enum Annotation {
    CodeOffset = 1,
    ChangeCodeOffsetBase,
    ChangeCodeOffset,
    ChangeCodeLength,
    ChangeFile,
    ChangeLineOffset,
    ChangeLineEndDelta,
    ChangeRangeKind,
    ChangeColumnStart,
    ChangeColumnEndDelta,
    ChangeCodeOffsetAndLineOffset,
    ChangeCodeLengthAndCodeOffset,
    ChangeColumnEnd,
}

/// What the modules refer to in other streams.
pub struct SharedTables {
    /// One for each of [`FUNCTIONS`].
    pub function_ids: Vec<usize>,
    /// Offsets among the PDB's strings.
    pub paths: [usize; FILES.len()],
    pub exporter_name: usize,
}

pub fn halves(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u16).to_le_bytes()).collect()
}

/// A symbol or a type.
pub fn record(kind: usize, body: &[u8]) -> Vec<u8> {
    let len = body.len().next_multiple_of(4);
    [&halves(&[2 + len, kind]), body, &[0; 3][..len - body.len()]].concat()
}

pub struct ModuleWriter<'a> {
    unit: usize,
    shared: &'a SharedTables,
    choices: &'a mut Choices,
    /// For each of [`FUNCTIONS`], the id that this module uses: the PDB's, or that of an import.
    ids: Vec<usize>,
    symbols: Vec<u8>,
    /// The offsets of the records that have not been ended yet.
    open: Vec<usize>,
    subsections: Vec<(usize, Vec<u8>)>,
}

impl<'a> ModuleWriter<'a> {
    pub fn new(unit: usize, shared: &'a SharedTables, choices: &'a mut Choices) -> Self {
        // Imports are from the second of two lists.
        let id = |(function, &id)| if choices.one_in(4) { PRIVATE_ID | 1 << 20 | function } else { id };
        let ids = shared.function_ids.iter().enumerate().map(id).collect();
        Self { unit, shared, choices, ids, symbols: words(&[4]), open: Vec::new(), subsections: Vec::new() }
    }

    /// Each module has its own order of the files.
    fn file_offset(&self, file: usize) -> usize {
        (file + self.unit) % FILES.len() * FILE_ENTRY_LEN
    }

    /// Starts a record that has others inside it. Its first fields are the offsets of its parent and its end.
    fn open(&mut self, kind: usize, fields: &[u8]) {
        let links = words(&[self.open.last().copied().unwrap_or(0), 0]);
        self.open.push(self.symbols.len());
        self.symbols.extend(record(kind, &[&links, fields].concat()));
    }

    fn close(&mut self, kind: usize) {
        let end = self.symbols.len();
        put(&mut self.symbols, self.open.pop().unwrap() + 8, &[end]);
        self.symbols.extend(record(kind, &[]));
    }

    pub fn add(&mut self, function: &FunctionCode, filler: usize) {
        let [(start, len), (cold_start, cold_len)] =
            [&function.hot, &function.cold].map(|part| (part.start as usize, (part.end - part.start) as usize));
        let name = FUNCTIONS[function.scopes[0].function].qualified_name();
        let fields = [&words(&[0, len, 0, 0, 0, start])[..], &halves(&[TEXT_SECTION]), &[0], name.as_bytes(), &[0]];
        let kind = if self.choices.one_in(2) { S_LPROC32 } else { S_GPROC32 };
        self.open(kind, &fields.concat());
        for name in vec![b'v'; filler].chunks(2000) {
            self.symbols.extend(record(S_LOCAL, &[&[0; 6], name, &[0]].concat()));
        }
        self.add_sites(function, 0);
        self.close(S_END);
        if cold_len > 0 {
            self.open(S_SEPCODE, &[words(&[cold_len, 0, cold_start, start]), halves(&[TEXT_SECTION; 2])].concat());
            self.close(S_END);
        }
        function.parts().for_each(|part| self.add_lines(function, part));
    }

    fn add_sites(&mut self, function: &FunctionCode, scope: usize) {
        let mut callees: Vec<usize> = function.callees(scope).collect();
        if self.choices.one_in(4) {
            callees.reverse();
        }
        for callee in callees {
            let is_in_block = self.choices.one_in(4);
            if is_in_block {
                self.open(S_BLOCK32, &[0; 11]);
            }
            let (id, annotations) = (self.ids[function.scopes[callee].function], self.annotations(function, callee));
            match self.choices.one_in(4) {
                true => self.open(S_INLINESITE2, &[words(&[id, 77]), annotations].concat()),
                false => self.open(S_INLINESITE, &[words(&[id]), annotations].concat()),
            }
            self.add_sites(function, callee);
            self.close(S_INLINESITE_END);
            if is_in_block {
                self.close(S_END);
            }
        }
    }

    /// The program that gives a site's ranges and lines, in a mix of the styles of LLVM and MSVC.
    fn annotations(&mut self, function: &FunctionCode, scope: usize) -> Vec<u8> {
        use Annotation::*;
        let (source, mut bytes) = (&FUNCTIONS[function.scopes[scope].function], Vec::new());
        let mut emit = |opcode: Annotation, operands: &[u64]| {
            bytes.push(opcode as u8);
            operands.iter().for_each(|&operand| bytes.extend(compressed(operand as u32)));
        };
        let (mut offset, mut last) = (0, Position { file: source.file, line: source.line, column: 0 });
        let mut rows = function.rows_in(scope).peekable();
        while let Some(row) = rows.next() {
            let (_, position) = function.chain(row).find(|&(owner, _)| owner == scope).unwrap();
            let (start, len) = (row.offsets.start - function.hot.start, row.offsets.end - row.offsets.start);
            if position.file != last.file {
                emit(ChangeFile, &[self.file_offset(position.file) as u64]);
            }
            if position.column != last.column {
                emit(ChangeColumnStart, &[position.column.into()]);
            }
            match self.choices.below(24) {
                kind @ 1..5 => {
                    emit([ChangeLineEndDelta, ChangeRangeKind, ChangeColumnEndDelta, ChangeColumnEnd][kind - 1], &[1]);
                }
                5 => emit(ChangeCodeOffsetBase, &[0]),
                6 => {
                    emit(CodeOffset, &[start]);
                    offset = start;
                }
                _ => {}
            }
            let lines = u64::from(position.line.abs_diff(last.line)) << 1 | u64::from(position.line < last.line);
            let (advance, has_len) = (start - offset, self.choices.one_in(3));
            (offset, last) = (start, position);
            if !has_len && advance < 16 && lines < 8 && !self.choices.one_in(3) {
                emit(ChangeCodeOffsetAndLineOffset, &[lines << 4 | advance]);
            } else {
                emit(ChangeLineOffset, &[lines]);
                if has_len {
                    emit(ChangeCodeLengthAndCodeOffset, &[len, advance]);
                    continue;
                }
                emit(ChangeCodeOffset, &[advance]);
            }
            if rows.peek().is_none_or(|next| next.offsets.start != row.offsets.end) {
                emit(ChangeCodeLength, &[len]);
                offset += len;
            }
        }
        bytes
    }

    /// In inlined code, the procedure's own table has the line of the outermost call.
    fn add_lines(&mut self, function: &FunctionCode, part: Range<u64>) {
        let source = &FUNCTIONS[function.scopes[0].function];
        let opening = (part.start, Position { file: source.file, line: source.line, column: 0 });
        let inside = function.rows.iter().filter(|row| part.contains(&row.offsets.start));
        let inside = inside.map(|row| (row.offsets.start, function.chain(row).last().unwrap().1));
        let mut rows: Vec<_> = (part == function.hot).then_some(opening).into_iter().chain(inside).collect();
        // LLVM starts a block wherever the file changes, and MSVC has one for each file.
        if self.choices.one_in(2) {
            rows.sort_by_key(|(_, position)| (position.file != source.file, position.file));
        }
        let has_columns = rows.iter().any(|(_, position)| position.column != 0);
        let mut bytes = words(&[part.start as usize]);
        bytes
            .extend([halves(&[TEXT_SECTION, has_columns.into()]), words(&[(part.end - part.start) as usize])].concat());
        for block in rows.chunk_by(|a, b| a.1.file == b.1.file) {
            let len = 12 + block.len() * if has_columns { 12 } else { 8 };
            bytes.extend(words(&[self.file_offset(block[0].1.file), block.len(), len]));
            for (offset, position) in block {
                bytes.extend(words(&[(offset - part.start) as usize, position.line as usize | IS_STATEMENT]));
            }
            let columns = block.iter().filter(|_| has_columns);
            bytes.extend(columns.flat_map(|(_, position)| halves(&[position.column as usize, 0])));
        }
        self.subsections.push((LINES, bytes));
    }

    /// The symbol records, and the subsections.
    pub fn finish(mut self, is_exporter: bool) -> (Vec<u8>, Vec<u8>) {
        let mut paths = self.shared.paths;
        paths.rotate_right(self.unit % FILES.len());
        let checksums = paths.map(|path| [words(&[path]), vec![16, 1], vec![0; 18]].concat()).concat();

        let lists_more_files = self.choices.one_in(2);
        let mut inlinees = vec![lists_more_files.into()];
        for (source, &id) in FUNCTIONS.iter().zip(&self.ids) {
            inlinees.extend([id, self.file_offset(source.file), source.line as usize]);
            inlinees.extend(if lists_more_files { &[2, 0, FILE_ENTRY_LEN][..] } else { &[] });
        }

        let private_ids = (0..FUNCTIONS.len()).map(|function| PRIVATE_ID | (0x2000 + function));
        let sharing = if is_exporter {
            (EXPORTS, private_ids.zip(&self.shared.function_ids).flat_map(|(own, &id)| [own, id]).collect())
        } else {
            let starts = [0, 1, PRIVATE_ID, self.shared.exporter_name, FUNCTIONS.len()];
            (IMPORTS, starts.into_iter().chain(private_ids).collect::<Vec<_>>())
        };
        self.subsections.extend([
            (FILE_CHECKSUMS, checksums),
            (INLINEE_LINES, words(&inlinees)),
            (sharing.0, words(&sharing.1)),
        ]);
        if self.choices.one_in(2) {
            self.subsections.reverse();
        }
        let framed = self.subsections.into_iter().flat_map(|(kind, bytes)| [words(&[kind, bytes.len()]), bytes]);
        (self.symbols, framed.flatten().collect())
    }
}

/// An operand in 1, 2 or 4 bytes.
fn compressed(number: u32) -> Vec<u8> {
    match number {
        ..0x80 => vec![number as u8],
        0x80..0x4000 => (number as u16 | 0x8000).to_be_bytes().into(),
        _ => (number | 0xc000_0000).to_be_bytes().into(),
    }
}
