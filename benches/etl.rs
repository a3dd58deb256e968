//! `cargo bench --features etl --bench etl [-- TRACE.etl]`: how fast traces are read, and in how much memory.
//!
//! The made-up traces have nothing but samples and their stacks, which are the costliest records: 8 processors, 64
//! threads, 20,000 distinct stacks of 30 frames, and a kernel part for every fourth sample. They are read from a file.

#[path = "measure/allocator.rs"]
mod allocator;
mod measure;
#[path = "../tests/system/etl/writer.rs"]
mod writer;

use allocator::{IN_USE, PEAK};
use measure::{medians, timed};
use pprof_deck::import::{self, ImportOptions};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use writer::{Format, RUNDOWN, Trace};

const RUNS: usize = 5;
const STACKS: u64 = 20_000;
const DEPTH: u64 = 30;
const KERNEL: u64 = 0xffff_f800_0000_0000;

fn write_trace(path: &Path, samples: u64, compressed: bool) {
    let mut trace = Trace::new(Format { compressed, buffer_len: 1 << 16, ..Format::default() });
    let mut out = BufWriter::new(File::create(path).unwrap());
    out.write_all(&trace.first_buffer(0)).unwrap();
    trace.image(1, RUNDOWN, (0, KERNEL), (1, 1 << 24), "ntoskrnl.exe");
    for pid in 100..108 {
        trace.process(1, RUNDOWN, pid, "app.exe");
        trace.image(1, RUNDOWN, (pid, 1 << 40), (1, 1 << 24), "app.exe");
    }
    for sample in 0..samples {
        let (time, stack) = (125 * (sample + 1), sample * 7919 % STACKS);
        let (pid, tid) = (100 + stack as u32 % 8, 1000 + stack as u32 % 64);
        let user = Vec::from_iter((0..DEPTH).map(|depth| (1 << 40) + (depth << 18) + 8 * (stack >> (depth / 2))));
        trace.cpu = (sample % 8) as u16;
        if stack % 4 == 0 {
            trace.sample_with_stack(time, (pid, tid), &[KERNEL + stack, KERNEL + 0x4_0000, KERNEL + 0x5_0000]);
        } else {
            trace.sample(time, tid, user[0], 0);
        }
        trace.stack(time + 2, (time, pid, tid), &user);
        if sample + 1 == samples {
            trace.flush_all();
        }
        trace.buffers.drain(..).for_each(|buffer| out.write_all(&buffer).unwrap());
    }
    out.flush().unwrap();
}

/// The bytes of records in a file, once they are decompressed. Each buffer's header says that.
fn record_bytes(path: &Path) -> u64 {
    let bytes = std::fs::read(path).unwrap();
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize).filter(|&len| len >= 72);
    let starts = std::iter::successors(Some(0), |&at| Some(at + word(at)?));
    starts.filter_map(|at| word(at + 48)).map(|filled| filled as u64 - 72).sum()
}

fn measure(what: &str, path: &Path) {
    let (records, before) = (record_bytes(path) as f64 / 1e6, IN_USE.load(Relaxed));
    PEAK.store(before, Relaxed);
    let runs = [0; RUNS].map(|_| {
        let (_, time) = timed(|| import::open(path, &ImportOptions::new()).unwrap());
        [time.wall, time.cpu]
    });
    let [by_clock, by_cpu] = medians(runs).map(|seconds| records / seconds);
    let (file, peak) = (path.metadata().unwrap().len() as f64 / 1e6, (PEAK.load(Relaxed) - before) as f64 / 1e6);
    println!("{what:32} {file:8.1} {records:11.1} {by_clock:12.0} {by_cpu:12.0} {peak:8.1}");
}

fn main() {
    println!("{:32}  file MB  records MB  median MB/s  by CPU time  peak MB", "");
    for path in std::env::args_os().skip(1).filter(|argument| argument != "--bench") {
        let path = Path::new(&path);
        measure(&path.file_name().unwrap().to_string_lossy(), path);
    }
    let folder = tempfile::tempdir().unwrap();
    for (samples, compressed) in [(100_000, false), (1_000_000, false), (100_000, true), (1_000_000, true)] {
        let path = folder.path().join("trace.etl");
        write_trace(&path, samples, compressed);
        measure(&format!("{samples} samples, {}", if compressed { "compressed" } else { "plain" }), &path);
    }
}
