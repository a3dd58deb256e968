//! `symbols [--root FOLDER] FILE [CONTENDER…]`: `NativeSymbolizer` with its default limits, beside addr2line and
//! blazesym.
//!
//! The file is a profile in the count format, or an ELF binary. Of a binary, 2,000 functions get five addresses each;
//! with `STEP=N` in the environment, every Nth byte of its code is an address. Debug files are looked for in
//! `FOLDER/usr/lib/debug`, as in an unpacked package. `LIMIT=N` gives us N MiB for debug data.
//!
//! Each contender runs in a process of its own. It names 19 of each 20 addresses, then the rest, and then the first batch
//! again. The peak is that of the resident memory. What is kept is the heap that is in use afterwards, and so lacks the
//! files that the peers map. Unless its row says otherwise, addr2line demangles each name only once.
//!
//! With `differences` in place of the contenders, it measures nothing and compares our frames with addr2line's.

use addr2line::gimli;
use anyhow::{Context, Result};
use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use peers::measure::{Contender, compare, timed};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{
    AddressSpace, Frame, FrameSink, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind, Symbolizer,
};
use std::cell::RefCell;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

const CONTENDERS: [&str; 10] = [
    "ours",
    "addr2line",
    "addr2line, demangling each frame",
    "blazesym",
    "ours, into a profile",
    "ours, two threads",
    "ours, one at a time",
    "addr2line, one at a time",
    "ours, names only",
    "blazesym, names only",
];
const ROUNDS: usize = 5;
const SHOWN_DIFFERENCES: usize = 5;
const FUNCTIONS: usize = 2000;
const ADDRESSES_PER_FUNCTION: u64 = 5;

struct Module {
    mapping: Mapping,
    /// The binary itself, unless it has a separate one.
    debug_file: PathBuf,
    /// The run-time address of a byte, minus its link-time address.
    bias: u64,
    /// At run time, sorted.
    addresses: Vec<u64>,
}

type Elf<'a> = object::File<'a, &'a object::ReadCache<std::fs::File>>;

/// Reads only what `read` asks for, so that the contender's peak is its own.
fn with_elf<T>(path: &Path, read: impl FnOnce(Elf<'_>) -> Option<T>) -> Option<T> {
    read(object::File::parse(&object::ReadCache::new(std::fs::File::open(path).ok()?)).ok()?)
}

/// The same number for the same input, in no order.
fn scramble(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

fn module(mapping: &Mapping, addresses: &[u64], root: &Path) -> Option<Module> {
    with_elf(mapping.path(), |elf| {
        let id: String = elf.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
        let separate = root.join(format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
        let code = elf.segments().find(|segment| segment.permissions().executable())?;
        Some(Module {
            mapping: mapping.clone().with_build_id(&id),
            debug_file: if separate.exists() { separate } else { mapping.path().to_owned() },
            bias: (mapping.range().start - mapping.file_offset()).wrapping_sub(code.address() - code.file_range().0),
            addresses: addresses.to_vec(),
        })
    })
}

fn sampled_functions(binary: &Path, root: &Path) -> Option<Module> {
    let mapping = with_elf(binary, |elf| {
        let code = elf.segments().find(|segment| segment.permissions().executable())?;
        Some(Mapping::new(code.address()..code.address() + code.size(), code.file_range().0, binary))
    });
    let mut module = module(&mapping?, &[], root)?;
    if let Ok(step) = std::env::var("STEP") {
        let text = with_elf(binary, |elf| elf.section_by_name(".text").map(|text| (text.address(), text.size())))?;
        module.addresses.extend((text.0..text.0 + text.1).step_by(step.parse().ok()?));
        return Some(module);
    }
    let mut functions: Vec<(u64, u64)> = with_elf(&module.debug_file, |elf| {
        let code = elf.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.size() >= 64);
        let mapped = code.filter(|symbol| module.mapping.range().contains(&symbol.address()));
        Some(mapped.map(|symbol| (symbol.address(), symbol.size())).collect())
    })?;
    functions.sort_unstable_by_key(|&(start, _)| scramble(start));
    functions.dedup_by_key(|&mut (start, _)| start);
    for &(start, size) in functions.iter().take(FUNCTIONS) {
        let part = size / ADDRESSES_PER_FUNCTION;
        module.addresses.extend((0..ADDRESSES_PER_FUNCTION).map(|n| start + n * part + scramble(start + n) % part));
    }
    module.addresses.sort_unstable();
    Some(module)
}

fn modules(file: &Path, root: &Path) -> Result<Vec<Module>> {
    struct Collect<'a>(RefCell<Vec<Module>>, &'a Path);
    impl Symbolizer for Collect<'_> {
        fn symbolize(&self, mapping: &Mapping, addresses: &[u64], _: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
            self.0.borrow_mut().extend(module(mapping, addresses, self.1));
            Ok(())
        }
    }
    if let Some(module) = sampled_functions(file, root) {
        return Ok(vec![module]);
    }
    let collect = Collect(RefCell::default(), root);
    _ = import::read(std::fs::File::open(file)?, &ImportOptions::new())?.resolve(&collect);
    Ok(collect.0.take())
}

/// Names a batch of run-time addresses, each with the index of its module. Returns the number of frames.
type Ask<'a> = Box<dyn FnMut(&[(usize, u64)]) -> Result<usize> + 'a>;

fn new_symbolizer(root: &Path) -> Result<NativeSymbolizer> {
    let symbolizer = NativeSymbolizer::new().with_debug_dir(root.join("usr/lib/debug"));
    Ok(match std::env::var("LIMIT") {
        Ok(limit) => symbolizer.with_max_debug_memory(limit.parse::<usize>()? << 20),
        Err(_) => symbolizer,
    })
}

fn ours<'a>(contender: &'a str, modules: &[Module], root: &Path) -> Result<Ask<'a>> {
    let symbolizer = new_symbolizer(root)?
        .with_threads(if contender.ends_with("two threads") { 2 } else { 1 })
        .with_debug_info(!contender.ends_with("names only"));
    let space = AddressSpace::new();
    modules.iter().try_for_each(|module| space.map(module.mapping.clone()))?;
    Ok(Box::new(move |batch| {
        let (addresses, mut frames) = (Vec::from_iter(batch.iter().map(|&(_, address)| address)), 0);
        let mut count = |frame: &Frame<'_>| frames += usize::from(!black_box(frame).name().is_empty());
        if contender.ends_with("one at a time") {
            addresses.iter().for_each(|&address| _ = space.frames_at(address, &symbolizer, &mut count));
        } else if contender.ends_with("profile") {
            let mut builder = ProfileBuilder::new([("samples", "count")])?;
            for stack in addresses.chunks(16) {
                builder.add(Sample::new(&space, stack, &[1]).kind(StackKind::Adjusted))?;
            }
            let profile = builder.take().resolve(&symbolizer);
            profile.samples().flat_map(|sample| sample.frames()).for_each(|frame| count(&frame));
        } else {
            space.frames_at_each(&addresses, &symbolizer, |_, frame| count(frame));
        }
        Ok(frames)
    }))
}

fn inflated(section: object::CompressedData<'static>) -> Result<&'static [u8]> {
    if section.format == object::CompressionFormat::None {
        return Ok(section.data);
    }
    let bytes = vec![0; section.uncompressed_size as usize].leak();
    flate2::Decompress::new(true).decompress(section.data, bytes, flate2::FlushDecompress::Finish)?;
    Ok(bytes)
}

/// Faster and smaller than addr2line's own loader. The file stays mapped until the process ends.
fn addr2line_context(path: &Path) -> Option<addr2line::Context<gimli::EndianSlice<'static, gimli::LittleEndian>>> {
    // SAFETY: nobody changes the binaries while they are measured.
    let bytes = Box::leak(Box::new(unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok()?));
    let elf = object::File::parse(&**bytes).ok()?;
    let dwarf = gimli::Dwarf::load(|id| {
        let is_needed = !id.name().starts_with(".debug_loc") && !id.name().starts_with(".debug_mac");
        let bytes: &[u8] = match elf.section_by_name(id.name()).filter(|_| is_needed) {
            Some(section) => inflated(section.compressed_data()?)?,
            None => &[],
        };
        anyhow::Ok(gimli::EndianSlice::new(bytes, gimli::LittleEndian))
    });
    addr2line::Context::from_dwarf(dwarf.ok()?).ok()
}

fn addr2line<'a>(contender: &str, modules: &'a [Module]) -> Ask<'a> {
    let keeps_names = !contender.ends_with("each frame");
    let mut contexts = HashMap::default();
    // By the address of the mangled name, which stays put.
    let mut demangled = HashMap::<*const u8, String>::default();
    Box::new(move |batch| {
        let mut count = 0;
        for &(index, address) in batch {
            let context = contexts.entry(index).or_insert_with(|| addr2line_context(&modules[index].debug_file));
            let linked = address.wrapping_sub(modules[index].bias);
            let found = context.as_ref().map(|context| context.find_frames(linked).skip_all_loads());
            let Some(Ok(mut frames)) = found else { continue };
            while let Some(frame) = frames.next()? {
                let Some(function) = frame.function else { continue };
                let demangle = || function.demangle().unwrap_or_default().into_owned();
                match keeps_names {
                    true => _ = black_box(demangled.entry(function.name.as_ptr()).or_insert_with(demangle)),
                    false => _ = black_box(demangle()),
                }
                black_box(frame.location);
                count += 1;
            }
        }
        Ok(count)
    })
}

fn blazesym<'a>(contender: &str, modules: &'a [Module]) -> Ask<'a> {
    use blazesym::symbolize::{Input, Symbolizer, source};

    let debug_syms = !contender.ends_with("names only");
    let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_code_info(debug_syms).build();
    Box::new(move |batch| {
        let mut count = 0;
        for same in batch.chunk_by(|a, b| a.0 == b.0) {
            let module = &modules[same[0].0];
            let addresses = Vec::from_iter(same.iter().map(|(_, address)| address.wrapping_sub(module.bias)));
            let source = source::Source::Elf(source::Elf { debug_syms, ..source::Elf::new(&module.debug_file) });
            let found = symbolizer.symbolize(&source, Input::VirtOffset(&addresses))?;
            count += found.iter().filter_map(|found| found.as_sym()).map(|sym| 1 + sym.inlined.len()).sum::<usize>();
        }
        Ok(count)
    })
}

/// A figure of `/proc/self/status`, in MiB.
fn memory(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).context("no such field")?;
    Ok(value.trim().parse::<f64>()? / 1024.0)
}

/// In MiB.
fn heap_in_use() -> f64 {
    // SAFETY: it only reads the allocator's counts.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64 / f64::from(1 << 20)
}

/// 19 of each 20 addresses, and the rest. Each has the index of its module.
fn batches(modules: &[Module]) -> [Vec<(usize, u64)>; 2] {
    let (mut first, mut next) = (Vec::new(), Vec::new());
    let all =
        modules.iter().enumerate().flat_map(|(index, module)| module.addresses.iter().map(move |&at| (index, at)));
    all.enumerate().for_each(|(number, item)| if number % 20 == 19 { next.push(item) } else { first.push(item) });
    [first, next]
}

/// A frame's symbol, file, line and column.
type Place = (String, String, i64, i64);

/// It finds `.dwo` and `.dwp` files by itself, but not the file that dwz shares between binaries.
fn addr2line_loader(path: &Path) -> Option<addr2line::Loader> {
    let dwz = with_elf(path, |elf| String::from_utf8(elf.gnu_debugaltlink().ok()??.0.into()).ok());
    addr2line::Loader::new_with_sup(path, dwz).ok()
}

/// `None` or empty if addr2line knows no function there.
fn addr2line_places(loader: &addr2line::Loader, address: u64) -> Option<Vec<Place>> {
    let (mut frames, mut places) = (loader.find_frames(address).ok()?, Vec::new());
    while let Some(frame) = frames.next().ok()? {
        let symbol = frame.function?.raw_name().ok()?.into_owned();
        let (file, line, column) = frame.location.map_or((None, None, None), |at| (at.file, at.line, at.column));
        places.push((symbol, file.unwrap_or("").to_owned(), line.unwrap_or(0).into(), column.unwrap_or(0).into()));
    }
    Some(places)
}

/// Whether only the machine function's symbol differs. Code can have several, and where the debug info has a plain
/// name, we take the mangled one from the symbol table.
fn is_renamed(ours: &[Place], theirs: &[Place]) -> bool {
    let (Some((ours, our_calls)), Some((theirs, their_calls))) = (ours.split_last(), theirs.split_last()) else {
        return false;
    };
    our_calls == their_calls && ours.0 != theirs.0 && (&ours.1, ours.2, ours.3) == (&theirs.1, theirs.2, theirs.3)
}

/// Prints how many addresses have other frames in addr2line, and the first few.
fn print_differences(modules: &[Module], root: &Path) -> Result<()> {
    let (space, symbolizer) = (AddressSpace::new(), new_symbolizer(root)?);
    modules.iter().try_for_each(|module| space.map(module.mapping.clone()))?;
    let loaders = Vec::from_iter(modules.iter().map(|module| addr2line_loader(&module.debug_file)));
    let (mut same, mut renamed, mut different, mut unknown) = (0, 0, 0, 0);
    for batch in batches(modules) {
        let mut found = vec![Vec::<Place>::new(); batch.len()];
        space.frames_at_each(&Vec::from_iter(batch.iter().map(|item| item.1)), &symbolizer, |index, frame| {
            let symbol = if frame.system_name().is_empty() { frame.name() } else { frame.system_name() };
            found[index].push((symbol.to_owned(), frame.file().to_owned(), frame.line(), frame.column()));
        });
        for ((index, address), ours) in batch.into_iter().zip(found) {
            let linked = address.wrapping_sub(modules[index].bias);
            let theirs = loaders[index].as_ref().and_then(|loader| addr2line_places(loader, linked));
            match theirs.filter(|places| !places.is_empty()) {
                None => unknown += 1,
                Some(theirs) if ours == theirs => same += 1,
                Some(theirs) => {
                    let count = if is_renamed(&ours, &theirs) { &mut renamed } else { &mut different };
                    *count += 1;
                    if *count <= SHOWN_DIFFERENCES {
                        println!("{linked:#x}\n  ours      {ours:?}\n  addr2line {theirs:?}");
                    }
                }
            }
        }
    }
    println!(
        "{same} the same, {renamed} with another outermost symbol, {different} different, {unknown} unknown to addr2line"
    );
    Ok(())
}

/// Prints the figures of one contender.
fn measure(contender: &str, modules: &[Module], root: &Path) -> Result<()> {
    let [mut first, mut next] = batches(modules);
    if contender.ends_with("one at a time") {
        [&mut first, &mut next].into_iter().for_each(|batch| batch.sort_unstable_by_key(|item| scramble(item.1)));
    }
    // Choosing the addresses must not count, nor leave memory for the contender to use.
    // SAFETY: it only gives free memory back.
    unsafe { libc::malloc_trim(0) };
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (resident, heap) = (memory("VmRSS:")?, heap_in_use());

    let mut ask = match contender.split(',').next() {
        Some("addr2line") => addr2line(contender, modules),
        Some("blazesym") => blazesym(contender, modules),
        _ => ours(contender, modules, root)?,
    };
    let ((frames, cold), (more_frames, warm)) = (timed(|| ask(&first)), timed(|| ask(&next)));
    let (peak, kept) = (memory("VmHWM:")? - resident, heap_in_use() - heap);
    let (_, again) = timed(|| ask(&first));
    let [cpu, wall, next, again] = [cold.cpu, cold.wall, warm.cpu, again.cpu].map(|seconds| seconds * 1e3);
    println!("{cpu} {wall} {next} {again} {peak} {kept} {}", frames? + more_frames?);
    std::process::exit(0)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (root, rest) = match &arguments[..] {
        [flag, root, rest @ ..] if flag == "--root" => (Path::new(root), rest),
        rest => (Path::new("/"), rest),
    };
    let (file, chosen) = rest.split_first().context("usage: symbols [--root FOLDER] FILE [CONTENDER…]")?;
    if let Ok(contender) = std::env::var("CONTENDER") {
        return measure(&contender, &modules(Path::new(file), root)?, root);
    }
    if chosen == ["differences"] {
        return print_differences(&modules(Path::new(file), root)?, root);
    }
    let names = CONTENDERS.into_iter().filter(|name| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    let contenders = names.map(|name| -> Contender<'_, 7> {
        let mut child = Command::new("/proc/self/exe");
        child.args(&arguments).env("CONTENDER", name).stderr(std::process::Stdio::inherit());
        let run = move || {
            let figures = String::from_utf8(child.output().unwrap().stdout).unwrap();
            Vec::from_iter(figures.split_whitespace().map(|figure| figure.parse().unwrap())).try_into().unwrap()
        };
        (name, Box::new(run))
    });
    let units = ["ms first", "ms wall", "ms next", "ms again", "MiB peak", "MiB kept", "frames"];
    compare(ROUNDS, units, contenders.collect());
    Ok(())
}
