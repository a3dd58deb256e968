//! One batch of addresses, from places to frames: a procedure's, else a public symbol's.

use super::dbi::Contribution;
use super::file::Pdb;
use super::inline::Chains;
use super::layout::SectionOffset;
use super::lines::{ProcedureLines, SourceLine};
use super::module::{ObjectIndex, Procedure, procedure_name};
use super::msf::PdbStream;
use super::publics::{Public, Publics};
use crate::escape_bytes;
use crate::symbolize::native::pe::image::{Rva, X86};
use crate::symbolize::native::pe::undecorate;
use crate::symbolize::native::table::{Batch, Function, Line, Name, Point};
use foldhash::HashMap;
use std::collections::BTreeSet;

/// The names of the source files come after this header.
const NAMES_HEADER_LEN: usize = 12;
const MAX_PATH_LEN: usize = 1 << 15;
/// Many short records can share one long scope or path, so one batch's names may be only this many times the file.
const MAX_TEXT_GROWTH: usize = 8;
/// Marks a function id as an index into the module's imports.
const IMPORTED: u32 = 1 << 31;

/// One module of the PDB.
#[derive(Clone, Copy)]
struct ObjectFile<'a> {
    number: usize,
    index: &'a ObjectIndex,
    stream: PdbStream<'a>,
}

pub(super) struct FrameFinder<'a, 'b> {
    pdb: &'a Pdb,
    batch: &'a mut Batch<'b>,
    publics: Publics<'a>,
    /// The module and start of the table in `lines`.
    lines_of: Option<(usize, SectionOffset)>,
    lines: ProcedureLines,
    /// By module and file.
    files: HashMap<(usize, u32), u32>,
    /// By function id.
    names: HashMap<u32, Name>,
    /// By module, function id and file.
    inlinees: HashMap<(usize, u32, u32), u32>,
    /// Modules by their names in lower case, for imports.
    modules: Option<HashMap<Vec<u8>, usize>>,
    last_public: Option<(SectionOffset, Name)>,
    damaged: BTreeSet<usize>,
    text: Vec<u8>,
    text_left: usize,
}

impl<'a, 'b> FrameFinder<'a, 'b> {
    pub fn new(pdb: &'a Pdb, batch: &'a mut Batch<'b>) -> Self {
        Self {
            pdb,
            batch,
            publics: Publics::new(pdb.msf(), &pdb.dbi),
            lines_of: None,
            lines: ProcedureLines::default(),
            files: HashMap::default(),
            names: HashMap::default(),
            inlinees: HashMap::default(),
            modules: None,
            last_public: None,
            damaged: BTreeSet::new(),
            text: Vec::new(),
            text_left: usize::try_from(pdb.pages.file().len()).unwrap_or(usize::MAX).saturating_mul(MAX_TEXT_GROWTH),
        }
    }

    /// `points` are sorted. Returns the numbers of the modules that turned out to be damaged.
    pub fn run(mut self, mut points: &[(SectionOffset, Point)]) -> BTreeSet<usize> {
        let mut chains = Chains::default();
        while let Some(&(place, point)) = points.first() {
            let mut done = 1;
            if let Some(contribution) = self.pdb.dbi.contribution(place) {
                let unit = self.unit(contribution.module.into());
                match unit.and_then(|unit| Some((unit, unit.index.procedure(place)?))) {
                    Some((unit, procedure)) => {
                        let same =
                            |place| unit.index.procedure(place).is_some_and(|other| std::ptr::eq(other, procedure));
                        done = points
                            .iter()
                            .take_while(|point| contribution.span.contains(point.0) && same(point.0))
                            .count();
                        if self.answer_procedure(unit, procedure, &points[..done], &mut chains).is_none() {
                            self.damaged.insert(unit.number);
                        }
                    }
                    None => _ = self.answer_public(unit, &contribution, place, point),
                }
            }
            points = &points[done..];
        }
        self.damaged
    }

    fn unit(&mut self, number: usize) -> Option<ObjectFile<'a>> {
        let stream = self.pdb.msf().stream(self.pdb.dbi.modules.get(number)?.stream);
        let index = self.pdb.module(number);
        if index.is_none() {
            self.damaged.insert(number);
        }
        Some(ObjectFile { number, index: index?, stream })
    }

    /// `None` if something is damaged. The points then have what could be read.
    fn answer_procedure(
        &mut self,
        unit: ObjectFile<'a>,
        procedure: &Procedure,
        points: &[(SectionOffset, Point)],
        chains: &mut Chains,
    ) -> Option<()> {
        let record = unit.stream.record_at(procedure.record as usize)?;
        let public = self.publics.at(procedure.entry).filter(|public| public.is_code);
        let folded = procedure.folded || public.as_ref().is_some_and(|public| public.folded);
        let name = self.procedure_name(procedure_name(&record)?, public.filter(|_| !folded));
        // A PDB does not say where a procedure is declared, so this is the line of its first instruction.
        let start_line = self.row(unit, procedure.entry, ProcedureLines::first_from).line;

        let offsets: Vec<u32> = points.iter().map(|point| point.0.offset - procedure.span.start.offset).collect();
        let base = procedure.children.start as usize;
        let records = unit.stream.read(base, procedure.children.len());
        let swept = chains.find(&offsets, records.as_deref().unwrap_or_default(), base, &unit.index.inlinees);

        let (entry, mut lines, mut last) = (self.address(procedure.entry), Vec::new(), None);
        for (index, &(place, point)) in points.iter().enumerate() {
            for call in chains.of(index) {
                let function = self.inlinee(unit, call.function, call.source.file, call.start_line);
                lines.push(line(function, call.source));
            }
            let source = self.row(unit, place, ProcedureLines::at);
            let function = match last {
                Some((file, function)) if file == source.file => function,
                _ => self.function(unit, name, source.file, start_line),
            };
            last = Some((source.file, function));
            lines.push(line(function, source));
            self.batch.answer(point, lines.drain(..), entry);
            if folded {
                self.batch.set_folded(point);
            }
        }
        records.and(swept)
    }

    fn procedure_name(&mut self, name: &[u8], public: Option<Public<'_>>) -> Name {
        let text = escape_bytes(name);
        let symbol = public.as_ref().map_or(name, Public::name);
        // An assembler has only the symbol for a name. So has a compiler for a function that it made up.
        match text.is_empty() || ["?", "@", "_R", "_ZN"].iter().any(|mark| text.starts_with(mark)) {
            true => undecorate::name(self.batch, if name.is_empty() { symbol } else { name }, false),
            false => self.batch.demangled(&text, &escape_bytes(symbol)),
        }
    }

    fn answer_public(
        &mut self,
        unit: Option<ObjectFile<'a>>,
        contribution: &Contribution,
        place: SectionOffset,
        point: Point,
    ) -> Option<()> {
        let public = self.public(unit, contribution, place, point)?;
        let name = match self.last_public {
            Some((start, name)) if start == public.start => name,
            _ => undecorate::name(self.batch, public.name(), self.pdb.dbi.machine == X86),
        };
        self.last_public = Some((public.start, name));
        // A module can have lines, but no procedures.
        let source = unit.map_or(SourceLine::UNKNOWN, |unit| self.row(unit, place, ProcedureLines::at));
        let file = unit.map_or(0, |unit| self.file(unit, source.file));
        let function = self.batch.intern(Function { name, file, ..Function::default() });
        self.batch.answer(point, [line(function, source)], self.address(public.start));
        if public.folded {
            self.batch.set_folded(point);
        }
        Some(())
    }

    /// A symbol reaches to the next, but not into another contribution, procedure or function's unwind entry.
    fn public(
        &self,
        unit: Option<ObjectFile<'a>>,
        contribution: &Contribution,
        place: SectionOffset,
        point: Point,
    ) -> Option<Public<'a>> {
        let layout = &self.pdb.dbi.layout;
        let bounds =
            self.pdb.image.as_ref().and_then(|image| image.bounds(Rva((point.address - image.preferred_base) as u32)));
        // What has an unwind entry is code, even if its symbol is not marked so, as in assembly.
        let exact = bounds.and_then(|bounds| self.publics.at(layout.place(bounds.entry?)?));
        exact.or_else(|| {
            let public = self
                .publics
                .before(place)
                .filter(|public| public.may_be_code() && contribution.span.contains(public.start))?;
            let procedure = unit.and_then(|unit| unit.index.procedure_before(place));
            let past_procedure = procedure.is_some_and(|procedure| procedure.span.start >= public.start);
            let past_entry =
                !layout.is_reordered() && bounds.is_some_and(|bounds| layout.rva(public.start) < Some(bounds.floor));
            // Its catch and cleanup blocks follow it there, each with an unwind entry.
            let has_section = contribution.is_comdat && contribution.span.start == public.start;
            (!past_procedure && (has_section || !past_entry)).then_some(public)
        })
    }

    fn address(&self, place: SectionOffset) -> Option<u64> {
        self.pdb.base().checked_add(self.pdb.dbi.layout.rva(place)?.0.into())
    }

    fn row(
        &mut self,
        unit: ObjectFile<'a>,
        place: SectionOffset,
        find: impl Fn(&ProcedureLines, u32) -> Option<SourceLine>,
    ) -> SourceLine {
        let Some((span, range)) = unit.index.line_table(place) else { return SourceLine::UNKNOWN };
        if self.lines_of.replace((unit.number, span.start)) != Some((unit.number, span.start))
            && self.lines.read(&unit.stream.read(range.start, range.len()).unwrap_or_default()).is_none()
        {
            self.damaged.insert(unit.number);
        }
        find(&self.lines, place.offset - span.start.offset).unwrap_or(SourceLine::UNKNOWN)
    }

    fn function(&mut self, unit: ObjectFile<'a>, name: Name, file: u32, start_line: u32) -> u32 {
        let file = self.file(unit, file);
        self.batch.intern(Function { name, file, start_line, wrapper: false })
    }

    fn file(&mut self, unit: ObjectFile<'a>, file: u32) -> u32 {
        let pdb = self.pdb;
        *self.files.entry((unit.number, file)).or_insert_with(|| {
            let path = unit.index.file_name(unit.stream, file).filter(|_| self.text_left > 0);
            let path = path.and_then(|at| pdb_name(pdb, at)).unwrap_or_default();
            self.text_left = self.text_left.saturating_sub(path.len());
            self.batch.string(&escape_bytes(&path))
        })
    }

    #[inline]
    fn inlinee(&mut self, unit: ObjectFile<'a>, id: u32, file: u32, start_line: u32) -> u32 {
        if let Some(&function) = self.inlinees.get(&(unit.number, id, file)) {
            return function;
        }
        let name = self.inlinee_name(unit, id).unwrap_or_else(|| {
            self.damaged.insert(unit.number);
            Name::default()
        });
        let function = self.function(unit, name, file, start_line);
        self.inlinees.insert((unit.number, id, file), function);
        function
    }

    fn inlinee_name(&mut self, unit: ObjectFile<'a>, id: u32) -> Option<Name> {
        let id = if id & IMPORTED == 0 { id } else { self.import(unit, id)? };
        if let Some(&name) = self.names.get(&id) {
            return Some(name);
        }
        if self.text_left == 0 {
            return None;
        }
        self.pdb.ids.function_name(self.pdb.msf(), id, &mut self.text)?;
        self.text_left = self.text_left.saturating_sub(self.text.len());
        let name = self.batch.demangled("", &escape_bytes(&self.text));
        self.names.insert(id, name);
        Some(name)
    }

    /// An imported id has 11 bits for the list, and 20 for the position in it.
    fn import(&mut self, unit: ObjectFile<'a>, id: u32) -> Option<u32> {
        let (name, ids) = unit.index.imports.get((id >> 20 & 0x7ff) as usize)?;
        let by_name = || self.pdb.dbi.modules.iter().map(|module| module.name.to_ascii_lowercase()).zip(0..).collect();
        let exporter =
            *self.modules.get_or_insert_with(by_name).get(&pdb_name(self.pdb, *name)?.to_ascii_lowercase())?;
        self.pdb.module(exporter)?.exports.get(ids.get(id as usize & 0xf_ffff)?).copied()
    }
}

fn pdb_name(pdb: &Pdb, at: u32) -> Option<std::borrow::Cow<'_, [u8]>> {
    pdb.msf().stream(pdb.names_stream).text_at(NAMES_HEADER_LEN.checked_add(at as usize)?, MAX_PATH_LEN)
}

fn line(function: u32, source: SourceLine) -> Line {
    Line { function, line: source.line, column: source.column.into() }
}
