//! Any bytes, as a saved kallsyms and as the kernel's notes, keep every address in the profile.
#![no_main]

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let root = tempfile::tempdir().unwrap();
    for name in ["proc/kallsyms", "sys/kernel/notes"] {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let space = AddressSpace::new();
    for (start, path) in [(0x1000, "[kernel.kallsyms]_text"), (0x2000, "[a]"), (0x3000, "[bpf]")] {
        space.map(Mapping::new(start..start + 0x1000, 0, path).with_build_id("abcd")).unwrap();
    }
    let pcs: Vec<u64> = (0x1000..0x4000).step_by(0x80).collect();
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    builder.add(Sample::new(&space, &pcs, &[1]).kind(StackKind::Adjusted)).unwrap();
    let profile = builder.take().resolve(&NativeSymbolizer::new().with_sysroot(root.path()));
    assert!(profile.samples().next().unwrap().locations().map(|location| location.address()).eq(pcs));
});
