//! One measurement of one profiler, in a process of its own.

use crate::measure::{median, seconds};
use std::hint::black_box;
use std::time::Duration;

pub const HERTZ: i32 = 100;
const BURSTS: usize = 50;
const SIGNALS_PER_BURST: usize = 200;

/// Stops a profiler, and gives the number of samples that it has kept.
pub type Stop = Box<dyn FnOnce() -> usize>;

/// `what` is `overhead`, or a depth.
pub fn measure(what: &str, start: impl FnOnce() -> Stop) {
    match what.parse() {
        Ok(depth) => print!("{}", sample_cost(start, depth)),
        Err(_) => print!("{}", overhead(start)),
    }
}

fn nanos(clock: libc::clockid_t) -> f64 {
    1e9 * seconds(clock)
}

/// Runs `work` under so many frames, of three functions in turn.
#[inline(never)]
fn descend<const KIND: usize>(frames: usize, work: &dyn Fn()) {
    let room = black_box([KIND; 12]);
    match frames % 3 {
        _ if frames == 0 => work(),
        0 => descend::<0>(frames - 1, work),
        1 => descend::<1>(frames - 1, work),
        _ => descend::<2>(frames - 1, work),
    }
    black_box(room);
}

/// Sends the main thread the signal that a timer would. No timer fires often enough to show a sample's cost.
fn send_signals() {
    let pid = std::process::id();
    let mut signal = [0; 32];
    (signal[0], signal[2], signal[6]) = (libc::SIGPROF, libc::SI_TIMER, pid as i32);
    for _ in 0..SIGNALS_PER_BURST {
        // SAFETY: that is a whole `siginfo_t`, and the signal has a handler.
        unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, pid, libc::SIGPROF, &signal) };
    }
}

/// In nanoseconds, the kernel's delivery included.
fn sample_cost(start: impl FnOnce() -> Stop, depth: usize) -> f64 {
    let stop = start();
    // What a profiler prepares at its first samples is not counted.
    descend::<0>(depth, &send_signals);
    std::thread::sleep(Duration::from_millis(100));
    let before = nanos(libc::CLOCK_PROCESS_CPUTIME_ID);
    for _ in 0..BURSTS {
        descend::<0>(depth, &send_signals);
        std::thread::sleep(Duration::from_millis(2));
    }
    let spent = nanos(libc::CLOCK_PROCESS_CPUTIME_ID) - before;
    spent / (stop() - SIGNALS_PER_BURST).min(BURSTS * SIGNALS_PER_BURST) as f64
}

/// What a busy program loses, in percent: the interruptions of its thread, and other threads' use of a processor.
///
/// The work reads its CPU clock all the time, so an interruption shows as a gap.
fn overhead(start: impl FnOnce() -> Stop) -> f64 {
    const STEPS: usize = 1_000_000;
    let (stop, steps) = (start(), std::cell::RefCell::new(vec![1.0; STEPS]));
    // Starting is not counted.
    std::thread::sleep(Duration::from_millis(300));
    let clocks = || [libc::CLOCK_THREAD_CPUTIME_ID, libc::CLOCK_PROCESS_CPUTIME_ID, libc::CLOCK_MONOTONIC].map(nanos);
    let before = clocks();
    descend::<0>(30, &|| {
        let mut last = nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        for step in steps.borrow_mut().iter_mut() {
            black_box((0..300u64).fold(0, |sum, term| black_box(sum ^ term)));
            let now = nanos(libc::CLOCK_THREAD_CPUTIME_ID);
            *step = now - std::mem::replace(&mut last, now);
        }
    });
    let (after, steps) = (clocks(), steps.into_inner());
    let [thread, process, wall] = std::array::from_fn(|clock| after[clock] - before[clock]);
    assert!(stop() > 0);
    let usual = median(steps.clone());
    let work: f64 = steps.iter().map(|&step| if step > usual + 1500.0 { usual } else { step }).sum();
    100.0 * (thread / work - 1.0 + (process - thread) / wall)
}
