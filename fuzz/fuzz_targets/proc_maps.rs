//! Any text is refused as a map, or gives mappings that are not empty.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Ok(space) = pprof_deck::AddressSpace::from_proc_maps(text) {
        assert!(space.mappings().iter().all(|mapping| !mapping.range().is_empty()));
    }
});
