//! Wall-clock profiles.

use crate::host::*;
use pprof_deck_sampler::{CpuOptions, CpuProfiler, Scope};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant, UNIX_EPOCH};

fn start(hertz: u32) -> CpuProfiler {
    CpuProfiler::start_with(&CpuOptions::new(hertz).with_wall_clock(true).with_timeline(true)).unwrap()
}

/// How often the threads named `parked` have gone to sleep.
fn sleeps_of_parked_threads() -> u64 {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let sleeps = |status: String| -> Option<u64> {
        status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?.trim().parse().ok()
    };
    statuses.filter(|status| status.starts_with("Name:\tparked\n")).map(|status| sleeps(status).unwrap()).sum()
}

#[test]
fn parked_threads_have_all_their_time_and_are_left_alone() {
    const THREADS: u32 = 600;
    if !is_own_process(120) {
        return;
    }
    let started = Arc::new(Barrier::new(THREADS as usize + 1));
    for index in 0..THREADS {
        let started = started.clone();
        // A signal makes the kernel resume the one wait, and the program retry the other.
        let wait = if index % 2 == 0 { std::thread::park } else { || std::thread::sleep(Duration::from_secs(999)) };
        spawn("parked", 64 << 10, move || {
            started.wait();
            std::iter::repeat_with(wait).for_each(drop);
        });
    }
    started.wait();
    let since = UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(1);
    let (before_start, wall) = (Instant::now(), start(200));
    let after_start = Instant::now();
    std::thread::sleep(Duration::from_secs(1));
    let (least, raw, most) = (after_start.elapsed(), wall.take(), before_start.elapsed());

    // On a crowded machine it takes a while until all have answered.
    let is_quiet = |_| {
        let before = sleeps_of_parked_threads();
        drop(wall.take());
        std::thread::sleep(Duration::from_millis(200));
        drop(wall.take());
        sleeps_of_parked_threads() == before
    };
    assert!((0..100).any(is_quiet));
    let settled = wall.take().resolve(&());
    assert!(!settled.samples().any(|sample| has_label(&sample, "thread", "parked") && is_lost(&sample)));

    let (profile, slack) = (raw.resolve(&()), Duration::from_millis(15));
    let each = time_of(&profile, |sample| has_label(sample, "thread", "parked")) / THREADS;
    assert!((least - slack..most + slack).contains(&each), "{each:?} is not from {least:?} to {most:?}");
    assert_eq!(profile.period(), Some((("wall", "nanoseconds"), 5_000_000)));
    let mut times = profile.samples().filter(|sample| !is_lost(sample)).flat_map(|sample| sample.occurrences());
    assert!(times.all(|taken| taken.time() > Some(since.as_nanos() as u64)));
    assert_mostly_whole(&profile);
}

#[test]
fn thread_that_hardly_runs_between_two_waits_has_the_time_of_each() {
    if !is_own_process(120) {
        return;
    }
    let wall = start(1000);
    let mut phases = [("short", 30), ("long", 120)].map(|(name, millis)| (name, millis, Duration::ZERO));
    for _ in 0..8 {
        for (name, millis, truth) in &mut phases {
            let start = Instant::now();
            Scope::new().with_text("phase", *name).run(|| std::thread::sleep(Duration::from_millis(*millis)));
            *truth += start.elapsed();
        }
    }
    let profile = wall.take().resolve(&());
    for (name, _, truth) in phases {
        // A crowded machine spaces the rounds out, so a sample may stand for far more than a period.
        let samples = profile.samples().filter(|sample| sample.label("phase").is_some());
        let mean = time_of(&profile, |sample| sample.label("phase").is_some()).as_secs_f64()
            / samples.flat_map(|sample| sample.occurrences()).count() as f64;
        let error = Duration::from_secs_f64(5.0 * (8.0f64).sqrt() * mean.max(0.01));
        let found = time_of(&profile, |sample| has_label(sample, "phase", name));
        assert!(found.abs_diff(truth) < error, "{name}: {found:?} is not {truth:?} ± {error:?}");
    }
}

#[test]
fn thread_that_blocks_the_signal_is_lost_once_to_each_profiler() {
    if !is_own_process(120) {
        return;
    }
    set_signal_mask(libc::SIG_BLOCK);
    let (before_start, [first, second]) = (Instant::now(), [start(200), start(200)]);
    let mut profiles = Vec::new();
    for _ in 0..2 {
        std::thread::sleep(Duration::from_millis(200));
        profiles.push(first.take());
    }
    set_signal_mask(libc::SIG_UNBLOCK);
    profiles.extend([first.take(), second.take()]);
    let most = before_start.elapsed() + Duration::from_millis(20);

    let blocked = |raw: pprof_deck::RawProfile| {
        time_of(&raw.resolve(&()), |sample| has_label(sample, "reason", "the thread blocked SIGPROF"))
    };
    let times: Vec<_> = profiles.into_iter().map(blocked).collect();
    for total in [times[..3].iter().sum(), times[3]] {
        assert!((Duration::from_millis(350)..most + most / 2).contains(&total), "{times:?}");
    }
}
