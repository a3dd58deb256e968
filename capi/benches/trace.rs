//! The size and the cost of the flight recorder's events, beside a reading of the clock and XRay's own flight
//! recorder, on a C++ program that XRay instruments. It needs Linux and clang-19.

#[path = "../../benches/measure/mod.rs"]
mod measure;
#[path = "../../tests/support/mod.rs"]
mod support;

use measure::{median, medians, timed};
use pprof_deck::trace::{Event, Recorder, RecorderOptions};
use std::hint::black_box;
use std::process::Command;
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
        [nanoseconds, count].map(|figure| figure.parse::<f64>().unwrap())
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| ["count", "clock", "ours", "fdr"].map(measure)).collect();
    let [[hook, events], [clock, _], [ours, bytes], [xray, _]] =
        std::array::from_fn(|mode| medians(rounds.iter().map(|round| round[mode])));
    let [clock, ours, xray] = [clock, ours, xray].map(|total| (total - hook) / events);
    println!("XRay, {events} events a run, through the C API; CPU time beyond a hook that only counts");
    println!("  {:<28}{:6.2} bytes", "size of an event", bytes / events);
    compare(ours, "a reading of the clock", clock);
    compare(ours, "XRay's flight recorder", xray);

    let recorder = Recorder::new(&RecorderOptions::new().with_buffer_bytes(16 << 20)).unwrap();
    let mut thread = recorder.thread(1, "bench");
    // Three calls deep, among 256 functions.
    let ours = time_of_a_turn(|turn| {
        let functions = [turn / 64 % 4, turn / 8 % 32, turn % 256].map(|index| black_box(0x40_0000 + 208 * index));
        functions.iter().for_each(|&function| thread.record(Event::enter(function)));
        functions.iter().rev().for_each(|&function| thread.record(Event::leave(function)));
    });
    println!("Rust, a loop of nothing but events");
    compare(ours / 6.0, "a reading of the clock", time_of_a_turn(|_| _ = black_box(recorder.now())));

    let (snapshot, copying) = timed(|| recorder.snapshot());
    let (calls, summing) = timed(|| snapshot.profile().resolve(&()).totals()[0]);
    println!("  {calls} calls: snapshot in {:.1} ms, profile in {:.1} ms", 1e3 * copying.wall, 1e3 * summing.wall);
}

fn compare(ours: f64, peer: &str, theirs: f64) {
    println!("  {peer:<28}{theirs:6.1} ns    an event {ours:6.1} ns    ratio {:.2}", ours / theirs);
}

/// Nanoseconds for one turn, in the median of many runs that are too short to be preempted often.
fn time_of_a_turn(mut turn: impl FnMut(u64)) -> f64 {
    const TURNS: u64 = 2048;
    median((0..500).map(|_| 1e9 * timed(|| (0..TURNS).for_each(&mut turn)).1.wall / TURNS as f64))
}
