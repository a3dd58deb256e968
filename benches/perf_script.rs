//! Turns the text of `perf script` into folded stacks, beside `inferno-collapse-perf`: whole commands, from a file to
//! standard output.
//!
//! `cargo bench --features cli --bench perf_script -- FILE…`. Both may use every core, and then one.

#[cfg(target_os = "linux")]
mod measure;

#[cfg(target_os = "linux")]
fn main() {
    use measure::{Contender, compare, run};
    use std::process::Command;

    let files = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with("--")));
    assert!(!files.is_empty(), "name some files that perf script has written");
    for file in files {
        let bytes = std::fs::metadata(&file).unwrap().len();
        println!("{file}: {:.1} MB", bytes as f64 / 1e6);
        let measured = |program: &str, arguments: &str| {
            let [wall, cpu, memory] = run(Command::new(program).args(arguments.split(' ')).arg(&file), drop);
            [1e3 * wall, 1e3 * cpu, memory]
        };
        let (ours, peer) = (env!("CARGO_BIN_EXE_pprof-deck"), "inferno-collapse-perf");
        let contenders: Vec<Contender<'_, 3>> = vec![
            ("pprof-deck", Box::new(|| measured(ours, "convert -q -f folded"))),
            (peer, Box::new(|| measured(peer, "-q"))),
            ("pprof-deck, 1 thread", Box::new(|| measured(ours, "convert -q -f folded --threads 1"))),
            ("inferno, 1 thread", Box::new(|| measured(peer, "-q -n 1"))),
        ];
        compare(if bytes < 10_000_000 { 41 } else { 7 }, ["ms", "ms CPU", "MiB"], contenders);
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
