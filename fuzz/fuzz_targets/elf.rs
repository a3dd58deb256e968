//! The input is an ELF binary, or a `.dwo`, `.dwp` or dwz file. Seed it with tests/fixtures/elf/bin.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};

const BASE: u64 = 0x5612_0000;

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../tests/fixtures/elf/bin/", $name))
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let has = |name: &[u8]| bytes.windows(name.len()).any(|window| window == name);
    // A file of type `ET_REL` is one of the parts, and needs a binary that refers to it.
    let (name, binary): (_, &[u8]) = match bytes.get(16) {
        Some(1) if has(b"cu_index") => ("app.dwp", fixture!("dwp-clang5/app")),
        Some(1) if has(b".dwo") => ("a.dwo", fixture!("dwo-gcc5/app")),
        Some(1) => ("common.debug", fixture!("dwz/app")),
        _ => ("app", bytes),
    };
    std::fs::write(folder.path().join(name), bytes).unwrap();
    std::fs::write(folder.path().join("app"), binary).unwrap();

    let (space, symbolizer) = (AddressSpace::new(), NativeSymbolizer::new());
    space.map(Mapping::new(BASE..BASE + 0x1_0000, 0, folder.path().join("app"))).unwrap();
    // A unit is read differently on its first, second and later visits.
    for first in 0..3 {
        let pcs: Vec<u64> = (0x100..0x400).chain(0x10c0..0x1180).skip(first).step_by(7).map(|at| BASE + at).collect();
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &pcs, &[1]).kind(StackKind::Adjusted)).unwrap();
        let profile = builder.take().resolve(&symbolizer);
        assert_eq!(profile.samples().flat_map(|sample| sample.locations()).count(), pcs.len());
    }
});
