//! `import::open`, and the options that all formats share.

use crate::support::project;
use crate::{bytes, gzip, read};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{ErrorKind, NativeSymbolizer, Profile};
use std::fs::{self, File};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

/// A stack in the code of the fixture `gcc5`, under this memory map.
fn stacks(map: &str) -> String {
    format!("x profile: total 1\n1 @ 0x10271\nMAPPED_LIBRARIES:\n{map}\n")
}

fn fixture() -> std::path::PathBuf {
    project("tests/fixtures/elf/bin/gcc5")
}

fn is_named(profile: &Profile) -> bool {
    profile.samples().flat_map(|sample| sample.frames()).any(|frame| frame.line() > 0)
}

#[test]
fn a_file_gives_its_name_and_time_so_that_a_binary_written_later_names_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (input, app) = (folder.path().join("stacks"), folder.path().join("app"));
    fs::write(&app, fs::read(fixture()).unwrap()).unwrap();
    fs::write(&input, stacks(&format!("10000-11000: {}", app.display()))).unwrap();
    let hour = Duration::from_secs(3600);
    for (time, has_names) in [(SystemTime::now() + hour, true), (SystemTime::now() - hour, false)] {
        File::options().write(true).open(&input).unwrap().set_modified(time).unwrap();
        let profile = import::open(&input, &ImportOptions::new()).unwrap().resolve(&NativeSymbolizer::new());
        assert_eq!(profile.start_time(), fs::metadata(&input).unwrap().modified().ok());
        assert_eq!(is_named(&profile), has_names, "{}", profile.diagnostics());
    }
    fs::write(&input, "x profile: total 1\n1 @ 0xz\n").unwrap();
    let error = import::open(&input, &ImportOptions::new()).unwrap_err().to_string();
    assert!(error.contains("stacks:2: "), "{error}");
}

#[test]
fn a_copy_in_a_sysroot_gives_unverified_names_and_no_build_id() {
    let symbolizer = NativeSymbolizer::new().with_sysroot(fixture().parent().unwrap());
    let options = ImportOptions::new().with_symbolizer(&symbolizer);
    let profile = import::read(stacks("10000-11000: /gcc5").as_bytes(), &options).unwrap().resolve(&symbolizer);
    assert!(is_named(&profile) && profile.warning().is_some());
    assert_eq!(profile.mappings().next().unwrap().build_id(), None);
}

#[test]
fn a_binary_stands_for_its_build_id_else_its_name_else_the_program_in_text_and_stored_profiles() {
    let (root, options) = (tempfile::tempdir().unwrap(), ImportOptions::new().with_binary(fixture()));
    let own = import::read(stacks("10000-11000: /app").as_bytes(), &options).unwrap().without_symbolizing();
    let (id, other_id) = (own.mappings().next().unwrap().build_id().unwrap(), "ab".repeat(20));
    for (map, has_names, note) in [
        (format!("1000-2000: /gone/app\n3000-4000: /gone/gcc5\n10000-11000: /gone/lib.so {id}"), true, ""),
        ("1000-2000: /gone/app\n10000-11000: /gone/gcc5".into(), true, ""),
        ("1000-2000: /gone/lib.so\n10000-11000: /gone/app".into(), true, ""),
        // Parca hashes a file's code to 128 bits. Only an id of the file's own kind can contradict the user.
        ("10000-11000: /gone/app 0123456789abcdef0123456789abcdef".into(), true, "taken on trust"),
        (format!("10000-11000: /gone/app {other_id}"), false, "is not the profile's"),
    ] {
        // A sample in each mapping keeps them all in the stored profile.
        let text = stacks(&map).replace("0x10271", "0x10271 0x1001 0x3001");
        for input in [text.clone().into_bytes(), bytes(&read(&text))] {
            let symbolizer = NativeSymbolizer::new().with_sysroot(root.path());
            let profile = import::read(&input[..], &options).unwrap().resolve(&symbolizer);
            let said = format!("{:#}", profile.diagnostics());
            assert!(is_named(&profile) == has_names && said.contains(note), "{map}\n{said}");
        }
    }
}

#[test]
fn an_option_that_is_not_for_the_format_is_refused() {
    let [perf, etl] =
        ["plain.data", "small.etl"].map(|name| fs::read(project("tests/fixtures/system").join(name)).unwrap());
    for (input, options, message) in [
        (&b"a;b 1\n"[..], ImportOptions::new().with_pids([1]), "--pid"),
        (b"a;b 1\n", ImportOptions::new().with_max_memory(1), "memory limit"),
        (&perf, ImportOptions::new().with_logical_stacks(true), "--stacks"),
        (&etl, ImportOptions::new().with_binary(fixture()), "--binary"),
    ] {
        let error = import::read(input, &options).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn a_recording_reads_the_same_from_a_file_a_stream_and_gzip_or_names_its_feature() {
    for (name, feature, is_on) in [
        ("plain.data", "`perf`", cfg!(feature = "perf")),
        ("pipe.data", "`perf`", cfg!(feature = "perf")),
        ("small.etl", "`etl`", cfg!(feature = "etl")),
    ] {
        let (path, (sender, reports)) = (project("tests/fixtures/system").join(name), mpsc::channel());
        let (plain, options) = (fs::read(&path).unwrap(), ImportOptions::new().with_time(SystemTime::now()));
        let opened = import::open(&path, &options.clone().with_progress(move |done, all| _ = sender.send((done, all))));
        if !is_on {
            assert!(opened.unwrap_err().to_string().contains(feature));
            continue;
        }
        let (expected, len) = (bytes(&opened.unwrap().resolve(&())), plain.len() as u64);
        assert!(reports.try_iter().map(|(done, all)| (done, all == Some(len))).max() == Some((len, true)));
        let zipped = tempfile::NamedTempFile::new().unwrap();
        fs::write(&zipped, gzip(&plain)).unwrap();
        for imported in [import::read(&plain[..], &options), import::open(&zipped, &options)] {
            assert!(bytes(&imported.unwrap().resolve(&())) == expected, "{name}");
        }
    }
}
