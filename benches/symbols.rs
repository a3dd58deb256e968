//! `cargo bench --bench symbols [-- FILE...]`: `NativeSymbolizer` beside addr2line, in CPU time.
//!
//! A file is a profile that `import` reads, or a little-endian ELF binary, from which 20,000 addresses are taken. The
//! default is this program and the libraries that it has loaded. "Cold" starts with nothing; "5% new" follows it with a
//! twentieth of the addresses unseen, five times over; "warm" has seen them all. The peer keeps its parsed units and
//! its answers, and demangles each name once. Only our times include putting the frames into a profile.

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this benchmark needs Linux");
}

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux {
    use foldhash::HashMap;
    use object::{Object, ObjectSection, ObjectSegment};
    use pprof_deck::import::{self, ImportOptions};
    use pprof_deck::{
        AddressSpace, FrameSink, Mapping, NativeSymbolizer, ProfileBuilder, Result, Sample, StackKind, Symbolizer,
    };
    use std::cell::{Cell, RefCell};
    use std::io::Read;
    use std::path::{Path, PathBuf};

    const ROUNDS: usize = 3;
    const INTERVALS: usize = 5;

    type Work = Vec<(Mapping, Vec<u64>)>;
    type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;

    fn cpu_ms() -> f64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    }

    /// The peer's contexts borrow their files, so those stay until the benchmark ends.
    fn map(path: &Path) -> Option<object::File<'static>> {
        // SAFETY: Nobody changes the binaries while they are measured.
        let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok()?;
        object::File::parse(&Box::leak(Box::new(map))[..]).ok()
    }

    fn spread(path: &Path) -> Option<(Mapping, Vec<u64>)> {
        let object = map(path)?;
        let (text, code) =
            (object.section_by_name(".text")?, object.segments().find(|at| at.permissions().executable())?);
        let addresses = (text.address()..text.address() + text.size()).step_by((text.size() / 20_000).max(64) as usize);
        Some((
            Mapping::new(code.address()..code.address() + code.size(), code.file_range().0, path),
            addresses.collect(),
        ))
    }

    fn work_of(path: &Path) -> Work {
        struct Collect(RefCell<Work>);
        impl Symbolizer for Collect {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], _: &mut FrameSink<'_>) -> Result<()> {
                self.0.borrow_mut().push((module.clone(), addresses.to_vec()));
                Ok(())
            }
        }
        spread(path).map(|one| vec![one]).unwrap_or_else(|| {
            let (collect, file) = (Collect(RefCell::default()), std::fs::File::open(path).expect("the file"));
            _ = import::read(file, &ImportOptions::new()).expect("a profile or an ELF file").resolve(&collect);
            collect.0.take()
        })
    }

    /// The time inside the symbolizer, which includes handing the frames to the profile.
    fn ours(symbolizer: &NativeSymbolizer, work: &Work) -> f64 {
        struct Timed<'a>(&'a NativeSymbolizer, Cell<f64>);
        impl Symbolizer for Timed<'_> {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
                let start = cpu_ms();
                let result = self.0.symbolize(module, addresses, sink);
                self.1.set(self.1.get() + cpu_ms() - start);
                result
            }
        }
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for (module, addresses) in work {
            let space = AddressSpace::new();
            space.map(module.clone()).unwrap();
            for addresses in addresses.chunks(100) {
                builder.add(Sample::new(&space, addresses, &[1]).kind(StackKind::Adjusted)).unwrap();
            }
        }
        let timed = Timed(symbolizer, Cell::new(0.0));
        _ = builder.take().resolve(&timed);
        timed.1.get()
    }

    struct Peer {
        object: object::File<'static>,
        context: addr2line::Context<Reader>,
        names: HashMap<&'static [u8], u32>,
        strings: HashMap<String, u32>,
        answers: HashMap<u64, Vec<[u32; 3]>>,
    }

    impl Peer {
        fn new(path: &Path) -> Option<Self> {
            let object = map(path)?;
            let id: String = object.build_id().ok()?.unwrap_or(&[0]).iter().map(|byte| format!("{byte:02x}")).collect();
            let debug = map(format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]).as_ref());
            let dwarf = gimli::Dwarf::load(|id| {
                let section = debug.as_ref().unwrap_or(&object).section_by_name(id.name());
                let stored =
                    section.filter(|_| !id.name().starts_with(".debug_loc")).and_then(|at| at.compressed_data().ok());
                let mut bytes = stored.map_or(&[][..], |stored| stored.data);
                if let Some(stored) = stored.filter(|stored| stored.format == object::CompressionFormat::Zlib) {
                    let mut plain = vec![0; stored.uncompressed_size as usize];
                    flate2::bufread::ZlibDecoder::new(bytes).read_exact(&mut plain)?;
                    bytes = plain.leak();
                }
                Ok::<_, std::io::Error>(Reader::new(bytes, gimli::LittleEndian))
            });
            let (context, (names, strings, answers)) =
                (addr2line::Context::from_dwarf(dwarf.ok()?).ok()?, Default::default());
            Some(Self { object, context, names, strings, answers })
        }

        fn symbolize(&mut self, offset: u64) -> Option<()> {
            let mut intern = |text: &str| {
                let next = self.strings.len() as u32;
                self.strings.get(text).copied().unwrap_or_else(|| *self.strings.entry(text.into()).or_insert(next))
            };
            let std::collections::hash_map::Entry::Vacant(answer) = self.answers.entry(offset) else { return None };
            let answer = answer.insert(Vec::new());
            let segment =
                self.object.segments().find(|at| offset.wrapping_sub(at.file_range().0) < at.file_range().1)?;
            let mut frames =
                self.context.find_frames(offset - segment.file_range().0 + segment.address()).skip_all_loads().ok()?;
            while let Some(frame) = frames.next().ok()? {
                let symbol = frame.function.map_or(&[][..], |function| function.name.slice());
                let name = *self.names.entry(symbol).or_insert_with(|| {
                    let rust = rustc_demangle::try_demangle(str::from_utf8(symbol).unwrap_or_default()).ok();
                    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
                    intern(&rust.map(|name| format!("{name:#}")).or_else(cpp).unwrap_or_default())
                });
                let (file, line) = frame.location.map(|at| (at.file, at.line)).unwrap_or_default();
                answer.push([name, intern(file.unwrap_or_default()), line.unwrap_or(0)]);
            }
            Some(())
        }
    }

    fn theirs(peers: &mut HashMap<PathBuf, Option<Peer>>, work: &Work) -> f64 {
        let start = cpu_ms();
        for (module, addresses) in work {
            if let Some(peer) = peers.entry(module.path().into()).or_insert_with(|| Peer::new(module.path())) {
                addresses.iter().for_each(|at| _ = peer.symbolize(at - module.range().start + module.file_offset()));
            }
        }
        cpu_ms() - start
    }

    /// The times of an interval with new addresses, and of one without.
    fn measure(work: &Work, mut run: impl FnMut(&Work) -> f64) -> [f64; 2] {
        let part = |twentieths: usize| -> Work {
            let some = |all: &[u64]| all.chunks(20).flat_map(|each| each.iter().take(twentieths)).copied().collect();
            work.iter().map(|(module, addresses)| (module.clone(), some(addresses))).collect()
        };
        run(&part(20 - INTERVALS));
        let growing: f64 = (1..=INTERVALS).map(|interval| run(&part(20 - INTERVALS + interval))).sum();
        [growing / INTERVALS as f64, run(work)]
    }

    pub fn main() {
        let mut files: Vec<PathBuf> = std::env::args().skip(1).filter(|arg| arg != "--bench").map(Into::into).collect();
        if files.is_empty() {
            let loaded = AddressSpace::current_process().unwrap().mappings();
            files = loaded.iter().map(|mapping| mapping.path().to_owned()).filter(|path| path.is_file()).collect();
        }
        for file in files {
            let work = work_of(&file);
            println!("{}: {} addresses", file.display(), work.iter().map(|module| module.1.len()).sum::<usize>());
            let mut best = [[f64::MAX; 3]; 2];
            for _ in 0..ROUNDS {
                let (symbolizer, mut peers) = (NativeSymbolizer::new(), HashMap::default());
                let parts =
                    [measure(&work, |work| ours(&symbolizer, work)), measure(&work, |work| theirs(&mut peers, work))];
                let whole = [ours(&NativeSymbolizer::new(), &work), theirs(&mut HashMap::default(), &work)];
                for ((best, [growing, warm]), cold) in best.iter_mut().zip(parts).zip(whole) {
                    best.iter_mut().zip([cold, growing, warm]).for_each(|(best, time)| *best = best.min(time));
                }
            }
            for (what, (ours, theirs)) in ["cold", "5% new", "warm"].iter().zip(best[0].iter().zip(best[1])) {
                println!("  {what:7} ours {ours:7.2} ms   addr2line {theirs:7.2} ms   ratio {:.2}", theirs / ours);
            }
        }
    }
}
