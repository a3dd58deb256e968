//! Any bytes, as a Go binary, give a valid profile. Seed it with the binaries in tests/fixtures/go.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Profile, ProfileBuilder, Sample, StackKind};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let space = AddressSpace::new();
    space.map(Mapping::new(0x1_0000..0x2_0000, 0, file.path())).unwrap();
    // The seeds' code is in these parts of the file or image.
    let pcs: Vec<u64> = (0x1_0400..0x1_0c00).chain(0x1_1000..0x1_1400).step_by(7).collect();
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    for kind in [StackKind::ExactLeaf, StackKind::Logical] {
        builder.add(Sample::new(&space, &pcs, &[1]).kind(kind)).unwrap();
    }
    let mut written = Vec::new();
    let plain = pprof_deck::WriteOptions::new().with_gzip_level(None);
    builder.take().resolve(&NativeSymbolizer::new()).write_with(&mut written, &plain).unwrap();
    assert_eq!(Profile::read(&written[..]).unwrap().totals(), [2]);
});
