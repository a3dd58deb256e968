//! Gives addresses their frames: those of a procedure, or else the name of a public symbol.

use super::dbi::Contribution;
use super::file::Pdb;
use super::inline::InlineChains;
use super::layout::SectionOffset;
use super::lines::{ProcedureLines, SourceLine};
use super::module::{PdbModule, Procedure, procedure_name};
use super::names::BatchNames;
use super::publics::{Public, Publics};
use crate::escape_bytes;
use crate::symbolize::native::pe::image::{Rva, X86};
use crate::symbolize::native::pe::instructions::is_one_function;
use crate::symbolize::native::pe::undecorate;
use crate::symbolize::native::table::{Batch, Function, Line, Name, Point};
use std::collections::BTreeSet;

/// How the decorated and mangled names of C++, `__fastcall` and Rust start.
const SYMBOL_PREFIXES: [&str; 4] = ["?", "@", "_R", "_ZN"];

/// What lasts for a batch of addresses. It borrows nothing, so the PDB can drop its pages between two procedures.
#[derive(Default)]
pub(super) struct BatchState {
    pub damaged_modules: BTreeSet<usize>,
    names: BatchNames,
    chains: InlineChains,
    /// The last line table that was read, and its module and start.
    lines: ProcedureLines,
    lines_of: Option<(usize, SectionOffset)>,
    last_public: Option<(SectionOffset, Name)>,
}

impl BatchState {
    pub fn new(pdb: &Pdb) -> Self {
        Self { names: BatchNames::new(pdb), ..Self::default() }
    }
}

pub(super) struct FrameFinder<'a, 'b> {
    pdb: &'a Pdb,
    batch: &'a mut Batch<'b>,
    state: &'a mut BatchState,
    publics: Publics<'a>,
}

impl<'a, 'b> FrameFinder<'a, 'b> {
    pub fn new(pdb: &'a Pdb, batch: &'a mut Batch<'b>, state: &'a mut BatchState) -> Self {
        Self { pdb, batch, state, publics: Publics::new(pdb.msf(), &pdb.dbi) }
    }

    /// Answers the first of `points`, and those after it in the same procedure. Returns how many that is. They are
    /// sorted, and all in `contribution`.
    pub fn answer_next(&mut self, contribution: &Contribution, points: &[(SectionOffset, Point)]) -> usize {
        let (number, (place, point)) = (usize::from(contribution.module), points[0]);
        let module = self.pdb.module(number);
        if module.is_none() && number < self.pdb.dbi.modules.len() {
            self.state.damaged_modules.insert(number);
        }
        let Some((module, procedure)) = module.and_then(|module| Some((module, module.index.procedure(place)?))) else {
            self.answer_public(module, contribution, place, point);
            return 1;
        };
        let is_inside = |place| module.index.procedure(place).is_some_and(|other| std::ptr::eq(other, procedure));
        let count = points.iter().take_while(|point| is_inside(point.0)).count();
        if self.answer_procedure(module, procedure, &points[..count]).is_none() {
            self.state.damaged_modules.insert(number);
        }
        count
    }

    /// `None` if something is damaged. The points then have what could be read.
    fn answer_procedure(
        &mut self,
        module: PdbModule<'a>,
        procedure: &Procedure,
        points: &[(SectionOffset, Point)],
    ) -> Option<()> {
        let record = module.stream.record_at(procedure.record as usize)?;
        let public = self.publics.at(procedure.entry).filter(|public| public.is_code);
        let folded = procedure.folded || public.as_ref().is_some_and(|public| public.folded);
        let name = self.procedure_name(procedure_name(&record)?, public.filter(|_| !folded));
        // A PDB does not say where a procedure is declared, so this is the line of its first instruction.
        let start_line = self.source_line(module, procedure.entry, ProcedureLines::first_from).line;

        let offsets: Vec<u32> = points.iter().map(|point| point.0.offset - procedure.span.start.offset).collect();
        let records_start = procedure.children.start as usize;
        let records = module.stream.read(records_start, procedure.children.len());
        let inside = records.as_deref().unwrap_or_default();
        let mut intact = self.state.chains.find(&offsets, inside, records_start, &module.index.inlinees);

        // `last` is the procedure's function for the file of the last line.
        let (entry, mut lines, mut last) = (self.address(procedure.entry), Vec::new(), None);
        for (index, &(place, point)) in points.iter().enumerate() {
            for call in self.state.chains.of(index) {
                let function = self.state.names.inlinee(self.pdb, module, call, self.batch);
                intact = intact.filter(|()| function.is_ok());
                lines.push(line(function.unwrap_or_else(|nameless| nameless), call.source));
            }
            let source = self.source_line(module, place, ProcedureLines::at);
            let function = match last {
                Some((file, function)) if file == source.file => function,
                _ => {
                    let file = self.state.names.path(self.pdb, module, source.file, self.batch);
                    self.batch.intern(Function { name, file, start_line, wrapper: false })
                }
            };
            last = Some((source.file, function));
            lines.push(line(function, source));
            self.batch.answer(point, lines.drain(..), entry);
            if folded {
                self.batch.set_folded(point);
            }
        }
        records.and(intact)
    }

    fn procedure_name(&mut self, name: &[u8], public: Option<Public<'_>>) -> Name {
        let text = escape_bytes(name);
        let symbol = public.as_ref().map_or(name, Public::name);
        // An assembler has only the symbol for a name. So has a compiler for a function that it made up.
        match text.is_empty() || SYMBOL_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
            true => undecorate::name(self.batch, if name.is_empty() { symbol } else { name }, false),
            false => self.batch.demangled(&text, &escape_bytes(symbol)),
        }
    }

    fn answer_public(
        &mut self,
        module: Option<PdbModule<'a>>,
        contribution: &Contribution,
        place: SectionOffset,
        point: Point,
    ) {
        let Some(public) = self.public_around(module, contribution, place, point) else { return };
        let name = match self.state.last_public {
            Some((start, name)) if start == public.start => name,
            _ => undecorate::name(self.batch, public.name(), self.pdb.dbi.machine == X86),
        };
        self.state.last_public = Some((public.start, name));
        // A module can have lines, but no procedures.
        let source = module.map_or(SourceLine::UNKNOWN, |module| self.source_line(module, place, ProcedureLines::at));
        let file = module.map_or(0, |module| self.state.names.path(self.pdb, module, source.file, self.batch));
        let function = self.batch.intern(Function { name, file, ..Function::default() });
        self.batch.answer(point, [line(function, source)], self.address(public.start));
        if public.folded {
            self.batch.set_folded(point);
        }
    }

    /// A public symbol has no length. It reaches to the next one, but not into another contribution, a procedure, or
    /// the unwind entry of another function. Static functions have no symbol, so something must show that none starts
    /// in between.
    fn public_around(
        &self,
        module: Option<PdbModule<'a>>,
        contribution: &Contribution,
        place: SectionOffset,
        point: Point,
    ) -> Option<Public<'a>> {
        let (layout, image) = (&self.pdb.dbi.layout, self.pdb.image.as_ref());
        let rva = Rva((point.address - self.pdb.base()) as u32);
        let bounds = image.and_then(|image| image.function_bounds(rva));
        // What has an unwind entry is code, even if its symbol is not marked so, as in assembly.
        let at_entry = bounds.and_then(|bounds| self.publics.at(layout.place(bounds.entry?)?));
        at_entry.or_else(|| {
            let nearest = self.publics.before(place);
            let public = nearest.filter(|public| public.may_be_code() && contribution.span.contains(public.start))?;
            let procedure = module.and_then(|module| module.index.procedure_before(place));
            let past_procedure = procedure.is_some_and(|procedure| procedure.span.start >= public.start);
            let past_unwind_entry = !layout.is_reordered()
                && bounds.is_some_and(|bounds| layout.rva(public.start) < Some(bounds.earliest_start));
            // In a function's own section, the later unwind entries are those of its catch and cleanup blocks.
            let has_own_section = contribution.is_comdat && contribution.span.start == public.start;
            let has_no_static_between = || {
                place == public.start
                    // It would be a procedure, or have an unwind entry of its own.
                    || module.is_some_and(|module| module.index.has_procedures())
                    || bounds.is_some_and(|bounds| bounds.entry.is_some())
                    || image.and_then(|image| is_one_function(image, layout.rva(public.start)?, rva)) == Some(true)
            };
            (!past_procedure && (has_own_section || !past_unwind_entry && has_no_static_between())).then_some(public)
        })
    }

    fn address(&self, place: SectionOffset) -> Option<u64> {
        self.pdb.base().checked_add(self.pdb.dbi.layout.rva(place)?.0.into())
    }

    /// What `find` says of `place` in the line table that covers it.
    fn source_line(
        &mut self,
        module: PdbModule<'a>,
        place: SectionOffset,
        find: impl Fn(&ProcedureLines, u32) -> Option<SourceLine>,
    ) -> SourceLine {
        let Some((code, stored)) = module.index.line_table(place) else { return SourceLine::UNKNOWN };
        let (state, table) = (&mut *self.state, (module.number, code.start));
        if state.lines_of.replace(table) != Some(table)
            && state.lines.read(&module.stream.read(stored.start, stored.len()).unwrap_or_default()).is_none()
        {
            state.damaged_modules.insert(module.number);
        }
        find(&state.lines, place.offset - code.start.offset).unwrap_or(SourceLine::UNKNOWN)
    }
}

fn line(function: u32, source: SourceLine) -> Line {
    Line { function, line: source.line, column: source.column.into() }
}
