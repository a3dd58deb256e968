//! Reads and counts a text profile, beside a plain parser with a hash map.
//!
//! `cargo bench --bench import [-- FILE]`, where FILE is in the count format. Without it, the profile is made up: a
//! random walk over a call tree, so that neighbouring samples share callers as real ones do.

mod measure;

use foldhash::HashMap;
use measure::{Contender, Time, compare, timed};
use pprof_deck::import::{self, ImportOptions, Imported};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

const SAMPLES: usize = 200_000;
const ROUNDS: usize = 15;

fn make_up(file: &File) -> std::io::Result<()> {
    let (mut out, mut stack, mut state) = (BufWriter::new(file), vec![1u64], 1u64);
    let mut random = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % below
    };
    writeln!(out, "samples profile: total {SAMPLES}")?;
    for _ in 0..SAMPLES {
        stack.truncate(if random(8) == 0 { 1 } else { stack.len().saturating_sub(random(6) as usize).max(1) });
        for _ in stack.len()..10 + random(12) as usize {
            let site = if random(12) == 0 { 1 + random(3) } else { 0 };
            stack.push((stack[stack.len() - 1] * 31 + site + 7) % 24_000);
        }
        write!(out, "1 @")?;
        stack.iter().rev().try_for_each(|site| write!(out, " {:#x}", 0x5555_5555_4000 + 37 * site))?;
        writeln!(out)?;
    }
    out.flush()
}

/// It checks nothing, and takes only lower-case digits and single spaces.
fn peer(path: &Path) -> HashMap<Box<[u64]>, i64> {
    let digits: [u8; 256] = std::array::from_fn(|byte| char::from(byte as u8).to_digit(16).map_or(255, |d| d as u8));
    let mut input = BufReader::with_capacity(128 << 10, File::open(path).unwrap());
    let (mut counts, mut line, mut stack) = (HashMap::<Box<[u64]>, i64>::default(), Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line).unwrap() > 0 && !line.starts_with(b"---") {
        if let Some(mark) = line.iter().position(|&byte| byte == b'@') {
            let count: i64 = std::str::from_utf8(&line[..mark]).unwrap().trim().parse().unwrap();
            let mut at = mark + "@ 0x".len();
            stack.clear();
            while at < line.len() {
                let mut pc = 0;
                while let Some(digit @ 0..16) = line.get(at).map(|&byte| digits[usize::from(byte)]) {
                    (pc, at) = (pc << 4 | u64::from(digit), at + 1);
                }
                stack.push(pc);
                at += " 0x".len();
            }
            match counts.get_mut(&stack[..]) {
                Some(sum) => *sum += count,
                None => _ = counts.insert(stack[..].into(), count),
            }
        }
        line.clear();
    }
    counts
}

fn ours(path: &Path, threads: usize) -> Imported {
    import::read(File::open(path).unwrap(), &ImportOptions::new().with_threads(threads)).unwrap()
}

fn main() {
    let made_up = tempfile::NamedTempFile::new().unwrap();
    let given = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    if given.is_none() {
        make_up(made_up.as_file()).unwrap();
    }
    let path = given.as_ref().map_or(made_up.path(), Path::new);
    let (counts, profile) = (peer(path), ours(path, 2).resolve(&()));
    assert_eq!((profile.samples().len(), profile.totals()[0]), (counts.len(), counts.values().sum()));
    println!("{} MB, {} distinct stacks", path.metadata().unwrap().len() / 1_000_000, counts.len());

    let milliseconds = |time: Time| [1e3 * time.wall, 1e3 * time.cpu];
    let contenders: Vec<Contender<'_, 2>> = vec![
        ("pprof-deck, 2 threads", Box::new(|| milliseconds(timed(|| ours(path, 2)).1))),
        ("pprof-deck", Box::new(|| milliseconds(timed(|| ours(path, 1)).1))),
        ("parser and hash map", Box::new(|| milliseconds(timed(|| peer(path)).1))),
    ];
    compare(ROUNDS, ["ms", "ms CPU"], contenders);
}
