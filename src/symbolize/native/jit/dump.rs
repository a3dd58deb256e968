//! Names JIT code, with its lines, from a jitdump.

use super::pieces::LiveCode;
use super::process;
use super::reuse::ReusedAddresses;
use crate::files::jitdump::{self, JitDump, JitFunction, JitIndex};
use crate::files::{Search, Trail};
use crate::symbolize::native::listing::Listing;
use crate::symbolize::native::table::{Batch, Function, Line, Point};
use crate::{Result, escape_bytes};
use std::path::PathBuf;

/// A dump that is opened once for each profile. Its index is kept for the next.
#[derive(Default)]
struct ReopenedDump {
    index: JitIndex,
    /// What this profile's search has given, once it has been made: the dump if there is one, and its notes.
    opened: Option<(Option<JitDump>, Vec<String>)>,
}

impl ReopenedDump {
    fn open(
        &mut self,
        search: &mut Search<'_>,
        find: impl FnOnce(&mut Search<'_>, JitIndex) -> Option<JitDump>,
    ) -> Option<&JitDump> {
        let (dump, notes) = self.opened.get_or_insert_with(|| {
            let mut trail = Trail::default();
            let dump = find(&mut search.beside_on(&mut trail), std::mem::take(&mut self.index));
            trail.notes.extend(dump.as_ref().map(|dump| format!("jitdump {}", dump.path().display())));
            trail.notes.extend(dump.as_ref().and_then(JitDump::damage));
            (dump, trail.notes)
        });
        notes.iter().for_each(|note| search.note(note));
        dump.as_ref()
    }

    fn close(&mut self) {
        if let Some((Some(dump), _)) = self.opened.take() {
            self.index = dump.into_index();
        }
    }
}

/// For mappings that are named for the dump. Their offsets say which version of which function they hold.
#[derive(Default)]
pub(super) struct DumpByOffset(ReopenedDump);

impl Listing for DumpByOffset {
    fn end_profile(&mut self) {
        self.0.close();
    }

    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let Some(dump) = self.0.open(search, jitdump::find_with) else { return Ok(()) };
        let module = search.module;
        if module.build_id().is_none() {
            search.set_unverified();
        }
        answer(dump, batch, |address| address.checked_sub(module.range.start)?.checked_add(module.file_offset))
    }

    fn memory(&self) -> usize {
        self.0.index.memory()
    }
}

/// For anonymous code that has no perf map. Its samples have no times.
#[derive(Default)]
pub(super) struct DumpByAddress {
    /// Tried before the dump that the process has mapped.
    saved: Vec<PathBuf>,
    /// The note if there is no dump either.
    no_perf_map: String,
    dump: ReopenedDump,
    /// The offset in the dump of the code at each address.
    pieces: LiveCode<u64>,
    /// By the number of placements.
    reused: ReusedAddresses,
    /// The id of the dump that `pieces` is of, and the number of its placements that they have.
    dump_id: String,
    placements_read: usize,
}

impl DumpByAddress {
    pub fn new(saved: Vec<PathBuf>, no_perf_map: String) -> Self {
        Self { saved, no_perf_map, ..Self::default() }
    }
}

impl Listing for DumpByAddress {
    fn end_profile(&mut self) {
        self.dump.close();
    }

    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let find = |search: &mut Search<'_>, index| {
            let saved = self.saved.iter().find(|path| path.exists()).cloned();
            let path = saved.or_else(|| search.sysroot().is_none().then(|| process::mapped_dump(search.module))?);
            let path = path.ok_or_else(|| self.no_perf_map.clone());
            let dump = path.and_then(|path| JitDump::resume(&path, index).map_err(|error| error.to_string()));
            dump.map_err(|why| search.note(why)).ok()
        };
        let Some(dump) = self.dump.open(search, find) else { return Ok(()) };
        if self.dump_id != dump.id() || self.placements_read > dump.placements().len() {
            (self.pieces, self.reused) = (LiveCode::default(), ReusedAddresses::default());
            (self.dump_id, self.placements_read) = (dump.id(), 0);
        }
        for (placement, count) in dump.placements().iter().zip(1..).skip(self.placements_read) {
            self.pieces
                .cover(placement.range.clone(), placement.file_offset, 0, |range, _| self.reused.add(range, count));
        }
        self.placements_read = dump.placements().len();
        self.reused.note_read(dump.modified(), self.placements_read as u64);
        answer(dump, batch, |address| {
            let piece = self.pieces.find(address).filter(|_| !self.reused.is_ambiguous(address, search))?;
            Some(piece.value + (address - piece.entry))
        })
    }

    fn memory(&self) -> usize {
        self.dump.index.memory() + self.pieces.memory() + self.reused.memory()
    }
}

/// `offset_of` gives the place in the dump of the code at an address.
fn answer(dump: &JitDump, batch: &mut Batch<'_>, offset_of: impl FnMut(u64) -> Option<u64>) -> Result<()> {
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
