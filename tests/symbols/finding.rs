//! Files in the places where users have them, and files that the host supplies.

use crate::ask::{ask, chain_text};
use crate::elf::{Program, UNNAMED, WITH_DWARF, WITH_SYMBOLS, fixture};
use crate::elf_search::install;
use crate::support::{project, run};
use pprof_deck::{AddressSpace, Error, ErrorKind, FileKind, Mapping, NativeSymbolizer, WantedFile};
use std::fs::{self, File};
use std::process::Command;
use std::sync::{Arc, Mutex};
use tempfile::tempdir;

#[test]
fn a_debug_dir_may_be_a_perf_archive_or_hold_a_renamed_copy() {
    let program = Program::new("clang5");
    let (head, tail) = program.build_id.split_at(2);
    for (name, place) in [
        ("clang5", format!(".build-id/{head}/{tail}/elf")),
        ("clang5.debug", format!(".build-id/{head}/{tail}/debug")),
        ("clang5", "server-v1.2 (copy)".into()),
        ("clang5.debug", "symbols.dbg".into()),
    ] {
        let folder = tempdir().unwrap();
        install("gcc5", folder.path().join("another"));
        install(name, folder.path().join(&place));
        let module = program.at("/gone/app").with_build_id(&program.build_id);
        program.expect(&NativeSymbolizer::new().with_debug_dir(folder.path()), &module, &WITH_DWARF, "DWARF from");
    }
}

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_caches_of_perf_and_debuginfod_are_searched_by_default() {
    let program = Program::new("gcc5");
    let (id, (head, tail), code) = (&program.build_id, program.build_id.split_at(2), &program.segments[0]);
    let (start, end, offset, pc) = (code.range().start, code.range().end, code.file_offset(), program.marks[5] + 1);
    let text =
        format!("x profile: total 1\n1 @ {pc:#x}\nMAPPED_LIBRARIES:\n{start:x}-{end:x}: /gone (@{offset:x}) {id}\n");
    for place in [
        format!(".debug/.build-id/{head}/{tail}/elf"),
        format!(".cache/debuginfod_client/{id}/debuginfo"),
        format!(".debuginfod_client_cache/{id}/executable"),
    ] {
        let home = tempdir().unwrap();
        install("gcc5", home.path().join(&place));
        fs::write(home.path().join("in"), &text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_pprof-deck"));
        command.env_clear().env("HOME", home.path()).current_dir(&home).args(["convert", "in", "-f", "folded"]);
        assert_eq!(run(&mut command), "other 1\n", "{place}");
    }
}

#[test]
fn link_time_addresses_are_named_whatever_the_linker() {
    for name in ["gcc5", "gcc4-fixed", "clang5", "clang4-fixed"] {
        let program = Program::new(name);
        let marks = program.marks.iter().map(|mark| mark - program.bias).collect();
        let module = Mapping::new(0..u64::MAX, 0, fixture(name));
        Program { marks, ..program }.expect(&NativeSymbolizer::new(), &module, &WITH_DWARF, "");
    }
}

#[test]
#[ignore = "needs zip"]
fn two_libraries_in_one_apk_keep_their_own_names() {
    let folder = tempdir().unwrap();
    let names = ["gcc5", "symtab"];
    let files = names.map(|name| install(name, folder.path().join(name)));
    let apk = folder.path().join("base.apk");
    run(Command::new("zip").arg("-0jq").arg(&apk).args(&files));
    let (archive, symbolizer) = (fs::read(&apk).unwrap(), NativeSymbolizer::new());
    for (name, expected) in names.into_iter().zip([WITH_DWARF, WITH_SYMBOLS]) {
        let (program, bytes) = (Program::new(name), fs::read(fixture(name)).unwrap());
        let start = archive.windows(bytes.len()).position(|window| window == bytes).unwrap() as u64;
        let module = Mapping::new(program.segments[0].range(), program.segments[0].file_offset() + start, &apk);
        program.expect(&symbolizer, &module, &expected, "");
        program.expect(&symbolizer, &module.with_build_id(&program.build_id), &expected, "");
    }
}

#[test]
#[ignore = "needs gcc"]
fn vmlinux_gives_a_moved_kernel_its_inline_frames_if_it_has_the_id() {
    let (folder, id) = (tempdir().unwrap(), "5a".repeat(20));
    let vmlinux = folder.path().join("vmlinux");
    let flags = "-O2 -g -nostdlib -no-pie -fno-pie -Wl,-Ttext=0x1000000";
    let head = folder.path().join("head.s");
    fs::write(&head, ".section .text.unlikely,\"ax\"\n.globl _text\n_text: nop\n").unwrap();
    let [a, b] = ["a.c", "b.c"].map(|name| project("tests/fixtures/elf/src").join(name));
    let sources = [head, a, b];
    run(Command::new("gcc")
        .args(flags.split(' '))
        .arg(format!("-Wl,--build-id=0x{id}"))
        .args(sources)
        .arg("-o")
        .arg(&vmlinux));
    let (program, base) = (Program::new(vmlinux.to_str().unwrap()), 0xffff_ffff_9a00_0000);
    let program = Program { marks: program.marks.iter().map(|mark| mark - 0x100_0000 + base).collect(), ..program };
    let (module, symbolizer) = (
        Mapping::new(base..base + (1 << 20), 0, "[kernel.kallsyms]_text"),
        NativeSymbolizer::new().with_debug_dir(folder.path()),
    );
    program.expect(&symbolizer, &module.clone().with_build_id(id), &WITH_DWARF, "vmlinux");
    program.expect(&symbolizer, &module.with_build_id("5b".repeat(20)), &UNNAMED, "");
}

type Asked = Arc<Mutex<Vec<(FileKind, String)>>>;

/// Its locator gives the file at `path` for one kind, and logs what it is asked for.
fn with_locator(kind: FileKind, path: std::path::PathBuf) -> (NativeSymbolizer, Asked) {
    let asked = Asked::default();
    let log = asked.clone();
    let locate = move |wanted: &WantedFile| {
        log.lock().unwrap().push((wanted.kind(), wanted.name().into()));
        Ok(Some(File::open(&path)?).filter(|_| wanted.kind() == kind))
    };
    (NativeSymbolizer::new().with_locator(locate), asked)
}

#[test]
fn a_locator_supplies_each_kind_of_file_and_is_then_left_alone() {
    for (binary, on_disk, kind, supplied, name) in [
        ("gcc5", None, FileKind::Binary, "gcc5", "app"),
        ("clang5", None, FileKind::Dwarf, "clang5.debug", "app"),
        ("clang5", Some("stripped"), FileKind::Dwarf, "clang5.debug", "app"),
        ("dwz/app", Some("dwz/app"), FileKind::Dwarf, "dwz/common.debug", "common.debug"),
        ("dwp-clang5/app", Some("dwp-clang5/app"), FileKind::SplitDwarf, "dwp-clang5/app.dwp", "app.dwp"),
    ] {
        let (program, folder) = (Program::new(binary), tempdir().unwrap());
        let module = program.at(folder.path().join("app")).with_build_id(&program.build_id);
        on_disk.into_iter().for_each(|name| _ = install(name, module.path()));
        let (symbolizer, asked) = with_locator(kind, fixture(supplied));
        program.expect(&symbolizer, &module, &WITH_DWARF, "");
        assert!(std::mem::take(&mut *asked.lock().unwrap()).contains(&(kind, name.into())), "{supplied}");
        program.expect(&symbolizer, &module, &WITH_DWARF, "");
        assert!(!asked.lock().unwrap().iter().any(|(asked, _)| *asked == kind), "{supplied}");
    }

    let (folder, fixtures) = (tempdir().unwrap(), project("tests/fixtures/pe"));
    fs::copy(fixtures.join("x64.dll"), folder.path().join("app.dll")).unwrap();
    let (symbolizer, asked) = with_locator(FileKind::Pdb, fixtures.join("x64.pdb"));
    let (chains, _) =
        ask(&symbolizer, &Mapping::new(0x1_0000..0x2_0000, 0, folder.path().join("app.dll")), &[0x1_1000]);
    assert_eq!(chain_text(&chains[0]), "leaf app.cpp:11");
    assert_eq!(*asked.lock().unwrap(), [(FileKind::Pdb, "x64.pdb".into())]);
}

#[test]
fn a_locators_wrong_file_or_failure_costs_only_names_and_is_not_remembered() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let module = program.at(install("symtab", folder.path().join("app"))).with_build_id(&program.build_id);
    let answer = Arc::new(Mutex::new(None));
    let shared = answer.clone();
    let symbolizer = NativeSymbolizer::new().with_locator(move |_| match *shared.lock().unwrap() {
        Some(name) => Ok(Some(File::open(fixture(name))?)),
        None => Err(Error::new(ErrorKind::Io, "the server is down")),
    });
    for (name, expected, note) in [
        (None, WITH_SYMBOLS, "the server is down"),
        (Some("gcc5"), WITH_SYMBOLS, "is not the profile's"),
        (Some("clang5.debug"), WITH_DWARF, "from the locator"),
    ] {
        *answer.lock().unwrap() = name;
        program.expect(&symbolizer, &module, &expected, note);
    }
}

#[test]
fn one_address_has_its_frames_without_a_profile() {
    let (program, space, symbolizer) = (Program::new("gcc5"), AddressSpace::new(), NativeSymbolizer::new());
    space.map(program.segments[0].clone()).unwrap();
    let mut frames = Vec::new();
    let mut keep =
        |frame: &pprof_deck::Frame<'_>| frames.push((frame.name().to_owned(), frame.line(), frame.is_inlined()));
    space.frames_at(program.marks[1], &symbolizer, &mut keep).unwrap();
    for address in [1, program.segments[0].range().start] {
        assert_eq!(space.frames_at(address, &symbolizer, &mut keep).unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(frames, [("middle".into(), 12, true), ("outer".into(), 21, false)]);
}
