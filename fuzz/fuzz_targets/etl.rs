//! Any bytes are refused, or give a valid profile that holds every sample of the summary.
//!
//! Seed: `tests/fixtures/system/small.etl`.
#![no_main]

use pprof_deck::Profile;
use pprof_deck::system::etl::{self, EtlOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = EtlOptions::new().with_timeline(bytes.len() % 2 == 1);
    let Ok((raw, summary)) = etl::read(std::io::Cursor::new(bytes), &options) else { return };
    let mut file = Vec::new();
    raw.resolve(&()).write_gzip(&mut file).unwrap();
    let total = summary.unowned() + summary.processes().iter().map(|process| process.samples()).sum::<u64>();
    assert_eq!(Profile::read(&file[..]).unwrap().totals()[0], total as i64, "{summary}");
});
