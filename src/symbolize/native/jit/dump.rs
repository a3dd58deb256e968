//! Names JIT code, with its lines, from a jitdump.

use super::pieces::Pieces;
use super::process;
use crate::files::Search;
use crate::files::jitdump::{self, JitDump, JitFunction, JitIndex};
use crate::symbolize::native::listing::Listing;
use crate::symbolize::native::table::{Batch, Function, Line, Point};
use crate::{Result, escape_bytes};
use std::path::PathBuf;

/// For mappings that are named for the dump. Their offsets say which version of which function they hold.
#[derive(Default)]
pub(super) struct DumpByOffset {
    index: JitIndex,
}

impl Listing for DumpByOffset {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let Some(dump) = jitdump::find_with(search, std::mem::take(&mut self.index)) else { return Ok(()) };
        let module = search.module;
        if module.build_id().is_none() {
            search.set_unverified();
        }
        let offset_of = |address: u64| address.checked_sub(module.range.start)?.checked_add(module.file_offset);
        let outcome = answer(&dump, batch, search, offset_of);
        self.index = dump.into_index();
        outcome
    }

    fn memory(&self) -> usize {
        self.index.memory()
    }
}

/// For anonymous code that has no perf map. Its samples have no times, so the last function at an address names it.
pub(super) struct DumpByAddress {
    /// Tried before the dump that the process has mapped.
    saved: Vec<PathBuf>,
    /// The note if there is no dump either.
    no_perf_map: String,
    /// What the search for this profile has found, once it has been made.
    path: Option<Option<PathBuf>>,
    index: JitIndex,
    /// The offset in the dump of the code at each address.
    pieces: Pieces<u64>,
    /// The id of the dump that `pieces` is of, and the number of placements that it has.
    covered: (String, usize),
}

impl DumpByAddress {
    pub fn new(saved: Vec<PathBuf>, no_perf_map: String) -> Self {
        let (path, index, pieces, covered) = Default::default();
        Self { saved, no_perf_map, path, index, pieces, covered }
    }
}

impl Listing for DumpByAddress {
    fn begin_profile(&mut self) {
        self.path = None;
    }

    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let saved = || self.saved.iter().find(|path| path.exists()).cloned();
        let live = || process::mapped_dump(search.module).filter(|_| search.sysroot().is_none());
        let Some(path) = self.path.get_or_insert_with(|| saved().or_else(live)) else {
            search.note(&*self.no_perf_map);
            return Ok(());
        };
        let dump = JitDump::resume(path, std::mem::take(&mut self.index))?;
        if self.covered.0 != dump.id() || self.covered.1 > dump.placements().len() {
            (self.pieces, self.covered) = (Pieces::default(), (dump.id(), 0));
        }
        for placement in &dump.placements()[self.covered.1..] {
            self.pieces.cover(placement.range.clone(), placement.file_offset, 0);
        }
        self.covered.1 = dump.placements().len();
        let offset_of = |address| self.pieces.find(address).map(|piece| piece.what + (address - piece.entry));
        let outcome = answer(&dump, batch, search, offset_of);
        self.index = dump.into_index();
        outcome
    }

    fn memory(&self) -> usize {
        self.index.memory() + self.pieces.memory()
    }
}

/// `offset_of` gives the place in the dump of the code at an address.
fn answer(
    dump: &JitDump,
    batch: &mut Batch<'_>,
    search: &mut Search<'_>,
    offset_of: impl FnMut(u64) -> Option<u64>,
) -> Result<()> {
    search.note(format!("jitdump {}", dump.path().display()));
    dump.damage().into_iter().for_each(|note| search.note(note));
    let points = batch.points(offset_of);
    let mut rest = &points[..];
    while let Some(first) = rest.first() {
        let function = dump.function_at(first.address);
        let len = function.map_or(1, |function| rest.partition_point(|point| point.address < function.code.end));
        if let Some(function) = function {
            answer_in(dump, function, &rest[..len], batch)?;
        }
        rest = &rest[len..];
    }
    Ok(())
}

fn answer_in(dump: &JitDump, function: &JitFunction, points: &[Point], batch: &mut Batch<'_>) -> Result<()> {
    let (name, lines) = (batch.name(&dump.name(function)?), dump.lines(function)?);
    for &point in points {
        let started = &lines[..lines.partition_point(|line| line.offset <= point.address - function.code.start)];
        // A prologue has no line, but is in the same file.
        let file = started.last().or(lines.first()).map_or(0, |line| batch.string(&escape_bytes(&line.file)));
        let line = Line {
            function: batch.intern(Function { name, file, ..Function::default() }),
            line: started.last().map_or(0, |line| line.line),
            column: 0,
        };
        batch.answer(point, [line], Some(function.code.start));
    }
    Ok(())
}
