//! Which file is used for an ELF module, and what happens when it is not what it was.

use crate::ask::ask;
use crate::elf::{Program, UNNAMED, WITH_DWARF, WITH_SYMBOLS, fixture};
use pprof_deck::{Mapping, NativeSymbolizer};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::tempdir;

pub fn install(name: &str, path: impl AsRef<Path>) -> PathBuf {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(&path, fs::read(fixture(name)).unwrap()).unwrap();
    path.as_ref().to_owned()
}

#[test]
fn a_debug_dir_serves_with_the_stripped_binary_and_without() {
    for (binary, debug) in [("clang5", "clang5.debug"), ("clang4-fixed", "clang4-fixed.debug"), ("clang5", "clang5")] {
        let program = Program::new(binary);
        let (id, (head, tail)) = (&program.build_id, program.build_id.split_at(2));
        for place in [
            format!(".build-id/{head}/{tail}.debug"),
            format!("{id}/debuginfo"),
            "my app.debug".into(),
            "my app".into(),
        ] {
            let folder = tempdir().unwrap();
            let found = install(debug, folder.path().join("debug").join(place));
            let symbolizer =
                NativeSymbolizer::new().with_debug_dir("/nowhere").with_debug_dir(folder.path().join("debug"));
            let (module, note) = (
                program.at(folder.path().join("my app")).with_build_id(id),
                format!("DWARF from {}", folder.path().display()),
            );
            assert!(
                program
                    .expect(&symbolizer, &module, &WITH_DWARF, &note)
                    .contains(found.file_name().unwrap().to_str().unwrap())
            );
            if binary == "clang5" {
                install("stripped", module.path());
                program.expect(&symbolizer, &module, &WITH_DWARF, &note);
            }
        }
    }
}

#[test]
fn a_file_with_only_symbols_serves_but_hides_no_debug_file() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let module = program.at(install("stripped", folder.path().join("app")));
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    let symbolizer = NativeSymbolizer::new().with_debug_dir(&first).with_debug_dir(&second);
    install("symtab", first.join("app"));
    program.expect(&symbolizer, &module, &WITH_SYMBOLS, "found no debug info; looked for ");
    install("clang5.debug", second.join("app.debug"));
    program.expect(&symbolizer, &module, &WITH_DWARF, "app.debug");
}

#[test]
fn a_debug_file_alone_serves_a_mapping_of_an_odd_length() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    install("clang5.debug", folder.path().join("app.debug"));
    let (range, offset) = (program.segments[0].range(), program.segments[0].file_offset());
    let module = Mapping::new(range.start + 16..range.end, offset + 16, "/gone/app").with_build_id(&program.build_id);
    program.expect(&NativeSymbolizer::new().with_debug_dir(folder.path()), &module, &WITH_DWARF, "app.debug");
}

#[test]
fn a_binary_is_found_at_another_path() {
    let program = Program::new("gcc5");
    let by_id = format!("{}/executable", program.build_id);
    for (place, id) in [("app", ""), ("opt/gone/app", ""), (&by_id, &program.build_id.to_uppercase())] {
        let folder = tempdir().unwrap();
        install("gcc5", folder.path().join(place));
        let module = program.at("/opt/gone/app").with_build_id(id);
        program.expect(&NativeSymbolizer::new().with_debug_dir(folder.path()), &module, &WITH_DWARF, "DWARF from");
    }
}

#[test]
fn a_sysroot_has_the_binary_and_its_debug_file() {
    let (program, root) = (Program::new("linked"), tempdir().unwrap());
    install("linked", root.path().join("usr/bin/app"));
    install("linked.debug", root.path().join("usr/lib/debug/usr/bin/linked.debug"));
    let symbolizer = NativeSymbolizer::new().with_sysroot(root.path());
    program.expect(&symbolizer, &program.at("/../usr/bin/app"), &WITH_DWARF, "linked.debug");
    program.expect(&symbolizer, &program.at(fixture("linked")), &UNNAMED, "found no matching binary");
}

#[cfg(unix)]
#[test]
fn links_in_a_sysroot_lead_where_they_would_for_its_processes() {
    use std::os::unix::fs::symlink;
    let (program, root) = (Program::new("linked"), tempdir().unwrap());
    install("linked", root.path().join("opt/v2/real"));
    install("linked.debug", root.path().join("store/info"));
    for (link, target) in [("bin", "/opt/current"), ("opt/current", "../../../opt/v2"), ("opt/v2/app", "/bin/real")] {
        symlink(target, root.path().join(link)).unwrap();
    }
    symlink("/store/info", root.path().join("opt/v2/linked.debug")).unwrap();
    symlink("/loop", root.path().join("loop")).unwrap();
    symlink(fixture("linked"), root.path().join("outside")).unwrap();
    let symbolizer = NativeSymbolizer::new().with_sysroot(root.path());
    program.expect(&symbolizer, &program.at("/bin/app"), &WITH_DWARF, "store/info");
    for path in ["/loop", "/outside"] {
        program.expect(&symbolizer, &program.at(path), &UNNAMED, "found no matching binary");
    }
}

#[test]
fn a_file_with_another_build_id_is_not_used() {
    let (program, folder) = (Program::new("gcc5"), tempdir().unwrap());
    let symbolizer = NativeSymbolizer::new().with_debug_dir(folder.path());
    program.expect(&symbolizer, &program.segments[0], &WITH_DWARF, "");
    let note = format!("build id {} is not the profile's 77c1", program.build_id);
    program.expect(&symbolizer, &program.segments[0].clone().with_build_id("77c1"), &UNNAMED, &note);
    program.expect(&symbolizer, &program.at(fixture("no-id")).with_build_id("77c1"), &UNNAMED, "build id (none)");

    let program = Program::new("symtab");
    install("gcc5", folder.path().join("symtab.debug"));
    program.expect(&symbolizer, &program.segments[0], &WITH_SYMBOLS, "is not the profile's");
}

#[test]
fn a_debuglink_with_another_crc_is_not_used() {
    let (program, folder) = (Program::new("linked"), tempdir().unwrap());
    let module = program.at(install("linked", folder.path().join("app")));
    install("no-id", folder.path().join("linked.debug"));
    let symbolizer = NativeSymbolizer::new();
    program.expect(&symbolizer, &module, &UNNAMED, "is not the debuglink's");
    install("linked.debug", folder.path().join(".debug/linked.debug"));
    program.expect(&symbolizer, &module, &WITH_DWARF, ".debug");
}

#[test]
fn a_missing_part_costs_its_detail_until_it_appears() {
    let lines_only = ["outer app.h:10", "outer a.c:12", "outer a.c:22", "init a.c:16", "init b.c:4", "other b.c:10"];
    // The names of inlined functions are in the dwz file.
    let mut nameless_inlines = WITH_DWARF;
    nameless_inlines[0] = "[inlined from app.h] app.h:10 <- [inlined from a.c] a.c:11 <- outer a.c:21";
    nameless_inlines[1] = "[inlined from a.c] a.c:12 <- outer a.c:21";
    let rows = [
        ("dwo-gcc5", &["a.dwo", "b.dwo"][..], lines_only, "found no split DWARF unit"),
        ("dwp-clang5", &["app.dwp"], lines_only, "app.dwp"),
        ("dwz", &["common.debug"], nameless_inlines, "found no dwz file"),
    ];
    for (name, parts, without, note) in rows {
        let (program, folder, symbolizer) =
            (Program::new(&format!("{name}/app")), tempdir().unwrap(), NativeSymbolizer::new());
        let module = program.at(install(&format!("{name}/app"), folder.path().join("app")));
        program.expect(&symbolizer, &module, &without, note);
        for (source, expected) in [("dwo-gcc4/a.dwo", without), ("", WITH_DWARF)] {
            for part in parts {
                install(
                    &if source.is_empty() { format!("{name}/{part}") } else { source.into() },
                    folder.path().join(part),
                );
            }
            program.expect(&symbolizer, &module, &expected, "");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_changes_between_profiles_never_gives_its_old_names() {
    let (program, folder, symbolizer) = (Program::new("clang5"), tempdir().unwrap(), NativeSymbolizer::new());
    let module = program.at(install("clang5", folder.path().join("app")));
    program.expect(&symbolizer, &module, &WITH_DWARF, "");
    fs::write(module.path(), b"\x7fELF").unwrap();
    program.expect(&symbolizer, &module, &UNNAMED, "damaged or cut short");
    fs::rename(install("symtab", folder.path().join("new")), module.path()).unwrap();
    program.expect(&symbolizer, &module, &WITH_SYMBOLS, "");

    // The debug file is cut while it is open. What was read from it before is still right.
    let symbolizer = symbolizer.with_debug_dir(folder.path());
    let debug = install("clang5.debug", folder.path().join("app.debug"));
    assert_eq!(ask(&symbolizer, &module, &program.marks[..1]).0[0].len(), 3);
    fs::write(debug, b"").unwrap();
    program.expect(&symbolizer, &module, &[&WITH_DWARF[..1], &WITH_SYMBOLS[1..]].concat(), "");
}

#[test]
#[cfg(unix)]
fn the_file_that_was_opened_outlives_its_path() {
    let (program, folder) = (Program::new("clang5"), tempdir().unwrap());
    let path = install("clang5", folder.path().join("app"));
    let module = program.at(&path).with_file(fs::File::open(&path).unwrap().into());
    fs::rename(install("names", folder.path().join("new")), &path).unwrap();
    program.expect(&NativeSymbolizer::new(), &module, &WITH_DWARF, "");
}

#[test]
#[cfg(unix)]
fn a_fifo_or_folder_is_refused_at_once() {
    let (program, folder) = (Program::new("linked"), tempdir().unwrap());
    let fifo = folder.path().join("linked.debug");
    crate::support::run(std::process::Command::new("mkfifo").arg(&fifo));
    for path in [fifo, folder.path().into(), install("linked", folder.path().join("app"))] {
        program.expect(&NativeSymbolizer::new(), &program.at(path), &UNNAMED, "not a regular file");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_live_mapping_without_a_build_id_is_not_named_from_its_replacement() {
    use pprof_deck::AddressSpace;
    let (program, folder) = (Program::new("no-id"), tempdir().unwrap());
    let path = install("no-id", folder.path().join("app"));
    // SAFETY: Nobody writes to the file, and the map is never read or run.
    let map = unsafe { memmap2::MmapOptions::new().map_exec(&fs::File::open(&path).unwrap()) }.unwrap();
    let live = AddressSpace::for_process(std::process::id(), 0).unwrap().mappings();
    let module = live.iter().find(|mapping| mapping.path() == path).unwrap();
    let marks = program.marks.iter().map(|mark| mark - program.bias + module.range().start).collect();
    let program = Program { marks, ..program };
    program.expect(&NativeSymbolizer::new(), module, &WITH_DWARF, "");

    let replacement = install("gcc5", folder.path().join("new"));
    drop(map);
    fs::rename(replacement, &path).unwrap();
    program.expect(&NativeSymbolizer::new(), module, &UNNAMED, "not the file that the process has mapped");
}

#[test]
#[cfg(target_os = "linux")]
fn the_vdso_is_named_only_if_it_is_this_kernels() {
    let live = pprof_deck::AddressSpace::current_process().unwrap().mappings();
    let Some(vdso) = live.iter().find(|mapping| mapping.path() == "[vdso]") else {
        return assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("[vdso]"));
    };
    let (addresses, stored): (Vec<u64>, _) =
        (vdso.range().step_by(4).collect(), Mapping::new(vdso.range(), 0, "[vdso]"));
    let symbolizer = NativeSymbolizer::new();
    for (module, named) in [(vdso.clone(), true), (stored.clone(), false), (stored.with_build_id("77c1"), false)] {
        let (chains, notes) = ask(&symbolizer, &module, &addresses);
        assert_eq!(chains.iter().flatten().any(|frame| frame.name.contains("clock_gettime")), named, "{notes}");
    }
}

#[test]
fn a_cut_or_damaged_file_costs_only_its_names() {
    let folder = tempdir().unwrap();
    for name in ["gcc5", "clang5", "zlib", "zstd", "mini", "powerpc"] {
        let (program, whole) = (Program::new(name), fs::read(fixture(name)).unwrap());
        for at in (0..whole.len()).step_by(29) {
            let (mut damaged, module) = (whole.clone(), program.at(folder.path().join("app")));
            damaged[at] ^= [0xff, 0x80, 0x01][at % 3];
            fs::write(module.path(), damaged).unwrap();
            assert!(!ask(&NativeSymbolizer::new(), &module, &program.marks).1.is_empty(), "{name}, damaged at {at}");
            fs::write(module.path(), &whole[..at]).unwrap();
            program.expect(&NativeSymbolizer::new(), &module, &UNNAMED, "app: ");
        }
    }
}

#[test]
fn a_damaged_part_leaves_every_address_a_name() {
    for (name, part) in [("dwo-gcc5", "a.dwo"), ("dwp-clang5", "app.dwp"), ("dwz", "common.debug")] {
        let (program, folder) = (Program::new(&format!("{name}/app")), tempdir().unwrap());
        let module = program.at(install(&format!("{name}/app"), folder.path().join("app")));
        let whole = fs::read(fixture(name).join(part)).unwrap();
        for at in (0..whole.len()).step_by(7) {
            let (mut damaged, symbolizer) = (whole.clone(), NativeSymbolizer::new());
            damaged[at] ^= [0xff, 0x80, 0x01][at % 3];
            fs::write(folder.path().join(part), damaged).unwrap();
            // A unit is read differently on its first, second and later visits.
            for marks in [&program.marks[..1], &program.marks[..2], &program.marks] {
                let (chains, notes) = ask(&symbolizer, &module, marks);
                assert!(chains.iter().all(|chain| !chain.is_empty()), "{part}, damaged at {at}\n{notes}");
            }
        }
    }
}
