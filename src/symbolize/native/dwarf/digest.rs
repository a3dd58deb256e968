//! What is kept of a unit that has been read. A converter comes once, but a profiler comes back with a few new
//! addresses in every interval, and then pays only for the functions and names that it has not seen.
//!
//! Units are independent, so any thread can [`look_up`](UnitDigest::look_up) in one. The findings then go into the
//! file's answers on one thread, in the units' order.

use super::super::table::{Batch, Function, Line, Name, Point};
use super::callee::DwarfCallees;
use super::fault::{FirstFault, Parsed};
use super::lines::{LineTable, SourcePosition};
use super::reader::FileReader;
use super::scopes::{NONE, UnitFunctions, Wanted};
use super::split::SplitFiles;
use super::unit::{Reference, Unit};
use crate::files::Trail;
use crate::util::text::file_name;
use foldhash::HashMap;
use std::sync::Arc;

pub(super) struct UnitDigest {
    unit: Arc<Unit>,
    lines: LineTable,
    /// The batch's string for each file of `lines`, or [`NONE`] until it is used.
    paths: Vec<u32>,
    entries: Option<EntryDigest>,
    /// When it was last used, by its owner's clock.
    pub used: u64,
}

/// The part that comes from a unit's entries, which may be those of its split half.
struct EntryDigest {
    unit: Arc<Unit>,
    is_split: bool,
    functions: UnitFunctions,
    /// For each origin, its place in `callees`.
    numbers: HashMap<Reference, u32>,
    /// Each function, as it is in the last file that it had a line in, and the batch's number for that.
    callees: Vec<(Function, Option<u32>)>,
}

/// What a unit says about some addresses.
#[derive(Default)]
pub(super) struct UnitFindings {
    frames: FoundFrames,
    /// The files that are used for the first time, with their paths.
    new_paths: Vec<(u16, Vec<u8>)>,
    pub fault: FirstFault,
    /// The search for the unit's split half.
    pub trail: Option<Box<Trail>>,
}

#[derive(Default)]
struct FoundFrames {
    /// Each address's callees and their positions, outermost first. An address in no function has one, with [`NONE`].
    list: Vec<(u32, SourcePosition)>,
    /// For each address, where its frames end in `list`, and where its machine function starts.
    chains: Vec<(usize, Option<u64>)>,
    /// Those that continue [`EntryDigest::callees`].
    new_callees: DwarfCallees,
}

impl UnitFindings {
    /// The symbols that [`UnitDigest::answer`] needs the names of.
    pub fn new_symbols(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let DwarfCallees { list, text } = &self.frames.new_callees;
        list.iter().map(|callee| &text[callee.symbol.clone()])
    }
}

impl UnitDigest {
    /// A damaged line table costs only the lines.
    pub fn new(reader: &mut FileReader<'_>, offset: u64, findings: &mut UnitFindings) -> Parsed<Self> {
        let unit = reader.unit(offset)?;
        let lines = findings.fault.ok(LineTable::read(reader, &unit)).unwrap_or_default();
        Ok(Self { unit, paths: vec![NONE; lines.file_count()], lines, entries: None, used: 0 })
    }

    /// `addresses` are sorted. The findings must go to [`answer`](Self::answer) before the next lookup. With
    /// `is_last` there will be none, so only what holds an address is decoded.
    pub fn look_up(
        &mut self,
        reader: &mut FileReader<'_>,
        split: &SplitFiles<'_>,
        (addresses, is_last): (&[u64], bool),
        findings: &mut UnitFindings,
    ) {
        let (mut earlier, lines) = (self.entries.take(), &self.lines);
        let wanted = if is_last { Wanted::Calls(addresses) } else { Wanted::Functions(addresses) };
        let mut look_up = |reader: &mut FileReader<'_>, unit: Arc<Unit>, is_split: bool| {
            let mut fault = FirstFault::default();
            let earlier = earlier.take().filter(|known| (known.is_split, &known.unit.span) == (is_split, &unit.span));
            let mut entries = earlier.unwrap_or_else(|| EntryDigest::new(reader, unit, is_split, wanted, &mut fault));
            let frames = entries.frames(reader, lines, addresses, &mut fault);
            (entries, frames, fault)
        };
        let mut found = None;
        if self.unit.root.dwo_id.is_some() {
            let trail = findings.trail.insert(Box::default());
            let result = split.with_unit((reader, &self.unit), trail, |reader, unit| look_up(reader, unit, true));
            found = findings.fault.ok(result).flatten();
        }
        // A skeleton still has the lines, and may have inlined calls of its own.
        let (entries, frames, fault) = found.unwrap_or_else(|| look_up(reader, self.unit.clone(), false));
        findings.fault.ok(fault.0.map_or(Ok(()), Err));

        for &(_, SourcePosition { file, .. }) in &frames.list {
            if let Some(path @ &mut NONE) = self.paths.get_mut(file as usize) {
                *path = 0;
                findings
                    .new_paths
                    .extend(findings.fault.ok(lines.path(reader, &self.unit, file)).map(|path| (file, path)));
            }
        }
        (self.entries, findings.frames) = (Some(entries), frames);
    }

    /// Frees all that [`answer`](Self::answer) does not need, so that the next unit can use the same memory. No lookup
    /// may follow.
    pub fn free_tables(&mut self) {
        self.lines = LineTable::default();
        if let Some(entries) = &mut self.entries {
            (entries.functions, entries.numbers) = Default::default();
        }
    }

    /// `points` are the addresses that were looked up, and `names` those of the findings' new symbols.
    pub fn answer(&mut self, findings: &UnitFindings, points: &[Point], names: &[Name], batch: &mut Batch<'_>) {
        let Some(EntryDigest { callees, .. }) = &mut self.entries else { return };
        for (file, path) in &findings.new_paths {
            self.paths[*file as usize] = batch.string(&crate::escape_bytes(path));
        }
        callees.extend(findings.frames.new_callees.list.iter().zip(names).map(|(callee, &name)| {
            let readable = callee.qualified.as_ref().map_or(name.readable, |qualified| batch.string(qualified));
            let name = Name { readable, ..name };
            (Function { name, file: 0, start_line: callee.start_line, wrapper: callee.wrapper }, None)
        }));

        let (mut start, mut lines) = (0, Vec::new());
        for (&point, &(end, entry)) in points.iter().zip(&findings.frames.chains) {
            let frames = &findings.frames.list[std::mem::replace(&mut start, end)..end];
            lines.extend(frames.iter().enumerate().rev().map(|(depth, &(callee, at))| {
                let file = self.paths.get(at.file as usize).copied().unwrap_or(0);
                let function = match callees.get_mut(callee as usize) {
                    None => batch.intern(Function { file, ..Function::default() }),
                    Some((last, _)) if last.name.readable == 0 && depth > 0 => nameless_call(*last, file, batch),
                    // Nearly all of a function's lines are in one file.
                    Some((last, Some(number))) if last.file == file => *number,
                    Some((last, number)) => {
                        last.file = file;
                        *number.insert(batch.intern(*last))
                    }
                };
                Line { function, line: at.line, column: at.column.into() }
            }));
            batch.answer(point, lines.drain(..), entry);
        }
    }

    /// Without what the main file holds for it.
    pub fn memory(&self) -> usize {
        let entries = self.entries.as_ref().map_or(0, |entries| {
            let unit = &entries.unit;
            entries.functions.memory()
                + entries.numbers.capacity() * (size_of::<(Reference, u32)>() + 4)
                + entries.callees.capacity() * size_of::<(Function, Option<u32>)>()
                + if entries.is_split { unit.memory() + unit.abbreviations.memory } else { 0 }
        });
        self.lines.memory + size_of_val(&*self.paths) + entries
    }
}

/// An inlined function whose name is lost, as in a missing dwz file. Symbol tables cannot name it, so its file must tell
/// it from others.
#[cold]
fn nameless_call(function: Function, file: u32, batch: &mut Batch<'_>) -> u32 {
    let name = match file_name(batch.text(file)) {
        "" => "[inlined]".to_owned(),
        source => format!("[inlined from {source}]"),
    };
    let name = batch.demangled("", &name);
    batch.intern(Function { name, file, ..function })
}

impl EntryDigest {
    /// Damaged entries cost the unit its functions, but not its lines.
    fn new(
        reader: &mut FileReader<'_>,
        unit: Arc<Unit>,
        is_split: bool,
        wanted: Wanted<'_>,
        fault: &mut FirstFault,
    ) -> Self {
        let functions = UnitFunctions::read(reader, &unit, wanted, fault);
        let functions = fault.ok(functions).unwrap_or_default();
        Self { unit, is_split, functions, numbers: HashMap::default(), callees: Vec::new() }
    }

    fn frames(
        &mut self,
        reader: &mut FileReader<'_>,
        lines: &LineTable,
        addresses: &[u64],
        fault: &mut FirstFault,
    ) -> FoundFrames {
        let (mut list, mut chains) = (Vec::with_capacity(4 * addresses.len()), Vec::with_capacity(addresses.len()));
        let mut new_origins = Vec::new();
        for &address in addresses {
            let (position, function) = (lines.position(address), self.functions.at(address, reader, &self.unit, fault));
            let Some(function) = fault.ok(function).flatten() else {
                list.extend((position != SourcePosition::UNKNOWN).then_some((NONE, position)));
                chains.push((list.len(), None));
                continue;
            };
            let (tree, mut next) = (&mut function.tree, Some(0));
            while let Some(scope) = next {
                next = tree.call_at(scope, address);
                let at = next.map_or(position, |call| tree.scopes[call].call);
                let scope = &mut tree.scopes[scope];
                if scope.callee == NONE {
                    let number = self.numbers.len() as u32;
                    scope.callee = *self.numbers.entry(scope.origin).or_insert_with(|| {
                        new_origins.push(scope.origin);
                        number
                    });
                }
                list.push((scope.callee, at));
            }
            chains.push((list.len(), Some(function.entry)));
        }
        FoundFrames { list, chains, new_callees: DwarfCallees::read(reader, &self.unit, &new_origins, fault) }
    }
}
