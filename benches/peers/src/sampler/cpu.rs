//! One measurement of one CPU profiler, in a process of its own.

use crate::measure::{cpu_seconds, median, seconds};
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

pub const HERTZ: i32 = 100;

/// Programs whose time goes to [`first_phase`] and [`second_phase`].
pub const LOADS: [(&str, fn()); 5] = [
    ("two busy threads", busy_threads),
    ("300 pooled threads work 8 ms", pool),
    ("a thread for each request", thread_for_each_request),
    ("threads that live 1 ms", brief_threads),
    ("a 50 Hz loop", periodic_loop),
];

/// Ends a profile, and gives the number of samples in a function whose name has this text.
pub type Stop = Box<dyn FnOnce() -> Box<dyn Fn(&str) -> usize>>;

/// The true CPU seconds of each phase.
static TRUTH: Mutex<[f64; 2]> = Mutex::new([0.0; 2]);

/// Measures what the arguments say: `truth LOAD` or `cost THREADS FRAMES`. Prints two figures.
pub fn measure(arguments: &[String], start: impl FnOnce() -> Stop) {
    let number = |index: usize| arguments[index].parse::<usize>().unwrap();
    let figures =
        if arguments[0] == "truth" { errors(start, LOADS[number(1)].1) } else { cost(start, number(1), number(2)) };
    print!("{} {}", figures[0], figures[1]);
}

/// By how many percent the profile is wrong about each phase.
fn errors(start: impl FnOnce() -> Stop, load: fn()) -> [f64; 2] {
    let stop = start();
    load();
    let (samples_in, truth) = (stop(), TRUTH.lock().unwrap());
    let error = |name, truth: f64| 100.0 * (samples_in(name) as f64 / f64::from(HERTZ) / truth - 1.0);
    [error("first_phase", truth[0]), error("second_phase", truth[1])]
}

#[inline(always)]
fn work(phase: usize, millis: f64) {
    let (cpu_before, start) = (seconds(libc::CLOCK_THREAD_CPUTIME_ID), Instant::now());
    let mut used = 0.0;
    // The thread's CPU clock is read seldom, since that is a system call, and a point at which threads are switched.
    while used < millis / 1e3 {
        let end = start.elapsed() + Duration::from_secs_f64(millis / 1e3 - used);
        while start.elapsed() <= end {
            black_box((0..2000u64).fold(0, |sum, term| black_box(sum ^ term)));
        }
        used = seconds(libc::CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    }
    TRUTH.lock().unwrap()[phase] += used;
}

#[inline(never)]
fn first_phase(millis: f64) {
    work(0, millis);
}

#[inline(never)]
fn second_phase(millis: f64) {
    work(1, millis);
}

fn on_threads(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    std::thread::scope(|scope| (0..count).for_each(|index| _ = scope.spawn(move || work(index))));
}

fn busy_threads() {
    on_threads(2, |index| [first_phase, second_phase][index](1000.0));
}

fn pool() {
    let all_there = Barrier::new(300);
    on_threads(300, |_| {
        all_there.wait();
        first_phase(4.0);
        second_phase(4.0);
        all_there.wait();
    });
}

fn thread_for_each_request() {
    for request in 0..40 {
        std::thread::sleep(Duration::from_micros(request * 1370 % 9000));
        on_threads(1, |_| {
            first_phase(10.0);
            second_phase(30.0);
        });
    }
}

fn brief_threads() {
    for _ in 0..1500 {
        on_threads(2, |_| {
            first_phase(0.5);
            second_phase(0.5);
        });
    }
}

fn periodic_loop() {
    let start = Instant::now();
    for round in 1..=150 {
        std::thread::sleep((round * Duration::from_millis(20)).saturating_sub(start.elapsed()));
        first_phase(3.0);
        second_phase(3.0);
    }
}

/// Runs `work` under so many frames, of three functions in turn.
#[inline(never)]
fn descend<const KIND: usize>(frames: usize, work: &mut dyn FnMut()) {
    let room = black_box([KIND; 12]);
    match frames % 3 {
        _ if frames == 0 => work(),
        0 => descend::<0>(frames - 1, work),
        1 => descend::<1>(frames - 1, work),
        _ => descend::<2>(frames - 1, work),
    }
    black_box(room);
}

/// In percent of the busy threads' time: their interruptions, and the CPU time of all other threads.
fn cost(start: impl FnOnce() -> Stop, threads: usize, frames: usize) -> [f64; 2] {
    let stop = start();
    let (results, all_there) = (Mutex::new(Vec::new()), Barrier::new(threads));
    on_threads(threads, |_| {
        // What a profiler prepares at its first samples is not counted.
        descend::<0>(frames, &mut || _ = interruptions(0.3));
        all_there.wait();
        let clocks = || [seconds(libc::CLOCK_THREAD_CPUTIME_ID), cpu_seconds()];
        let (before, mut interrupted) = (clocks(), 0.0);
        descend::<0>(frames, &mut || interrupted = interruptions(1.0));
        all_there.wait();
        let after = clocks();
        results.lock().unwrap().push([interrupted, after[0] - before[0], after[1] - before[1]]);
        all_there.wait();
    });
    assert!(stop()("descend") > 0);
    let results = results.into_inner().unwrap();
    let sum = |column: usize| results.iter().map(|result| result[column]).sum::<f64>();
    [100.0 * sum(0) / sum(1), 100.0 * (median(results.iter().map(|result| result[2])) - sum(1)) / sum(1)]
}

/// Watches the clock for so many seconds, and adds up its jumps. Those of half a millisecond or more are left out: no
/// handler takes that long, so another program has had the core.
fn interruptions(duration: f64) -> f64 {
    let start = seconds(libc::CLOCK_MONOTONIC);
    let (mut last, mut sum) = (start, 0.0);
    while last < start + duration {
        let now = seconds(libc::CLOCK_MONOTONIC);
        let step = now - std::mem::replace(&mut last, now);
        sum += if (1e-6..5e-4).contains(&step) { step } else { 0.0 };
    }
    sum
}
