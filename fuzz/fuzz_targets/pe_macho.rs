//! The input is a PDB, a PE image or a Mach-O file. Seed it with tests/fixtures/pe and tests/fixtures/macho.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};

const BASE: u64 = 0x7ff6_0000_0000;
/// Of the fixtures `x64.pdb` and `publics.pdb`, and of the x86-64 part of `fat`.
const IDS: [&str; 3] =
    ["7EC13C87D6B68BF64C4C44205044422E1", "CBF8278BEF50CB934C4C44205044422E1", "4c4c440c55553144a19d1bf7124be36e"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (name, ids) = match bytes.first() {
        Some(b'M') if !bytes.starts_with(b"MZ") => ("a.pdb", &IDS[..2]),
        Some(0xca) => ("a.dll", &IDS[2..]),
        _ => ("a.dll", &[""][..]),
    };
    std::fs::write(folder.path().join(name), bytes).unwrap();
    for id in ids {
        let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
        space.map(Mapping::new(BASE..BASE + 0x1_0000, 0, folder.path().join("a.dll")).with_build_id(*id)).unwrap();
        let pcs: Vec<u64> = (0x1000..0x10d0).chain(0x320..0x360).step_by(5).map(|offset| BASE + offset).collect();
        builder.add(Sample::new(&space, &pcs, &[1]).kind(StackKind::Adjusted)).unwrap();
        let profile = builder.take().resolve(&NativeSymbolizer::new().with_sysroot(folder.path()));
        assert_eq!(profile.samples().flat_map(|sample| sample.locations()).count(), pcs.len());
    }
});
