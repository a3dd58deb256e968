//! The size and the cost of the flight recorder's events, beside a reading of the clock and XRay's own flight
//! recorder, on a C++ program that XRay instruments. It needs Linux and clang-19.

#[path = "../../tests/support/mod.rs"]
mod support;

use pprof_deck::trace::{Event, Recorder, RecorderOptions};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use support::{project, run};

const ROUNDS: usize = 11;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let archive = std::env::current_exe().unwrap().with_file_name("libpprof_deck_capi.a");
    run(Command::new(project("tests/xray/build.sh")).arg(project("benches/trace.cc")).arg(archive).arg(&program));
    let measure = |mode| {
        let output = run(Command::new(&program).arg(mode));
        let (nanoseconds, count) = output.trim().split_once(' ').unwrap();
        (nanoseconds.parse::<f64>().unwrap(), count.parse::<f64>().unwrap())
    };
    // The best round of each: the figures are small differences of large ones, and noise only ever adds.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| ["count", "clock", "ours", "fdr"].map(measure)).collect();
    let [(hook, events), (clock, _), (ours, bytes), (xray, _)] =
        std::array::from_fn(|mode| rounds.iter().map(|round| round[mode]).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap());
    let [clock, ours, xray] = [clock, ours, xray].map(|total| (total - hook) / events);
    println!("XRay, {events} events a run, through the C API; CPU time beyond a hook that only counts");
    println!("  {:<28}{:6.2} bytes", "size of an event", bytes / events);
    compare(ours, "a reading of the clock", clock);
    compare(ours, "XRay's flight recorder", xray);

    let recorder = Recorder::new(&RecorderOptions::new().with_buffer_bytes(16 << 20)).unwrap();
    let mut thread = recorder.thread(1, "bench");
    // Three calls deep, among 256 functions.
    let ours = fastest(|turn| {
        let functions = [turn / 64 % 4, turn / 8 % 32, turn % 256].map(|index| black_box(0x40_0000 + 208 * index));
        functions.iter().for_each(|&function| thread.record(Event::enter(function)));
        functions.iter().rev().for_each(|&function| thread.record(Event::leave(function)));
    });
    println!("Rust, a loop of nothing but events");
    compare(ours / 6.0, "a reading of the clock", fastest(|_| _ = black_box(recorder.now())));

    let start = Instant::now();
    let snapshot = recorder.snapshot();
    let copied = start.elapsed();
    let calls = snapshot.profile().resolve(&()).totals()[0];
    println!("  {calls} calls: snapshot in {copied:.1?}, profile in {:.1?}", start.elapsed() - copied);
}

fn compare(ours: f64, peer: &str, theirs: f64) {
    println!("  {peer:<28}{theirs:6.1} ns    an event {ours:6.1} ns    ratio {:.2}", ours / theirs);
}

/// Nanoseconds for one turn, in the best of many runs that are too short to be preempted often.
fn fastest(mut turn: impl FnMut(u64)) -> f64 {
    const TURNS: u64 = 2048;
    let runs = (0..500).map(|_| {
        let start = Instant::now();
        (0..TURNS).for_each(&mut turn);
        start.elapsed().as_secs_f64() * 1e9 / TURNS as f64
    });
    runs.fold(f64::INFINITY, f64::min)
}
