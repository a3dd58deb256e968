//! The command's options that choose samples, ask about them and compare them.

use crate::command::Folder;
use crate::{bytes, listing, named, read};
use pprof_deck::{AddressSpace, Frame, FrameSink, Labels, Mapping, Profile, ProfileBuilder, Sample, Segment};
use pprof_deck::{OtlpRevision, StackKind, Symbolizer, TraceLink, WriteOptions};
use std::time::{Duration, UNIX_EPOCH};

/// The frames of each address, innermost first, as `name file line start_line`.
struct Names<'a>(&'a [(u64, &'a [&'a str])]);

impl Symbolizer for Names<'_> {
    fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
        for (index, address) in addresses.iter().enumerate() {
            for text in self.0.iter().filter(|(own, _)| own == address).flat_map(|(_, frames)| *frames) {
                let mut fields = text.split(' ');
                let frame = Frame::new(fields.next().unwrap()).with_file(fields.next().unwrap_or_default());
                let [line, start] = [(); 2].map(|()| fields.next().map_or(0, |number| number.parse().unwrap()));
                sink.push(index, &frame.with_line(line).with_start_line(start));
            }
        }
        Ok(())
    }
}

const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// Samples of 10 ms: their count, their process, and their addresses from the leaf.
fn recording(names: &Names<'_>, samples: &[(i64, &str, &[u64])]) -> Profile {
    let space = AddressSpace::new();
    let files = [(0x1000, "/opt/app"), (0x2000, "/lib/libz.so"), (0x3000, "/tmp/perf-7.map")];
    for (start, path) in files.into_iter().chain([(KERNEL, "[kernel.kallsyms]_text")]) {
        space.map(Mapping::new(start..start + 0x1000, 0, path)).unwrap();
    }
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));
    for (tid, &(count, process, stack)) in (1..).zip(samples) {
        let (labels, values) =
            (Labels::new([("process", process)]).with_number("tid", tid, ""), [count, count * 10_000_000]);
        builder.add(Sample::new(&space, stack, &values).kind(StackKind::Adjusted).labels(&labels)).unwrap();
    }
    builder.take().resolve(names)
}

/// Two processes, with inlined, unnamed, unmapped, kernel and JIT code.
pub fn machine() -> Profile {
    let names = Names(&[
        (0x1010, &["main /src/main.c 5 3"]),
        (0x1020, &["peek /src/lex.h 2 1", "parse /src/parse.c 12 10"]),
        (0x1024, &["parse /src/parse.c 14 10"]),
        (0x3010, &["render"]),
        (KERNEL + 0x10, &["schedule"]),
    ]);
    let samples: [(i64, &str, &[u64]); 6] = [
        (4, "web", &[0x1020, 0x1010]),
        (2, "web", &[0x3010, 0x1010]),
        (1, "web", &[KERNEL + 0x10, 0x1024, 0x1010]),
        (3, "db", &[0x2010, 0x2020, 0x1024, 0x1010]),
        (3, "db", &[0x2030, 0x9001, 0x9002]),
        (2, "db", &[0x1024, 0x9003]),
    ];
    recording(&names, &samples)
}

/// A table's rows, with single spaces and without shares.
pub fn rows(table: &str) -> Vec<String> {
    let row = |line: &str| Vec::from_iter(line.split_whitespace().filter(|cell| !cell.ends_with('%'))).join(" ");
    table.lines().skip(2).map(row).collect()
}

fn top(profile: &Profile, flags: &str) -> Vec<String> {
    rows(&Folder::with(&[("in", &bytes(profile))]).stdout(&format!("top in -s samples {flags}")))
}

#[test]
fn top_adds_up_by_function_line_module_or_label() {
    let by_function = [
        "6 6 [libz.so]",
        "4 4 peek (inlined)",
        "2 10 parse",
        "2 2 render",
        "1 1 schedule",
        "0 10 main",
        "0 5 [unknown]",
    ];
    assert_eq!(top(&machine(), ""), by_function);
    let by_line = ["6 6 [libz.so]", "4 4 peek lex.h:2 (inlined)", "2 6 parse parse.c:14"];
    assert_eq!(top(&machine(), "--by line -n 3"), by_line);
    let by_module = ["6 12 app", "6 6 libz.so", "2 2 [JIT]", "1 1 [kernel.kallsyms]", "0 5 [unknown]"];
    assert_eq!(top(&machine(), "--by module"), by_module);
    assert_eq!(top(&machine(), "--by label:process"), ["8 8 db", "7 7 web"]);
    assert_eq!(top(&machine(), "--by label:tid -n 1"), ["4 4 1"]);
    assert_eq!(top(&machine(), "--by label:user"), ["15 15 [none]"]);
}

#[test]
fn callers_and_callees_count_once_in_a_stack() {
    let profile = named(&[(&["g", "f", "g", "f", "f", "main"], 3), (&["f", "other"], 1), (&["free", "main"], 4)]);
    let expected = "\
calls/count: 8 in total; 1 of 1 functions that match \"f\"

f: flat 1 (12.50%), cum 4 (50.00%)
cum   share  callers
  3  75.00%  g
  3  75.00%  main
  1  25.00%  other
cum   share  callees
  3  75.00%  g
";
    let folder = Folder::with(&[("in", &bytes(&profile))]);
    assert_eq!(folder.stdout("top in --callers f"), expected);
    assert!(folder.stdout("top in --callers re").ends_with("  4  100.00%  main\nno callees\n"));
    assert!(folder.stdout("top in --callers absent").contains("no function matches"));
}

#[test]
fn functions_that_share_a_name_stay_apart_and_one_function_stays_whole() {
    let names = Names(&[
        (0x1010, &["init /src/a.c 4 3"]),
        (0x1020, &["init /src/net/b.c 4 3"]),
        (0x1030, &["init /src/disk/b.c 9 8"]),
        (0x1040, &["closure /src/a.rs 21 20"]),
        (0x1050, &["closure /src/a.rs 31 30"]),
        (0x1100, &["eval /src/eval.c 51 50"]),
        (0x1110, &["eval /src/cases.inc 700 50"]),
        (0x1120, &["eval /src/eval.c 60 50"]),
        (0x1130, &["eval /src/macros.h 2 50"]),
        (0x1140, &["eval"]),
        (0x1200, &["min /src/util.h 2 1"]),
        (0x2200, &["min /src/z/../util.h 2 1"]),
        (0x1300, &["reset"]),
        (0x2300, &["reset"]),
    ]);
    let samples = Vec::from_iter(names.0.iter().map(|(address, _)| (1, "app", std::slice::from_ref(address))));
    let apart = ["closure (a.rs:20)", "closure (a.rs:30)", "init (a.c)", "init (disk/b.c)", "init (net/b.c)"];
    let apart = apart.iter().chain(&["reset (app)", "reset (libz.so)"]).map(|name| format!("1 1 {name}"));
    let expected = Vec::from_iter(["5 5 eval".into(), "2 2 min".into()].into_iter().chain(apart));
    assert_eq!(top(&recording(&names, &samples), ""), expected);
}

#[test]
fn choosing_gives_the_same_in_every_command_and_format() {
    let folder = Folder::with(&[("in", &bytes(&machine()))]);
    for (flags, expected) in [
        ("--label process=web --ignore schedule --ignore rend", "main;parse;peek 4\n"),
        ("--label tid=1 --label tid=2 --label tid=4 --label process=web", "main;parse;peek 4\nmain;render 2\n"),
        ("--focus peek --focus sched --no-inline", "main;parse 4\nmain;parse;schedule 1\n"),
        ("--focus [unknown] --ignore libz", "0x9003;parse 2\n"),
        ("--focus peek --hide eek --hide mai", "parse 4\n"),
        ("--focus render --root-label process,tid --drop-label process", "web;2;main;render 2\n"),
    ] {
        assert_eq!(folder.stdout(&format!("convert in -f folded -s samples {flags}")), expected, "{flags}");
        folder.stdout(&format!("merge in -o out {flags}"));
        assert_eq!(folder.stdout("convert out -f folded -s samples"), expected, "{flags}");
        assert_eq!(folder.stdout(&format!("top in {flags}")), folder.stdout("top out"), "{flags}");
    }
}

#[test]
fn otlp_keeps_times_and_a_window_counts_from_the_start() {
    const START: u64 = 1_700_000_000;
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    for (name, millis) in [("early", 500), ("middle", 1000), ("middle", 1999), ("late", 2000)] {
        let (frames, time) = ([Frame::new(name)], START * 1_000_000_000 + millis * 1_000_000);
        builder.add(Sample::from_segments(&[Segment::named(&frames)], &[1]).time(time)).unwrap();
    }
    builder.set_time(UNIX_EPOCH + Duration::from_secs(START), Duration::from_secs(3));
    let mut file = Vec::new();
    builder.take().resolve(&()).write_otlp(&mut file, OtlpRevision::V1_10, &WriteOptions::new()).unwrap();
    let folder = Folder::with(&[("in", &file)]);

    for (output, gzipped) in [("out", false), ("out.gz", true)] {
        folder.stdout(&format!("convert in --format otlp --from 0.75 -o {output}"));
        assert_eq!(folder.file(output).starts_with(b"\x1f\x8b"), gzipped);
        let profile = Profile::read_otlp(&folder.file(output)[..], OtlpRevision::V1_10).unwrap();
        assert_eq!(profile.samples().flat_map(|sample| sample.occurrences()).filter_map(|one| one.time()).count(), 3);
    }
    assert_eq!(folder.stdout("convert in -f folded --from 1 --to 2"), "middle 2\n");
    assert_eq!(folder.stdout("convert in -f folded --to 1"), "early 1\n");
    assert_eq!(folder.run("convert in -f otlp --time now").status, 2);
    assert!(folder.run("top in --from 2.5").stderr.contains("the last is at 2.000s"));
}

#[test]
fn a_window_of_perf_script_counts_from_its_first_sample() {
    for start in [0, 5000] {
        let samples = [(0, "early"), (1, "middle"), (2, "middle"), (3, "late"), (4, "middle")];
        let text =
            samples.map(|(at, name)| format!("app 7 {}.000: 25{at} cpu-clock:\n 10 {name} (/a)\n\n", start + at));
        let folder = Folder::with(&[("in", text.concat().as_bytes())]);
        assert_eq!(folder.stdout("convert in -f folded --from 1 --to 3 --label thread=app"), "middle 503\n");

        // Standard input has no date.
        let file = std::fs::File::open(folder.0.path().join("in")).unwrap();
        assert!(folder.command("convert - -q --to 2.5 -o out").stdin(file).status().unwrap().success());
        let piped = read(folder.file("out"));
        assert_eq!((piped.totals(), piped.duration().as_millis()), (vec![3, 753], 2500));

        let written = folder.0.path().join("in").metadata().unwrap().modified().unwrap();
        let written = written.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
        for (flag, last) in [("--timeline", Some(written)), ("", None)] {
            folder.stdout(&format!("convert in -f otlp -o out {flag}"));
            let profile = read(folder.file("out"));
            assert_eq!(profile.samples().flat_map(|all| all.occurrences()).filter_map(|one| one.time()).max(), last);
        }
    }
}

#[test]
fn otlp_links_are_labels_to_every_option() {
    let (mut builder, frames) = (ProfileBuilder::new([("samples", "count")]).unwrap(), [Frame::new("f")]);
    for (time, (trace, span, count)) in (1..).zip([(1, 0xa2, 1), (1, 0xa3, 2), (0, 0xa4, 4), (0, 0, 8)]) {
        let link = TraceLink::new([trace; 16], [span; 8]);
        builder.add(Sample::from_segments(&[Segment::named(&frames)], &[count]).time(time).link(link)).unwrap();
    }
    let mut file = Vec::new();
    builder.take().resolve(&()).write_otlp(&mut file, OtlpRevision::V1_10, &WriteOptions::new()).unwrap();
    let (folder, trace) = (Folder::with(&[("in", &file)]), "01".repeat(16));

    let by_span = ["8 8 [none]", "4 4 a4a4a4a4a4a4a4a4", "2 2 a3a3a3a3a3a3a3a3", "1 1 a2a2a2a2a2a2a2a2"];
    assert_eq!(rows(&folder.stdout("top in --by label:span_id")), by_span);
    assert_eq!(folder.stdout(&format!("convert in -f folded --label trace_id={trace}")), "f 3\n");
    assert_eq!(folder.stdout("convert in -f folded --root-label trace_id"), format!("{trace};f 3\nf 12\n"));
    let occurrences = |flags: &str| {
        folder.stdout(&format!("convert in -f otlp -o out {flags}"));
        let profile = Profile::read_otlp(&folder.file("out")[..], OtlpRevision::V1_10).unwrap();
        assert!(profile.samples().all(|sample| sample.labels().len() == 0));
        Vec::from_iter(profile.samples().flat_map(|sample| sample.occurrences()).map(|one| (one.time(), one.link())))
    };
    assert_eq!(occurrences("--label span_id=a3a3a3a3a3a3a3a3"), [(Some(2), Some(TraceLink::new([1; 16], [0xa3; 8])))]);
    assert_eq!(occurrences("--drop-label span_id,trace_id"), [1, 2, 3, 4].map(|time| (Some(time), None)));
}

#[test]
fn otlp_can_have_one_sample_type() {
    let folder = Folder::with(&[("in", &bytes(&machine()))]);
    folder.stdout("convert in -f otlp -s samples -o out");
    assert_eq!(read(folder.file("out")).totals(), [15]);
    assert_eq!(folder.run("convert in -f otlp -s absent -o out").status, 2);
}

#[test]
fn names_that_only_stand_in_for_an_address_count_as_unnamed() {
    // With debug info for the rest of the file, the profile calls these `app+0x20` and `app+0x30`; and 0 is `0x0`.
    let names = Names(&[(0x1010, &["main /src/main.c 5 3"])]);
    let profile =
        recording(&names, &[(1, "a", &[0x1020, 0x1010]), (2, "a", &[0x1030, 0x1010]), (4, "a", &[0x1010, 0])]);
    assert_eq!(top(&profile, ""), ["4 7 main", "3 3 [app]", "0 4 [unknown]"]);
    assert_eq!(top(&profile, "--focus [app]"), ["3 3 [app]", "0 3 main"]);
    assert_eq!(top(&profile, "--ignore [unknown]"), ["3 3 [app]", "0 3 main"]);
    assert_eq!(top(&profile, "--hide [unknown] --hide [app]"), ["7 7 main"]);
}

#[test]
fn unnamed_code_of_every_kind_is_chosen_by_the_name_that_top_shows() {
    let samples: [(i64, &str, &[u64]); 4] =
        [(8, "a", &[0x2010]), (4, "a", &[0x3010]), (2, "a", &[KERNEL + 0x10]), (1, "a", &[0x9000])];
    let profile = recording(&Names(&[]), &samples);
    let all = ["8 8 [libz.so]", "4 4 [JIT]", "2 2 [kernel.kallsyms]", "1 1 [unknown]"];
    let top = |flags: &str| top(&profile, &format!("--no-symbolize {flags}"));
    assert_eq!(top(""), all);
    for row in all {
        let (name, others) = (&row[4..], Vec::from_iter(all.into_iter().filter(|other| *other != row)));
        assert_eq!(top(&format!("--focus {name}")), [row]);
        assert_eq!(top(&format!("--ignore {name}")), others);
    }
}

#[test]
fn hiding_functions_leaves_a_process_of_the_same_name() {
    let names = Names(&[(0x1010, &["main"]), (0x1020, &["shop::sell"])]);
    let profile = recording(&names, &[(1, "shop", &[0x1020, 0x1010]), (3, "db", &[0x1010])]);
    let folder = Folder::with(&[("in", &bytes(&profile))]);
    let graph = folder.stdout("convert in -f svg --hide shop");
    assert!(graph.contains("<title>shop (") && !graph.contains("sell"));
    folder.stdout("convert in --hide shop --root-label process -o out");
    assert_eq!(folder.stdout("convert out -f folded -s samples"), "db;main 3\nshop;main 1\n");
}

#[test]
fn samples_add_up_once_their_labels_are_dropped() {
    let names = Names(&[(0x1010, &["main"])]);
    let folder = Folder::with(&[("in", &bytes(&recording(&names, &[(1, "a", &[0x1010]), (2, "a", &[0x1010])])))]);
    folder.stdout("convert in -o out --drop-label tid");
    let profile = read(folder.file("out"));
    assert_eq!(Vec::from_iter(profile.samples().map(|sample| (sample.values()[0], sample.labels().len()))), [(3, 1)]);
}

#[test]
fn a_text_is_found_in_the_short_name_too() {
    let profile = named(&[(&["Set<int>::add(int)", "main"], 3), (&["other", "main"], 1)]);
    let folder = Folder::with(&[("in", &bytes(&profile))]);
    assert_eq!(folder.stdout("convert in -f folded --focus Set::add"), "main;Set<int>::add(int) 3\n");
    assert_eq!(folder.stdout("convert in -f folded --hide Set::add"), "main 3\nmain;other 1\n");
}

#[test]
fn a_choice_that_finds_nothing_says_so() {
    let folder = Folder::with(&[("in", &bytes(&machine()))]);
    for (flags, message) in [
        ("--label proces=web", "no sample has the label proces; there are process, tid"),
        ("--label process=www", "`top --by label:process` lists the values"),
        ("--root-label user", "no sample has the label user"),
        ("--by label:user", "no sample has the label user"),
        ("--focus absent", "leave no sample"),
    ] {
        let outcome = folder.run(&format!("top in {flags}"));
        assert!(outcome.status == 0 && outcome.stderr.contains(message), "{flags}: {outcome:?}");
    }
}

#[test]
fn two_builds_compare_by_name() {
    let old = Names(&[(0x1010, &["main /1/main.c 5 3"]), (0x1020, &["work /1/w.c 9 8"]), (0x1030, &["gone"])]);
    let new = Names(&[(0x1050, &["main /2/main.c 6 4"]), (0x1060, &["work /2/w.c 9 7", "main /2/main.c 6 4"])]);
    let old =
        recording(&old, &[(6, "v1", &[0x1020, 0x1010]), (2, "v1", &[0x1030, 0x1010]), (2, "v1", &[0x2010, 0x9001])]);
    let new = recording(&new, &[(16, "v2", &[0x1060]), (4, "v2", &[0x2050, 0x9002])]);
    let folder = Folder::with(&[("old", &bytes(&old)), ("new", &bytes(&new))]);
    let expected = "\
cpu/nanoseconds: 100.00ms before, 200.00ms after, change +100.00ms; 3 of 3 functions, by flat
 before     after     change   change%  function
60.00ms  160.00ms  +100.00ms  +166.67%  work
20.00ms   40.00ms   +20.00ms  +100.00%  [libz.so]
20.00ms         0   -20.00ms  -100.00%  gone
";
    assert_eq!(folder.stdout("top new --base old"), expected);
    let table = |arguments: &str| rows(&folder.stdout(&format!("top {arguments} -s samples")));
    assert_eq!(table("new --base old --cum -n 2"), ["6 16 +10 work", "8 16 +8 main"]);
    assert_eq!(table("new --base old --by line -n 1"), ["6 16 +10 work w.c:9"]);
    assert_eq!(table("new --base old --normalize"), ["6 8 +2 work", "2 0 -2 gone", "2 2 0 [libz.so]"]);
    assert_eq!(table("new --base old --normalize --focus work"), ["6 8 +2 work"]);

    folder.stdout("diff old new --normalize -o change");
    assert_eq!(read(folder.file("change")).totals(), [0, 0]);
    assert_eq!(table("change"), ["-2 -2 gone", "2 2 work (partly inlined)", "0 0 main"]);
    assert!(folder.stdout("top change").contains("0 in total (20.00ms more, 20.00ms less)"));
}

#[test]
fn heap_dumps_compare_on_the_columns_that_they_share() {
    let first = "heap profile: 1: 100 [1: 100] @ heapprofile\n1: 100 [1: 100] @ 0x11\n";
    let second = "heap profile: 3: 300 [4: 400] @ heapprofile\n3: 300 [4: 400] @ 0x11\n";
    let folder = Folder::with(&[("first", first.as_bytes()), ("second", second.as_bytes())]);
    for (command, sum) in
        [("diff first second", 200), ("merge second first", 400), ("diff first second --normalize", 0)]
    {
        let outcome = folder.run(&format!("{command} -o out"));
        assert!(outcome.status == 0 && outcome.stderr.contains("alloc_ columns"), "{command}: {outcome:?}");
        assert_eq!(read(folder.file("out")).totals(), [sum / 100, sum], "{command}");
    }
    assert_eq!(rows(&folder.stdout("top first --base second")), ["300B 100B -200B [unknown]"]);
}

#[test]
fn a_colon_leaves_a_sample_type_and_its_old_spelling_still_finds_it() {
    let profile = |name| {
        let mut builder = ProfileBuilder::new([(name, "count"), ("other", "count")]).unwrap();
        builder.add(Sample::from_segments(&[Segment::named(&[Frame::new("f")])], &[3, 1])).unwrap();
        bytes(&builder.take().resolve(&()))
    };
    let folder = Folder::with(&[("old", &profile("cycles:P")), ("new", &profile("cycles_P"))]);
    folder.stdout("merge old new -o out");
    let sum = read(folder.file("out"));
    assert_eq!((sum.sample_types().next().unwrap().0, listing(&sum)), ("cycles_P", vec!["f: [6, 2]".into()]));
    assert_eq!(folder.stdout("convert out -f folded -s cycles:P"), "f 6\n");
}

#[test]
fn drop_frames_and_keep_frames_hold_in_every_view() {
    let mut profile =
        named(&[(&["lock", "tc_new(int)", "work"], 3), (&["tc_keep", "work"], 2), (&["x", "tc_root"], 1)]);
    profile.set_drop_frames("(tc|je)_[a-z]+", ".*keep").unwrap();
    let folder = Folder::with(&[("in", &bytes(&profile))]);
    assert_eq!(folder.stdout("convert in -f folded"), "tc_root;x 1\nwork 3\nwork;tc_keep 2\n");
    for view in ["top in", "top in --by line", "convert in -f svg"] {
        assert!(!folder.stdout(view).contains("tc_new") && folder.stdout(view).contains("tc_keep"), "{view}");
    }
}
