//! From an address to its frames.

use super::pc_values::PcValues;
use super::table::{
    ARRAYS, DATA_COUNT, FILE_VALUES, FunctionTable, ID, LINE_VALUES, NAME, PC_VALUES_COUNT, START_LINE, UNIT,
};
use crate::escape_bytes;
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::table::{Batch, Function, Line, Name};
use foldhash::HashMap;
use std::ops::Range;

/// Positions in the two arrays after a function's record.
const INLINE_VALUES: usize = 2;
const INLINE_TREE: usize = 3;
/// A node of the inline tree: an id and padding, then the name, the marker's offset and the start line.
const CALL_SIZE: u64 = 16;
/// Compilers stay far below it.
const MAX_INLINE_DEPTH: usize = 10_000;

/// Looks up addresses. If they are sorted, it finds each function once, and decodes its tables once.
pub(super) struct GoCursor<'a> {
    table: &'a FunctionTable,
    pages: &'a PagedFile,
    function: CurrentFunction,
    /// The last address's offset from that function's entry, if it is in a function.
    last_pc: Option<u32>,
    files: PcValues<'a>,
    lines: PcValues<'a>,
    calls: PcValues<'a>,
    /// The frames of the last address, innermost first. The next address mostly has the same callers.
    last_chain: Vec<GoFrame>,
    /// The number in the table of answers, by function and the offset of its file's path.
    interned: HashMap<(SourceFunction, u32), u32>,
    /// By the offset of their text.
    names: HashMap<u32, Name>,
    paths: HashMap<u32, u32>,
}

/// The function of the last address.
#[derive(Default)]
struct CurrentFunction {
    number: u64,
    /// Its offsets from the start of the code, with the padding after it.
    code: Range<u32>,
    source: SourceFunction,
    unit: u32,
    /// Its offset in the functions' data.
    inline_tree: u64,
}

/// A function of the source, inlined or not.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct SourceFunction {
    name: u32,
    start_line: u32,
    /// Go's `FuncID`, which marks wrappers and a few functions of the runtime.
    id: u8,
}

#[derive(Clone, Copy)]
struct GoFrame {
    /// The node of the inline tree, or -1 for the machine function.
    call: i32,
    file: i32,
    line: Line,
}

impl<'a> GoCursor<'a> {
    pub fn new(table: &'a FunctionTable, pages: &'a PagedFile) -> Self {
        let values = || PcValues::new(pages, &table.pc_values, table.instruction_unit);
        Self {
            table,
            pages,
            function: CurrentFunction::default(),
            last_pc: None,
            files: values(),
            lines: values(),
            calls: values(),
            last_chain: Vec::new(),
            interned: HashMap::default(),
            names: HashMap::default(),
            paths: HashMap::default(),
        }
    }

    /// Fills `chain`, innermost first, and returns the machine function's entry.
    #[inline]
    pub fn lookup(&mut self, address: u64, chain: &mut Vec<Line>, batch: &mut Batch<'_>) -> Option<u64> {
        self.last_pc = None;
        let offset = self.table.text_sections.iter().find_map(|(start, offsets)| {
            let offset = u32::try_from(address.checked_sub(*start)?).ok()?.checked_add(offsets.start)?;
            offsets.contains(&offset).then_some(offset)
        })?;
        if !self.function.code.contains(&offset) {
            self.enter(offset)?;
        }
        let pc = offset.checked_sub(self.function.code.start)?;
        self.last_pc = Some(pc);
        let (call, file, line) = self.row(pc)?;
        match self.last_chain.first_mut() {
            Some(last) if (last.call, last.file) == (call, file) => last.line.line = line,
            _ => self.find_chain((call, file, line), batch).or_else(|| {
                self.last_chain.clear();
                None
            })?,
        }
        chain.extend(self.last_chain.iter().map(|found| found.line));
        Some(address.wrapping_sub(pc.into()))
    }

    /// Whether the address that the last lookup failed on is in the padding after a function.
    pub fn was_padding(&self) -> bool {
        self.last_pc.is_some_and(|pc| self.lines.ends_before(pc))
    }

    /// The inlined call, the file and the line at an offset from the function's entry. Padding has no line, and neither
    /// has C code that Go's linker took in.
    #[inline]
    fn row(&mut self, pc: u32) -> Option<(i32, i32, u32)> {
        let (line, file) = (self.lines.at(pc)?, self.files.at(pc)?);
        Some((self.calls.at(pc).unwrap_or(-1).max(-1), file, line.max(0) as u32))
    }

    fn find_chain(&mut self, (mut call, mut file, mut line): (i32, i32, u32), batch: &mut Batch<'_>) -> Option<()> {
        self.last_chain.clear();
        loop {
            let (source, caller_pc) = match u64::try_from(call) {
                Ok(call) => {
                    let node =
                        self.pages.within(&self.table.function_data, self.function.inline_tree + call * CALL_SIZE);
                    let field = |at| self.table.words.u32(node, at);
                    (SourceFunction { name: field(4)?, start_line: field(12)?, id: node[0] }, Some(field(8)?))
                }
                Err(_) => (self.function.source, None),
            };
            let function = self.intern(source, file, batch)?;
            self.last_chain.push(GoFrame { call, file, line: Line { function, line, column: 0 } });
            let Some(pc) = caller_pc else { return Some(()) };
            // A caller comes earlier in the tree, so a damaged one cannot lead in a circle.
            (call, file, line) = self.row(pc).filter(|row| row.0 < call && self.last_chain.len() < MAX_INLINE_DEPTH)?;
        }
    }

    fn enter(&mut self, offset: u32) -> Option<()> {
        let (table, pages) = (self.table, self.pages);
        let number = table.number_at(pages, offset, self.function.number)?;
        let record = table.record(pages, number)?;
        let field = |at| table.words.u32(record, at);
        let table_count = field(PC_VALUES_COUNT).filter(|&count| count < 64)? as usize;
        let inline_tree = field(ARRAYS + 4 * (table_count + INLINE_TREE))
            .filter(|&offset| usize::from(record[DATA_COUNT]) > INLINE_TREE && offset != u32::MAX);
        let calls = match inline_tree {
            Some(_) if table_count > INLINE_VALUES => field(ARRAYS + 4 * INLINE_VALUES)?,
            _ => 0,
        };
        let (files, lines) = (field(FILE_VALUES)?, field(LINE_VALUES)?);
        self.function = CurrentFunction {
            number,
            code: table.entry(pages, number)..table.entry(pages, number + 1),
            source: SourceFunction { name: field(NAME)?, start_line: field(START_LINE)?, id: record[ID] },
            unit: field(UNIT)?,
            inline_tree: inline_tree.unwrap_or(0).into(),
        };
        self.files.start_at(files);
        self.lines.start_at(lines);
        self.calls.start_at(calls);
        self.last_chain.clear();
        Some(())
    }

    /// `file` counts within the machine function's compilation unit, for inlined code too.
    #[inline]
    fn intern(&mut self, source: SourceFunction, file: i32, batch: &mut Batch<'_>) -> Option<u32> {
        let (table, pages) = (self.table, self.pages);
        let place = u64::try_from(file).ok().map(|file| 4 * (u64::from(self.function.unit) + file));
        let file = place.and_then(|at| table.words.u32(pages.within(&table.units, at), 0)).unwrap_or(u32::MAX);
        if let Some(&function) = self.interned.get(&(source, file)) {
            return Some(function);
        }
        let text = |strings: &Range<u64>, offset: u32| pages.text(strings.start + u64::from(offset)..strings.end);
        let name = self.names.entry(source.name);
        let name = *name.or_insert_with(|| batch.demangled("", &escape_bytes(&text(&table.names, source.name))));
        let function = Function {
            name: Some(name).filter(|name| name.readable != 0)?,
            file: *self.paths.entry(file).or_insert_with(|| batch.string(&escape_bytes(&text(&table.files, file)))),
            start_line: source.start_line,
            wrapper: Some(source.id) == table.wrapper_id,
        };
        let function = batch.intern(function);
        self.interned.insert((source, file), function);
        Some(function)
    }
}
