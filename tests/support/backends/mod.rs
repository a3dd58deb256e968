//! The rules of the servers that receive our profiles, from their source. They look at the bytes, with none of the
//! library's code, and panic where the server would refuse, drop or misread something.
#![allow(dead_code, reason = "each test program uses its own part")]

pub mod parca;
pub mod pyroscope;
pub mod wire;

use pprof_deck::{Budget, OtlpRevision, Profile, WriteOptions};

pub fn pprof_bytes(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &WriteOptions::new().with_gzip_level(None)).unwrap();
    bytes
}

pub fn otlp_bytes(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_otlp(&mut bytes, OtlpRevision::V1_10, &WriteOptions::new().with_gzip_level(None)).unwrap();
    bytes
}

/// Sends a profile to each backend in both formats: to Parca as it is, and to Pyroscope through its preset.
pub fn check(profile: &Profile) {
    parca::check_pprof(&pprof_bytes(profile));
    parca::check_otlp(&otlp_bytes(profile));

    let fit = |budget: Budget| profile.clone().fit(&budget).unwrap();
    let names = profile.sample_types().map(|(name, _)| name.replace(|own: char| !own.is_ascii_alphanumeric(), "_"));
    let totals = pyroscope::Totals::from_iter(names.zip(profile.totals()));
    let mut otlp_totals = totals.clone();
    // Counts of CPU samples, with no column of their time beside them, are rightly shown as that time.
    if let Some((("cpu", "nanoseconds"), period @ 1..)) = profile.period()
        && !totals.contains_key("cpu")
        && let Some(samples) = otlp_totals.remove("samples")
    {
        otlp_totals.insert("cpu".into(), samples * period);
    }
    let for_both = fit(Budget::pyroscope());
    for fitted in [&for_both, &fit(Budget::pyroscope().for_pprof())] {
        assert_eq!(pyroscope::ingest_pprof(&pprof_bytes(fitted)), totals);
    }
    for fitted in [&for_both, &fit(Budget::pyroscope().for_otlp())] {
        assert_eq!(pyroscope::ingest_otlp(&otlp_bytes(fitted)), otlp_totals);
    }
}

/// [`check`], for a profile that has just been taken.
pub fn check_live(profile: &Profile) {
    check(profile);
    pyroscope::check_time(&pprof_bytes(profile));
}
