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
    // Debian's release leaves its own frames out, and today's does not. Under another file name, as when it is linked
    // into the program, only their names tell them.
    let today = format!("{}/gperftools/lib/libtcmalloc.so.4", std::env::var("PPROF_DECK_TOOLS").unwrap());
    let renamed = tempfile::NamedTempFile::new().unwrap();
    std::fs::copy(&today, &renamed).unwrap();
    for preload in ["libtcmalloc.so.4", &today, renamed.path().to_str().unwrap()] {
        let (_folder, dump) = profile_c(&[], &[("LD_PRELOAD", preload), ("HEAPPROFILE", "dump")], "heap");
        let profile = convert(&dump, &ImportOptions::new());
        assert_eq!(under(&profile, "inuse_space", &["leak", "take"]), 20_000 * 1024, "{preload}");
        if preload == "libtcmalloc.so.4" {
            assert_exact_heap(&profile);
        }
    }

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

#[test]
#[ignore = "needs gcc and gperftools"]
fn a_file_from_pprof_raw_needs_no_binary() {
    let (folder, dump) = profile_c(&[], &[("LD_PRELOAD", "libtcmalloc.so.4"), ("HEAPPROFILE", "dump")], "heap");
    // The tool takes seconds to read the symbols of the libraries, which this does not need.
    let text = std::fs::read_to_string(&dump).unwrap();
    std::fs::write(&dump, text.lines().filter(|line| !line.contains(".so")).collect::<Vec<_>>().join("\n")).unwrap();
    let mut tool = Command::new("google-pprof");
    let raw = tool.args(["--raw", "--inuse_objects"]).arg(folder.path().join("work")).arg(dump).output().unwrap();
    drop(folder);
    assert_eq!(under(&crate::read(raw.stdout), "samples", &["main", "leak", "take"]), 20_000);
}

#[test]
#[ignore = "needs gcc and perf"]
fn the_text_of_perf_script_has_the_totals_of_perf_report() {
    let (folder, _) = profile_c(&[], &[("LD_PRELOAD", "libprofiler.so.0"), ("CPUPROFILE", "dump")], "heap");
    let perf = |words: &str| run(Command::new("perf").args(words.split(' ')).current_dir(&folder));
    for (record, scripts) in [
        ("-g", &["script", "script --header --ns -F +pid", "script -F comm,tid,time,ip,sym"][..]),
        // With `--show-round-events` perf does not sort its buffers, so it finds all names only if there is one.
        ("--sample-cpu --per-thread", &["script", "script --show-mmap-events --show-task-events --show-round-events"]),
        ("-d", &["script -F +misc,+addr,+insn", "script -F comm,tid,period,event,ip,sym", "script -F time,ip,sym"]),
        ("--call-graph=dwarf", &["script", "script -F +srcline"]),
    ] {
        perf(&format!("record -q -N -o perf.data -e cpu-clock:u -F 200 {record} ./work cpu"));
        let report = perf("report -i perf.data --stdio -n --no-children -g none --sort sym");
        let samples = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<i64>().unwrap();
        let rows = || report.lines().filter(|line| line.contains("[.]") || line.contains("[k]"));
        let (all, spin) = (rows().map(samples).sum::<i64>(), rows().find(|row| row.ends_with(" spin")).map(samples));
        for script in scripts {
            let profile = crate::read(perf(&format!("{script} -i perf.data")));
            assert_eq!((profile.totals()[0], Some(under(&profile, "samples", &["spin"]))), (all, spin), "{script}");
        }
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn freebsds_map_gets_its_offsets_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("work");
    let source = project("tests/fixtures/import/work.c");
    // FreeBSD links with lld, whose code is at another distance from the start in memory than in the file.
    run(Command::new("clang-19").args(["-O1", "-fuse-ld=lld", "-o"]).arg(&program).arg(source));
    let symbols = run(Command::new("nm").arg(&program));
    let leak = u64::from_str_radix(&symbols.lines().find(|line| line.ends_with(" leak")).unwrap()[..16], 16).unwrap();
    let (base, path) = (0x8_0060_0000, program.display());
    let line =
        |start, end, mode| format!("{start:#x} {end:#x} 1 3 0xff00 {mode} 3 1 0x1000 COW NC vnode {path} NCH -1\n");
    let map = line(base, base + 0x1000, "r--") + &line(base + 0x1000, base + 0x2000, "r-x");
    let text = format!("x profile: total 1\n1 @ {:#x}\nMAPPED_LIBRARIES:\n{map}", base + leak + 1);
    let profile = import::read(text.as_bytes(), &ImportOptions::new()).unwrap().resolve(&NativeSymbolizer::new());
    assert_eq!(crate::listing(&profile), ["leak: [1]"]);
}

#[test]
#[ignore = "needs jemalloc, and builds jemalloc_pprof"]
fn a_dump_of_jemalloc_pprof_gets_its_own_names_whether_pie_or_not() {
    let (manifest, target) =
        (project("tests/jemalloc_pprof/Cargo.toml"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("je"));
    for flags in [&[][..], &["-C", "relocation-model=static"]] {
        let mut cargo = Command::new(env!("CARGO"));
        // Debian's build saves a minute of compiling.
        cargo.env("JEMALLOC_OVERRIDE", "/usr/lib/x86_64-linux-gnu/libjemalloc_pic.a");
        run(cargo
            .args(["rustc", "-q", "--locked", "--manifest-path"])
            .arg(&manifest)
            .arg("--target-dir")
            .arg(&target)
            .arg("--")
            .args(flags));
        let dump = Command::new(target.join("debug/dumps-its-heap")).output().unwrap();
        let profile = import::read(&dump.stdout[..], &ImportOptions::new()).unwrap().resolve(&NativeSymbolizer::new());
        let calls = |sample: &pprof_deck::SampleView<'_>| {
            let names: Vec<_> = sample.frames().map(|frame| frame.name()).collect();
            names.windows(2).any(|pair| pair == ["dumps_its_heap::hoard", "dumps_its_heap::main"])
        };
        let bytes: i64 = profile.samples().filter(calls).map(|sample| sample.values()[0]).sum();
        assert!((64 << 20..65 << 20).contains(&bytes), "{flags:?}: {:?}", support::stacks(&profile));
    }
}

/// The values of each stack that goes through `keep`, with its text labels, as `name:line`.
fn go_stacks(profile: &Profile, keep: &str) -> BTreeMap<String, Vec<i64>> {
    let mut stacks = BTreeMap::new();
    for sample in profile.samples().filter(|sample| sample.frames().any(|frame| frame.name() == keep)) {
        let frames: Vec<_> = sample.frames().map(|frame| (frame.name(), frame.line(), frame.is_inlined())).collect();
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
