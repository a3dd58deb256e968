//! `NativeSymbolizer`, through every backend.
#![cfg(feature = "native")]

#[path = "../support/mod.rs"]
mod support;

mod ask;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod assembly;
mod llvm;

mod bad_day;
mod caches;
mod cross;
#[cfg(all(feature = "download", unix))]
mod download;
mod dwarf;
mod elf;
mod elf_namespace;
mod elf_search;
mod elf_tools;
mod finding;
mod frames_at;
mod macho;
mod pe;
#[cfg(feature = "import")]
mod released;
mod runtimes;
#[cfg(all(feature = "unwind", target_os = "linux", target_arch = "x86_64"))]
mod unwind;

use pprof_deck::{Mapping, NativeSymbolizer};

/// A module of a committed fixture, and what some of its addresses are.
struct Row {
    what: String,
    symbolizer: NativeSymbolizer,
    module: Mapping,
    /// Run-time addresses, each with its [`ask::chain_text`].
    expected: Vec<(u64, &'static str)>,
    /// A part of the module's notes.
    note: &'static str,
}

#[rustfmt::skip]
const BACKENDS: &[fn() -> Vec<Row>] = &[
    elf::rows,
    pe::rows,
    macho::rows,
    runtimes::rows,
];

#[test]
fn every_backend_gives_the_expected_frames_cold_and_cached() {
    for Row { what, symbolizer, module, expected, note } in BACKENDS.iter().flat_map(|rows| rows()) {
        // The first address alone, then the rest beside a cached one, then all from the cache.
        for expected in [&expected[..1], &expected, &expected] {
            let (addresses, texts): (Vec<u64>, Vec<&str>) = expected.iter().copied().unzip();
            let (chains, notes) = ask::ask(&symbolizer, &module, &addresses);
            assert_eq!(chains.iter().map(|chain| ask::chain_text(chain)).collect::<Vec<_>>(), texts, "{what}\n{notes}");
            assert!(notes.contains(note), "{what}: no {note:?} in\n{notes}");
        }
    }
}
