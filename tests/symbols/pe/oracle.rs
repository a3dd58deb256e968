//! Compares an image that has a PDB with LLVM's tools.
//!
//! Every instruction in a procedure must have the frames that the records give it. llvm-symbolizer 19 departs from
//! the records in lines and in MSVC's inline sites, so it is the judge only of the functions.

use super::records::{Records, hex};
use crate::ask::{Found, chain_text};
use crate::llvm::{load, reference, same_frame};
use crate::support::run;
use pprof_deck::NativeSymbolizer;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// llvm-symbolizer needs over a millisecond for each.
const MAX_ADDRESSES: usize = 4000;

/// Without the padding between functions, which llvm-symbolizer names after the one before.
fn instructions(image: &Path) -> Vec<u64> {
    let listing = run(Command::new("llvm-objdump-19").args(["-d", "--no-show-raw-insn", "--section=.text"]).arg(image));
    let code = listing.lines().filter(|line| !line.contains("int3") && !line.contains("nop"));
    code.filter_map(|line| hex(line.split_once(": ")?.0)).collect()
}

/// `None` outside the procedures.
fn follows_records(chain: &[Found], records: &Records, offset: u64) -> Option<bool> {
    let procedure = records.procedure(offset)?;
    let Some((outer, inner)) = chain.split_last() else { return Some(false) };
    let is_at = |frame: &Found, (file, line): &(String, i64)| (&frame.file, frame.line) == (file, *line);
    let inlined = procedure.inlined(offset);
    // `{ctor}` and `{dtor}` are spelled out, and a name that is a symbol is demangled.
    let same_call = |(frame, (name, source)): (&Found, &(&str, &(String, i64)))| {
        is_at(frame, source) && (frame.name.contains(name) || name.starts_with('{'))
    };
    Some(
        (outer.name == procedure.name || outer.system_name == procedure.name)
            && records.row(offset).map_or(outer.line == 0, |row| is_at(outer, row))
            && inner.len() == inlined.len()
            && inner.iter().zip(&inlined).all(same_call),
    )
}

const SAME: &str = "same";
const FUNCTIONS: &str = "other functions";

/// How llvm-symbolizer's frames differ from ours.
fn difference(ours: &[Found], theirs: &[Found], records: &Records, offset: u64) -> &'static str {
    let pairs = || ours.iter().zip(theirs).rev();
    let same_name = |(a, b): (&Found, &Found)| same_frame(a, &Found { system_name: b.name.clone(), ..a.clone() });
    match records.procedure(offset) {
        _ if ours.len() == theirs.len() && pairs().all(|(a, b)| same_frame(a, b)) => SAME,
        None if ours.is_empty() && records.lacks_symbol(offset) => "a name where no record has one",
        _ if !ours.last().zip(theirs.last()).is_some_and(same_name) => FUNCTIONS,
        Some(procedure) if procedure.from_msvc && ours.len().max(theirs.len()) > 1 => "MSVC's inline sites",
        _ if ours.len() != theirs.len() || !pairs().all(same_name) => FUNCTIONS,
        _ if pairs().skip(1).all(|(a, b)| same_frame(a, b)) => "the outermost line",
        _ => "an inlined line",
    }
}

/// Asserts that all instructions follow the records. A sample of them may differ from llvm-symbolizer only in a
/// known way, and the share `min_same` must not differ at all. Returns how many of the sample have inline frames.
pub fn assert_agreement(image: &Path, min_same: f64) -> usize {
    let (loaded, addresses, records) = (load(image), instructions(image), Records::read(&image.with_extension("pdb")));
    let (ours, notes) = loaded.ask(&NativeSymbolizer::new(), &addresses);
    let offsets = || addresses.iter().map(|address| address - loaded.text.start).zip(&ours);
    let checked =
        offsets().filter_map(|(offset, chain)| Some((offset, chain, follows_records(chain, &records, offset)?)));
    let (right, wrong): (Vec<_>, Vec<_>) = checked.partition(|own| own.2);
    for &(offset, chain, _) in wrong.iter().take(10) {
        let procedure = records.procedure(offset).unwrap();
        let (inlined, row) = (procedure.inlined(offset), records.row(offset));
        println!(
            ".text+{offset:#x}\n  ours    {}\n  records {inlined:?} {} {row:?}",
            chain_text(chain),
            procedure.name
        );
    }

    let step = addresses.len().div_ceil(MAX_ADDRESSES);
    let sample: Vec<_> = addresses.iter().copied().step_by(step).collect();
    let (theirs, mut counts) = (reference(image, &sample), BTreeMap::from([(FUNCTIONS, 0)]));
    assert_eq!(theirs.len(), sample.len());
    for ((offset, ours), theirs) in offsets().step_by(step).zip(&theirs) {
        let kind = difference(ours, theirs, &records, offset);
        let count = counts.entry(kind).or_default();
        *count += 1;
        if kind != SAME && *count <= 4 {
            println!(".text+{offset:#x}: {kind}\n  ours   {}\n  theirs {}", chain_text(ours), chain_text(theirs));
        }
    }
    let summary = format!(
        "{}: {} follow the records and {} do not; llvm-symbolizer has, of {}: {counts:?}",
        image.display(),
        right.len(),
        wrong.len(),
        sample.len()
    );
    println!("{summary}");
    assert!(wrong.is_empty() && right.len() * 2 > addresses.len(), "{summary}");
    assert!(counts[FUNCTIONS] == 0 && !notes.contains("damaged"), "{summary}\n{notes}");
    assert!(counts[SAME] as f64 >= min_same * sample.len() as f64, "{summary}");
    ours.iter().step_by(step).filter(|chain| chain.len() > 1).count()
}
