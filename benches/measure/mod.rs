//! The clocks and the median of every benchmark. Contenders take turns, so that a noisy moment hits them alike.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::time::Instant;

/// Seconds on the wall clock, and of the CPU time of all threads.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub wall: f64,
    pub cpu: f64,
}

/// Reads one of the OS's clocks, in seconds.
#[cfg(unix)]
pub fn seconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The CPU time of this process so far, the kernel's included. Not a number where we cannot ask.
pub fn cpu_seconds() -> f64 {
    #[cfg(unix)]
    return seconds(libc::CLOCK_PROCESS_CPUTIME_ID);
    #[cfg(not(unix))]
    return f64::NAN;
}

/// The result of `work`, and its time. Dropping the result is not timed.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Time) {
    let (cpu_start, wall_start) = (cpu_seconds(), Instant::now());
    let result = std::hint::black_box(work());
    (result, Time { wall: wall_start.elapsed().as_secs_f64(), cpu: cpu_seconds() - cpu_start })
}

/// The wall seconds, CPU seconds and peak resident MiB of a command that must succeed. Its output is thrown away.
#[cfg(target_os = "linux")]
#[allow(clippy::zombie_processes, reason = "wait4 waits for it")]
pub fn run(command: &mut std::process::Command, feed: impl FnOnce(std::process::ChildStdin)) -> [f64; 3] {
    use std::process::Stdio;

    let start = Instant::now();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}; see .ci/tools"));
    feed(child.stdin.take().unwrap());
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are to locals that outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    assert!(waited > 0 && status == 0, "{command:?} failed");
    let cpu = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    [start.elapsed().as_secs_f64(), cpu[0] + cpu[1], usage.ru_maxrss as f64 / 1024.0]
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median of each column, where each round is a row of figures.
pub fn medians<const N: usize>(rounds: impl IntoIterator<Item = [f64; N]>) -> [f64; N] {
    let rounds = Vec::from_iter(rounds);
    std::array::from_fn(|column| median(rounds.iter().map(|round| round[column])))
}

/// A name, and a job that measures itself.
pub type Contender<'a, const N: usize> = (&'a str, Box<dyn FnMut() -> [f64; N] + 'a>);

/// Runs the contenders in turn, and gives the medians of each.
pub fn take_turns<const N: usize>(rounds: usize, contenders: &mut [Contender<'_, N>]) -> Vec<[f64; N]> {
    let mut results = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        contenders.iter_mut().zip(&mut results).for_each(|((_, job), results)| results.push(job()));
    }
    results.into_iter().map(medians).collect()
}

/// Prints each contender's medians, and how many times the first contender's they are.
pub fn compare<const N: usize>(rounds: usize, units: [&str; N], mut contenders: Vec<Contender<'_, N>>) {
    let results = take_turns(rounds, &mut contenders);
    for ((name, _), figures) in contenders.iter().zip(&results) {
        print!("  {name:40}");
        for ((figure, first), unit) in figures.iter().zip(results[0]).zip(units) {
            print!("{figure:9.1} {unit} ({:.2}x)", figure / first);
        }
        println!();
    }
}
