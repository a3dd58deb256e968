//! How true a CPU profile at 100 Hz is, and what it costs, beside pprof-rs and rpprof. Linux only.
//!
//! In `benches/peers`: `cargo build --release --features cpu && target/release/cpu-sampler [truth|cost|own] [ROUNDS]`
//!
//! Each measurement has a process of its own, and the profilers take turns.

use peers::measure::{median, medians, timed};
use peers::sampler::cpu::{HERTZ, LOADS, Stop, measure};
use pprof_deck::NativeSymbolizer;
use pprof_deck_sampler::{CpuOptions, CpuProfiler, Scope};
use std::hint::black_box;
use std::process::Command;
use std::time::Duration;

const PROFILERS: [&str; 3] = ["pprof-deck", "pprof-rs", "rpprof"];

fn start(profiler: &str) -> Stop {
    match profiler {
        "pprof-deck" => {
            let cpu = CpuProfiler::start(HERTZ as u32).unwrap();
            Box::new(move || {
                let profile = cpu.take().resolve(&NativeSymbolizer::new());
                Box::new(move |name| {
                    let samples = profile.samples().filter(|one| one.frames().any(|frame| frame.name().contains(name)));
                    samples.map(|sample| sample.values()[0] as usize).sum()
                })
            })
        }
        "pprof-rs" => {
            let guard = pprof::ProfilerGuard::new(HERTZ).unwrap();
            Box::new(move || {
                let report = guard.report().build().unwrap();
                Box::new(move |name| {
                    let has =
                        |stack: &pprof::Frames| stack.frames.iter().flatten().any(|one| one.name().contains(name));
                    report.data.iter().filter(|(stack, _)| has(stack)).map(|(_, &count)| count as usize).sum()
                })
            })
        }
        _ => Box::new(|| Box::new(|_| 1)),
    }
}

fn measure_in_child(profiler: &str, arguments: &str) -> [f64; 2] {
    let own = std::env::current_exe().unwrap();
    let program = if profiler == "rpprof" { own.with_file_name("cpu-sampler-rpprof") } else { own };
    let output = Command::new(program).arg(profiler).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{profiler}: {}", output.status);
    let text = String::from_utf8(output.stdout).unwrap();
    let (first, second) = text.split_once(' ').unwrap();
    [first, second].map(|figure| figure.parse().unwrap())
}

fn compare_truth(rounds: usize) {
    println!("Error in the time of each of two phases, in percent: the median of its size\n{:32}{PROFILERS:?}", "");
    for (index, (name, _)) in LOADS.iter().enumerate() {
        let round = |_| PROFILERS.map(|profiler| measure_in_child(profiler, &format!("truth {index}")).map(f64::abs));
        let rounds = Vec::from_iter((0..rounds).map(round));
        print!("{name:30}");
        for profiler in 0..PROFILERS.len() {
            let [first, second] = medians(rounds.iter().map(|round| round[profiler]));
            print!("{first:7.1} {second:5.1}");
        }
        println!();
    }
}

fn compare_cost(rounds: usize) {
    println!("Cost in percent: interruptions + the profiler's own thread\n{:32}{PROFILERS:?}", "");
    // The peers keep at most 128 frames.
    for (threads, frames) in [(1, 30), (2, 30), (1, 100)] {
        let once = |profiler| measure_in_child(profiler, &format!("cost {threads} {frames}"));
        let rounds = Vec::from_iter((0..rounds).map(|_| (once("none"), PROFILERS.map(once))));
        let without = medians(rounds.iter().map(|(none, _)| *none));
        print!("{:30}", format!("{threads} busy, {frames} frames"));
        for profiler in 0..PROFILERS.len() {
            let with = medians(rounds.iter().map(|(_, round)| round[profiler]));
            print!("{:7.2} + {:4.2}", with[0] - without[0], with[1] - without[1]);
        }
        println!("   (without a profiler: {:.2})", without[0]);
    }
}

/// What the peers do not have: scopes, and the wall clock.
fn measure_own(rounds: usize) {
    const REPEATS: usize = 1_000_000;
    let nanos = |work: &dyn Fn()| {
        median((0..rounds).map(|_| timed(|| (0..REPEATS).for_each(|_| work())).1.cpu * 1e9 / REPEATS as f64))
    };
    let scope = Scope::new().with_text("route", "/checkout");
    println!("entering and leaving a scope: {:.1} ns", nanos(&|| drop(black_box(&scope).enter())));
    let make = || drop(Scope::current().with_text("route", black_box("/checkout")));
    println!("making and dropping a scope with one label: {:.1} ns", nanos(&make));

    for _ in 0..1000 {
        std::thread::spawn(|| std::iter::repeat_with(std::thread::park).for_each(drop));
    }
    let wall = CpuProfiler::start_with(&CpuOptions::new(HERTZ as u32).with_wall_clock(true)).unwrap();
    let ((), time) = timed(|| std::thread::sleep(Duration::from_secs(3)));
    let lost = wall.take().resolve(&()).diagnostics().count(pprof_deck::Counter::Lost);
    println!("wall clock on 1,000 parked threads: {:.1}% of a core, {lost} samples lost", 100.0 * time.cpu / time.wall);
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let first = arguments.first().map(String::as_str);
    if let Some(profiler) = first.filter(|first| PROFILERS.contains(first) || *first == "none") {
        return measure(&arguments[1..], || start(profiler));
    }
    let rounds = arguments.get(1).map_or(5, |rounds| rounds.parse().unwrap());
    let parts = [("truth", compare_truth as fn(usize)), ("cost", compare_cost), ("own", measure_own)];
    parts.iter().filter(|(name, _)| first.is_none_or(|first| first == *name)).for_each(|(_, run)| run(rounds));
}
