//! What a PDB's records say about each address, from llvm-pdbutil's dump of them.
//!
//! The dump has every row and every step of an inline site with its offset and line already worked out, so none of
//! our decoding is repeated here.

use crate::support::run;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// A file and a line.
type Source = (String, i64);

/// Offsets count from the start of `.text`.
pub struct Records {
    /// With the end of the row's table.
    rows: BTreeMap<u64, (Source, u64)>,
    procedures: BTreeMap<u64, Procedure>,
    /// The starts of the object files' sections.
    contributions: BTreeSet<u64>,
    publics: BTreeSet<u64>,
}

pub struct Procedure {
    pub name: String,
    pub from_msvc: bool,
    end: u64,
    /// Outer sites come first.
    sites: Vec<Site>,
}

struct Site {
    /// Without its scope. The dump cuts a long one.
    name: String,
    ranges: Vec<(Range<u64>, Source)>,
}

pub fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).ok()
}

impl Records {
    pub fn read(pdb: &Path) -> Self {
        let dump = |part| run(Command::new("llvm-pdbutil-19").args(["dump", part]).arg(pdb));
        let [files, inlinees, symbols] = ["--files", "--il", "--symbols"].map(dump);
        let mut procedures = BTreeMap::new();
        for ((files, inlinees), symbols) in modules(&files).zip(modules(&inlinees)).zip(modules(&symbols)) {
            read_procedures(symbols, &file_offsets(files), &declarations(inlinees), &mut procedures);
        }
        let offsets = |part| {
            let offset = |rest: &str| rest.split([',', '\n']).next()?.parse().ok();
            dump(part).split(" 0001:").skip(1).filter_map(offset).collect()
        };
        let [contributions, publics] = ["--section-contribs", "--publics"].map(offsets);
        Self { rows: rows(&dump("-l")), procedures, contributions, publics }
    }

    /// Whether no symbol comes before `offset` in its object file's section.
    pub fn lacks_symbol(&self, offset: u64) -> bool {
        self.publics.range(..=offset).next_back() < self.contributions.range(..=offset).next_back()
    }

    pub fn procedure(&self, offset: u64) -> Option<&Procedure> {
        self.procedures.range(..=offset).next_back().map(|(_, own)| own).filter(|own| offset < own.end)
    }

    /// The procedure's own row.
    pub fn row(&self, offset: u64) -> Option<&Source> {
        self.rows.range(..=offset).next_back().filter(|(_, row)| offset < row.1).map(|(_, row)| &row.0)
    }
}

impl Procedure {
    /// The start of the name, and the source, of each site that has this offset, innermost first.
    pub fn inlined(&self, offset: u64) -> Vec<(&str, &Source)> {
        let found = self.sites.iter().rev().filter_map(|site| {
            Some((site.name.trim_end_matches("..."), &site.ranges.iter().find(|own| own.0.contains(&offset))?.1))
        });
        found.collect()
    }
}

fn modules(dump: &str) -> impl Iterator<Item = &str> {
    dump.split(" | `").skip(1)
}

/// Each file by the offset of its checksum.
fn file_offsets(dump: &str) -> HashMap<u64, &str> {
    let mut next = 0;
    let files = dump.lines().filter_map(|line| line.trim().strip_prefix("- (")?.split_once(") ")).map(|(sum, file)| {
        let (at, len) = (next, sum.split_once(": ").map_or(0, |(_, digits)| digits.len() as u64 / 2));
        next += (6 + len).next_multiple_of(4);
        (at, file)
    });
    files.collect()
}

/// By function id. Of several, the first counts.
fn declarations(dump: &str) -> HashMap<u64, (&str, i64)> {
    let entries = dump.lines().rev().filter_map(|line| {
        let [id, line, file] = line.splitn(3, " | ").collect::<Vec<_>>()[..] else { return None };
        Some((hex(id)?, (file.rsplit_once(" (")?.0, line.trim().parse().ok()?)))
    });
    entries.collect()
}

fn read_procedures(
    dump: &str,
    files: &HashMap<u64, &str>,
    declarations: &HashMap<u64, (&str, i64)>,
    procedures: &mut BTreeMap<u64, Procedure>,
) {
    let (from_msvc, mut start) = (dump.contains("Ver = Microsoft"), None);
    for record in dump.split(" | S_") {
        let between = |before, after| record.split_once(before)?.1.split(after).next();
        if record.starts_with("GPROC32") || record.starts_with("LPROC32") {
            // Folded functions each have a record. The first counts.
            start =
                between("addr = 0001:", ",").map(|at| at.parse().unwrap()).filter(|at| !procedures.contains_key(at));
            if let Some(start) = start {
                let end = start + between("code size = ", "\n").unwrap().parse::<u64>().unwrap();
                let name = between("] `", "`\n").unwrap().to_owned();
                procedures.insert(start, Procedure { name, from_msvc, end, sites: Vec::new() });
            }
        } else if let Some(start) = start.filter(|_| record.starts_with("INLINESITE [")) {
            let (id, name) = between("inlinee = ", "), parent").unwrap().split_once(" (").unwrap();
            let ranges = site_ranges(record, start, files, declarations[&hex(id).unwrap()]);
            procedures.get_mut(&start).unwrap().sites.push(Site { name: name.to_owned(), ranges });
        }
    }
}

/// A step is `line 5`, `code 0xA`, `code end 0x14` or `setfile 140`, or two of them.
fn site_ranges<'a>(
    record: &str,
    start: u64,
    files: &HashMap<u64, &'a str>,
    (mut file, declared): (&'a str, i64),
) -> Vec<(Range<u64>, Source)> {
    let (mut ranges, mut line) = (Vec::<(Range<u64>, Source)>::new(), declared);
    for step in record.lines().skip(2) {
        let after = |word| step.split_once(word)?.1.split(' ').next();
        line = after("line ").map_or(line, |offset| declared + offset.parse::<i64>().unwrap());
        file = after("setfile ").map_or(file, |offset| files[&hex(offset).unwrap()]);
        for (word, opens) in [("code 0x", true), ("code end 0x", false)] {
            let Some(at) = after(word).map(|offset| start + hex(offset).unwrap()) else { continue };
            if let Some((open, _)) = ranges.last_mut().filter(|(range, _)| range.end == u64::MAX) {
                open.end = at;
            }
            ranges.extend(opens.then(|| (at..u64::MAX, (file.to_owned(), line))));
        }
    }
    ranges
}

fn rows(dump: &str) -> BTreeMap<u64, (Source, u64)> {
    let (mut rows, mut file, mut table) = (BTreeMap::new(), "", None);
    let (mut starts, mut opening, mut folded) = (BTreeSet::new(), false, false);
    for line in dump.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(' ') {
            // For a module with no lines, it repeats those of the one before, without their files.
            file = line.rsplit_once(" (").map_or("", |(file, _)| file);
        } else if let Some((range, _)) = line.split_once(", line/") {
            let range = range.trim().strip_prefix("0001:").and_then(|range| range.split_once('-'));
            (table, opening) = (range.and_then(|(start, end)| hex(start).zip(hex(end))), true);
        } else if let Some((start, end)) = table.filter(|_| !file.is_empty()) {
            let words: Vec<_> = line.split_whitespace().filter(|&word| word != "!").collect();
            // Folded functions each have a table for the same code. The first counts.
            if std::mem::take(&mut opening) && hex(words[1]) == Some(start) {
                folded = !starts.insert(start);
            }
            for row in words.chunks(2).filter(|_| !folded) {
                rows.insert(hex(row[1]).unwrap(), ((file.to_owned(), row[0].parse().unwrap_or(0)), end));
            }
        }
    }
    rows
}
