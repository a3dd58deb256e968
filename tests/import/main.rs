//! Importing other tools' profiles, reports, and the command.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod command;
mod faults;
#[cfg(feature = "cli")]
mod flame;
mod formats;
mod maps;
mod named_text;
#[cfg(feature = "native")]
mod opening;
#[cfg(feature = "cli")]
mod output;
mod perf_script;
#[cfg(all(feature = "native", target_os = "linux"))]
mod producers;
#[cfg(feature = "cli")]
mod questions;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod questions_real;
mod reference;
mod report;
mod saved;
#[cfg(feature = "cli")]
mod short_names;

use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{Frame, Profile, ProfileBuilder, Sample, Segment};
use std::io::Write;

fn try_read(input: impl AsRef<[u8]>) -> pprof_deck::Result<Profile> {
    Ok(import::read(input.as_ref(), &ImportOptions::new().with_name("in"))?.resolve(&()))
}

fn read(input: impl AsRef<[u8]>) -> Profile {
    try_read(input).unwrap()
}

fn bytes(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_gzip(&mut bytes).unwrap();
    bytes
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// `stack: values` for each stack.
fn listing(profile: &Profile) -> Vec<String> {
    support::stacks(profile).iter().map(|(stack, values)| format!("{stack}: {values:?}")).collect()
}

fn sample_types(profile: &Profile) -> String {
    profile.sample_types().map(|(name, unit)| format!("{name}/{unit}")).collect::<Vec<_>>().join(" ")
}

/// A profile of `calls/count` from stacks of names, leaf first. A name that starts with `*` is inlined.
fn named(stacks: &[(&[&str], i64)]) -> Profile {
    let mut builder = ProfileBuilder::new([("calls", "count")]).unwrap();
    for (names, value) in stacks {
        let frames =
            names.iter().map(|name| Frame::new(name.trim_start_matches('*')).with_inlined(name.starts_with('*')));
        builder.add(Sample::from_segments(&[Segment::named(&frames.collect::<Vec<_>>())], &[*value])).unwrap();
    }
    builder.set_time(std::time::UNIX_EPOCH, std::time::Duration::ZERO);
    builder.take().resolve(&())
}

/// The words of a CPU profile with a period of 10 ms, in 64 bits and little-endian.
fn cpu_profile(records: &[&[u64]]) -> Vec<u8> {
    let words = [&[0, 3, 0, 10_000, 0][..], &records.concat(), &[0, 1, 0]].concat();
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

const MAP: &str = "--- Memory map: ---\n00400000-00500000 r-xp 00001000 08:01 77 /opt/café bar/server\n";

/// One file of each text format, with a map.
fn texts() -> [String; 5] {
    [
        "goroutine profile: total 5\n3 @ 0x4010ab 0x4020cd\n# a comment\n2 @ 0x4030ef 0x4020cd\n",
        "heap profile: 3: 96 [5: 160] @ heap_v2/64\n1: 32 [2: 64] @ 0x4010ab 0x4020cd\n2: 64 [3: 96] @ 0x4030ef\n",
        "--- contentionz 1 ---\ncycles/second = 2000000000\nsampling period = 10\n400 3 @ 0x4010ab 0x4020cd\n",
        "--- threadz 1 ---\n--- Thread 7f (name: main/12) stack: ---\n  PC: 0x4010ab: wait\n  0x4020cd: main\n",
        "heap_v2/1\n  t*: 2: 64 [0: 0]\n@ 0x4010ab 0x4020cd\n  t*: 2: 64 [0: 0]\n  t0: 2: 64 [0: 0]\n",
    ]
    .map(|records| format!("{records}{MAP}"))
}
