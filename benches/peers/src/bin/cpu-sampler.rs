//! What a sample costs, and what profiling at 100 Hz costs a program, beside pprof-rs and rpprof. Linux only.
//!
//! In `benches/peers`: `cargo build --release --features cpu && target/release/cpu-sampler`
//!
//! Each measurement has a process of its own, and the profilers take turns. Times are the CPU time of the whole
//! process, so a profiler's own threads count.

use peers::measure::medians;
use peers::sampler::cpu::{HERTZ, Stop, measure};
use pprof_deck_sampler::CpuProfiler;
use std::process::Command;

const PROFILERS: [&str; 4] = ["none", "pprof-deck", "pprof-rs", "rpprof"];
const ROUNDS: usize = 5;
/// The peers keep at most 128 frames.
const DEPTHS: [usize; 3] = [10, 30, 100];

fn start(profiler: &str) -> Stop {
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
        _ => {
            // SAFETY: the handler does nothing.
            unsafe { libc::signal(libc::SIGPROF, do_nothing as *const () as usize) };
            Box::new(|| usize::MAX)
        }
    }
}

/// The median for each profiler.
fn compare(what: &str) -> [f64; PROFILERS.len()] {
    let once = |profiler| {
        let own = std::env::current_exe().unwrap();
        let program = if profiler == "rpprof" { own.with_file_name("cpu-sampler-rpprof") } else { own };
        let output = Command::new(program).args([profiler, what]).output().unwrap();
        assert!(output.status.success(), "{profiler}: {}", output.status);
        String::from_utf8(output.stdout).unwrap().parse::<f64>().unwrap()
    };
    medians((0..ROUNDS).map(|_| PROFILERS.map(once)))
}

fn main() {
    if let [_, profiler, what] = &std::env::args().collect::<Vec<_>>()[..] {
        return measure(what, || start(profiler));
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
