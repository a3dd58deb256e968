//! The index of one module's stream: its procedures, line tables and inlined functions.
//!
//! The stream has symbol records, in which procedures nest their variables and inline sites, and then *subsections*
//! with the lines. Record layouts are those of Microsoft's `cvinfo.h`.

use super::layout::{CodeSpan, SectionOffset, last_from};
use super::msf::{PdbRecord, PdbStream, StreamScanner, pairs, words};
use crate::util::fields::Fields;
use foldhash::HashMap;
use std::ops::Range;

const S_THUNK32: u16 = 0x1102;
const S_SEPCODE: u16 = 0x1132;

// The kinds of subsection.
const LINES: u32 = 0xf2;
const FILES: u32 = 0xf4;
const INLINEE_LINES: u32 = 0xf6;
const IMPORTS: u32 = 0xf7;
const EXPORTS: u32 = 0xf8;

// Where the fields of a procedure's record are. A thunk's has `END_FIELD` too.
/// The offset in the stream of the record that ends the procedure.
pub(super) const END_FIELD: usize = 4;
const PROCEDURE_LEN_FIELD: usize = 12;
const PROCEDURE_START_FIELD: usize = 28;
const PROCEDURE_NAME_FIELD: usize = 35;
const THUNK_START_FIELD: usize = 12;
const THUNK_LEN_FIELD: usize = 18;
const THUNK_NAME_FIELD: usize = 21;

/// A module that is ready for lookups.
#[derive(Clone, Copy)]
pub(super) struct PdbModule<'a> {
    pub number: usize,
    pub index: &'a ModuleIndex,
    pub stream: PdbStream<'a>,
}

/// The lengths of the parts of a module's stream, in their order.
pub(super) struct StreamLens {
    pub symbols: u32,
    /// Lines in a form that nobody has written since 2002.
    pub old_lines: u32,
    pub subsections: u32,
}

/// Ranges are offsets in the module's stream.
#[derive(Default)]
pub(super) struct ModuleIndex {
    /// Sorted, one for each start.
    procedures: Vec<Procedure>,
    /// The code that each covers, and where it is. Sorted by the code.
    line_tables: Vec<(CodeSpan, Range<usize>)>,
    /// Where the list of source files is.
    files: Range<usize>,
    /// By function id. If the linker has given two functions one id, nothing tells them apart, and the first stays.
    pub inlinees: HashMap<u32, Inlinee>,
    /// With link-time code generation, a module refers to functions by another module's private ids. For each such
    /// module, this has the offset of its name and the ids.
    pub imports: Vec<(u32, Vec<u32>)>,
    /// From this module's private ids to those of the id stream.
    pub exports: HashMap<u32, u32>,
}

#[derive(Clone)]
pub(super) struct Procedure {
    pub span: CodeSpan,
    /// Not the span's start in a cold part that the compiler has moved away.
    pub entry: SectionOffset,
    /// The offset of the record with its name.
    pub record: u32,
    /// The records inside it.
    pub children: Range<u32>,
    /// Whether another procedure has the same code.
    pub folded: bool,
}

/// Where a function that was inlined is declared.
#[derive(Clone, Copy)]
pub(super) struct Inlinee {
    pub file: u32,
    pub line: u32,
}

/// `S_LPROC32` and `S_GPROC32`, also with `_ID` and `_DPC`.
pub(super) fn is_procedure(kind: u16) -> bool {
    matches!(kind, 0x110f | 0x1110 | 0x1146 | 0x1147 | 0x1155 | 0x1156)
}

pub(super) fn procedure_name<'a>(record: &'a PdbRecord<'_>) -> Option<&'a [u8]> {
    record.body.text_at(if record.kind == S_THUNK32 { THUNK_NAME_FIELD } else { PROCEDURE_NAME_FIELD })
}

impl ModuleIndex {
    pub fn read(mut scanner: StreamScanner<'_>, lens: &StreamLens) -> Option<Self> {
        let (mut module, subsections) = (Self::default(), lens.symbols.checked_add(lens.old_lines)?);
        module.read_procedures(&mut scanner, lens.symbols as usize)?;
        module.read_subsections(
            &mut scanner,
            subsections as usize,
            subsections.checked_add(lens.subsections)? as usize,
        )?;
        Some(module)
    }

    pub fn memory(&self) -> usize {
        let imports: usize = self.imports.iter().map(|list| size_of_val(list) + size_of_val(&*list.1)).sum();
        let maps = (self.inlinees.capacity() + self.exports.capacity()) * size_of::<(u32, Inlinee)>();
        size_of::<Self>() + size_of_val(&*self.procedures) + size_of_val(&*self.line_tables) + imports + maps
    }

    /// Hops from each procedure to its end, so the records inside are not touched.
    fn read_procedures(&mut self, scanner: &mut StreamScanner<'_>, end: usize) -> Option<()> {
        // The records come after a signature of 4 bytes.
        let (mut at, mut cold_parts) = (4, Vec::new());
        while at < end {
            let PdbRecord { kind, body, mut next } = scanner.step().record_at(at)?;
            let span = match kind {
                _ if is_procedure(kind) => Some(CodeSpan {
                    start: SectionOffset::read(&body, PROCEDURE_START_FIELD)?,
                    len: body.u32_at(PROCEDURE_LEN_FIELD)?,
                }),
                S_THUNK32 => Some(CodeSpan {
                    start: SectionOffset::read(&body, THUNK_START_FIELD)?,
                    len: body.u16_at(THUNK_LEN_FIELD)?.into(),
                }),
                // "Separated code": a cold part, and the start of the procedure that it belongs to.
                S_SEPCODE => {
                    let start = SectionOffset { offset: body.u32_at(16)?, section: body.u16_at(24)? };
                    let owner = SectionOffset { offset: body.u32_at(20)?, section: body.u16_at(26)? };
                    cold_parts.push((CodeSpan { start, len: body.u32_at(8)? }, owner));
                    None
                }
                _ => None,
            };
            if let Some(span) = span {
                let children = next as u32..body.u32_at(END_FIELD)?.max(next as u32);
                next = children.end as usize;
                if span.len != 0 {
                    self.procedures.push(Procedure {
                        span,
                        entry: span.start,
                        record: at as u32,
                        children,
                        folded: false,
                    });
                }
            }
            at = next;
        }
        self.sort_procedures();
        let cold_parts: Vec<_> = cold_parts
            .into_iter()
            .filter(|(span, _)| span.len != 0)
            .filter_map(|(span, owner)| Some(Procedure { span, children: 0..0, ..self.procedure(owner)?.clone() }))
            .collect();
        self.procedures.extend(cold_parts);
        self.sort_procedures();
        Some(())
    }

    /// Of procedures with one start, the first in the stream stays.
    fn sort_procedures(&mut self) {
        self.procedures.sort_by_key(|procedure| procedure.span.start);
        self.procedures.dedup_by(|later, first| {
            let same = later.span.start == first.span.start;
            first.folded |= same;
            same
        });
    }

    fn read_subsections(&mut self, scanner: &mut StreamScanner<'_>, mut at: usize, end: usize) -> Option<()> {
        while at < end {
            let stream = scanner.step();
            let (kind, start, len) = (stream.u32_at(at)?, at + 8, stream.u32_at(at + 4)? as usize);
            let range = start..start.checked_add(len).filter(|&last| last <= end.min(stream.len()))?;
            at = range.end.next_multiple_of(4);
            match kind {
                LINES => {
                    let header = stream.read(start, 12)?;
                    self.line_tables
                        .push((CodeSpan { start: SectionOffset::read(&header, 0)?, len: header.u32_at(8)? }, range));
                }
                FILES => self.files = range,
                INLINEE_LINES => self.read_inlinees(&stream.read(start, len)?)?,
                IMPORTS => self.read_imports(&stream.read(start, len)?)?,
                EXPORTS => self.exports.extend(pairs(&stream.read(start, len)?)),
                _ => {}
            }
        }
        self.line_tables.retain(|table| table.0.len != 0);
        self.line_tables.sort_by_key(|table| table.0.start);
        // The first, as with procedures, so that folded code gets the lines of the function that names it.
        self.line_tables.dedup_by_key(|table| table.0.start);
        Some(())
    }

    /// A word says whether each entry also lists further files. An entry is a function id, a file and a line.
    fn read_inlinees(&mut self, bytes: &[u8]) -> Option<()> {
        let (lists_more_files, mut rest) = (bytes.u32_at(0)? == 1, bytes.get(4..)?);
        self.inlinees.reserve(rest.len() / 12);
        while !rest.is_empty() {
            self.inlinees.entry(rest.u32_at(0)?).or_insert(Inlinee { file: rest.u32_at(4)?, line: rest.u32_at(8)? });
            rest = rest.get(12..)?;
            if lists_more_files {
                rest = counted_words(rest)?.1;
            }
        }
        Some(())
    }

    fn read_imports(&mut self, mut bytes: &[u8]) -> Option<()> {
        while !bytes.is_empty() {
            let (ids, rest) = counted_words(bytes.get(4..)?)?;
            self.imports.push((bytes.u32_at(0)?, words(ids).collect()));
            bytes = rest;
        }
        Some(())
    }

    pub fn has_procedures(&self) -> bool {
        !self.procedures.is_empty()
    }

    /// The last procedure that starts at or before `place`. It may end before it, too.
    pub fn procedure_before(&self, place: SectionOffset) -> Option<&Procedure> {
        last_from(&self.procedures, place, |procedure| procedure.span)
    }

    pub fn procedure(&self, place: SectionOffset) -> Option<&Procedure> {
        self.procedure_before(place).filter(|procedure| procedure.span.contains(place))
    }

    pub fn line_table(&self, place: SectionOffset) -> Option<&(CodeSpan, Range<usize>)> {
        last_from(&self.line_tables, place, |table| table.0).filter(|table| table.0.contains(place))
    }

    /// The offset of a file's name in the PDB's `/names` stream.
    pub fn file_name(&self, stream: PdbStream<'_>, file: u32) -> Option<u32> {
        stream.u32_at(self.files.start.checked_add(file as usize).filter(|at| self.files.contains(at))?)
    }
}

/// Splits after a count and that many words. The first part has only the words.
fn counted_words(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.get(4..)?.split_at_checked((bytes.u32_at(0)? as usize).checked_mul(4)?)
}
