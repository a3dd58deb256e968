//! Compares an image that has a PDB with LLVM's tools.
//!
//! llvm-symbolizer 19 alone is no oracle for a PDB, in four cases:
//!
//! - Where a function's rows go back and forth between files, or two have one address, it gives a line that is not
//!   the one in force. So the outermost line is taken from the rows themselves, as llvm-pdbutil prints them.
//! - In the first range of some inline sites, it gives the line or file of the next range. That is about one address in
//!   200 of Rust's std, so 99% must do for inlined lines. `benches/peers/pdb` compares them with pdb-addr2line's.
//! - It names code without any symbol after the nearest export. We give no name.
//! - It misplaces the ranges of MSVC's inline sites, so in Microsoft's C runtime only the outermost frame counts.

use crate::ask::Found;
use crate::llvm::{load, reference, same_frame};
use crate::support::run;
use pprof_deck::NativeSymbolizer;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

/// llvm-symbolizer needs over a millisecond for each.
const MAX_ADDRESSES: usize = 4000;

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim(), 16).ok()
}

/// Spread evenly, without the padding between functions, which llvm-symbolizer names after the one before.
fn instructions(image: &Path) -> Vec<u64> {
    let listing = run(Command::new("llvm-objdump-19").args(["-d", "--no-show-raw-insn", "--section=.text"]).arg(image));
    let code = listing.lines().filter(|line| !line.contains("int3") && !line.contains("nop"));
    let all: Vec<_> = code.filter_map(|line| hex(line.split_once(": ")?.0)).collect();
    all.iter().copied().step_by(all.len().div_ceil(MAX_ADDRESSES)).collect()
}

/// By offset in `.text`: the file, the line, and the end of the row's table.
fn rows(pdb: &Path) -> BTreeMap<u64, (String, i64, u64)> {
    let (mut rows, mut file, mut table) = (BTreeMap::new(), "", None);
    let (mut starts, mut opening, mut folded) = (BTreeSet::new(), false, false);
    let dump = run(Command::new("llvm-pdbutil-19").args(["dump", "-l"]).arg(pdb));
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
                rows.insert(hex(row[1]).unwrap(), (file.to_owned(), row[0].parse().unwrap_or(0), end));
            }
        }
    }
    rows
}

/// Asserts that 99.5% of the instructions agree. Returns how many have inline frames.
pub fn assert_agreement(image: &Path) -> usize {
    let (loaded, addresses, rows) = (load(image), instructions(image), rows(&image.with_extension("pdb")));
    let ((ours, notes), theirs) = (loaded.ask(&NativeSymbolizer::new(), &addresses), reference(image, &addresses));
    assert_eq!(theirs.len(), addresses.len());
    let (mut uncorrected, mut different, mut inlined_lines) = (0, 0, 0);
    for ((address, ours), mut theirs) in addresses.iter().zip(&ours).zip(theirs) {
        let same =
            |theirs: &[Found]| ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same_frame(a, b));
        uncorrected += usize::from(!same(&theirs));
        let offset = address - loaded.text.start;
        let row = rows.range(..=offset).next_back().map(|(_, row)| row).filter(|row| offset < row.2);
        if let (Some((file, line, _)), Some(outermost)) = (row, theirs.last_mut()) {
            (outermost.file, outermost.line) = (file.clone(), *line);
        }
        let guessed = row.is_none() && ours.is_empty();
        let from_msvc = row.is_some_and(|row| !row.0.ends_with(".rs"));
        let same_function = || ours.last().zip(theirs.last()).is_some_and(|(a, b)| same_frame(a, b));
        if !(same(&theirs) || guessed || from_msvc && same_function()) {
            let same_calls =
                ours.len() == theirs.len() && ours.iter().zip(&theirs).rev().skip(1).all(|(a, b)| a.name == b.name);
            *if same_calls && same_function() { &mut inlined_lines } else { &mut different } += 1;
            let text =
                |chain: &[Found]| chain.iter().map(|f| format!("{}:{} ", f.system_name, f.line)).collect::<String>();
            println!("{address:#x}\n  ours   {}\n  theirs {}", text(ours), text(&theirs));
        }
    }
    let summary = format!(
        "{different} of {} differ, and {inlined_lines} in inlined lines; {uncorrected} from llvm-symbolizer alone",
        addresses.len()
    );
    println!("{}: {summary}", image.display());
    assert!(
        different * 200 <= addresses.len() && inlined_lines * 100 <= addresses.len() && !notes.contains("damaged"),
        "{summary}\n{notes}"
    );
    ours.iter().filter(|chain| chain.len() > 1).count()
}
