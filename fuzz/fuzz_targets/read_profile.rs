//! Any bytes are refused, or give a profile that can be written and read again unchanged.
#![no_main]

use pprof_deck::{Profile, WriteOptions};

fn plain(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &WriteOptions::new().with_gzip_level(None)).unwrap();
    bytes
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(profile) = Profile::read(bytes) else { return };
    let again = Profile::read(&plain(&profile)[..]).unwrap();
    assert!(profile.samples().map(|s| format!("{s:?}")).eq(again.samples().map(|s| format!("{s:?}"))));
    Profile::read(&plain(&profile.symbolize(&()))[..]).unwrap();
});
