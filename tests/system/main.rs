//! System-wide attribution: its rules, a simulated machine, real ETW traces and real perf recordings.

#[path = "../support/mod.rs"]
mod support;

mod bounds;
#[cfg(feature = "etl")]
mod etl;
mod etw;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod lab;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod perf_evidence;
#[cfg(feature = "perf")]
mod perf_files;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod perf_names;
#[cfg(feature = "perf")]
mod perf_records;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod perf_script;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod perf_tasks;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod perf_unwind;
#[cfg(feature = "perf")]
mod pipe;
mod rules;
mod simulated;
mod times;

use pprof_deck::SampleView;
use pprof_deck::system::{Event, SystemProfiler};
use pprof_deck::{LabelValue, Profile, ProfileBuilder};
use std::collections::BTreeMap;

/// The lowest kernel address.
const K: u64 = 1 << 63;
const SECOND: u64 = 1_000_000_000;

fn profiler() -> SystemProfiler {
    SystemProfiler::new(ProfileBuilder::new([("samples", "count")]).unwrap()).unwrap()
}

/// The profile of events that are one nanosecond apart, from time 0 on.
fn profile_of(events: Vec<Event<'_>>) -> Profile {
    let mut profiler = profiler();
    profiler.set_kernel_pids([0, 4]);
    events.into_iter().zip(0..).for_each(|(event, time)| profiler.add(time, event).unwrap());
    profiler.finish().0.resolve(&())
}

/// `-` if there is none.
fn label(sample: &SampleView<'_>, key: &str) -> String {
    match sample.label(key) {
        Some(LabelValue::Text(text)) => text.into(),
        Some(LabelValue::Number(number, _)) => number.to_string(),
        _ => "-".into(),
    }
}

/// Leaf first: `file+offset` in a mapping, else the name or the address. `K+` stands for the kernel's top bit.
fn frames(sample: &SampleView<'_>) -> String {
    let locations = sample.locations().map(|at| match (at.mapping(), at.frames().next()) {
        (Some(file), _) => format!("{}+{:x}", file.path(), at.address() - file.range().start + file.file_offset()),
        (_, Some(frame)) => frame.name().into(),
        _ if at.address() >= K => format!("K+{:x}", at.address() - K),
        _ => format!("{:x}", at.address()),
    });
    locations.collect::<Vec<_>>().join(" ")
}

/// The number of samples with each value of `key`.
fn count_by<T: Ord>(profile: &Profile, key: impl Fn(&SampleView<'_>) -> T) -> BTreeMap<T, i64> {
    let mut counts = BTreeMap::new();
    profile.samples().for_each(|sample| *counts.entry(key(&sample)).or_default() += sample.values()[0]);
    counts
}

/// `process pid/tid: frames xCOUNT`, sorted.
fn rows(profile: &Profile) -> Vec<String> {
    let row =
        |s: &SampleView<'_>| format!("{} {}/{}: {}", label(s, "process"), label(s, "pid"), label(s, "tid"), frames(s));
    count_by(profile, row).into_iter().map(|(row, count)| format!("{row} x{count}")).collect()
}
