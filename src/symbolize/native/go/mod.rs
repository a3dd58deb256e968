//! Go's own function table (`.gopclntab`), as Go 1.20 and later write it, in ELF, PE and Mach-O.
//!
//! The runtime needs it for its stack traces, so stripping leaves it. It has the names that Go's profiles and PGO use,
//! and marks inlined wrappers, which DWARF does not. So it is asked first, and C code is left to the other backends.

mod image;
mod locate;
mod steps;

use super::backend::Resolver;
use super::table::{self, Batch, Line, Point};
use crate::files::OpenFile;
use crate::files::Search;
use crate::{Result, escape_bytes};
use foldhash::HashMap;
use image::{Image, Words};
use std::ops::Range;
use std::sync::Arc;
use steps::Steps;

// Byte offsets in a function's record, `runtime._func`. Two arrays of 32-bit offsets follow it: tables, then data.
const NAME: usize = 4;
const FILE_STEPS: usize = 20;
const LINE_STEPS: usize = 24;
const STEPS_COUNT: usize = 28;
const UNIT: usize = 32;
const START_LINE: usize = 36;
const ID: usize = 40;
const DATA_COUNT: usize = 43;
const ARRAYS: usize = 44;

const INLINE_STEPS: usize = 2;
const INLINE_TREE: usize = 3;
/// A node of the inline tree: an id and padding, then the name, the marker's offset and the start line.
const CALL_SIZE: usize = 16;

/// Nothing is decoded ahead, so it takes next to no memory.
pub(super) struct Go {
    file: Arc<OpenFile>,
    table: Table,
}

impl Go {
    /// `None` for a file that is not Go's, and, with a note, for one whose table cannot be used.
    pub fn new(file: &Arc<OpenFile>, _: &crate::files::Outline, search: &mut Search<'_>) -> Option<Self> {
        let object = &file.object().ok()?;
        if !locate::is_go(object) {
            return None;
        }
        let path = file.path().display();
        let mut table =
            locate::table(&Image::new(object, file)).map_err(|e| search.note(e.at(&path).to_string())).ok()?;
        table.wrapper_id = table.find_wrapper_id(file);
        search.note(format!("Go's function table from {path}"));
        Some(Self { file: file.clone(), table })
    }
}

impl Resolver for Go {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, _: &mut Search<'_>) -> Result<()> {
        let (function, files, lines, calls, interned) = Default::default();
        let mut cursor = Cursor { table: &self.table, data: &self.file, function, files, lines, calls, interned };
        let mut chain = Vec::new();
        for &point in points {
            chain.clear();
            if let Some(entry) = cursor.lookup(point.address, &mut chain, batch) {
                batch.answer(point, chain.iter().copied(), Some(entry));
            }
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.table.text_sections[..])
    }
}

/// Where the tables are in the file.
struct Table {
    words: Words,
    /// The bytes of an instruction unit.
    quantum: u8,
    names: Range<usize>,
    /// For each compilation unit, the offsets in `files` of its files.
    units: Range<usize>,
    files: Range<usize>,
    steps: Range<usize>,
    functions: Range<usize>,
    /// Sorted pairs of a text offset and an offset in `functions`. The last only marks the end.
    index: Range<usize>,
    /// `go:func.*`, which holds the inline trees.
    function_data: Range<usize>,
    /// The link-time address and the text offsets of each piece of code. An external linker may move them apart.
    text_sections: Vec<(u64, Range<u32>)>,
    wrapper_id: Option<u8>,
}

impl Table {
    /// The id of wrappers changes between versions. It is always the highest, and `runtime.deferreturn` has it.
    fn find_wrapper_id(&self, data: &[u8]) -> Option<u8> {
        let mut highest = None;
        for record in (0..self.len()).map_while(|number| self.record(data, number)) {
            let name = data[self.names.clone()].get(self.words.u32(record, NAME)? as usize..)?;
            highest = highest.max(Some(record[ID]));
            if name.starts_with(b"runtime.deferreturn\0") {
                break;
            }
        }
        highest.filter(|&id| id != 0)
    }

    fn len(&self) -> usize {
        self.index.len() / 8 - 1
    }

    /// The text offset of a function.
    #[inline]
    fn entry(&self, data: &[u8], number: usize) -> u32 {
        self.words.u32(data, self.index.start + 8 * number).unwrap_or(u32::MAX)
    }

    /// A function's record, and whatever follows it.
    fn record<'a>(&self, data: &'a [u8], number: usize) -> Option<&'a [u8]> {
        let offset = self.words.u32(data, self.index.start + 8 * number + 4)?;
        data[self.functions.clone()].get(offset as usize..).filter(|record| record.len() >= ARRAYS)
    }

    /// The function whose slot holds a text offset.
    fn number_at(&self, data: &[u8], offset: u32) -> Option<usize> {
        let (mut low, mut high) = (0, self.len() + 1);
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if self.entry(data, middle) <= offset { (middle + 1, high) } else { (low, middle) };
        }
        low.checked_sub(1).filter(|&number| number < self.len())
    }
}

/// Looks up addresses. If they are sorted, it finds each function once, and decodes its tables once.
struct Cursor<'a> {
    table: &'a Table,
    data: &'a [u8],
    function: Function<'a>,
    files: Steps<'a>,
    lines: Steps<'a>,
    calls: Steps<'a>,
    interned: HashMap<(Source, u32), u32>,
}

/// The machine function of the last address.
#[derive(Default)]
struct Function<'a> {
    /// Its text offsets, with the padding after it.
    slot: Range<u32>,
    source: Source,
    unit: u32,
    inline_tree: &'a [u8],
}

/// A function of the source, inlined or not.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Source {
    name: u32,
    start_line: u32,
    id: u8,
}

impl Cursor<'_> {
    /// Fills `chain`, innermost first, and returns the machine function's entry.
    #[inline]
    fn lookup(&mut self, address: u64, chain: &mut Vec<Line>, batch: &mut Batch<'_>) -> Option<u64> {
        let offset = self.table.text_sections.iter().find_map(|(start, offsets)| {
            let offset = u32::try_from(address.checked_sub(*start)?).ok()?.checked_add(offsets.start)?;
            offsets.contains(&offset).then_some(offset)
        })?;
        if !self.function.slot.contains(&offset) {
            self.enter(offset)?;
        }
        let mut pc = offset - self.function.slot.start;
        let entry = address.wrapping_sub(pc.into());
        let mut inner = usize::MAX;
        loop {
            // Padding has no line, and neither has C code that Go's linker took in.
            let (line, file) = (self.lines.at(pc)?, self.files.at(pc)?);
            let call = self.calls.at(pc).and_then(|call| usize::try_from(call).ok());
            let source = match call {
                // A caller comes earlier in the tree, so a damaged one cannot lead in a circle.
                Some(call) if call >= inner => return None,
                Some(call) => {
                    let node = self.function.inline_tree.get(call.checked_mul(CALL_SIZE)?..)?;
                    let field = |at| self.table.words.u32(node, at);
                    (pc, inner) = (field(8)?, call);
                    Source { name: field(4)?, start_line: field(12)?, id: node[0] }
                }
                None => self.function.source,
            };
            chain.push(Line { function: self.intern(source, file, batch)?, line: line.max(0) as u32, column: 0 });
            if call.is_none() {
                return Some(entry);
            }
        }
    }

    fn enter(&mut self, offset: u32) -> Option<()> {
        let (table, data) = (self.table, self.data);
        let number = table.number_at(data, offset)?;
        let record = table.record(data, number)?;
        let field = |at| table.words.u32(record, at);
        let steps_count = field(STEPS_COUNT).filter(|&count| count < 1 << 16)? as usize;
        let inline_tree = field(ARRAYS + 4 * (steps_count + INLINE_TREE))
            .filter(|&offset| usize::from(record[DATA_COUNT]) > INLINE_TREE && offset != u32::MAX);
        let calls = match inline_tree {
            Some(_) if steps_count > INLINE_STEPS => field(ARRAYS + 4 * INLINE_STEPS)?,
            _ => 0,
        };
        let (files, lines) = (field(FILE_STEPS)?, field(LINE_STEPS)?);
        self.function = Function {
            slot: table.entry(data, number)..table.entry(data, number + 1),
            source: Source { name: field(NAME)?, start_line: field(START_LINE)?, id: record[ID] },
            unit: field(UNIT)?,
            inline_tree: data[table.function_data.clone()].get(inline_tree.unwrap_or(0) as usize..)?,
        };
        for (steps, offset) in [(&mut self.files, files), (&mut self.lines, lines), (&mut self.calls, calls)] {
            steps.reset(&data[table.steps.clone()], offset, table.quantum);
        }
        Some(())
    }

    /// `file` counts within the machine function's compilation unit, for inlined code too.
    #[inline]
    fn intern(&mut self, source: Source, file: i32, batch: &mut Batch<'_>) -> Option<u32> {
        let (table, data) = (self.table, self.data);
        let place = u32::try_from(file).ok().and_then(|file| self.function.unit.checked_add(file)?.checked_mul(4));
        let file = place.and_then(|at| table.words.u32(&data[table.units.clone()], at as usize)).unwrap_or(u32::MAX);
        if let Some(&function) = self.interned.get(&(source, file)) {
            return Some(function);
        }
        let text = |strings: &Range<usize>, offset: u32| {
            let rest = data[strings.clone()].get(offset as usize..)?;
            Some(escape_bytes(&rest[..memchr::memchr(0, rest)?]))
        };
        let name = text(&table.names, source.name).filter(|name| !name.is_empty())?;
        let path = text(&table.files, file).unwrap_or_default();
        let function = table::Function {
            name: batch.demangled("", &name),
            file: batch.string(&path),
            start_line: source.start_line,
            wrapper: Some(source.id) == table.wrapper_id,
        };
        let function = batch.intern(function);
        self.interned.insert((source, file), function);
        Some(function)
    }
}
