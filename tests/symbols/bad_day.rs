//! Files that are cut, overwritten or deleted while we use them, and the cost of files that many processes share.
#![cfg(unix)]

use crate::ask::{ask, chain_text, profile};
use crate::elf::{Program, UNNAMED, WITH_DWARF, WITH_SYMBOLS, fixture};
use crate::elf_search::install;
use crate::support::{project, reread, stacks};
use pprof_deck::{AddressSpace, Counter, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use tempfile::tempdir;

/// Asks again and again while `victim` is cut, overwritten in place with `other`, and restored. Every answer must be
/// one that the module gives with the whole file or with none.
fn ask_while_rewriting(module: &Mapping, addresses: &[u64], victim: &Path, other: &Path) {
    let new = || NativeSymbolizer::new().with_debug_dir(victim.parent().unwrap());
    let texts = |symbolizer: &NativeSymbolizer| -> Vec<String> {
        ask(symbolizer, module, addresses).0.iter().map(|chain| chain_text(chain)).collect()
    };
    let (whole, other, best) = (fs::read(victim).unwrap(), fs::read(other).unwrap(), texts(&new()));
    fs::remove_file(victim).unwrap();
    let without = texts(&new());
    assert_ne!(best, without, "{victim:?} matters");

    let (done, warm) = (AtomicBool::new(false), new().with_max_answer_memory(0));
    let answers: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let states = [&whole[..], &whole[..whole.len() / 2], &whole, &other, &whole, &[]];
            for bytes in states.iter().cycle().take_while(|_| !done.load(Relaxed)) {
                fs::write(victim, bytes).unwrap();
                std::thread::sleep(Duration::from_micros(100));
            }
        });
        let answers = (0..150).flat_map(|_| [texts(&new()), texts(&warm)]).collect();
        done.store(true, Relaxed);
        answers
    });
    for (index, text) in answers.iter().flat_map(|texts| texts.iter().enumerate()) {
        assert!([&best[index], &without[index], "?"].contains(&&**text), "{victim:?}: {text}, not {}", best[index]);
    }
    fs::write(victim, whole).unwrap();
    assert_eq!(texts(&warm), best, "{victim:?} is whole again");
}

#[test]
fn a_file_that_is_cut_or_overwritten_during_lookups_gives_right_names_or_none() {
    for (files, other) in [
        (&[("gcc5", "app")][..], "clang5"),
        (&[("stripped", "app"), ("clang5.debug", "app.debug")], "clang4-fixed.debug"),
        (&[("dwo-gcc5/app", "app"), ("dwo-gcc5/b.dwo", "b.dwo"), ("dwo-gcc5/a.dwo", "a.dwo")], "dwo-gcc5/b.dwo"),
    ] {
        let folder = tempdir().unwrap();
        let program = Program::new(files[0].0.replace("stripped", "clang5").as_str());
        let paths: Vec<_> = files.iter().map(|(name, place)| install(name, folder.path().join(place))).collect();
        let module = program.at(&paths[0]).with_build_id(&program.build_id);
        ask_while_rewriting(&module, &program.marks, paths.last().unwrap(), &fixture(other));
    }

    let (folder, fixtures) = (tempdir().unwrap(), project("tests/fixtures/pe"));
    let [image, pdb] = ["x64.dll", "x64.pdb"].map(|name| folder.path().join(name));
    for path in [&image, &pdb] {
        fs::copy(fixtures.join(path.file_name().unwrap()), path).unwrap();
    }
    let module = Mapping::new(0x1_0000..0x2_0000, 0, image);
    ask_while_rewriting(&module, &[0x1_1000, 0x1_1025, 0x1_1099], &pdb, &fixtures.join("x86.pdb"));
}

#[test]
fn what_was_read_from_a_file_that_changed_during_the_call_is_thrown_away() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let module = program.at(install("symtab", folder.path().join("app"))).with_build_id(&program.build_id);
    // Another build, with all its tables in the same places, so that reading on would give its names.
    let (binary, mut other) = (module.path().to_owned(), fs::read(module.path()).unwrap());
    let id = object::Object::build_id(&object::File::parse(&*other).unwrap()).unwrap().unwrap().to_vec();
    for text in [&id[..], b"outer"] {
        let at = other.windows(text.len()).position(|window| window == text).unwrap();
        other[at] ^= 1;
    }
    fs::File::options().write(true).open(&binary).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    // The locator is asked for the debug file in the middle of the call, when the binary is open.
    let symbolizer = NativeSymbolizer::new().with_locator(move |_| Ok(fs::write(&binary, &other).map(|()| None)?));
    program.expect(&symbolizer, &module, &UNNAMED, "");
}

#[test]
#[cfg(target_os = "linux")]
fn running_out_of_descriptors_at_any_file_is_not_remembered() {
    let folder = tempdir().unwrap();
    if crate::support::in_own_process(folder.path()).is_some() {
        return;
    }
    // SAFETY: it reads one `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 64 }) }, 0);
    for (program, files) in [
        ("clang5", &[("stripped", "app"), ("clang5.debug", "debug/renamed")][..]),
        ("dwo-gcc5/app", &[("dwo-gcc5/app", "app"), ("dwo-gcc5/a.dwo", "a.dwo"), ("dwo-gcc5/b.dwo", "b.dwo")]),
        ("dwz/app", &[("dwz/app", "app"), ("dwz/common.debug", "common.debug")]),
    ] {
        let (program, folder) = (Program::new(program), tempdir().unwrap());
        let paths: Vec<_> = files.iter().map(|(name, place)| install(name, folder.path().join(place))).collect();
        let module = program.at(&paths[0]).with_build_id(&program.build_id);
        for free in 0..5 {
            let symbolizer = NativeSymbolizer::new().with_debug_dir(folder.path().join("debug"));
            let mut taken: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
            taken.truncate(taken.len() - free);
            let (chains, notes) = ask(&symbolizer, &module, &program.marks);
            assert!(free > 0 || chain_text(&chains[0]) == "?" && notes.contains("open files"), "{notes}");
            drop(taken);
            program.expect(&symbolizer, &module, &WITH_DWARF, "");
        }
    }
}

#[test]
fn answers_outlive_the_deletion_of_their_files() {
    for with_id in [true, false] {
        let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
        let module = program.at(install("stripped", folder.path().join("app")));
        let module = module.with_build_id(if with_id { &*program.build_id } else { "" });
        let debug = install("clang5.debug", folder.path().join("app.debug"));
        let symbolizer = NativeSymbolizer::new().with_debug_dir(folder.path()).with_max_debug_memory(0);
        program.expect(&symbolizer, &module, &WITH_DWARF, "");
        for path in [&debug, module.path()] {
            fs::remove_file(path).unwrap();
            program.expect(&symbolizer, &module, &WITH_DWARF, "");
        }
    }
}

#[test]
fn a_stored_profile_is_not_named_from_a_file_that_was_written_after_it() {
    let (program, folder) = (Program::new("no-id"), tempdir().unwrap());
    let (space, hour) = (AddressSpace::new(), Duration::from_secs(3600));
    space.map(program.at(install("no-id", folder.path().join("app")))).unwrap();
    for (time, named) in [(SystemTime::now() - hour, false), (SystemTime::now() + hour, true)] {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &program.marks[2..3], &[1])).unwrap();
        builder.set_time(time, Duration::from_secs(1));
        let profile = reread(&builder.take().resolve(&())).symbolize(&NativeSymbolizer::new());
        let summary = profile.diagnostics().to_string();
        assert_eq!(stacks(&profile).contains_key("outer"), named, "{summary}");
        assert!(summary.contains(if named { "warning: no build id confirms" } else { "written after" }), "{summary}");
    }
}

#[test]
fn only_names_that_no_id_confirms_get_a_warning() {
    let program = Program::new("gcc5");
    for (id, unverified) in [(&*program.build_id, 0), ("", 6)] {
        let profile = profile(&NativeSymbolizer::new(), &program.segments[0].clone().with_build_id(id), &program.marks);
        assert_eq!(profile.diagnostics().count(Counter::UnverifiedAddress), unverified);
        assert_eq!(profile.diagnostics().to_string().contains("warning"), unverified > 0);
        let mut stored = reread(&profile);
        stored.rewrite(|kind, _| (kind == pprof_deck::TextKind::MappingPath).then(|| "hidden".into()));
        assert_eq!(stored.warning().is_some_and(|text| text.to_string().ends_with(": hidden")), unverified > 0);
    }
}

#[test]
fn resymbolize_replaces_symbol_table_names_once_there_is_debug_info() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let module = program.at(install("symtab", folder.path().join("app"))).with_build_id(&program.build_id);
    let new = || NativeSymbolizer::new().with_debug_dir(folder.path());
    let stored = reread(&profile(&new(), &module, &program.marks[..1]));
    let names = |profile| stacks(&profile).into_keys().collect::<Vec<_>>();
    assert_eq!(names(stored.clone().resymbolize(&())), WITH_SYMBOLS[..1]);
    install("clang5.debug", folder.path().join("app.debug"));
    assert_eq!(names(stored.clone().symbolize(&new())), WITH_SYMBOLS[..1]);
    assert_eq!(names(stored.resymbolize(&new())), ["leaf<-middle<-outer"]);
}

#[test]
fn unverified_debug_info_replaces_names_only_if_it_agrees_with_them() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let module = program.at(install("symtab", folder.path().join("app")));
    let mut stored = reread(&profile(&NativeSymbolizer::new(), &module, &program.marks[..1]));
    install("clang5.debug", folder.path().join("app.debug"));
    let symbolizer = NativeSymbolizer::new().with_debug_dir(folder.path());
    let names =
        |stored: &pprof_deck::Profile| stacks(&stored.clone().resymbolize(&symbolizer)).into_keys().collect::<Vec<_>>();
    assert_eq!(names(&stored), ["leaf<-middle<-outer"]);
    stored.rewrite(|kind, _| (kind == pprof_deck::TextKind::FunctionName).then(|| "of_another_build".into()));
    assert_eq!(names(&stored), ["of_another_build"]);
}

/// The bytes that this thread reads from files in `work`.
#[cfg(target_os = "linux")]
fn bytes_read(work: impl FnOnce()) -> u64 {
    // When glibc first shrinks a thread's heap, it reads a byte of `/proc/sys/vm/overcommit_memory`.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only changes when the allocator gives memory back.
    assert_eq!(unsafe { libc::mallopt(libc::M_TRIM_THRESHOLD, libc::c_int::MAX) }, 1);
    let count = || {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        (text.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap(), text.len() as u64)
    };
    let (before, own) = count();
    work();
    count().0 - before - own
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_is_read_once_for_all_its_processes_under_any_limit_and_not_for_known_answers() {
    let program = Program::new("zlib");
    let resolve = |symbolizer: &NativeSymbolizer, id: &str, processes: u64| {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for process in 0..processes {
            let (space, shift, code) = (AddressSpace::new(), process << 32, &program.segments[0]);
            let range = code.range().start + shift..code.range().end + shift;
            space.map(Mapping::new(range, code.file_offset(), code.path()).with_build_id(id)).unwrap();
            let marks: Vec<_> = program.marks.iter().map(|mark| mark + shift).collect();
            builder.add(Sample::new(&space, &marks, &[1]).kind(StackKind::Adjusted)).unwrap();
        }
        let raw = builder.take();
        bytes_read(|| assert_eq!(raw.resolve(symbolizer).diagnostics().count(Counter::UnresolvedAddress), 0))
    };
    for id in [&*program.build_id, ""] {
        let starved =
            || NativeSymbolizer::new().with_max_answer_memory(0).with_max_debug_memory(0).with_max_open_files(0);
        let one = resolve(&starved(), id, 1);
        assert!(one > 0);
        assert_eq!(resolve(&starved(), id, 10), one);

        let warm = NativeSymbolizer::new().with_max_debug_memory(0);
        resolve(&warm, id, 1);
        assert_eq!(resolve(&warm, id, 10), 0);
    }
}

/// As when many containers run one program.
#[test]
#[cfg(target_os = "linux")]
fn copies_of_a_binary_without_dwarf_are_only_looked_into_and_only_once() {
    let (program, folder) = (Program::new("symtab"), tempdir().unwrap());
    let copies = Vec::from_iter((0..12).map(|copy| install("symtab", folder.path().join(format!("app{copy}")))));
    let resolve = |symbolizer: &NativeSymbolizer, paths: &[std::path::PathBuf]| {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for path in paths {
            let space = AddressSpace::new();
            space.map(program.at(path).with_build_id(&program.build_id)).unwrap();
            builder.add(Sample::new(&space, &program.marks[..1], &[1]).kind(StackKind::Adjusted)).unwrap();
        }
        let raw = builder.take();
        bytes_read(|| assert_eq!(raw.resolve(symbolizer).diagnostics().count(Counter::UnresolvedAddress), 0))
    };
    let symbolizer = NativeSymbolizer::new();
    resolve(&symbolizer, &copies);
    assert_eq!(resolve(&symbolizer, &copies), 0);

    // The second copy's symbol table is made longer, which costs nothing if it is not read.
    let before = resolve(&NativeSymbolizer::new(), &copies[..2]);
    let mut bytes = fs::read(&copies[1]).unwrap();
    let (at, len) = {
        use object::{Object, ObjectSection};
        object::File::parse(&*bytes).unwrap().section_by_name(".symtab").unwrap().file_range().unwrap()
    };
    let field = |at: u64, len: u64| [at.to_le_bytes(), len.to_le_bytes()].concat();
    let header = bytes.windows(16).rposition(|window| window == field(at, len)).unwrap();
    bytes[header..header + 16].copy_from_slice(&field(at, 24 * 1000));
    bytes.resize(bytes.len() + 24 * 1000, 0);
    fs::write(&copies[1], bytes).unwrap();
    assert_eq!(resolve(&NativeSymbolizer::new(), &copies[..2]), before);
}
