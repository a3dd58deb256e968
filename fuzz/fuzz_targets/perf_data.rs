//! Any bytes are refused, or give a valid profile that holds every sample of the summary.
#![no_main]

use pprof_deck::Profile;
use pprof_deck::import::{self, ImportOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The recording's paths then name no file of this machine.
    let symbolizer = pprof_deck::NativeSymbolizer::new().with_sysroot("/dev/null");
    let options = ImportOptions::new().with_symbolizer(&symbolizer).with_timeline(bytes.len().is_multiple_of(16));
    let Ok(imported) = import::read(bytes, &options) else { return };
    let Some(summary) = imported.summary().cloned() else { return };
    let mut file = Vec::new();
    imported.resolve(&()).write_gzip(&mut file).unwrap();
    let counts = summary.processes().iter().map(|process| process.samples());
    let total = counts.chain([summary.unowned(), summary.lost()]).fold(0, u64::saturating_add);
    assert_eq!(Profile::read(&file[..]).unwrap().totals()[0], total.try_into().unwrap_or(i64::MAX), "{summary}");
});
