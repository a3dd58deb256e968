//! Real output of gperftools, jemalloc and Go, held to the truth and to their own tools.

use crate::support::{self, project, run};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::report::{Report, ReportOptions};
use pprof_deck::{ErrorKind, NativeSymbolizer, Profile};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

fn convert(path: &Path, options: &ImportOptions) -> Profile {
    import::read(File::open(path).unwrap(), options).unwrap().resolve(&NativeSymbolizer::new())
}

/// Runs the C workload under a profiler, which must write one file that starts with `dump`.
fn profile_c(flags: &[&str], environment: &[(&str, &str)], mode: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("work");
    run(Command::new("gcc")
        .args(["-O2", "-g", "-o"])
        .arg(&program)
        .arg(project("tests/fixtures/import/work.c"))
        .args(flags));
    run(Command::new(&program).arg(mode).envs(environment.iter().copied()).current_dir(&folder));
    let mut files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap());
    let dump = files.find(|file| file.file_name().to_string_lossy().starts_with("dump")).unwrap().path();
    (folder, dump)
}

/// The sum of the stacks that end in these names, as a report shows them.
fn under(profile: &Profile, sample_type: &str, ending: &[&str]) -> i64 {
    let report = Report::new(profile, &ReportOptions::new().with_sample_type(sample_type)).unwrap();
    let stacks = report.stacks().map(|(frames, sum)| (frames.map(|frame| frame.name()).collect::<Vec<_>>(), sum));
    stacks.filter(|(names, _)| names.ends_with(ending)).map(|(_, sum)| sum).sum()
}

fn assert_exact_heap(profile: &Profile) {
    assert_eq!(under(profile, "inuse_objects", &["main", "leak", "take"]), 20_000);
    assert_eq!(under(profile, "inuse_space", &["main", "leak", "take"]), 20_000 * 1024);
    assert_eq!(under(profile, "inuse_space", &["main", "churn", "take"]), 0);
    assert_eq!(under(profile, "alloc_space", &["main", "churn", "take"]), 5_000 * 4096);
}

#[test]
#[ignore = "needs gcc and gperftools"]
fn gperftools_profiles_show_the_true_callers() {
    let (_folder, dump) = profile_c(&[], &[("LD_PRELOAD", "libtcmalloc.so.4"), ("HEAPPROFILE", "dump")], "heap");
    assert_exact_heap(&convert(&dump, &ImportOptions::new()));

    let (_folder, dump) = profile_c(&[], &[("LD_PRELOAD", "libprofiler.so.0"), ("CPUPROFILE", "dump")], "cpu");
    let profile = convert(&dump, &ImportOptions::new());
    assert_eq!(profile.period(), Some((("cpu", "nanoseconds"), 10_000_000)));
    assert!(under(&profile, "samples", &["main", "spin"]) * 2 > profile.totals()[0], "{:?}", support::stacks(&profile));
}

#[test]
#[ignore = "needs gcc and jemalloc"]
fn jemalloc_totals_agree_with_jeprof_exact_and_sampled() {
    let linked_in = ["-l:libjemalloc_pic.a", "-lm"];
    for (lg_rate, flags) in [(0, &[][..]), (15, &[]), (0, &linked_in)] {
        let conf = format!("prof:true,prof_final:true,prof_accum:true,prof_prefix:dump,lg_prof_sample:{lg_rate}");
        let preload = if flags.is_empty() { "libjemalloc.so.2" } else { "" };
        let (folder, dump) = profile_c(flags, &[("LD_PRELOAD", preload), ("MALLOC_CONF", &conf)], "heap");
        let profile = convert(&dump, &ImportOptions::new());
        if lg_rate == 0 {
            assert_exact_heap(&profile);
        }
        // jeprof takes seconds to read the symbols of libc, which the totals do not need.
        let text = std::fs::read_to_string(&dump).unwrap();
        std::fs::write(&dump, text.split("MAPPED_LIBRARIES").next().unwrap()).unwrap();
        for ((name, _), ours) in profile.sample_types().zip(profile.totals()) {
            let mut jeprof = Command::new("jeprof");
            let text = run(jeprof
                .args(["--text", "--show_bytes", &format!("--{name}"), "work"])
                .arg(&dump)
                .current_dir(&folder));
            let theirs: i64 = text.split_once("Total: ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
            // Each record is rounded.
            assert!((ours - theirs).abs() <= profile.samples().len() as i64, "{name}: {ours} and {theirs}");
        }
    }
}

/// The values of each stack that `keep` takes, with its text labels, as `name:line` from the first frame of `main` on.
/// Go's own profile hides some of the runtime's frames.
fn go_stacks(profile: &Profile, keep: &str) -> BTreeMap<String, Vec<i64>> {
    let mut stacks = BTreeMap::new();
    for sample in profile.samples().filter(|sample| sample.frames().any(|frame| frame.name() == keep)) {
        let frames = sample.frames().skip_while(|frame| !frame.name().starts_with("main."));
        let frames = frames.filter(|frame| frame.name() != "runtime.goexit");
        let frames: Vec<_> = frames.map(|frame| (frame.name(), frame.line(), frame.is_inlined())).collect();
        let sums =
            stacks.entry(format!("{frames:?} {:?}", sample.label("pool"))).or_insert(vec![0; sample.values().len()]);
        sums.iter_mut().zip(sample.values()).for_each(|(sum, value)| *sum += value);
    }
    stacks
}

#[test]
#[ignore = "needs go"]
fn go_text_with_its_binary_equals_gos_own_profile() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (name, flags) in
        [("exe", &[][..]), ("pie", &["-buildmode=pie"]), ("stripped", &["-buildmode=pie", "-ldflags=-s -w"])]
    {
        let source = project("tests/fixtures/import/profiles.go");
        run(Command::new("go").args(["build", "-o"]).arg(path(name)).args(flags).arg(source));
        run(Command::new(path(name)).current_dir(&folder));
        let options = ImportOptions::new().with_binary(path(name));
        for (kind, function) in [
            ("heap", "main.allocate"),
            ("goroutine", "main.parked"),
            ("mutex", "main.lockOnce"),
            ("block", "main.lockOnce"),
        ] {
            let ours = convert(&path(&format!("{kind}.txt")), &options);
            let gos = Profile::read(File::open(path(&format!("{kind}.pb.gz"))).unwrap()).unwrap();
            assert!(ours.sample_types().eq(gos.sample_types()), "{name} {kind}");
            assert!(!go_stacks(&gos, function).is_empty());
            assert_eq!(go_stacks(&ours, function), go_stacks(&gos, function), "{name} {kind}");
        }
        let heap = convert(&path("heap.txt"), &options);
        assert_eq!(under(&heap, "inuse_space", &["main.allocate", "main.outer", "main.inner"]), 100 * 4096);
        assert!(convert(&path("threadcreate.txt"), &options).totals()[0] > 0);
    }

    let bare = "x profile: total 1\n1 @ 0x555555554001\n".as_bytes();
    let lost = import::read(bare, &ImportOptions::new().with_binary(path("pie"))).unwrap().resolve(&());
    assert!(lost.diagnostics().to_string().contains("position-independent"));

    // As if the program had been edited and built again.
    let text = std::fs::read_to_string(path("goroutine.txt")).unwrap().replace("profiles.go:", "profiles.go:1");
    let error = import::read(text.as_bytes(), &ImportOptions::new().with_binary(path("pie"))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
}
