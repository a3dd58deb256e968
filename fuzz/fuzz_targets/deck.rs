//! Any stacks, mappings and symbolizer answers give what the cache-free model gives. Any stacks in real binaries give
//! what each gives alone.
#![no_main]

#[path = "../../tests/inline_frames/fixtures.rs"]
mod fixtures;
#[path = "../../tests/core/model/mod.rs"]
mod model;

use model::{Case, Tape, counts, flattened, stored};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, tape)) = bytes.split_first() else { return };
    if choice >= 0xc0 {
        fixtures::check(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures").as_ref(), tape);
        return;
    }
    let case = match choice % 4 {
        0 => Case::simulated(&mut Tape(tape), true),
        1 => Case::simulated(&mut Tape(tape), false),
        _ => Case::arbitrary(&mut Tape(tape)),
    };
    let profile = stored(&case.profile(0..case.len(), true));
    let expected = case.expected();
    assert_eq!(counts(&profile), expected);
    assert_eq!(profile.totals(), [case.total()]);
    assert_eq!(counts(&case.symbolize(stored(&case.profile((0..case.len()).rev(), false)))), expected);
    if choice % 4 < 2 {
        assert_eq!(flattened(expected), flattened(case.truth()));
    }
});
