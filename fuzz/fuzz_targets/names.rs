//! Any line, as a symbol, gives a name of bounded length. One that starts with `?` is read as a Windows export.
//!
//! The seeds are symbols that g++, clang and rustc wrote.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};

const CODE: u32 = 0x200;

/// A PE image of one section, with one export at [`CODE`].
fn image_exporting(symbol: &[u8]) -> Vec<u8> {
    let (mut image, len) = (vec![0; 0x280], 0x81 + symbol.len() as u32);
    let mut put = |at: usize, words: &[u32]| {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        image[at..at + bytes.len()].copy_from_slice(&bytes);
    };
    put(0, &[0x5a4d]);
    // Where the headers are, their signature, the machine and one section, and the length of the optional header.
    put(0x3c, &[0x40, 0x4550, 0x1_8664, 0, 0, 0, 120, 0x20b]);
    // One directory, the exports; then the section.
    put(0x58 + 108, &[1, 0x210, len - 0x10, 0, 0, len, CODE, len, CODE, 0, 0, 0, 0x6000_0020]);
    // One function and one name, their three tables, and the entries of those.
    put(0x210 + 20, &[1, 1, 0x238, 0x23c, 0x240, CODE, 0x280]);
    [&image, symbol, &[0]].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for symbol in bytes.split(|&byte| byte == b'\n').take(8) {
        let (name, contents) = match symbol {
            [b'?', ..] => ("a.dll", image_exporting(symbol)),
            _ => ("perf-1.map", [format!("{CODE:x} 1 ").as_bytes(), symbol, b"\n"].concat()),
        };
        let (space, path) = (AddressSpace::new(), folder.path().join(name));
        std::fs::write(&path, contents).unwrap();
        space.map(Mapping::new(0..0x1000, 0, path)).unwrap();
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &[CODE.into()], &[1]).kind(StackKind::Adjusted)).unwrap();
        let profile = builder.take().resolve(&NativeSymbolizer::new());
        let longest = profile.samples().flat_map(|sample| sample.frames()).map(|frame| frame.name().len()).max();
        assert!(longest.is_some() || !symbol.starts_with(b"?"));
        assert!(longest <= Some(32 * symbol.len() + (2 << 16)));
    }
});
