//! `cargo bench --features cli --bench system [-- PERF.DATA]`: `pprof-deck convert` beside `perf script`.
//!
//! Without a recording it makes one of 1,500 short processes, which needs perf's permissions. We name every inlined
//! frame, as `perf script` does unless it has `--no-inline`, and write a gzipped profile; perf's text is thrown away.
//! A second table shows the memory for traces that have the same stacks and differ in length.

#[cfg(target_os = "linux")]
mod measure;

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("This benchmark needs Linux and perf.");
}

#[cfg(target_os = "linux")]
mod linux {
    use crate::measure::{medians, run};
    use std::io::{BufWriter, Write};
    use std::path::{Path, PathBuf};
    use std::process::{ChildStdin, Command};

    const RUNS: usize = 3;
    const STACKS: u64 = 20_000;
    const DEPTH: u64 = 16;

    fn typical(command: &mut Command) -> [f64; 3] {
        medians((0..RUNS).map(|_| run(command, drop)))
    }

    fn convert(input: &Path, output: &Path) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pprof-deck"));
        command.arg("convert").arg(input).arg("-o").arg(output);
        command
    }

    /// Runs the command that is being measured, as a program that is at hand and has debug info.
    fn record(folder: &Path) -> PathBuf {
        let script = r#"for _ in {1..1500}; do "$0" top --no-symbolize "$1"; done"#;
        let input = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/system/plain.data");
        let mut perf = Command::new("perf");
        perf.args("record -N -e cpu-clock -F 20000 -g --buildid-mmap -o perf.data bash -c".split(' '));
        run(perf.args([script, env!("CARGO_BIN_EXE_pprof-deck"), input]).current_dir(folder), drop);
        folder.join("perf.data")
    }

    /// A pipe with one event, whose samples have an ip, ids, a time and a call chain.
    fn write_trace(out: ChildStdin, samples: u64) {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let mut put = |words: &[u64]| words.iter().for_each(|word| out.write_all(&word.to_le_bytes()).unwrap());
        let head = |kind: u64, words: u64| kind | 2 << 32 | (8 + 8 * words) << 48;
        put(&[u64::from_le_bytes(*b"PERFILE2"), 16, head(64, 8), 1 | 64 << 32, 0, 1000, 0x27, 0, 1 << 18, 0, 0]);
        for time in 1..=samples {
            let stack = time % STACKS;
            let pid = 1 + stack % 50;
            put(&[head(9, 4 + DEPTH), stack, pid | pid << 32, 50_000 * time, DEPTH]);
            (0..DEPTH).for_each(|depth| put(&[0x1000 + (stack >> depth)]));
            if time % 2000 == 0 {
                put(&[head(68, 0)]);
            }
        }
    }

    pub fn main() {
        let folder = tempfile::tempdir().unwrap();
        let given = std::env::args_os().skip(1).find(|argument| argument != "--bench");
        let input = given.map_or_else(|| record(folder.path()), PathBuf::from);
        let output = folder.path().join("out.pb.gz");
        let plain = typical(Command::new("perf").args(["script", "--no-inline", "-i"]).arg(&input));
        let peer = run(Command::new("perf").args(["script", "-i"]).arg(&input), drop);
        let rows = [
            ("perf script", peer),
            ("perf script --no-inline", plain),
            ("convert --no-symbolize", typical(convert(&input, &output).arg("--no-symbolize"))),
            ("convert --threads 1", typical(convert(&input, &output).args(["--threads", "1"]))),
            ("convert", typical(&mut convert(&input, &output))),
        ];
        println!("{:24}   wall s    CPU s      MiB  times as fast as perf script  as --no-inline  by CPU", "");
        for (name, [wall, cpu, memory]) in rows {
            let ratios = format!("{:29.1} {:15.1} {:7.1}", peer[0] / wall, plain[0] / wall, plain[1] / cpu);
            println!("{name:24} {wall:8.3} {cpu:8.3} {memory:8.1} {ratios}");
        }
        let size = |path: &Path| path.metadata().unwrap().len() as f64 / f64::from(1 << 20);
        println!("{:.1} MiB in, {:.1} MiB out\n", size(&input), size(&output));

        println!("{:>10} {:>8} {:>8} {:>14}", "samples", "stacks", "MiB", "CPU ns/sample");
        for samples in [100_000, 1_000_000, 10_000_000] {
            let [_, cpu, memory] = run(&mut convert(Path::new("-"), &output), |out| write_trace(out, samples));
            println!("{samples:10} {STACKS:8} {memory:8.1} {:14.0}", cpu * 1e9 / samples as f64);
        }
    }
}
