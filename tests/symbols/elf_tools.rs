//! Whole ELF binaries from real compilers, against llvm-symbolizer and addr2line.
#![cfg(target_os = "linux")]

use crate::ask::Found;
use crate::llvm::{assert_agreement, load, same_frame};
use crate::support::{project, run};
use object::{Object, ObjectSection};
use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::path::Path;
use std::process::Command;

/// Also compares start lines. A constructor or destructor has two symbols, of which llvm-symbolizer shows the other.
fn same(ours: &Found, theirs: &Found) -> bool {
    let twin = || {
        let demangled = cpp_demangle::Symbol::new(&theirs.system_name).ok().and_then(|symbol| symbol.demangle().ok());
        demangled.as_ref() == Some(&ours.name) && same_frame(&Found { folded: true, ..ours.clone() }, theirs)
    };
    (same_frame(ours, theirs) || twin()) && ours.start_line == theirs.start_line
}

/// Every address must have addr2line's files, lines and columns, and its inlined functions. The outermost name is left
/// out, since ours may come from the symbol table.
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
    // A unit is read differently on its first, second and later visits.
    for step in [97, 13] {
        loaded.ask(&threaded, &addresses.iter().copied().step_by(step).collect::<Vec<_>>());
    }
    assert!(loaded.ask(&threaded, &addresses).0 == ours, "threads or earlier questions changed an answer");

    let mut compared = 0;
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
            theirs.last_mut().unwrap().0 = ours.last().map(|frame| frame.0.clone()).unwrap_or_default();
            assert_eq!(ours, theirs, "{address:#x} in {}", binary.display());
            compared += 1;
        }
    }
    assert!(compared > 1000, "only {compared} addresses have debug info");
}

#[test]
fn the_sweep_equals_addr2line_on_this_test_program() {
    assert_equal_to_addr2line(&std::env::current_exe().unwrap());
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
            assert!(assert_agreement(&NativeSymbolizer::new(), &binary, &binary, same) > 1000);
            if *flags == "-gdwarf-5" || *flags == "-gdwarf-4" {
                assert_equal_to_addr2line(&binary);
            }
            if (compiler, *flags) == ("g++", "-gdwarf-5") {
                // llvm-symbolizer does not follow dwz, so it is asked about the file from before.
                let copies = ["one", "two"].map(|name| folder.path().join(name));
                copies.iter().for_each(|copy| _ = std::fs::copy(&binary, copy).unwrap());
                run(Command::new("dwz").arg("-m").arg(folder.path().join("common")).args(&copies));
                assert_agreement(&NativeSymbolizer::new(), &copies[0], &binary, same);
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
        assert!(assert_agreement(&NativeSymbolizer::new(), &binary, &binary, same) > 1000);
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
    // Most of its functions have several symbols, and llvm-symbolizer shows any one of them.
    let same_place = |ours: &Found, theirs: &Found| same(&Found { folded: true, ..ours.clone() }, theirs);
    assert!(assert_agreement(&NativeSymbolizer::new().with_threads(2), libc.path(), &debug, same_place) > 1000);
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
