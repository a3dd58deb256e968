//! Profiles that released versions stored open whole. The expected texts are those versions' own.

use crate::elf::fixture;
use crate::support::{project, reread};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{NativeSymbolizer, report};
use std::fs::{self, File};

#[test]
fn every_stored_profile_of_every_release_gives_that_releases_text() {
    let symbolizer = NativeSymbolizer::new().with_debug_dir(fixture("")).with_debug_dir(project("tests/fixtures/go"));
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(project("tests/fixtures/released")).filter(|path| path.is_dir()).flat_map(entries);
    let texts: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "txt")).collect();
    assert!(texts.len() >= 17);
    for text in texts {
        // `heap.txt` is the text of `heap.pb.gz`, and `heap.otlp.txt` that of `heap.otlp`.
        let stored = [text.with_extension(""), text.with_extension("pb.gz")].into_iter().find(|path| path.exists());
        let open = || import::read(File::open(stored.as_ref().unwrap()).unwrap(), &ImportOptions::new()).unwrap();
        // Also after this version has stored it again, still without names.
        for profile in [open().resolve(&symbolizer), reread(&open().resolve(&())).symbolize(&symbolizer)] {
            let mut ours = Vec::new();
            report::write_text(&profile, &mut ours).unwrap();
            // Naming a mapping that has no build id adds this comment, which those versions did not write.
            let ours = String::from_utf8(ours).unwrap();
            let ours = ours.split_inclusive('\n').filter(|line| !line.starts_with("comment: unverified names"));
            assert_eq!(String::from_iter(ours), fs::read_to_string(&text).unwrap(), "{text:?}");
        }
    }
}
