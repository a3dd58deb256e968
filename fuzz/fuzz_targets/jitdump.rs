//! Any records, after a jitdump's header, give the same names whether they are read at once or as the file grows.
//!
//! The seed has a line table, unwind data, a load and a move, without a header.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample};
use std::io::Write;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jit-5000000.dump");
    let space = AddressSpace::new();
    space.map(Mapping::new(1..0x1000, 0, "").with_pid(5_000_000)).unwrap();
    space.map(Mapping::new(0x1000..0x2000, 0, &path)).unwrap();
    let symbolizer = || NativeSymbolizer::new().with_debug_dir(folder.path());
    // Loads that are out of order are sorted only as far as they have been read, so only offsets are compared.
    let names = |symbols: &NativeSymbolizer| {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for start in [0x1001, 2] {
            let pcs: Vec<u64> = (start..start + 0xff0).step_by(7).collect();
            builder.add(Sample::new(&space, &pcs, &[1])).unwrap();
        }
        let profile = builder.take().resolve(symbols);
        let locations = profile.samples().flat_map(|sample| sample.locations());
        let frames = locations.filter(|location| location.address() >= 0x1000).flat_map(|location| location.frames());
        frames.map(|frame| format!("{} {}:{}", frame.name(), frame.file(), frame.line())).collect::<Vec<_>>()
    };
    let (mut file, following) = (std::fs::File::create(&path).unwrap(), symbolizer());
    if !bytes.starts_with(b"DTiJ") && !bytes.starts_with(b"JiTD") {
        file.write_all(&[0x4a69_5444, 1, 40, 62, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat()).unwrap();
    }
    for part in bytes.chunks(bytes.len() / 3 + 1) {
        file.write_all(part).unwrap();
        names(&following);
    }
    assert_eq!(names(&following), names(&symbolizer()));
});
