//! Draws folded stacks as a flame graph, beside `inferno-flamegraph`: whole commands, from a file to standard output.
//!
//! `cargo bench --features cli --bench flame_graph -- FILE…`. inferno leaves out the same narrow frames as we do, and
//! is spared its sort, since it gets a sorted copy of each file. We get the same copy.

#[cfg(target_os = "linux")]
mod measure;

#[cfg(target_os = "linux")]
fn main() {
    use measure::{Contender, compare, run};
    use std::process::Command;

    let files: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    assert!(!files.is_empty(), "name some files of folded stacks; pprof-deck convert writes them");
    for file in files {
        let sorted = tempfile::NamedTempFile::new().unwrap();
        // A child's peak memory starts at ours, so the text is not read here.
        run(Command::new("sort").env("LC_ALL", "C").arg(&file).arg("-o").arg(sorted.path()), drop);
        let bytes = sorted.path().metadata().unwrap().len();
        println!("{file}: {:.1} MB", bytes as f64 / 1e6);

        let measured = |program: &str, arguments: &str| {
            let [wall, cpu, memory] = run(Command::new(program).args(arguments.split(' ')).arg(sorted.path()), drop);
            [1e3 * wall, 1e3 * cpu, memory]
        };
        let contenders: Vec<Contender<'_, 3>> = vec![
            ("pprof-deck", Box::new(|| measured(env!("CARGO_BIN_EXE_pprof-deck"), "convert -q -f svg"))),
            ("inferno-flamegraph", Box::new(|| measured("inferno-flamegraph", "-q --no-sort --minwidth 0.04"))),
        ];
        compare(if bytes < 10_000_000 { 41 } else { 7 }, ["ms", "ms CPU", "MiB"], contenders);
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
