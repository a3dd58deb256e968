//! `cargo bench --bench continuous`: resident memory over 1,000 intervals in which nothing stays the same.
//!
//! Each interval has new label sets and thread ids, a real process that starts and ends, and a new library file that
//! takes the place of the last. It is resolved, fitted and written on another thread.

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("this benchmark reads /proc, so it needs Linux");
}

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux {
    use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};
    use pprof_deck::{AddressSpace, Budget, Labels, Mapping, NativeSymbolizer, ProfileBuilder, RawProfile, Sample};
    use std::io::{Read, Write};
    use std::ops::Range;
    use std::process::{Command, Stdio};
    use std::sync::mpsc;
    use std::time::Duration;

    const INTERVALS: usize = 1_000;
    /// Long enough for the caches, and the 1,024 old epochs, to fill.
    const WARM_UP: usize = 200;
    const SAMPLES: usize = 1_000;
    const VALUES: [i64; 2] = [1, 10_000_000];
    /// Where the changing library goes.
    const BASE: u64 = 0x1000_0000;

    struct Random(u64);

    impl Random {
        fn within(&mut self, range: Range<u64>) -> u64 {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            range.start + (self.0 >> 33) % (range.end - range.start)
        }
    }

    fn resident_mib() -> f64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
        kib.unwrap().parse::<f64>().unwrap() / 1024.0
    }

    fn sample_a_short_process(builder: &mut ProfileBuilder, random: &mut Random) {
        let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // Once it answers, it has been loaded.
        child.stdin.as_ref().unwrap().write_all(b"x").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let space = AddressSpace::for_process(child.id(), 8).unwrap();
        let (code, labels) = (space.mappings()[0].range(), Labels::default().with_number("pid", child.id().into(), ""));
        for _ in 0..SAMPLES / 10 {
            builder.add(Sample::new(&space, &[random.within(code.clone())], &VALUES).labels(&labels)).unwrap();
        }
        child.wait().unwrap();
    }

    fn produce(send: mpsc::SyncSender<(RawProfile, tempfile::TempPath)>) {
        let space = AddressSpace::current_process().unwrap();
        let named = |part| space.mappings().into_iter().find(|m| m.path().to_string_lossy().contains(part)).unwrap();
        let (program, library) = (named("continuous").range(), named("libgcc_s"));
        let code = BASE..BASE + library.range().end - library.range().start;
        let queue = SampleQueue::new(&space, 2, &QueueOptions::new().with_number("tid", "")).unwrap();
        let (mut builder, mut random) = (ProfileBuilder::cpu(Duration::from_millis(10)), Random(1));
        let hot: Vec<_> = (0..500).map(|_| random.within(program.clone())).collect();

        for interval in 0..INTERVALS {
            let copy = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            std::fs::copy(library.path(), &copy).unwrap();
            for batch in 0..10 {
                space.map(Mapping::new(code.clone(), library.file_offset(), &copy)).unwrap();
                let labels = queue.register_labels(&Labels::new([("span", format!("{interval}-{batch}"))]));
                for index in 0..SAMPLES / 10 {
                    let [leaf, caller] = [(); 2].map(|()| random.within(code.clone()));
                    let pcs = [leaf, caller, hot[index], hot[random.within(0..hot.len() as u64) as usize]];
                    let tid = [(100 * interval + index) as i64];
                    let sample = QueuedSample::new(&pcs, &VALUES).numbers(&tid);
                    queue.push(if batch == 0 { sample } else { sample.labels(labels) });
                }
                queue.release_labels(labels);
            }
            sample_a_short_process(&mut builder, &mut random);
            queue.drain(&mut builder).unwrap();
            send.send((builder.take(), copy)).unwrap();
        }
    }

    pub fn main() {
        // The default limits would take longer than the warm-up to reach.
        let symbols = NativeSymbolizer::new().with_max_answer_memory(4 << 20).with_max_debug_memory(32 << 20);
        let (send, receive) = mpsc::sync_channel(0);
        let producer = std::thread::spawn(|| produce(send));
        let mut resident = Vec::with_capacity(INTERVALS);
        for (raw, _library) in receive {
            let profile = raw.resolve(&symbols).fit(&Budget::pyroscope().for_pprof()).unwrap();
            assert_eq!(profile.totals()[0] as usize, SAMPLES + SAMPLES / 10);
            assert!(profile.diagnostics().modules().iter().filter(|module| module.named() > 0).count() >= 2);
            profile.write_gzip(std::io::sink()).unwrap();
            resident.push(resident_mib());
        }
        producer.join().unwrap();

        let peak = |part: &[f64]| part.iter().copied().fold(0.0, f64::max);
        println!("intervals  peak resident MiB");
        for (index, part) in resident.chunks(100).enumerate() {
            println!("{:9}  {:17.1}", 100 * (index + 1), peak(part));
        }
        let ratio = peak(&resident[WARM_UP..]) / peak(&resident[..WARM_UP]);
        println!("peak after warm-up / peak of the first {WARM_UP} intervals: {ratio:.3} (flat is at most 1.1)");
    }
}
