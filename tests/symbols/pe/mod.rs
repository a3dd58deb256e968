//! PE and PDB, from the fixtures that `tests/fixtures/pe/build.sh` makes of `app.cpp`.

mod damage;
mod msf;
mod msvc;
pub mod oracle;
mod records;
mod search;
mod undecorated;

use crate::Row;
use crate::ask::{ask, chain_text};
use crate::support::{assert_golden, project, reread};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::path::PathBuf;
use std::sync::Arc;

/// Not the preferred base of any fixture.
const BASE: u64 = 0x7ff6_1234_0000;
const X64_ID: &str = "7EC13C87D6B68BF64C4C44205044422E1";
const PUBLICS_ID: &str = "CBF8278BEF50CB934C4C44205044422E1";

const RECORD: &str = "stats::record app.cpp:20 <- stats::run app.cpp:32";
const ADD: &str = "stats::Counter::add counter.h:10 <- stats::record app.cpp:23 <- stats::run app.cpp:32";
const COLD: &str = "stats::record app.cpp:21 <- stats::run app.cpp:32";
const GAP: &str = "stats::run app.cpp:33";
/// The RVA of [`ADD`] on x86-64.
const IN_ADD: u64 = 0x1025;

const X64: &[(u64, &str)] = &[
    (IN_ADD, ADD),
    (0, "?"),
    (0x1000, "leaf app.cpp:11"),
    (0x100a, "?"),
    (0x101a, "stats::run app.cpp:31"),
    (0x101b, RECORD),
    (0x102a, ADD),
    (0x102b, GAP),
    (0x1040, "stats::run app.cpp:34"),
    (0x1041, COLD),
    (0x1057, "stats::hidden_caller app.cpp:27"),
    (0x1080, "twin_a app.cpp:38"),
    (0x1099, "hidden_leaf app.cpp:14"),
    // Nothing tells it from a function in assembly.
    (0x10c4, "data_in_text"),
    (0x3000, "?"),
];

fn fixture(name: &str) -> PathBuf {
    project("tests/fixtures/pe").join(name)
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn module(path: impl Into<PathBuf>) -> Mapping {
    Mapping::new(BASE..BASE + 0x1_0000, 0, path)
}

/// A fixture with nothing beside it.
fn alone(name: &str) -> Mapping {
    module(r"C:\app\alone.dll").with_file(Arc::new(std::fs::File::open(fixture(name)).unwrap()))
}

/// The text of each RVA's frames, and the notes.
fn texts(symbolizer: &NativeSymbolizer, module: &Mapping, rvas: &[u64]) -> (Vec<String>, String) {
    let (chains, notes) = ask(symbolizer, module, &rvas.iter().map(|rva| BASE + rva).collect::<Vec<_>>());
    (chains.iter().map(|chain| chain_text(chain)).collect(), notes)
}

/// Like [`texts`], for a version of `x64.pdb` and no image.
fn texts_of_pdb(pdb: &[u8], rvas: &[u64]) -> (Vec<String>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("x64.pdb"), pdb).unwrap();
    texts(&NativeSymbolizer::new(), &module(folder.path().join("x64.dll")).with_build_id(X64_ID), rvas)
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let row = |what: &str, module, note, expected: &[(u64, &'static str)]| Row {
        what: format!("PE: {what}"),
        symbolizer: NativeSymbolizer::new(),
        module,
        expected: expected.iter().map(|&(rva, text)| (BASE + rva, text)).collect(),
        note,
    };
    let at = |name| module(fixture(name));
    let (run, exported) = ("stats::run(stats::Counter&, int)", "exported symbols only");
    vec![
        row("x86-64", at("x64.dll").with_build_id(X64_ID.to_lowercase()), "PDB from", X64),
        Row {
            symbolizer: NativeSymbolizer::new().with_debug_dir(fixture("")),
            ..row("a PDB of another name, and no image", module(r"\SystemRoot\kernel.exe").with_build_id(X64_ID), "x64.pdb", X64)
        },
        row("x86", at("x86.dll"), "PDB from", &[
            (0x1024, ADD), (0x101a, RECORD), (0x1029, GAP), (0x1038, COLD), (0x1048, "?"), (0x1070, "twin_a app.cpp:38"),
        ]),
        row("ARM64", at("arm64.dll"), "PDB from", &[
            (0x103c, ADD), (0x1028, RECORD), (0x1030, GAP), (0x1058, COLD), (0x10a8, "hidden_leaf app.cpp:14"),
        ]),
        row("a PDB with only publics", at("publics.dll"), "PDB from", &[
            (IN_ADD, "stats::run"), (0x1009, "leaf"), (0x1057, "?"), (0x1075, "?"), (0x1093, "twin_b"), (0x10c4, "data_in_text"),
            // The static `hidden_leaf` follows `twin_b`, and neither has an unwind entry.
            (0x10a3, "?"),
        ]),
        Row {
            symbolizer: NativeSymbolizer::new().with_debug_dir(fixture("")),
            ..row("only publics, and no image", module(r"C:\gone.dll").with_build_id(PUBLICS_ID), "publics.pdb", &[
                (0x1000, "leaf"), (0x1057, "?"), (0x10a3, "?"),
            ])
        },
        row("DWARF, and an empty PDB name", at("mingw.dll"), "DWARF from", &[
            (IN_ADD, "stats::Counter::add(int) counter.h:10 <- stats::record(stats::Counter&, int) app.cpp:23 \
                      <- stats::run(stats::Counter&, int) app.cpp:32"),
            (0x1000, "leaf app.cpp:11"),
        ]),
        row("COFF symbols, with one missing", at("symbols.dll"), "the image names no PDB", &[
            (IN_ADD, run), (0x1000, "leaf"), (0x1057, "?"), (0x10a3, "hidden_leaf(int)"),
        ]),
        row("x86-64 exports", alone("x64.dll"), exported, &[
            (0x104f, "stats::run"), (0x1009, "leaf"), (0x100a, "?"), (0x1050, "?"), (0x1086, "twin_a"), (0x1090, "?"), (0x10c4, "?"),
        ]),
        row("x86 exports", alone("x86.dll"), exported, &[
            (0x102d, "stats::run"), (0x100d, "leaf"), (0x1050, "?"), (0x1078, "twin_a"), (0x1080, "?"),
        ]),
        row("ARM64 exports", alone("arm64.dll"), exported, &[
            (0x1064, "stats::run"), (0x1010, "leaf"), (0x1068, "?"), (0x10a4, "twin_a"), (0x10a8, "?"),
        ]),
    ]
}

#[test]
fn pdb_gives_paths_start_lines_columns_and_symbols() {
    let (chains, _) = ask(&NativeSymbolizer::new(), &module(fixture("x86.dll")), &[BASE + 0x1024]);
    let frames = chains[0].iter().map(|frame| (&*frame.system_name, &*frame.file, frame.start_line, frame.column));
    let expected = [
        ("stats::Counter::add", r"C:\src\counter.h", 8, 0),
        ("stats::record", r"C:\src\app.cpp", 19, 0),
        ("?run@stats@@YAHAAUCounter@1@H@Z", r"C:\src\app.cpp", 31, 3),
    ];
    assert_eq!(frames.collect::<Vec<_>>(), expected);
}

#[test]
fn folded_functions_are_marked() {
    for module in [module(fixture("x64.dll")), alone("x64.dll")] {
        let (chains, notes) = ask(&NativeSymbolizer::new(), &module, &[BASE + 0x1000, BASE + 0x1083]);
        assert_eq!([chains[0][0].folded, chains[1][0].folded], [false, true], "{notes}");
    }
}

#[test]
fn profile_matches_its_golden_whether_symbolized_at_once_or_later() {
    let space = AddressSpace::new();
    space.map(module(fixture("x64.dll")).with_build_id(X64_ID)).unwrap();
    let raw = || {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        let stacks: [(_, &[u64]); 4] = [
            (StackKind::ExactLeaf, &[0x1000, 0x1058, 0x1032]),
            (StackKind::ExactLeaf, &[IN_ADD]),
            (StackKind::ReturnAddresses, &[0x109a, 0x1042]),
            (StackKind::Logical, &[IN_ADD + 1, 0x1058, 0x100b]),
        ];
        for ((kind, rvas), count) in stacks.into_iter().zip(1..) {
            let stack: Vec<u64> = rvas.iter().map(|rva| BASE + rva).collect();
            builder.add(Sample::new(&space, &stack, &[count]).kind(kind)).unwrap();
        }
        builder.take()
    };
    let text = |profile| crate::elf::describe(&reread(&profile));
    let at_once = text(raw().resolve(&NativeSymbolizer::new()));
    assert_golden("pe/x64.txt", &at_once);
    assert_eq!(text(reread(&raw().resolve(&())).symbolize(&NativeSymbolizer::new())), at_once);
}
