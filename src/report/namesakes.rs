//! Tells apart the functions that share a name, such as two static `init`s.
//!
//! A profile has no id for a function. It has a row for each name, source file and start line, and one function has
//! several rows if its body comes from several files, through macros or `#include`. So the rows of a name are first
//! joined where they look like parts of one function. If more than one function is left, each gets its [`Definition`].

use super::code::module_name;
use crate::Profile;
use crate::profile::{FunctionRow, MappingView};
use foldhash::HashMap;

/// Where a function is defined, which tells it from others of its name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Definition<'a> {
    /// Its source file, or else its module.
    pub file: &'a str,
    /// Where it starts; 0 unless one module has namesakes that start on different lines.
    pub line: i64,
}

/// A function's row, and the mapping that holds its code.
pub(super) type PartKey = (u32, Option<u32>);

/// All that the locations say about one [`PartKey`].
struct FunctionPart<'a> {
    key: PartKey,
    row: FunctionRow,
    /// The numbers of the mapping's path and build id.
    module: (u32, u32),
    /// The lowest line that any of its code is on.
    first_line: i64,
    /// The lowest and the highest address where it was not inlined.
    span: Option<(u64, u64)>,
    definition: Definition<'a>,
}

/// The definition of each part of the functions that share their name with another.
pub(super) fn definitions<'a>(profile: &'a Profile, mappings: &[MappingView<'a>]) -> HashMap<PartKey, Definition<'a>> {
    let mut parts = parts(profile, mappings);
    parts.sort_unstable_by_key(|part| (part.row.name, part.module, part.row.start_line, part.span, part.key));
    let mut definitions = HashMap::default();
    for parts in parts.chunk_by_mut(|a, b| a.row.name == b.row.name) {
        let global = parts.iter().any(|part| is_global(&profile.symbols.strings[part.row.system_name]));
        let mut lines_differ = false;
        for in_module in parts.chunk_by_mut(|a, b| a.module == b.module) {
            lines_differ |= join(in_module, global);
        }
        if !lines_differ {
            parts.iter_mut().for_each(|part| part.definition.line = 0);
        }
        if (lines_differ || !global) && adopt_first_spelling(parts) > 1 {
            definitions.extend(parts.iter().map(|part| (part.key, part.definition)));
        }
    }
    definitions
}

/// For each of the profile's strings, whether it is the name of more than one part. Few are.
fn names_of_several_parts(profile: &Profile) -> Vec<bool> {
    let mut first_parts = vec![None; profile.symbols.strings.len()];
    let mut is_shared = vec![false; first_parts.len()];
    for location in &profile.locations {
        for line in &profile.lines[location.lines] {
            let (name, key) =
                (profile.symbols.functions[line.function as usize].name, (line.function, location.mapping));
            is_shared[name as usize] |= *first_parts[name as usize].get_or_insert(key) != key;
        }
    }
    is_shared
}

/// The parts that share their name with another.
fn parts<'a>(profile: &'a Profile, mappings: &[MappingView<'a>]) -> Vec<FunctionPart<'a>> {
    let is_shared = names_of_several_parts(profile);
    let mut parts = HashMap::<PartKey, FunctionPart<'a>>::default();
    for location in &profile.locations {
        let lines = &profile.lines[location.lines];
        for (depth, line) in lines.iter().enumerate() {
            let (key, row) = ((line.function, location.mapping), profile.symbols.functions[line.function as usize]);
            if !is_shared[row.name as usize] {
                continue;
            }
            let part = parts.entry(key).or_insert_with(|| {
                let mapping = location.mapping.map(|id| &profile.mappings[id as usize]);
                let module = mapping.map_or((0, 0), |mapping| (mapping.path, mapping.build_id));
                let file = match &profile.symbols.strings[row.file] {
                    "" => module_name(location.mapping.map(|id| mappings[id as usize])),
                    file => file,
                };
                FunctionPart {
                    key,
                    row,
                    module,
                    first_line: i64::MAX,
                    span: None,
                    definition: Definition { file, line: row.start_line },
                }
            });
            if line.line > 0 {
                part.first_line = part.first_line.min(line.line);
            }
            if depth + 1 == lines.len() && location.address != 0 {
                let (low, high) = part.span.unwrap_or((u64::MAX, 0));
                part.span = Some((low.min(location.address), high.max(location.address)));
            }
        }
    }
    parts.into_values().collect()
}

/// Whether the mangled name is one that no other source file can define: Rust's and MSVC's, and those of C++ that are
/// neither static (`L` before a name's length) nor in an anonymous namespace.
fn is_global(symbol: &str) -> bool {
    let is_static = || symbol.as_bytes().windows(2).any(|pair| pair[0] == b'L' && pair[1].is_ascii_digit());
    symbol.starts_with("_R")
        || symbol.starts_with('?') && !symbol.contains("?A0x")
        || symbol.starts_with("_Z") && !symbol.contains("_GLOBAL__N") && !is_static()
}

/// Gives one definition to the parts of each function. `parts` have one name and one module, and are in the order of their
/// start lines and then of their addresses. Returns whether they have more than one start line.
fn join(parts: &mut [FunctionPart<'_>], global: bool) -> bool {
    let mut start_lines = 0;
    for parts in parts.chunk_by_mut(|a, b| a.row.start_line == b.row.start_line) {
        if parts[0].row.start_line == 0 {
            continue;
        }
        start_lines += 1;
        // Such a part's file is not the one that defines the function: it is unknown, or has lines above the start.
        let is_from_other_file = |part: &FunctionPart<'_>| part.row.file == 0 || part.first_line < part.row.start_line;
        let main = parts.iter().find(|part| !is_from_other_file(part)).unwrap_or(&parts[0]).definition;
        // The highest address, and the definition, of the function that the last part belonged to.
        let (mut reached, mut last_definition) = (0, main);
        for part in parts {
            match part.span {
                _ if global || is_from_other_file(part) => part.definition = main,
                // The code of two functions does not interleave, so parts that overlap are of one function.
                Some((low, high)) if low <= reached => {
                    (part.definition, reached) = (last_definition, reached.max(high))
                }
                Some((_, high)) => (last_definition, reached) = (part.definition, high),
                None => {}
            }
        }
    }
    // Code that only a symbol table names belongs to the function that the debug info knows, if there is just one.
    let mut known = parts.iter().filter(|part| part.row.file != 0).map(|part| part.definition);
    if let Some(only) = known.next().filter(|&first| known.all(|other| other == first)) {
        parts.iter_mut().for_each(|part| part.definition = only);
    }
    start_lines > 1
}

/// Makes definitions equal whose paths differ only by `.` and `..`. Returns how many different definitions are left.
fn adopt_first_spelling(parts: &mut [FunctionPart<'_>]) -> usize {
    let mut spellings = HashMap::default();
    for part in parts {
        let mut folders = Vec::new();
        for step in part.definition.file.split(['/', '\\']).filter(|step| !matches!(*step, "" | ".")) {
            if step != ".." || folders.pop().is_none() {
                folders.push(step);
            }
        }
        part.definition = *spellings.entry((folders, part.definition.line)).or_insert(part.definition);
    }
    spellings.len()
}
