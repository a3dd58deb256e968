//! Any bytes are refused, or give a profile that keeps its samples when it is written and read again.
//!
//! Its seed is `tests/fixtures/otlp/machine.otlp`.
#![no_main]

use pprof_deck::{OtlpRevision, Profile, WriteOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(profile) = Profile::read_otlp(bytes, OtlpRevision::V1_10) else { return };
    let (plain, mut otlp, mut pprof) = (WriteOptions::new().with_gzip_level(None), Vec::new(), Vec::new());
    profile.write_otlp(&mut otlp, OtlpRevision::V1_10, &plain).unwrap();
    profile.write_with(&mut pprof, &plain).unwrap();
    let is_large = |values: &[i64]| values.iter().any(|value| value.unsigned_abs() >= 1 << 40);
    let may_saturate = profile
        .samples()
        .any(|sample| is_large(sample.values()) || sample.occurrences().any(|part| is_large(part.values())));
    for again in [Profile::read_otlp(&otlp[..], OtlpRevision::V1_10).unwrap(), Profile::read(&pprof[..]).unwrap()] {
        assert!(may_saturate || again.totals() == profile.totals());
    }
});
