//! What a sample costs, and what profiling at 100 Hz costs a program, beside pprof-rs and rpprof. Linux only.
//!
//! `cargo run --release --manifest-path benches/sampler/Cargo.toml`
//!
//! Each measurement has a process of its own, and the profilers take turns. Times are the CPU time of the whole
//! process, so a profiler's own threads count.

use pprof_deck_sampler::CpuProfiler;
use std::hint::black_box;
use std::process::Command;
use std::time::Duration;

const PROFILERS: [&str; 4] = ["none", "pprof-deck", "pprof-rs", "rpprof"];
const ROUNDS: usize = 5;
const HERTZ: i32 = 100;
/// The peers keep at most 128 frames.
const DEPTHS: [usize; 3] = [10, 30, 100];
const BURSTS: usize = 50;
const SIGNALS_PER_BURST: usize = 200;

/// Returns what stops it, which gives the number of samples that it has kept.
fn start(profiler: &str) -> Box<dyn FnOnce() -> usize> {
    extern "C" fn do_nothing(_: libc::c_int) {}
    match profiler {
        "pprof-deck" => {
            let cpu = CpuProfiler::start(HERTZ as u32).unwrap();
            Box::new(move || {
                let profile = cpu.take().resolve(&());
                profile.samples().filter(|one| one.label("tid").is_some()).map(|one| one.values()[0] as usize).sum()
            })
        }
        "pprof-rs" => {
            let guard = pprof::ProfilerGuard::new(HERTZ).unwrap();
            Box::new(move || guard.report().build_unresolved().unwrap().data.values().sum::<isize>() as usize)
        }
        "rpprof" => {
            let guard = rpprof::ProfilerGuard::new(HERTZ).unwrap();
            Box::new(move || guard.report().build_unresolved().unwrap().data.values().sum::<isize>() as usize)
        }
        _ => {
            // SAFETY: the handler does nothing.
            unsafe { libc::signal(libc::SIGPROF, do_nothing as *const () as usize) };
            Box::new(|| usize::MAX)
        }
    }
}

fn nanos(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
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
fn sample_cost(profiler: &str, depth: usize) -> f64 {
    let (stop, before) = (start(profiler), nanos(libc::CLOCK_PROCESS_CPUTIME_ID));
    for _ in 0..BURSTS {
        descend::<0>(depth, &send_signals);
        std::thread::sleep(Duration::from_millis(2));
    }
    let spent = nanos(libc::CLOCK_PROCESS_CPUTIME_ID) - before;
    spent / stop().min(BURSTS * SIGNALS_PER_BURST) as f64
}

/// The percentage of a busy program's CPU time that is not its own work. The work reads the clock all the time, so an
/// interruption shows as a gap. Gaps in which the thread did not run at all are not on that clock.
fn overhead(profiler: &str) -> f64 {
    const STEPS: usize = 1_000_000;
    let (stop, steps) = (start(profiler), std::cell::RefCell::new(vec![1.0; STEPS]));
    let before = nanos(libc::CLOCK_PROCESS_CPUTIME_ID);
    descend::<0>(30, &|| {
        let mut last = nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        for step in steps.borrow_mut().iter_mut() {
            black_box((0..300u64).fold(0, |sum, term| black_box(sum ^ term)));
            let now = nanos(libc::CLOCK_THREAD_CPUTIME_ID);
            *step = now - std::mem::replace(&mut last, now);
        }
    });
    let (spent, steps) = (nanos(libc::CLOCK_PROCESS_CPUTIME_ID) - before, steps.into_inner());
    assert!(stop() > 0);
    let usual = median(steps.clone());
    let work: f64 = steps.iter().map(|&step| if step > usual + 1500.0 { usual } else { step }).sum();
    100.0 * (spent / work - 1.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median for each profiler.
fn compare(measure: &str) -> [f64; PROFILERS.len()] {
    let once = |profiler| {
        let output = Command::new(std::env::current_exe().unwrap()).args([profiler, measure]).output().unwrap();
        assert!(output.status.success(), "{profiler}: {}", output.status);
        String::from_utf8(output.stdout).unwrap().parse::<f64>().unwrap()
    };
    let rounds = [(); ROUNDS].map(|()| PROFILERS.map(once));
    std::array::from_fn(|profiler| median(rounds.map(|round| round[profiler]).into()))
}

fn main() {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, profiler, measure] if measure == "overhead" => return print!("{}", overhead(profiler)),
        [_, profiler, depth] => return print!("{}", sample_cost(profiler, depth.parse().unwrap())),
        _ => {}
    }
    println!("ns a sample  empty handler  pprof-deck  pprof-rs  rpprof  ours/best  the same, less the empty handler");
    for depth in DEPTHS {
        let [none, ours, pprof, rpprof] = compare(&depth.to_string());
        let (ratio, net) = (ours / pprof.min(rpprof), (ours - none) / (pprof.min(rpprof) - none));
        println!("{depth:4} frames  {none:13.0}  {ours:10.0}  {pprof:8.0}  {rpprof:6.0}  {ratio:9.2}  {net:.2}");
    }
    let [none, ours, pprof, rpprof] = compare("overhead");
    let [ours, pprof, rpprof] = [ours, pprof, rpprof].map(|percent| percent - none);
    println!("more CPU time at {HERTZ} Hz: pprof-deck {ours:.2}%, pprof-rs {pprof:.2}%, rpprof {rpprof:.2}%");
}
