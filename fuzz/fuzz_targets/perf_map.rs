//! Any bytes, as a perf map, give the same names whether they are read at once or as the file grows.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample};
use std::io::Write;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf-1.map");
    let space = AddressSpace::new();
    space.map(Mapping::new(1..u64::MAX, 0, &path)).unwrap();
    let names = |symbols: &NativeSymbolizer| {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        let pcs: Vec<u64> = (1..200).chain([u64::MAX]).collect();
        builder.add(Sample::new(&space, &pcs, &[1])).unwrap();
        format!("{:?}", builder.take().resolve(symbols).samples().next())
    };
    let (mut file, following) = (std::fs::File::create(&path).unwrap(), NativeSymbolizer::new());
    for part in bytes.chunks(bytes.len() / 3 + 1) {
        file.write_all(part).unwrap();
        names(&following);
    }
    assert_eq!(names(&following), names(&NativeSymbolizer::new()));
});
