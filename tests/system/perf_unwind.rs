//! `perf record --call-graph dwarf` of real programs, frame for frame against `perf script`.

use crate::lab::{Lab, names};
use crate::{count_by, label};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{Counter, Profile};
use std::collections::{BTreeMap, HashMap};

const RECORD: &str = "-e cpu-clock:u -F 2000 -m 16M --call-graph dwarf";

/// Leaf first: each frame's file name and offset, or for JIT code its address.
type Stack = Vec<(String, u64)>;

fn frame(path: &str, offset: u64) -> (String, u64) {
    (path.rsplit('/').next().unwrap().to_owned(), offset)
}

/// By tid and the time since the first sample. The flag says whether the stack is whole.
fn our_stacks(lab: &Lab) -> HashMap<(String, u64), (Stack, bool)> {
    let file = lab.0.path().join("perf.data");
    let options = ImportOptions::new().with_timeline(true);
    let profile = import::open(file, &options).unwrap().resolve(&());
    let mut stacks = HashMap::new();
    for sample in profile.samples() {
        let mapped = sample.locations().filter_map(|at| Some((at.mapping()?, at.address())));
        let stack =
            Stack::from_iter(mapped.map(|(file, at)| frame(file.path(), at - file.range().start + file.file_offset())));
        let whole = stack.len() == sample.locations().len();
        for time in sample.occurrences().filter_map(|each| each.time()) {
            stacks.insert((label(&sample, "tid"), time), (stack.clone(), whole));
        }
    }
    let first = stacks.keys().map(|&(_, time)| time).min().unwrap();
    stacks.into_iter().map(|((tid, time), stack)| ((tid, time - first), stack)).collect()
}

/// perf does not say whether it reached the outermost frame, so the functions there do.
fn is_whole(functions: &[&str]) -> bool {
    match functions {
        [.., start, _] if start.starts_with("__libc_start_main") => true,
        [.., last] => last.contains("clone") || ["_start", "_dl_start_user"].contains(last),
        [] => false,
    }
}

/// Checks that we give perf's whole stacks, and that perf's cut ones are the start of ours.
fn compare(lab: &Lab, program: &str) {
    let ours = our_stacks(lab);
    let script =
        lab.shell("perf script -i perf.data --ns --no-inline --no-demangle --max-stack 9999 -F tid,time,ip,sym,dso");
    let (mut outcomes, mut example) = (BTreeMap::<&str, usize>::new(), String::new());
    let mut first_time = None;
    for sample in script.split("\n\n").filter(|sample| !sample.trim().is_empty()) {
        let mut lines = sample.trim().lines().map(str::trim);
        let (tid, time) = lines.next().unwrap().split_once(' ').unwrap();
        // perf's times count from the boot, and ours from the Unix epoch.
        let time: u64 = time.trim().replace(['.', ':'], "").parse().unwrap();
        let (own, own_is_whole) = &ours[&(tid.to_owned(), time - *first_time.get_or_insert(time))];
        // Where libunwind finds no caller, perf adds the address 0 minus 1.
        let (theirs, functions): (Stack, Vec<_>) = lines
            .filter(|line| !line.starts_with("ffffffffffffffff"))
            .map(|line| {
                let ((address, rest), path) =
                    line.rsplit_once(" (").map(|(head, path)| (head.split_once(' ').unwrap(), path)).unwrap();
                (frame(path.trim_end_matches(')'), u64::from_str_radix(address, 16).unwrap()), rest)
            })
            .unzip();
        // perf takes 1 off the address of a signal's trampoline, which nothing has called.
        let is_trampoline =
            |depth: usize| depth > 0 && theirs[depth].0.starts_with("libc.so") && own[depth].1 == theirs[depth].1 + 1;
        let same =
            |depth: &usize| own[*depth] == theirs[*depth] || own[*depth].0 == theirs[*depth].0 && is_trampoline(*depth);
        let shared = (0..own.len().min(theirs.len())).take_while(same).count();
        let outcome = match (is_whole(&functions), *own_is_whole) {
            (true, true) if shared == own.len().max(theirs.len()) => "equal",
            (true, _) => "differs",
            // perf stops at code without rules, such as Python's trampolines, and may guess one more frame.
            (false, true) if shared + 1 >= theirs.len() => "goes on from perf's end",
            (false, true) => "whole only here",
            (false, false) => "cut in both",
        };
        *outcomes.entry(outcome).or_default() += 1;
        if outcome == "differs" || example.is_empty() && outcome != "equal" {
            example = format!("{outcome}, from frame {shared} on; ours: {own:x?}\nperf's: {sample}");
        }
    }
    println!("{program}: {outcomes:?}\n{example}");
    let count = |outcome| outcomes.get(outcome).copied().unwrap_or(0);
    let agreed = count("equal") + count("goes on from perf's end");
    assert!(
        agreed >= 100 && 200 * count("differs") <= count("equal") && 20 * count("whole only here") <= agreed,
        "{program}: {outcomes:?}\n{example}"
    );
}

fn whole_share(profile: &Profile) -> f64 {
    let counts = count_by(profile, |sample| names(sample).ends_with("[truncated]"));
    counts.get(&false).copied().unwrap_or(0) as f64 / profile.totals()[0] as f64
}

#[test]
#[ignore = "needs perf, g++, clang and root"]
fn cpp_with_signals_exceptions_and_threads_equals_perf_script() {
    for compiler in ["g++", "clang++-19"] {
        let lab = Lab::with(&format!(r#"{compiler} -O2 -pthread "$SOURCES/signals.cc" -o program"#));
        lab.record(&format!("{RECORD},32768 ./program"));
        compare(&lab, compiler);
    }
}

#[test]
#[ignore = "needs perf and root"]
fn rustc_and_a_rust_program_equal_perf_script() {
    let lab = Lab::with("true");
    lab.record(&format!(r#"{RECORD},65528 "$(rustc --print sysroot)/bin/rustc" -O --edition=2024 "$SOURCES/busy.rs""#));
    compare(&lab, "rustc");
    lab.record(&format!("{RECORD} ./busy 300"));
    compare(&lab, "busy.rs");
}

#[test]
#[ignore = "needs perf, two Pythons and root"]
fn python_equals_perf_script_with_and_without_trampolines() {
    let lab = Lab::with("true");
    for python in ["/usr/bin/python3", r#""$PPROF_DECK_TOOLS/cpython/bin/python" -X perf"#] {
        lab.record(&format!(r#"{RECORD},32768 {python} "$SOURCES/script.py""#));
        let pid = lab.shell("perf script -i perf.data -G -F pid | awk 'NR == 1 { printf $1 }'");
        let _map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{pid}.map")).unwrap();
        compare(&lab, python);
    }
}

#[test]
#[ignore = "needs perf, CPython 3.13 and root"]
fn python_with_a_jitdump_is_walked_through_its_trampolines() {
    let lab = Lab::with("true");
    lab.record(&format!(
        r#"{RECORD},32768 -k mono "$PPROF_DECK_TOOLS/cpython/bin/python" -X perf_jit "$SOURCES/script.py""#
    ));
    let pid = lab.shell("perf script -i perf.data -G -F pid | awk 'NR == 1 { printf $1 }'");
    let _dump = tempfile::TempPath::try_from_path(format!("/tmp/jit-{pid}.dump")).unwrap();
    let (profile, said) = lab.convert("perf.data");
    assert!(whole_share(&profile) > 0.9, "{said}");
    let mut stacks = count_by(&profile, names);
    stacks.retain(|stack, _| stack.contains("py::round_trip") && stack.ends_with("_start"));
    assert!(!stacks.is_empty() && stacks.keys().all(|stack| stack.contains("py::<module>")), "{stacks:?}");
}

#[test]
#[ignore = "needs perf, gcc, musl-gcc and root"]
fn time_in_static_musl_is_under_its_caller_as_with_a_c_library_that_has_rules() {
    for (compiler, entries) in [("gcc", [" _start", "clone3"]), ("musl-gcc", [" _start", " start __clone"])] {
        let flags = "-O2 -static -pthread -Wl,--strip-debug";
        let lab = Lab::with(&format!(r#"{compiler} {flags} "$SOURCES/allocates.c" -o program"#));
        // With the kernel's time, since musl's allocator spends most of its own in `mmap`.
        lab.record("-e cpu-clock -F 2000 -m 16M --call-graph dwarf ./program");
        let stacks = count_by(&lab.convert("perf.data").0, names);
        let count = |callers: &str, entry: &str| -> i64 {
            let has_both = |stack: &str| stack.contains(callers) && stack.ends_with(entry);
            stacks.iter().filter(|(stack, _)| has_both(stack)).map(|(_, count)| *count).sum()
        };
        let (allocating, copying) = (count("allocates main ", entries[0]), count("copies worker ", entries[1]));
        let all = count("", "");
        println!("{compiler}: {allocating} and {copying} of {all}");
        assert!(allocating.min(copying) >= 100 && 100 * (allocating + copying) >= 95 * all, "{compiler}: {stacks:?}");
    }
}

#[test]
#[ignore = "needs perf, Go and root"]
fn go_is_whole_or_cut_and_never_skips_a_caller() {
    let in_middle = "main.middle main.main runtime.main runtime.goexit";
    let whole_leaf = format!("main.leaf {in_middle}");
    // Without `.debug_frame`, nothing shows that the leaf has no frame.
    for (flags, in_leaf) in [("", whole_leaf.as_str()), ("-ldflags=-w", "main.leaf [truncated]")] {
        let lab = Lab::with(&format!(r#"go build {flags} -o chain "$SOURCES/chain.go""#));
        lab.record(&format!("{RECORD} ./chain"));
        let mut stacks = count_by(&lab.convert("perf.data").0, names);
        stacks.retain(|stack, _| stack.starts_with("main."));
        assert!(stacks.contains_key(in_leaf) && stacks.contains_key(in_middle), "{flags}: {stacks:?}");
        for stack in stacks.keys() {
            let is_true = match stack.strip_suffix("[truncated]") {
                Some(start) => whole_leaf.contains(start),
                None => whole_leaf.ends_with(stack),
            };
            assert!(is_true, "{flags}: {stack}");
        }
    }
}

#[test]
#[ignore = "needs perf, Go, gcc and root"]
fn c_code_beside_go_is_not_walked_as_go() {
    let lab = Lab::with(r#"CGO_ENABLED=1 CC=gcc go build -buildmode=c-archive -o go.a "$SOURCES/beside_go.go""#);
    let no_eh_frame = "-fno-asynchronous-unwind-tables";
    for (flags, afterwards, expected) in [
        ("", "true", "count with_zero main "),
        ("", "objcopy --strip-symbol runtime.text program", "count with_zero main "),
        (&format!("-g {no_eh_frame}"), "true", "count with_zero main "),
        (no_eh_frame, "true", "count [truncated]"),
    ] {
        lab.shell(&format!(r#"gcc -O2 {flags} "$SOURCES/beside_go.c" go.a -pthread -o program; {afterwards}"#));
        lab.record(&format!("{RECORD} ./program"));
        let mut stacks = count_by(&lab.convert("perf.data").0, names);
        stacks.retain(|stack, _| stack.starts_with("count "));
        assert!(!stacks.is_empty() && stacks.keys().all(|stack| stack.starts_with(expected)), "{flags}: {stacks:?}");
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_command_unwinds_files_pipes_compressed_recordings_and_another_machines() {
    let lab = Lab::with(r#"mkdir bin; cc -O2 -fomit-frame-pointer -DSPIN=spin -pthread "$SOURCES/work.c" -o bin/work"#);
    let record = "perf record -q -N --no-bpf-event -e cpu-clock -F 1000 -m 8M --call-graph dwarf";
    // The last has every build id, so this machine's C library serves beside a sysroot.
    for (options, input) in
        [("-o - >pipe.data", "- <pipe.data"), ("-z -o z.data", "z.data"), ("--buildid-mmap -o perf.data", "perf.data")]
    {
        lab.shell(&format!("{record} {options} bin/work"));
        let (profile, said) = lab.convert(input);
        let stacks = count_by(&profile, names);
        assert!(whole_share(&profile) > 0.9 && !said.contains("not unwound"), "{input}: {said}");
        assert!(stacks.keys().any(|stack| stack.contains("vfs_read") && stack.ends_with("_start")), "{stacks:?}");
    }
    let named = count_by(&lab.convert("perf.data").0, names);
    lab.shell(r#""$DECK" convert perf.data --no-symbolize -o later.pb.gz"#);
    assert_eq!(count_by(&lab.convert("later.pb.gz").0, names), named);

    lab.shell(r#"mkdir -p "root/$PWD"; mv bin "root/$PWD""#);
    assert_eq!(count_by(&lab.convert("perf.data --sysroot root").0, names), named);
    let (lacking, said) = lab.convert("perf.data");
    assert!(
        whole_share(&lacking) < 0.5 && said.contains("without unwind rules") && said.contains("bin/work: found no"),
        "{said}"
    );
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_size_that_the_summary_asks_for_gives_whole_stacks() {
    let lab = Lab::with(r#"cc -O2 "$SOURCES/tasks.c" -o tasks"#);
    lab.record(&format!("{RECORD} ./tasks deep"));
    let file = lab.0.path().join("perf.data");
    let cut = import::open(&file, &ImportOptions::new()).unwrap().resolve(&());
    let [short, truncated] =
        [Counter::ShortStackCopy, Counter::Truncated].map(|counter| cut.diagnostics().count(counter));
    assert!(whole_share(&cut) < 0.2 && short == truncated, "{}", cut.diagnostics());

    let (_, said) = lab.convert("perf.data");
    let size = said.split_once("--call-graph dwarf,").expect(&said).1.split('`').next().unwrap();
    lab.record(&format!("{RECORD},{size} ./tasks deep"));
    let (whole, said) = lab.convert("perf.data");
    assert!(whole_share(&whole) > 0.95 && !said.contains("--call-graph"), "{said}");
}
