//! Whole ELF binaries from real compilers, against llvm-symbolizer and addr2line.
#![cfg(target_os = "linux")]

use crate::llvm::{CodeSymbols, assert_agreement, is_mangled, load};
use crate::support::{project, run};
use object::{Object, ObjectSection};
use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// Every address must have addr2line's files, lines, columns and names. Where DWARF has no linkage name for the machine
/// function, ours must be a mangled symbol of that code instead.
fn assert_equal_to_addr2line(binary: &Path) {
    let (bytes, loaded) = (std::fs::read(binary).unwrap(), load(binary));
    let object = object::File::parse(&*bytes).unwrap();
    let dwarf = gimli::Dwarf::load(|id| {
        let section = object.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        section.map(|bytes| gimli::EndianSlice::new(bytes, gimli::NativeEndian))
    });
    let (context, addresses) = (addr2line::Context::from_dwarf(dwarf.unwrap()).unwrap(), loaded.spread(10_000));
    let (ours, _) = loaded.ask(&NativeSymbolizer::new(), &addresses);
    let threaded = NativeSymbolizer::new().with_threads(3);
    // A function is decoded in the sweep of its unit, or alone later, or again after its digest was dropped.
    // Where nothing is kept, only the calls that hold an address are.
    let limited = |bytes| NativeSymbolizer::new().with_max_debug_memory(bytes);
    for symbolizer in [threaded, limited(3 << 20), limited(0)] {
        loaded.ask(&symbolizer, &addresses.iter().copied().step_by(97).collect::<Vec<_>>());
        assert!(loaded.ask(&symbolizer, &addresses).0 == ours, "threads or earlier questions changed an answer");
    }

    let (mut compared, symbols) = (0, CodeSymbols::read(binary));
    for (address, ours) in addresses.into_iter().zip(ours) {
        let (mut frames, mut theirs, mut named) =
            (context.find_frames(address).skip_all_loads().unwrap(), Vec::new(), false);
        while let Some(frame) = frames.next().unwrap() {
            named = frame.function.is_some();
            let name = frame.function.map(|function| function.raw_name().unwrap().into_owned()).unwrap_or_default();
            let (file, line, column) = frame.location.map(|at| (at.file, at.line, at.column)).unwrap_or_default();
            theirs.push((
                name,
                file.unwrap_or_default().to_owned(),
                line.unwrap_or(0).into(),
                column.unwrap_or(0).into(),
            ));
        }
        if named {
            let ours: Vec<_> =
                ours.into_iter().map(|frame| (frame.system_name, frame.file, frame.line, frame.column)).collect();
            let same = ours.iter().zip(&theirs).enumerate().all(|(depth, (a, b))| {
                let is_from_symbols =
                    depth + 1 == ours.len() && !is_mangled(&b.0) && is_mangled(&a.0) && symbols.names(address, &a.0);
                (a.0 == b.0 || is_from_symbols) && (&a.1, a.2, a.3) == (&b.1, b.2, b.3)
            });
            assert!(same && ours.len() == theirs.len(), "{address:#x} in {binary:?}:\n{ours:?}\n{theirs:?}");
            compared += 1;
        }
    }
    assert!(compared > 1000, "only {compared} addresses have debug info");
}

#[test]
fn the_sweep_equals_addr2line_on_this_test_program() {
    assert_equal_to_addr2line(&std::env::current_exe().unwrap());
}

/// Builds a program of one file, and gives the distinct names of all its frames.
fn names_in(file: &str, source: &str, command: &str) -> BTreeSet<String> {
    let (folder, mut words) = (tempfile::tempdir().unwrap(), command.split(' '));
    std::fs::write(folder.path().join(file), source).unwrap();
    run(Command::new(words.next().unwrap()).args(words).args([file, "-o", "app"]).current_dir(&folder));
    let loaded = load(&folder.path().join("app"));
    let (chains, _) = loaded.ask(&NativeSymbolizer::new(), &loaded.text.clone().collect::<Vec<_>>());
    chains.into_iter().flatten().map(|frame| frame.name).collect()
}

#[test]
#[ignore = "needs g++"]
fn functions_without_a_linkage_name_are_told_apart_by_their_scopes() {
    let source = "volatile long sum;
namespace up { static inline void step() { sum += 1; } extern \"C\" inline void plain() { sum += 7; } }
namespace { struct Down { void step() { sum -= 1; } }; }
[[gnu::noinline]] void parse() { auto f = [] { sum += 2; }; f(); up::step(); up::plain(); }
[[gnu::noinline]] void render(int) { [] { sum += 3; }(); [] { sum += 4; }(); Down().step(); }
int main() { parse(); render(0); }";
    for flags in ["-gdwarf-5", "-gdwarf-4 -gsplit-dwarf", "-flto"] {
        let names = names_in("a.cc", source, &format!("g++ -O2 -g {flags}"));
        let count = |start: &str, end: &str| names.iter().filter(|n| n.starts_with(start) && n.ends_with(end)).count();
        let lambdas = [count("parse()::{lambda at 4:", "}::operator()"), count("render(int)::{lambda at 5:", "()")];
        assert_eq!(lambdas, [1, 2], "{flags}: {names:?}");
        for name in ["up::step", "(anonymous namespace)::Down::step", "plain"] {
            assert!(names.contains(name), "{flags}: no {name} in {names:?}");
        }
    }
}

#[test]
#[ignore = "needs gcc"]
fn a_range_list_that_starts_with_an_empty_range_keeps_its_inlined_call() {
    // The call is the first thing in the unit, but the caller's prologue comes before its first instruction.
    let source = "void use(int);
static inline int twice(int *p) { int *q = p; return q[0] * q[1]; }
int first(int *p, int n) { int s = twice(p); use(s); use(n); return s; }";
    for version in [4, 5] {
        let names = names_in("a.c", source, &format!("gcc -O2 -gdwarf-{version} -shared -nostdlib"));
        assert!(names.contains("twice"), "DWARF {version}: {names:?}");
    }
}

fn check_compiler(compiler: &str, linker: &str, variants: &[&str]) {
    for flags in variants {
        let folder = tempfile::tempdir().unwrap();
        let compile = || {
            let mut command = Command::new(compiler);
            command.current_dir(&folder).args(["-O2", "-g", "-fPIE", "-ffunction-sections"]).args(flags.split(' '));
            command
        };
        run(compile().arg("-c").arg(project("tests/fixtures/elf/src/library.cpp")));
        for kind in ["-pie", "-no-pie"] {
            let binary = folder.path().join(format!("{compiler}{kind}{}", flags.replace(' ', "")));
            run(compile().args([linker, kind, "-Wl,--gc-sections", "library.o", "-o"]).arg(&binary));
            assert!(assert_agreement(&NativeSymbolizer::new(), &binary, &binary) > 1000);
            if *flags == "-gdwarf-5" || *flags == "-gdwarf-4" {
                assert_equal_to_addr2line(&binary);
            }
            if (compiler, *flags) == ("g++", "-gdwarf-5") {
                // llvm-symbolizer does not follow dwz, so it is asked about the file from before.
                let copies = ["one", "two"].map(|name| folder.path().join(name));
                copies.iter().for_each(|copy| _ = std::fs::copy(&binary, copy).unwrap());
                run(Command::new("dwz").arg("-m").arg(folder.path().join("common")).args(&copies));
                assert_agreement(&NativeSymbolizer::new(), &copies[0], &binary);
            }
        }
    }
}

#[test]
#[ignore = "needs g++, dwz and llvm-symbolizer"]
fn gcc_binaries_agree_with_llvm_symbolizer() {
    check_compiler("g++", "-fuse-ld=bfd", &["-gdwarf-5", "-gdwarf-4 -gsplit-dwarf"]);
}

#[test]
#[ignore = "needs clang, lld and llvm-symbolizer"]
fn clang_binaries_agree_with_llvm_symbolizer() {
    check_compiler("clang++-19", "-fuse-ld=lld-19", &["-gdwarf-4", "-gdwarf-5 -gsplit-dwarf"]);
}

#[test]
#[ignore = "needs llvm-symbolizer"]
fn rustc_binaries_agree_with_llvm_symbolizer() {
    let folder = tempfile::tempdir().unwrap();
    let source = "fn main() { let mut all: Vec<_> = std::env::vars().collect(); all.sort(); println!(\"{all:?}\") }";
    std::fs::write(folder.path().join("main.rs"), source).unwrap();
    for model in ["pic", "static"] {
        let flags = ["main.rs", "-O", "-g", &format!("-Crelocation-model={model}"), "-o", model];
        run(Command::new("rustc").current_dir(&folder).args(flags));
        let binary = folder.path().join(model);
        assert!(assert_agreement(&NativeSymbolizer::new(), &binary, &binary) > 1000);
        assert_equal_to_addr2line(&binary);
    }
}

#[test]
#[ignore = "needs libc6-dbg and llvm-symbolizer"]
fn libc_with_its_compressed_debug_file_agrees_with_llvm_symbolizer() {
    let live = AddressSpace::current_process().unwrap().mappings();
    let libc = live.iter().find(|mapping| mapping.path().ends_with("libc.so.6")).unwrap();
    // llvm-symbolizer reads a debug file's symbol table only if it is asked about that file.
    let (head, tail) = libc.build_id().unwrap().split_at(2);
    let debug = Path::new("/usr/lib/debug/.build-id").join(head).join(format!("{tail}.debug"));
    assert!(assert_agreement(&NativeSymbolizer::new().with_threads(2), libc.path(), &debug) > 1000);
}

#[test]
#[ignore = "needs go"]
fn go_dwarf_alone_gives_the_runtimes_logical_stacks() {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("stacks");
    run(Command::new("go").args(["build", "-o"]).arg(&binary).arg(project("tests/fixtures/elf/src/stacks.go")));
    let output = run(&mut Command::new(&binary));
    // Under other section names, Go's own table is not found.
    let mut bytes = std::fs::read(&binary).unwrap();
    for name in [".gopclntab\0", ".go.buildinfo\0"] {
        memchr::memmem::find_iter(&bytes, name).collect::<Vec<_>>().into_iter().for_each(|at| bytes[at + 1] = b'n');
    }
    let binary = folder.path().join("renamed");
    std::fs::write(&binary, bytes).unwrap();

    let (loaded, space, symbolizer) = (load(&binary), AddressSpace::new(), NativeSymbolizer::new());
    space.map(loaded.module).unwrap();
    // DWARF spells out type arguments, and marks assembly functions.
    let short = |name: &str| name.split('[').next().unwrap().replace(".abi0", "");
    for (pcs, expected) in output.lines().map(|line| line.split_once('|').unwrap()) {
        let pcs: Vec<_> = pcs.split_whitespace().map(|pc| u64::from_str_radix(pc, 16).unwrap() + loaded.bias).collect();
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &pcs, &[1]).kind(StackKind::Logical)).unwrap();
        let profile = builder.take().resolve(&symbolizer);
        let frames = profile.samples().flat_map(|sample| sample.frames());
        let ours: Vec<_> = frames.map(|frame| (short(frame.name()), frame.line())).collect();
        let theirs = expected.split_whitespace().map(|frame| frame.rsplit_once(':').unwrap());
        assert_eq!(ours, theirs.map(|(name, line)| (short(name), line.parse().unwrap())).collect::<Vec<_>>());
        assert!(profile.diagnostics().modules()[0].notes().all(|note| !note.contains("Go")));
    }
    assert!(output.lines().count() > 50 && output.contains("main.box.Grow"), "{output}");
}
