//! Asks the symbolizer about each module, gives each location its whole inline chain, and sets the mappings' flags.

use crate::diagnostics::ModuleReport;
use crate::profile::LineRow;
use crate::symbolize::{Answer, Answers};
use crate::util::text::{file_name, path_from_text, start_of};
use crate::{Counter, Frame, FrameSink, Mapping, Profile, Symbolizer};
use foldhash::HashMap;
use std::sync::Arc;

// A stored profile can give one long text to any number of mappings and addresses. These bound the copies.
const MAX_PATH_BYTES: usize = 4096;
const MAX_FILE_NAME_BYTES: usize = 255;
/// Of all modules together.
const MAX_NOTE_BYTES: usize = 16 << 20;

/// The frames of an address in optimized Rust or C++, rounded up.
const TYPICAL_CHAIN: usize = 8;

/// What the symbolizer is told of a profile's mappings.
#[derive(Clone, Copy)]
pub(super) enum Modules<'a> {
    /// One for each mapping.
    Recorded(&'a [Arc<Mapping>]),
    /// Only what the profile holds.
    Stored,
}

impl Modules<'_> {
    /// `None` if its path or build id is too long to be a real one.
    fn get(self, profile: &Profile, mapping: u32) -> Option<Arc<Mapping>> {
        if let Self::Recorded(modules) = self {
            return Some(modules[mapping as usize].clone());
        }
        let row = &profile.mappings[mapping as usize];
        let text = |id| Some(&profile.symbols.strings[id]).filter(|text| text.len() <= MAX_PATH_BYTES);
        let module = Mapping::new(row.start..row.end, row.file_offset, path_from_text(text(row.path)?));
        Some(Arc::new(module.with_build_id(text(row.build_id)?)))
    }
}

/// A mapping, an address in it, and a location there.
type Point = (u32, u64, u32);

/// Returns the symbolizer's answer for each location, which the deck needs.
pub(super) fn name_locations(profile: &mut Profile, modules: Modules<'_>, symbolizer: &dyn Symbolizer) -> Answers {
    let mut points: Vec<Point> = Vec::with_capacity(profile.locations.len());
    let (mut unmapped, mut named_before) = (0, 0);
    for (row, id) in profile.locations.iter_mut().zip(0..) {
        let nameless = profile.lines[row.lines].is_empty();
        match row.mapping {
            Some(mapping) if profile.mappings[mapping as usize].is_symbolized() => named_before += u64::from(!nameless),
            // Other producers put frames that never had an address into a mapping.
            Some(_) if row.address == 0 && !nameless => {}
            Some(mapping) => points.push((mapping, row.address, id)),
            None if nameless => {
                unmapped += 1;
                if row.address == 0 {
                    // Pyroscope drops a location that has neither an address nor a line.
                    row.lines = profile.lines.push([profile.symbols.line(&Frame::new("0x0"))]);
                }
            }
            None => {}
        }
    }
    points.sort_unstable();
    profile.diagnostics.set(Counter::UnmappedAddress, unmapped);
    profile.diagnostics.set(Counter::UnresolvedAddress, 0);
    profile.diagnostics.modules.clear();
    profile.diagnostics.named_before = named_before;

    // Growing would copy, and fault in twice the pages. Room that stays unused costs nothing.
    let expected_frames = (TYPICAL_CHAIN * points.len()).min(1 << 20);
    let mut answers = Answers::new(profile.locations.len(), expected_frames);
    profile.lines.items_mut().reserve(expected_frames);
    let (mut paths, mut note_bytes) = (HashMap::<u32, Arc<str>>::default(), 0usize);
    for points in points.chunk_by(|a, b| a.0 == b.0) {
        let mut notes = match modules.get(profile, points[0].0) {
            Some(module) => ask(profile, &mut answers, points, &module, symbolizer),
            None => vec![format!("its path or build id is over {MAX_PATH_BYTES} bytes")],
        };
        note_bytes = notes.iter().map(String::len).fold(note_bytes, usize::saturating_add);
        if note_bytes > MAX_NOTE_BYTES && !notes.is_empty() {
            notes = vec![format!("left out: the notes are over {} MiB", MAX_NOTE_BYTES >> 20)];
        }
        let named = fill_in(profile, &answers, points);
        let path = profile.mappings[points[0].0 as usize].path;
        let path = paths
            .entry(path)
            .or_insert_with(|| start_of(&profile.symbols.strings[path], MAX_PATH_BYTES).into())
            .clone();
        let addresses = points.len() as u64;
        profile.diagnostics.add(Counter::UnresolvedAddress, addresses - named);
        profile.diagnostics.modules.push(ModuleReport { path, addresses, named, notes });
    }
    answers
}

/// Returns the symbolizer's notes.
fn ask(
    profile: &mut Profile,
    answers: &mut Answers,
    points: &[Point],
    module: &Mapping,
    symbolizer: &dyn Symbolizer,
) -> Vec<String> {
    // A stored profile may have an address twice, or outside its mapping.
    let distinct = || points.chunk_by(|a, b| a.1 == b.1).filter(|same| module.range().contains(&same[0].1));
    let (addresses, locations): (Vec<u64>, Vec<u32>) = distinct().map(|same| (same[0].1, same[0].2)).unzip();
    let mut notes = Vec::new();
    FrameSink::new(&mut profile.symbols, answers, &locations, &mut notes).ask(symbolizer, module, &addresses);
    for same in distinct() {
        same[1..].iter().for_each(|point| answers.share(same[0].2, point.2));
    }
    notes
}

/// Returns the number of locations with a name.
///
/// pprof never symbolizes a mapping that has a flag set, and overwrites the lines of one that has none. So the flags
/// are set once there is nothing to gain: debug info was found, or every address has a name.
fn fill_in(profile: &mut Profile, answers: &Answers, points: &[Point]) -> u64 {
    let (mut named, mut answered, mut files, mut lines, mut inlines) = (0, false, false, false, false);
    for &(.., id) in points {
        let (chain, row) = (answers.chain(id), &mut profile.locations[id as usize]);
        if !chain.is_empty() {
            row.lines = profile.lines.push(chain.iter().map(line_of));
            row.folded = chain.iter().any(|frame| frame.folded);
            answered = true;
            files = files || chain.iter().any(|frame| profile.symbols.functions[frame.function as usize].file != 0);
            lines = lines || chain.iter().any(|frame| frame.line != 0);
            inlines |= chain.len() > 1 || chain[0].inlined;
        }
        named += u64::from(!profile.lines[row.lines].is_empty());
    }

    let debug_info = lines || inlines;
    if debug_info || answered && named == points.len() as u64 {
        let mapping = &mut profile.mappings[points[0].0 as usize];
        mapping.flags = [true, files, lines, debug_info];
        let file = start_of(file_name(&profile.symbols.strings[mapping.path]), MAX_FILE_NAME_BYTES).to_owned();
        for &(_, address, id) in points {
            let row = &mut profile.locations[id as usize];
            if profile.lines[row.lines].is_empty() {
                let name = match file.as_str() {
                    "" => format!("{address:#x}"),
                    _ => format!("{file}+{:#x}", address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset)),
                };
                row.lines = profile.lines.push([profile.symbols.line(&Frame::new(&name))]);
            }
        }
    }
    named
}

#[inline]
pub(super) fn line_of(frame: &Answer) -> LineRow {
    LineRow { function: frame.function, line: frame.line, column: frame.column }
}
