//! `cargo bench --features cli --bench unwind [-- PERF.DATA]`: `pprof-deck convert` of stack copies, beside
//! `perf script` and `samply import`.
//!
//! Without a recording it makes two of a Rust program, of over 500 MB and of a tenth of that, which needs perf's
//! permissions. With names, we and perf give every inlined frame. Without, we and samply unwind and write a gzipped
//! profile of addresses. The commands take turns, and each figure is a median.

#[cfg(target_os = "linux")]
mod measure;

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("This benchmark needs Linux, perf and samply.");
}

#[cfg(target_os = "linux")]
mod linux {
    use crate::measure::{medians, run};
    use std::path::{Path, PathBuf};
    use std::process::Command;

    const RUNS: usize = 5;
    /// `perf script` takes far longer than the others.
    const SLOW_RUNS: usize = 3;

    fn megabytes(path: &Path) -> f64 {
        path.metadata().unwrap().len() as f64 / 1e6
    }

    /// A short recording shows how many rounds of the program give the long one.
    fn record(folder: &Path) -> [PathBuf; 2] {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/system/busy.rs");
        run(Command::new("rustc").args(["-O", "-g", "--edition=2024", source]).current_dir(folder), drop);
        let record = |name: &str, rounds: f64| {
            let mut perf = Command::new("perf");
            perf.args("record -N -e cpu-clock -F 10000 -m 8M --call-graph dwarf -o".split(' '));
            run(perf.args([name, "./busy", &format!("{rounds:.0}")]).current_dir(folder), drop);
            folder.join(name)
        };
        let rounds = 1000.0 * 600.0 / megabytes(&record("trial.data", 1000.0));
        [record("long.data", rounds), record("short.data", rounds / 10.0)]
    }

    pub fn main() {
        let folder = tempfile::tempdir().unwrap();
        let given = std::env::args_os().skip(1).find(|argument| argument != "--bench").map(PathBuf::from);
        let (input, short) = given.map(|input| (input, None)).unwrap_or_else(|| {
            let [long, short] = record(folder.path());
            (long, Some(short))
        });
        let command = |program: &str, arguments: &str, input: &Path| {
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).arg(std::path::absolute(input).unwrap()).current_dir(folder.path());
            command
        };
        let ours = env!("CARGO_BIN_EXE_pprof-deck");
        let samply = std::env::var("PPROF_DECK_TOOLS").map_or("samply".into(), |tools| tools + "/samply/bin/samply");
        let mut rows = vec![
            ("perf script", command("perf", "script -i", &input), SLOW_RUNS),
            ("convert", command(ours, "convert -o out.pb.gz", &input), RUNS),
            ("samply import", command(&samply, "import -s -o out.json.gz", &input), RUNS),
            ("convert --no-symbolize", command(ours, "convert --no-symbolize -o out.pb.gz", &input), RUNS),
        ];
        rows.extend(
            short.map(|short| ("  of a tenth", command(ours, "convert --no-symbolize -o out.pb.gz", &short), RUNS)),
        );
        let mut costs = vec![Vec::new(); rows.len()];
        for turn in 0..RUNS {
            for ((_, command, _), costs) in rows.iter_mut().zip(&mut costs).filter(|((.., runs), _)| turn < *runs) {
                costs.push(run(command, drop));
            }
        }

        let costs = Vec::from_iter(costs.into_iter().map(medians));
        println!("{:.0} MB\n{:24}   wall s    CPU s      MiB", megabytes(&input), "");
        for ((name, ..), [wall, cpu, memory]) in rows.iter().zip(&costs) {
            println!("{name:24} {wall:8.3} {cpu:8.3} {memory:8.1}");
        }
        for (name, peer, own) in [("perf script", costs[0], costs[1]), ("samply import", costs[2], costs[3])] {
            let [wall, cpu, memory] = [0, 1, 2].map(|at| peer[at] / own[at]);
            println!("{wall:.1} times as fast as {name}, {cpu:.1} by CPU, in {:.2} of its memory", 1.0 / memory);
        }
    }
}
