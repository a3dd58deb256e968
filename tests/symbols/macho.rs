//! Mach-O and dSYM, from the fixtures that `tests/fixtures/macho/build.sh` makes of `app.c`.

use crate::Row;
use crate::ask::{ask, chain_text};
use crate::support::project;
use pprof_deck::{Mapping, NativeSymbolizer};
use std::path::PathBuf;

/// Not where the fixtures were linked.
const BASE: u64 = 0x1_0abc_c000;
const X86_64: &str = "4c4c440c55553144a19d1bf7124be36e";
const ARM64: &str = "4C4C447E55553144A1BF43E96C1B4F8C";
const DWARF: &str = "fat.dSYM/Contents/Resources/DWARF/fat";
const STORE: &str = "store app.c:5 <- main app.c:11";
/// The offset of [`STORE`] in both architectures.
const IN_STORE: u64 = 0x334;

fn fixture(name: &str) -> PathBuf {
    project("tests/fixtures/macho").join(name)
}

fn module(path: impl Into<PathBuf>, uuid: &str) -> Mapping {
    Mapping::new(BASE..BASE + 0x4000, 0, path).with_build_id(uuid)
}

fn text(symbolizer: &NativeSymbolizer, module: &Mapping, offset: u64) -> (String, String) {
    let (chains, notes) = ask(symbolizer, module, &[BASE + offset]);
    (chain_text(&chains[0]), notes)
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let row = |what: &str, module, note, expected: &[(u64, &'static str)]| Row {
        what: format!("Mach-O: {what}"),
        symbolizer: NativeSymbolizer::new(),
        module,
        expected: expected.iter().map(|&(offset, text)| (BASE + offset, text)).collect(),
        note,
    };
    let x86_64 = [(IN_STORE, STORE), (0x10, "?"), (0x33d, "main app.c:12"), (0x350, "hidden app.c:15")];
    let arm64 = [(IN_STORE, STORE), (0x328, "main app.c:10"), (0x350, "hidden app.c:16"), (0x2000, "?")];
    let in_debug_dir = |row| Row { symbolizer: NativeSymbolizer::new().with_debug_dir(fixture("")), ..row };
    vec![
        row("x86-64 in a fat file", module(fixture("fat"), X86_64), "DWARF from", &x86_64),
        row("ARM64 in a fat file", module(fixture("fat"), ARM64), "DWARF from", &arm64),
        row("a fat file and no UUID", module(fixture("fat"), ""), "which architecture", &[(IN_STORE, "?")]),
        row("another UUID", module(fixture("thin"), ARM64), "is not the profile's", &[(IN_STORE, "?")]),
        row("global symbols only", module(fixture("thin"), ""), "found no dSYM", &[(IN_STORE, "main"), (0x350, "?")]),
        in_debug_dir(row("a dSYM of another name", module(fixture("thin"), ""), "DWARF from", &x86_64)),
        in_debug_dir(row("a dSYM and no image", module("/Applications/gone", ARM64), "DWARF from", &arm64)),
    ]
}

#[test]
fn architectures_of_a_fat_file_do_not_share_answers() {
    let symbolizer = NativeSymbolizer::new();
    let found = [X86_64, ARM64].map(|uuid| text(&symbolizer, &module(fixture("fat"), uuid), 0x350).0);
    assert_eq!(found, ["hidden app.c:15", "hidden app.c:16"]);
}

#[test]
fn dsym_is_found_where_xcode_cargo_and_lldb_put_it() {
    for (image, dsym) in [
        ("App.app/Contents/MacOS/App", "App.app.dSYM/Contents/Resources/DWARF/App"),
        ("Kit.framework/Versions/A/Kit", "Kit.framework.dSYM/Contents/Resources/DWARF/Kit"),
        ("app", "app.dSYM/Contents/Resources/DWARF/app-0123abcd"),
        ("App.app/App", "store/App.app.dSYM/Contents/Resources/DWARF/App"),
        ("app", "store/4C4C/440C/5555/3144/A19D/1BF7124BE36E"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for (from, to) in [("thin", folder.path().join(image)), (DWARF, folder.path().join(dsym))] {
            std::fs::create_dir_all(to.parent().unwrap()).unwrap();
            std::fs::copy(fixture(from), to).unwrap();
        }
        let symbolizer = NativeSymbolizer::new().with_debug_dir(folder.path().join("store"));
        let (found, notes) = text(&symbolizer, &module(folder.path().join(image), X86_64), IN_STORE);
        assert_eq!(found, STORE, "{dsym}\n{notes}");
    }
}

#[test]
fn cut_or_mismatched_dsym_leaves_the_symbol_table() {
    let whole = std::fs::read(fixture(DWARF)).unwrap();
    let mut other = whole.clone();
    other[whole.windows(4).position(|bytes| bytes == b"\x4c\x4c\x44\x0c").unwrap()] = 0;
    for dsym in [&other[..], &whole[..6], &whole[..100], &whole[..5000]] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join(DWARF).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(DWARF), dsym).unwrap();
        std::fs::copy(fixture("fat"), folder.path().join("fat")).unwrap();
        let (found, notes) = text(&NativeSymbolizer::new(), &module(folder.path().join("fat"), X86_64), IN_STORE);
        assert!(found == "main" && notes.contains("is not the profile's"), "{found}\n{notes}");
    }
}
