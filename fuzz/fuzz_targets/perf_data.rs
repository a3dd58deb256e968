//! Any bytes are refused, or give a valid profile that holds every sample of the summary.
#![no_main]

use pprof_deck::Profile;
use pprof_deck::system::perf::{self, PerfOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = PerfOptions::new().with_timeline(bytes.len().is_multiple_of(16));
    let Ok((raw, summary)) = perf::read_stream(bytes, &options) else { return };
    let mut file = Vec::new();
    raw.resolve(&()).write_gzip(&mut file).unwrap();
    let counts = summary.processes().iter().map(|process| process.samples());
    let total = counts.chain([summary.unowned(), summary.lost()]).fold(0, u64::saturating_add);
    assert_eq!(Profile::read(&file[..]).unwrap().totals()[0], total.try_into().unwrap_or(i64::MAX), "{summary}");
});
