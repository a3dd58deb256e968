//! `cargo bench --bench dwarf [-- [--root FOLDER] FILE]`: `NativeSymbolizer` beside addr2line, in CPU time on one thread.
//!
//! The file is a profile that `import` reads, or a little-endian ELF binary, from which 20,000 addresses are taken. The
//! default is this program. Debug files are looked for in `FOLDER/usr/lib/debug`, as in an unpacked package.
//!
//! Each round starts both sides anew, and asks them the same questions in turn; the figures are medians. Ours has its
//! default limits, and its times include putting the frames into a profile. The peer has no limit: it keeps its parsed
//! units and its answers, and demangles each name once.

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
        AddressSpace, FrameSink, Lookups, Mapping, NativeSymbolizer, ProfileBuilder, Result, Sample, StackKind,
        Symbolizer,
    };
    use std::cell::{Cell, RefCell};
    use std::io::Read;
    use std::path::{Path, PathBuf};
    use std::time::{Duration, Instant};

    const MAX_ROUNDS: usize = 15;
    /// No round starts after this.
    const TIME: Duration = Duration::from_secs(20);
    const FEW: usize = 10;

    /// Each module with its addresses.
    type Work = Vec<(Mapping, Vec<u64>)>;
    type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

    /// The result of `work`, and its CPU time in milliseconds.
    fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
        let now = || {
            let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: `time` is a valid place for the result.
            unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
            time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
        };
        let start = now();
        (work(), now() - start)
    }

    fn map(path: &Path) -> Option<memmap2::Mmap> {
        // SAFETY: Nobody changes the binaries while they are measured.
        unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok()
    }

    fn spread(path: &Path) -> Option<Work> {
        let bytes = map(path)?;
        let object = object::File::parse(&*bytes).ok()?;
        let (text, code) =
            (object.section_by_name(".text")?, object.segments().find(|at| at.permissions().executable())?);
        let addresses = (text.address()..text.address() + text.size()).step_by((text.size() / 20_000).max(16) as usize);
        let module = Mapping::new(code.address()..code.address() + code.size(), code.file_range().0, path);
        Some(vec![(module, addresses.collect())])
    }

    fn work_of(path: &Path) -> Work {
        struct Collect(RefCell<Work>);
        impl Symbolizer for Collect {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], _: &mut FrameSink<'_>) -> Result<()> {
                self.0.borrow_mut().extend(module.path().is_file().then(|| (module.clone(), addresses.to_vec())));
                Ok(())
            }
        }
        spread(path).unwrap_or_else(|| {
            let (collect, file) = (Collect(RefCell::default()), std::fs::File::open(path).expect("the file"));
            _ = import::read(file, &ImportOptions::new()).expect("a profile or an ELF file").resolve(&collect);
            collect.0.take()
        })
    }

    /// The time inside the symbolizer.
    fn ours(symbolizer: &NativeSymbolizer, work: &Work) -> f64 {
        struct Timed<'a>(&'a NativeSymbolizer, Cell<f64>);
        impl Symbolizer for Timed<'_> {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
                self.0.symbolize(module, addresses, sink)
            }

            fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
                self.1.set(self.1.get() + timed(|| self.0.symbolize_all(lookups)).1);
            }
        }
        let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
        work.iter().for_each(|(module, _)| space.map(module.clone()).unwrap());
        for addresses in work.iter().flat_map(|(_, addresses)| addresses.chunks(100)) {
            builder.add(Sample::new(&space, addresses, &[1]).kind(StackKind::Adjusted)).unwrap();
        }
        let symbolizer = Timed(symbolizer, Cell::new(0.0));
        _ = builder.take().resolve(&symbolizer);
        symbolizer.1.get()
    }

    /// What the peer's context borrows.
    struct PeerFiles {
        binary: memmap2::Mmap,
        debug: Option<memmap2::Mmap>,
        inflated: HashMap<String, Vec<u8>>,
    }

    impl PeerFiles {
        fn open(path: &Path, root: &Path) -> Option<Self> {
            let binary = map(path)?;
            let id = object::File::parse(&*binary).ok()?.build_id().ok()?.unwrap_or(&[0]);
            let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
            let debug = map(&root.join(format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..])));
            let mut inflated = HashMap::default();
            for section in object::File::parse(&**debug.as_ref().unwrap_or(&binary)).ok()?.sections() {
                let (name, stored) = (section.name().ok()?, section.compressed_data().ok()?);
                let is_needed = !name.starts_with(".debug_loc") && name != ".debug_macro";
                if stored.format == object::CompressionFormat::Zlib && is_needed {
                    let mut plain = vec![0; stored.uncompressed_size as usize];
                    flate2::bufread::ZlibDecoder::new(stored.data).read_exact(&mut plain).ok()?;
                    inflated.insert(name.to_owned(), plain);
                }
            }
            Some(Self { binary, debug, inflated })
        }
    }

    struct Peer<'a> {
        object: object::File<'a>,
        context: addr2line::Context<Reader<'a>>,
        names: HashMap<&'a [u8], u32>,
        strings: HashMap<String, u32>,
        answers: HashMap<u64, Vec<[u32; 3]>>,
    }

    impl<'a> Peer<'a> {
        fn new(files: &'a PeerFiles) -> Option<Self> {
            let debug = object::File::parse(&**files.debug.as_ref().unwrap_or(&files.binary)).ok()?;
            let dwarf = gimli::Dwarf::load(|id| {
                let plain = || debug.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
                let bytes = files.inflated.get(id.name()).map_or_else(plain, |bytes| Ok(bytes));
                bytes.map(|bytes| Reader::new(bytes, gimli::LittleEndian))
            });
            let (context, (names, strings, answers)) =
                (addr2line::Context::from_dwarf(dwarf.ok()?).ok()?, Default::default());
            Some(Self { object: object::File::parse(&*files.binary).ok()?, context, names, strings, answers })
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

    fn theirs(peers: &mut [Option<Peer<'_>>], work: &Work) -> f64 {
        let ask = |((module, addresses), peer): (&(Mapping, Vec<u64>), &mut Option<Peer<'_>>)| {
            let offsets = addresses.iter().map(|address| address - module.range().start + module.file_offset());
            offsets.for_each(|offset| _ = peer.as_mut().and_then(|peer| peer.symbolize(offset)));
        };
        timed(|| work.iter().zip(peers).for_each(ask)).1
    }

    /// The questions of a round, in order, each with the row that it counts for.
    fn questions(work: &Work) -> Vec<(&'static str, Work)> {
        let count: usize = work.iter().map(|(_, addresses)| addresses.len()).sum();
        let part = |is_asked: &dyn Fn(usize) -> bool| -> Work {
            let mut numbers = 0..;
            let mut some = |all: &[u64]| all.iter().zip(&mut numbers).filter(|x| is_asked(x.1)).map(|x| *x.0).collect();
            work.iter().map(|(module, addresses)| (module.clone(), some(addresses))).collect()
        };
        // The addresses are dealt into 20 hands, of which the first question has 15.
        let mut questions = vec![("cold, 75% of the addresses", part(&|number| number % 20 < 15))];
        for hand in [15, 17] {
            questions.push(("5% new, asked alone", part(&|number| number % 20 == hand)));
            questions.push(("5% new, among the known ones", part(&|number| number % 20 <= hand + 1)));
        }
        questions.push(("none new", part(&|number| number % 20 < 19)));
        let stride = (count / 20 / FEW).max(5);
        for turn in 0..5 {
            questions.push(("10 new, asked alone", part(&|number| number % (20 * stride) == 20 * turn + 19)));
        }
        questions
    }

    pub fn main() {
        let arguments: Vec<PathBuf> =
            std::env::args().skip(1).filter(|word| word != "--bench").map(Into::into).collect();
        let (root, file) = match &arguments[..] {
            [] => ("/".into(), std::env::current_exe().unwrap()),
            [file] => ("/".into(), file.clone()),
            [flag, root, file] if flag == Path::new("--root") => (root.clone(), file.clone()),
            _ => panic!("usage: dwarf [--root FOLDER] FILE"),
        };
        let (work, start) = (work_of(&file), Instant::now());
        let (questions, mut times) = (questions(&work), HashMap::<&str, [Vec<f64>; 2]>::default());
        for _ in (0..MAX_ROUNDS).take_while(|_| start.elapsed() < TIME) {
            let symbolizer = NativeSymbolizer::new().with_debug_dir(root.join("usr/lib/debug"));
            let (files, opening) =
                timed(|| work.iter().map(|(module, _)| PeerFiles::open(module.path(), &root)).collect::<Vec<_>>());
            let (mut peers, parsing) =
                timed(|| files.iter().map(|files| Peer::new(files.as_ref()?)).collect::<Vec<_>>());
            let mut set_up = opening + parsing;
            for (row, question) in &questions {
                let [our_times, their_times] = times.entry(row).or_default();
                our_times.push(ours(&symbolizer, question));
                their_times.push(std::mem::take(&mut set_up) + theirs(&mut peers, question));
            }
        }
        println!("{}: {} addresses", file.display(), work.iter().map(|module| module.1.len()).sum::<usize>());
        for (row, times) in questions.iter().filter_map(|(row, _)| times.remove_entry(row)) {
            let [ours, theirs] = times.map(|mut times| {
                times.sort_by(f64::total_cmp);
                (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2.0
            });
            println!("  {row:30} ours {ours:8.2} ms   addr2line {theirs:8.2} ms   ratio {:.2}", theirs / ours);
        }
    }
}
