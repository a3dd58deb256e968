//! Any bytes are refused, or give a valid profile that holds every sample of the summary.
//!
//! Seed: `tests/fixtures/system/small.etl`.
#![no_main]

use pprof_deck::Profile;
use pprof_deck::import::{self, ImportOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = ImportOptions::new().with_timeline(bytes.len() % 2 == 1);
    let Ok(imported) = import::read(bytes, &options) else { return };
    let Some(summary) = imported.summary().cloned() else { return };
    let mut file = Vec::new();
    imported.resolve(&()).write_gzip(&mut file).unwrap();
    let total = summary.unowned() + summary.processes().iter().map(|process| process.samples()).sum::<u64>();
    assert_eq!(Profile::read(&file[..]).unwrap().totals()[0], total as i64, "{summary}");
});
