//! Asks the symbolizer about each module, gives each location its whole inline chain, and sets the mappings' flags.

use crate::diagnostics::ModuleReport;
use crate::files::Evidence;
use crate::profile::{LineRow, MappingFlags, MappingRow};
use crate::symbolize::{Answers, Lookup};
use crate::util::text::{file_name, path_from_text, start_of};
use crate::{Counter, Frame, Lookups, Mapping, Profile, Symbolizer};
use foldhash::HashMap;
use std::sync::Arc;

// A stored profile can give one long text to any number of mappings and addresses. These bound the copies.
const MAX_PATH_BYTES: usize = 4096;
const MAX_FILE_NAME_BYTES: usize = 255;
/// How many bytes of paths and build ids a symbolizer is given in one call. Some hundred thousand real modules fit.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// The frames of an address in optimized Rust or C++, rounded up.
const TYPICAL_CHAIN: usize = 8;

/// What the symbolizer is told of a profile's mappings.
#[derive(Clone, Copy)]
pub(super) enum Modules<'a> {
    /// One for each mapping.
    Recorded(&'a [Arc<Mapping>]),
    /// Only what the profile holds.
    Stored,
    /// The same, and those that were named without debug info are asked about again.
    StoredAgain,
}

impl Modules<'_> {
    fn wants(self, mapping: &MappingRow) -> bool {
        let MappingFlags { has_line_numbers, has_inline_frames, .. } = mapping.flags;
        !mapping.is_symbolized() || matches!(self, Self::StoredAgain) && !has_line_numbers && !has_inline_frames
    }

    /// `None` if its path or build id is too long to be a real one. `stored` is what a stored profile proves about
    /// its files: that they were mapped before it ended.
    fn get(self, profile: &Profile, mapping: u32, stored: &Arc<Evidence>) -> Option<Arc<Mapping>> {
        if let Self::Recorded(modules) = self {
            return Some(modules[mapping as usize].with_profile_start(profile.start_time()));
        }
        let row = &profile.mappings[mapping as usize];
        let text = |id| Some(&profile.symbols.strings[id]).filter(|text| text.len() <= MAX_PATH_BYTES);
        // pprof has two spellings for a mapping of link-time addresses.
        let end = if (row.start, row.end, row.file_offset) == (0, 0, 0) { u64::MAX } else { row.end };
        let module = Mapping::new(row.start..end, row.file_offset, path_from_text(text(row.path)?));
        Some(Arc::new(module.with_build_id(text(row.build_id)?).with_evidence(stored.clone())))
    }
}

/// A mapping, an address in it, and a location there.
type MappedAddress = (u32, u64, u32);

/// Returns the symbolizer's answer for each location, which the deck needs.
pub(super) fn name_locations(profile: &mut Profile, modules: Modules<'_>, symbolizer: &dyn Symbolizer) -> Answers {
    let mut points: Vec<MappedAddress> = Vec::with_capacity(profile.locations.len());
    let (mut unmapped, mut named_before) = (0, 0);
    for (row, id) in profile.locations.iter_mut().zip(0..) {
        let nameless = profile.lines[row.lines].is_empty();
        match row.mapping {
            Some(mapping) if !modules.wants(&profile.mappings[mapping as usize]) => {
                named_before += u64::from(!nameless)
            }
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
    profile.lines.items_mut().reserve((TYPICAL_CHAIN * points.len()).min(1 << 20));
    let mut answers = Answers::new(profile.locations.len());
    let mapped_by = profile.start_time().and_then(|start| start.checked_add(profile.duration()));
    let stored = Arc::new(Evidence { mapped_by, ..Evidence::NONE });
    let (mut paths, mut note_bytes) = (HashMap::<u32, Arc<str>>::default(), 0);
    let mut unverified_mappings = Vec::new();
    let mut by_mapping = points.chunk_by(|a, b| a.0 == b.0).peekable();
    while by_mapping.peek().is_some() {
        let (mut batch, mut lookups, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(points) = by_mapping.next_if(|_| bytes < MAX_BATCH_BYTES) {
            let module = modules.get(profile, points[0].0, &stored);
            bytes +=
                module.as_ref().map_or(0, |module| module.path().as_os_str().len() + module.module().build_id.len());
            if module.as_ref().is_some_and(|module| module.module().evidence().id_is_assumed) {
                // Its id is stored, so the next step would take the file for confirmed.
                unverified_mappings.push(points[0].0);
            }
            batch.push(points);
            lookups.push(lookup_of(module, points));
        }
        let tables = (&mut profile.symbols, &mut profile.lines);
        symbolizer.symbolize_all(&mut Lookups::new(tables, &mut answers, &mut lookups, &mut note_bytes));

        for (points, Lookup { remarks, .. }) in batch.into_iter().zip(lookups) {
            for same in points.chunk_by(|a, b| a.1 == b.1) {
                same[1..].iter().for_each(|point| answers.share(same[0].2, point.2));
            }
            let keeps_names = keeps_its_names(profile, &answers, points, remarks.unverified);
            let named = if keeps_names { count_named(profile, points) } else { fill_in(profile, &answers, points) };
            let (addresses, unverified) = (points.len() as u64, remarks.unverified && !keeps_names);
            unverified_mappings.extend(unverified.then_some(points[0].0));
            let path = profile.mappings[points[0].0 as usize].path;
            let path =
                paths.entry(path).or_insert_with(|| start_of(&profile.symbols.strings[path], MAX_PATH_BYTES).into());
            let (path, notes) = (path.clone(), remarks.notes);
            profile.diagnostics.add(Counter::UnresolvedAddress, addresses - named);
            profile.diagnostics.add(Counter::UnverifiedAddress, if unverified { named } else { 0 });
            profile.diagnostics.modules.push(ModuleReport { path, addresses, named, notes, unverified });
        }
    }
    profile.mark_unverified(&unverified_mappings);
    answers
}

fn lookup_of(module: Option<Arc<Mapping>>, points: &[MappedAddress]) -> Lookup {
    let Some(module) = module else {
        let mut refused = Lookup::new(Arc::new(Mapping::new(0..0, 0, "")), std::iter::empty());
        refused.remarks.notes.push(format!("its path or build id is over {MAX_PATH_BYTES} bytes"));
        return refused;
    };
    // A stored profile may have an address twice, or outside its mapping.
    let (range, distinct) = (module.range(), points.chunk_by(|a, b| a.1 == b.1).map(|same| (same[0].1, same[0].2)));
    Lookup::new(module, distinct.filter(|(address, _)| range.contains(address)))
}

/// Names that were final give way only to debug info. If nothing else confirms its file, most of the machine functions
/// must be the ones that the profile has already.
fn keeps_its_names(profile: &Profile, answers: &Answers, points: &[MappedAddress], is_unverified: bool) -> bool {
    let new = |id| &profile.lines[answers.list(id)];
    let old = |id: u32| &profile.lines[profile.locations[id as usize].lines];
    let outermost = |chain: &[LineRow]| chain.last().map(|line| profile.symbols.functions[line.function as usize].name);
    let is_detailed = |chain: &[LineRow]| chain.len() > 1 || chain.iter().any(|frame| frame.line != 0);
    let agreeing = || points.iter().filter(|&&(.., id)| outermost(old(id)) == outermost(new(id))).count();
    profile.mappings[points[0].0 as usize].is_symbolized()
        && (!points.iter().any(|&(.., id)| is_detailed(new(id))) || is_unverified && 2 * agreeing() <= points.len())
}

fn count_named(profile: &Profile, points: &[MappedAddress]) -> u64 {
    points.iter().filter(|&&(.., id)| !profile.lines[profile.locations[id as usize].lines].is_empty()).count() as u64
}

/// Returns the number of locations with a name.
///
/// pprof never symbolizes a mapping that has a flag set, and overwrites the lines of one that has none. So the flags
/// are set once there is nothing to gain: debug info was found, or every address has a name.
fn fill_in(profile: &mut Profile, answers: &Answers, points: &[MappedAddress]) -> u64 {
    let (mut named, mut answered, mut files, mut lines, mut inlines) = (0, false, false, false, false);
    for &(.., id) in points {
        let (chain, row) = (&profile.lines[answers.list(id)], &mut profile.locations[id as usize]);
        if !chain.is_empty() {
            (row.lines, row.folded) = (answers.list(id), answers.facts(id).folded);
            answered = true;
            files = files || chain.iter().any(|frame| profile.symbols.functions[frame.function as usize].file != 0);
            lines = lines || chain.iter().any(|frame| frame.line != 0);
            inlines |= chain.len() > 1 || answers.facts(id).is_cut;
        }
        named += u64::from(!profile.lines[row.lines].is_empty());
    }

    let debug_info = lines || inlines;
    if debug_info || answered && named == points.len() as u64 {
        let mapping = &mut profile.mappings[points[0].0 as usize];
        mapping.flags = MappingFlags {
            has_functions: true,
            has_filenames: files,
            has_line_numbers: lines,
            has_inline_frames: debug_info,
        };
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
