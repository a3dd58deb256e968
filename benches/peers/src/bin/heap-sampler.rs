//! Has each build of a program work a round in turn, and compares the medians of their CPU times.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// Each start lays the heap out differently, which moves the time by more than the profiler does.
const STARTS: usize = 9;
/// They fill the heap, and take the profilers past their first samples.
const WARM_UP_ROUNDS: usize = 35;
const ROUNDS: usize = 35;

/// The title, the program, its settings, and the row that it is compared with.
const BUILDS: [(&str, &str, &str, usize); 6] = [
    ("glibc", "system", "", 0),
    ("glibc in HeapProfiler", "system-ours", "", 0),
    ("glibc in HeapProfiler, switched off", "system-ours", "off", 0),
    ("jemalloc", "jemalloc", "", 3),
    ("jemalloc in HeapProfiler", "jemalloc-ours", "", 3),
    ("jemalloc with its own profiling", "jemalloc", "prof:true,lg_prof_sample:19", 3),
];

fn main() -> std::io::Result<()> {
    peers::sampler::heap::PROGRAMS.into_iter().try_for_each(compare)
}

fn compare(work: &str) -> std::io::Result<()> {
    let mut times = BUILDS.map(|_| Vec::new());
    for _ in 0..STARTS {
        let mut services = Vec::new();
        for (_, program, settings, _) in BUILDS {
            let mut command = Command::new(std::env::current_exe()?.with_file_name(format!("heap-{program}")));
            command
                .args([work, settings])
                .env("_RJEM_MALLOC_CONF", settings)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut service = command.spawn()?;
            let answers = BufReader::new(service.stdout.take().unwrap()).lines();
            services.push((service, answers));
        }
        for round in 0..WARM_UP_ROUNDS + ROUNDS {
            for ((service, answers), times) in services.iter_mut().zip(&mut times) {
                writeln!(service.stdin.as_ref().unwrap())?;
                let seconds: f64 = answers.next().unwrap()?.parse().unwrap();
                times.extend((round >= WARM_UP_ROUNDS).then_some(seconds));
            }
        }
        for (mut service, _) in services {
            service.wait()?;
        }
    }
    let medians = times.map(peers::measure::median);
    for ((title, _, _, base), median) in BUILDS.into_iter().zip(medians) {
        println!("{work:5} {title:36} {:7.2} ms {:+6.1}%", median * 1e3, 100.0 * (median / medians[base] - 1.0));
    }
    Ok(())
}
