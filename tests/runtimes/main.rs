//! Code that is in no file: a JIT's, from perf maps and jitdumps, and the kernel's, from kallsyms.
//!
//! A perf map can hold any symbol, so demangling is tested here too.
#![cfg(feature = "native")]

#[cfg(target_os = "linux")]
mod dotnet;
mod jit;
mod jitdump;
mod kernel;
#[cfg(all(target_os = "linux", feature = "perf", feature = "unwind"))]
mod node;
mod small_stack_names;
#[path = "../support/mod.rs"]
mod support;

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::path::Path;

/// The name of each address, with `?` for none and `|` between them, and the diagnostics.
fn names_in(space: &AddressSpace, symbols: &NativeSymbolizer, addresses: &[u64]) -> (String, String) {
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    builder.add(Sample::new(space, addresses, &[1]).kind(StackKind::Adjusted)).unwrap();
    let profile = builder.take().resolve(symbols);
    let locations = profile.samples().next().unwrap().locations();
    let names: Vec<_> = locations.map(|location| location.frames().next().map_or("?", |frame| frame.name())).collect();
    (names.join("|"), format!("{:#}", profile.diagnostics()))
}

fn names(mapping: Mapping, symbols: &NativeSymbolizer, addresses: &[u64]) -> (String, String) {
    let space = AddressSpace::new();
    space.map(mapping).unwrap();
    names_in(&space, symbols, addresses)
}

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}
