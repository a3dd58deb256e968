//! What other machines and other versions of perf write, made by hand.

use crate::pipe::Field::{Pair, Text, Word};
use crate::pipe::{Attr, CPU_CLOCK, DEFERRED, IN_KERNEL, IN_USER, KERNEL, Pipe, USER, USUAL_FIELDS};
use crate::{SECOND, count_by, frames, label, rows};
use pprof_deck::import::ImportOptions;
use pprof_deck::{Counter, Profile};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

const PERIOD: u64 = 1 << 8;
const SWITCH_OUT: u16 = 1 << 13;
const PREEMPTED: u16 = 1 << 14;

fn hardware(name: &'static str, config: u64) -> Attr {
    Attr { name, class: 0, config, ..CPU_CLOCK }
}

fn types(profile: &Profile) -> Vec<String> {
    profile.sample_types().map(|(name, unit)| format!("{name} {unit}")).collect()
}

fn stacks(profile: &Profile) -> Vec<String> {
    count_by(profile, frames).into_keys().collect()
}

/// The sums of the last sample type that are not 0, by stack.
fn last_values(profile: &Profile) -> BTreeMap<String, i64> {
    let mut sums = BTreeMap::new();
    profile.samples().for_each(|sample| *sums.entry(frames(&sample)).or_default() += sample.values().last().unwrap());
    sums.retain(|_, sum| *sum != 0);
    sums
}

fn has_note(profile: &Profile, text: &str) -> bool {
    profile.diagnostics().notes().any(|note| note.contains(text))
}

#[test]
fn one_event_on_several_kinds_of_core_adds_up_in_the_default_sample_type() {
    for (slow, fast, sum) in [
        ("cpu_atom/cycles:P/", "cpu_core/cycles:P/", "cycles_P"),
        ("cpu_atom/cycles/P", "cpu_core/cycles/P", "cycles_P"),
        ("armv8_cortex_a53/cycles/", "armv8_cortex_a72/cycles/", "cycles"),
        ("cycles:u", "cycles:u", "cycles_u-0"),
    ] {
        let dummy = Attr { name: "dummy:u", config: 9, ..CPU_CLOCK };
        let mut pipe = Pipe::new(&[hardware(slow, 10 << 32), hardware(fast, 4 << 32), dummy]);
        for event in [1, 2, 2] {
            pipe.event = event;
            pipe.sample(1, USER, 0x10, &[]);
        }
        pipe.timed(2, 2, 0, [Word(1), Word(4)]);
        let profile = pipe.profile();
        assert_eq!((profile.totals(), profile.default_sample_index()), (vec![7, 1000, 2000, 7000], 3), "{slow}");
        assert_eq!(profile.period(), Some(((sum, "count"), 1000)));
        assert!(!types(&profile).concat().contains(':'));
        assert!(profile.samples().any(|sample| label(&sample, "event") == fast));
    }
}

#[test]
fn an_event_without_samples_is_never_the_default() {
    let events = [hardware("cycles/period=9/", 0), hardware("cpu/cycles/", 0), hardware("instructions/period=9/", 1)];
    let mut pipe = Pipe::new(&events);
    pipe.event = 3;
    pipe.sample(1, USER, 0x10, &[]);
    let profile = pipe.profile();
    assert_eq!((profile.totals(), profile.default_sample_index()), (vec![1, 0, 0, 1000], 3));
}

#[test]
fn the_leaf_of_a_precise_sample_is_its_own_address() {
    for big in [false, true] {
        let mut pipe = Pipe::in_order(big, &[Attr { flags: &[16], ..hardware("cycles:pp", 0) }]);
        pipe.sample(1, USER, 0x10, &[IN_USER, 0x18, 0x21]);
        pipe.sample(2, USER, 0x30, &[IN_KERNEL, 0x900, IN_USER, 0x38, 0x21]);
        pipe.sample(3, KERNEL, 0x910, &[IN_KERNEL, 0x918, 0x921, IN_USER, 0x40]);
        pipe.sample(4, KERNEL, 0x930, &[IN_USER, 0x50]);
        assert_eq!(stacks(&pipe.profile()), ["10 20", "30 20", "910 920 40", "930 50"]);
    }
}

#[test]
fn clocks_and_events_that_we_do_not_know_are_read() {
    let odd_clock = Attr { flags: &[25], clock: 77, ..hardware("future", 99) };
    let mut pipe = Pipe::new(&[odd_clock, Attr { name: "other", config: 99, ..odd_clock }]);
    for event in [1, 2, 8] {
        pipe.event = event;
        pipe.sample(1, USER, 0x10, &[]);
    }
    let profile = pipe.profile();
    assert_eq!((profile.totals(), profile.diagnostics().count(Counter::Lost)), (vec![3, 1000, 1000], 1));
    assert!(has_note(&profile, "whose id no event has"));
}

#[test]
fn off_cpu_sums_keep_their_process_and_their_unit_and_stay_out_of_the_span() {
    for in_raw_field in [false, true] {
        let fields = if in_raw_field { 0x7 | PERIOD | 1 << 10 } else { USUAL_FIELDS | PERIOD };
        let mut pipe = Pipe::new(&[CPU_CLOCK, Attr { name: "offcpu-time", config: 10, fields, ..CPU_CLOCK }]);
        pipe.exec(SECOND, "app");
        pipe.mmap(SECOND, USER, 0x1000..0x2000, 0, "/app");
        pipe.exit(2 * SECOND);
        pipe.timed(60 * SECOND, 3, 0, [Pair(9, 9), Text("later")]);
        pipe.event = 2;
        if in_raw_field {
            // After the field's size, its words are not aligned.
            let halves = [52, 5, 5, 700, 0, 3, 0, IN_USER as u32, u32::MAX, 0x1010, 0, 0x1021, 0, 0, 0, 0];
            pipe.tid = 99;
            let raw = halves.chunks(2).map(|pair| Pair(pair[0], pair[1]));
            pipe.sample_with(u64::MAX << 32, KERNEL, 0x900, [Word(1)].into_iter().chain(raw));
        } else {
            pipe.sample_with(u64::MAX << 32, USER, 0x1010, [700, 3, IN_USER, 0x1010, 0x1021].map(Word));
        }
        let profile = pipe.profile();
        assert_eq!(rows(&profile), ["app 5/5: /app+10 /app+20 x1"]);
        assert_eq!((&*types(&profile)[2], profile.totals()[2]), ("offcpu-time nanoseconds", 700));
        assert_eq!((profile.duration().as_secs(), profile.default_sample_index()), (59, 2));
    }
}

#[test]
fn a_thread_is_off_cpu_from_when_it_blocks_but_not_when_it_is_preempted_or_gone() {
    for kind in [14, 15] {
        let mut pipe = Pipe::new(&[Attr { name: "cs", config: 3, flags: &[26], ..CPU_CLOCK }]);
        let switch = |pipe: &mut Pipe, time, flags| pipe.timed(time, kind, flags, (kind == 15).then_some(Pair(8, 8)));
        pipe.exec(1, "app");
        for (ip, out, flags, back) in [(0x10, 100, 0, 150), (0x20, 200, PREEMPTED, 290), (0x10, 300, 0, 307)] {
            pipe.sample(out, USER, ip, &[]);
            switch(&mut pipe, out, SWITCH_OUT | flags);
            switch(&mut pipe, back, 0);
        }
        // Without a sample; and then with one, to the end of the recording.
        switch(&mut pipe, 400, SWITCH_OUT);
        switch(&mut pipe, 403, 0);
        pipe.sample(500, USER, 0x30, &[]);
        switch(&mut pipe, 500, SWITCH_OUT);
        for tid in [6, 0] {
            pipe.tid = tid;
            pipe.exit(600);
            switch(&mut pipe, 601, SWITCH_OUT);
        }
        switch(&mut pipe, 1000, 0);
        let profile = pipe.profile();
        assert_eq!(types(&profile), ["samples count", "cs count", "off_cpu nanoseconds"]);
        assert_eq!(last_values(&profile), [("10".into(), 57), ("30".into(), 500), ("[no stack]".into(), 3)].into());
        assert_eq!((profile.totals()[0], profile.duration().as_nanos()), (4, 999));
        assert!(has_note(&profile, "blocked without a sample of its stack: 1;"));
    }
}

#[test]
fn a_deferred_user_chain_completes_the_samples_of_its_thread_and_cookie() {
    let mut pipe = Pipe::new(&[Attr { name: "cs", config: 3, flags: &[26], ..CPU_CLOCK }]);
    pipe.exec(1, "app");
    for (tid, ip, cookie) in [(5, 0x900, 1), (6, 0x910, 2), (5, 0x920, 2), (5, 0x930, 2)] {
        pipe.tid = tid;
        pipe.sample(10, KERNEL, ip, &[IN_KERNEL, ip, DEFERRED, cookie]);
    }
    pipe.timed(11, 14, SWITCH_OUT, []);
    pipe.timed(20, 14, 0, []);
    pipe.timed(21, 22, USER, [2, 2, 0x10, 0x21].map(Word));
    let profile = pipe.profile();
    assert_eq!(stacks(&profile), ["900 [truncated]", "910 [truncated]", "920 10 20", "930 10 20"]);
    assert_eq!(last_values(&profile), [("930 10 20".into(), 9)].into());
    assert!(has_note(&profile, "never came: 2") && profile.diagnostics().count(Counter::LateEvent) == 0);
}

#[test]
fn code_on_anonymous_huge_pages_is_its_files_but_a_jit_in_a_gone_librarys_place_is_not() {
    const M: u64 = 1 << 20;
    const DATA: u16 = USER | 1 << 13;
    let (whole, copy, small) = (M..7 * M, 2 * M..4 * M, 3 * M..3 * M + 0x1000);
    let cases = [
        ("/app+200000", vec![(USER, whole.clone(), 0, "/app"), (USER, small.clone(), 0, "//anon")]),
        (
            "/app+200000",
            vec![
                (USER, whole.clone(), 0, "/app"),
                (DATA, copy.clone(), 0, "//anon"),
                (USER, copy.clone(), 0, "//anon"),
            ],
        ),
        ("/a.so+200000", vec![(USER, whole.clone(), 0, "/a.so"), (USER, copy.clone(), 0, "/anon_hugepage (deleted)")]),
        (
            "/a.so+200000",
            vec![
                (USER, M..3 * M, 0, "/a.so"),
                (USER, small.clone(), 0, "//anon"),
                (USER, small.end..7 * M, small.end - M, "/a.so"),
            ],
        ),
        ("/app+200000", vec![(USER, copy.clone(), 0, "//anon"), (USER, 4 * M..7 * M, 3 * M, "/app")]),
        ("/app+200000", vec![(USER, M..2 * M, 0, "/app"), (USER, copy.clone(), 0, "//anon")]),
        ("/tmp/perf-5.map+300000", vec![(USER, whole, 0, "/a.so"), (USER, small, 0, "//anon")]),
        (
            "/tmp/perf-5.map+300000",
            vec![(USER, M..2 * M, 0, "/a.so"), (USER, copy, 0, "//anon"), (USER, 4 * M..7 * M, 0, "/a.so")],
        ),
    ];
    for (expected, records) in cases {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        records.iter().for_each(|(misc, range, offset, path)| pipe.mmap(1, *misc, range.clone(), *offset, path));
        pipe.sample(2, USER, 3 * M, &[]);
        assert_eq!(stacks(&pipe.profile()), [expected], "{records:x?}");
    }
}

#[test]
fn a_file_of_perf_inject_is_code_whatever_its_mode() {
    for (protection, expected) in [(0o100_600, "/jitted-5-1.so+40"), (0o100_644, "/jitted-5-1.so+40"), (3, "1000")] {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        let fields = [0x1000, 0x100, 0x40, 0, 0, 0].map(Word);
        pipe.timed(
            1,
            10,
            USER,
            [Pair(5, 5)].into_iter().chain(fields).chain([Pair(protection, 1), Text("/jitted-5-1.so")]),
        );
        pipe.sample(2, USER, 0x1000, &[]);
        assert_eq!(stacks(&pipe.profile()), [expected]);
    }
}

#[test]
fn the_summary_says_when_most_chains_run_into_junk() {
    let chains: [(&[u64], bool); 3] = [(&[0x7777, 0x1021], true), (&[], true), (&[0x1021, 0x1031, 0x7777], false)];
    for (callers, expected) in chains {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        pipe.mmap(1, USER, 0x1000..0x2000, 0, "/app");
        (0..1000).for_each(|_| pipe.sample(2, USER, 0x1010, &[&[IN_USER, 0x1010], callers].concat()));
        (0..900).for_each(|_| pipe.sample(2, USER, 0x1010, &[IN_USER, 0x1010, 0x1021]));
        assert_eq!(has_note(&pipe.profile(), "frame pointers are missing"), expected, "{callers:x?}");
    }
}

#[test]
fn times_are_dated_by_the_recordings_clock_or_else_by_its_end() {
    let wall = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    for (has_clock, end, start) in [(true, Some(900), 503), (false, Some(900), 895), (false, None, 13)] {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        if has_clock {
            pipe.record(80, 0, &[Word(29), Pair(1, 1), Word(500 * SECOND), Word(10 * SECOND)]);
        }
        [13, 15].into_iter().for_each(|seconds| pipe.sample(seconds * SECOND, USER, 0x10, &[]));
        pipe.exit(18 * SECOND);
        let options = end.map(wall).into_iter().fold(ImportOptions::new(), ImportOptions::with_time);
        let sums = pipe.profile_with(&options);
        assert_eq!((sums.start_time(), sums.duration().as_secs()), (end.map(|_| wall(start)), 2));

        let timed = pipe.profile_with(&options.with_timeline(true));
        let times = Vec::from_iter(timed.samples().flat_map(|sample| sample.occurrences()).map(|each| each.time()));
        assert_eq!(
            (timed.start_time(), times),
            (Some(wall(start)), vec![Some(start * SECOND), Some((start + 2) * SECOND)])
        );
        assert_eq!(has_note(&timed, "the time of day is unknown"), end.is_none());
    }
}

#[test]
fn the_vdso_is_one_mapping_for_all_processes_of_one_width() {
    let mut pipe = Pipe::new(&[CPU_CLOCK]);
    pipe.feature(6, "x86_64");
    for (time, start) in [(1, 0x7f00_0000_0000), (2, 0x7e00_0000_0000), (3, 0xf700_0000)] {
        pipe.exec(time, "app");
        pipe.mmap(time, USER, start..start + 0x2000, start, "[vdso]");
        pipe.sample(time, USER, start + 0x10, &[]);
    }
    let profile = pipe.profile();
    assert_eq!(count_by(&profile, frames), [("[vdso]+10".into(), 2), ("[vdso32]+10".into(), 1)].into());
    assert_eq!(profile.mappings().len(), 2);
}

#[test]
fn a_round_too_large_to_hold_is_read_again_from_its_file_in_order() {
    let mut pipe = Pipe::new(&[CPU_CLOCK]);
    // Two processors' buffers, of 6 MB each. The rest of a record is skipped.
    for time in (2..=600).step_by(2).chain((1..600).step_by(2)) {
        let padded = [time, 1, time].into_iter().map(Word);
        let padding = "x".repeat(20_000);
        pipe.record(
            9,
            USER,
            &Vec::from_iter([Word(time), Pair(5, 5)].into_iter().chain(padded).chain([Text(&padding)])),
        );
    }
    (0..2).for_each(|_| pipe.record(68, 0, &[]));
    (601..=700).for_each(|time| pipe.sample(time, USER, time, &[0; 200].map(|_: u64| IN_KERNEL)));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &pipe.bytes).unwrap();
    let profile = pprof_deck::import::open(&file, &ImportOptions::new()).unwrap().resolve(&());
    assert_eq!((rows(&profile).len(), profile.diagnostics().count(Counter::LateEvent)), (700, 0));
    assert_eq!(rows(&profile), rows(&pipe.profile()));
}

/// A user chain of this many addresses.
fn chain_of(addresses: u64) -> Vec<u64> {
    [IN_USER].into_iter().chain((1..=addresses).map(|at| 0x10 * at)).collect()
}

/// The number of addresses in each stack that has the root `[truncated]`.
fn cut_depths(profile: &Profile) -> Vec<usize> {
    let cut = stacks(profile).into_iter().filter(|stack| stack.ends_with("[truncated]"));
    cut.map(|stack| stack.split(' ').count() - 1).collect()
}

#[test]
fn a_chain_is_cut_if_it_has_the_stated_limit_or_is_the_longest_and_has_a_likely_one() {
    for (max_stack, depths, cut) in [
        (0, &[126, 127, 3][..], &[127][..]),
        (0, &[127, 303], &[]),
        (0, &[303, 127], &[]),
        (0, &[127, 512, 1024, 512], &[1024]),
        (0, &[64, 100], &[]),
        (20, &[19, 20], &[20]),
        (1024, &[127], &[]),
    ] {
        for big in [false, true] {
            let mut pipe = Pipe::in_order(big, &[Attr { max_stack, ..CPU_CLOCK }]);
            depths.iter().for_each(|&depth| pipe.sample(1, USER, 0x10, &chain_of(depth)));
            let profile = pipe.profile();
            assert_eq!((cut_depths(&profile), profile.totals()[0]), (cut.to_vec(), depths.len() as i64), "{depths:?}");
            assert_eq!(profile.diagnostics().count(Counter::Truncated), cut.len() as u64);
            assert_eq!(has_note(&profile, "for deeper ones"), !cut.is_empty());
        }
    }
}

#[test]
fn the_limit_counts_kernel_frames_but_no_markers_and_holds_for_deferred_chains_and_any_number_of_samples() {
    let mut pipe = Pipe::new(&[CPU_CLOCK]);
    pipe.exec(1, "app");
    (0..7000).for_each(|_| pipe.sample(1, KERNEL, 0x900, &[&[IN_KERNEL, 0x900, 0x911], &chain_of(125)[..]].concat()));
    pipe.sample(2, KERNEL, 0x900, &[IN_KERNEL, 0x900, DEFERRED, 1]);
    pipe.timed(3, 22, USER, [&[1, 127], &chain_of(127)[1..]].concat().into_iter().map(Word));
    let profile = pipe.profile();
    assert_eq!((cut_depths(&profile), profile.diagnostics().count(Counter::Truncated)), (vec![128, 127], 7001));
}

#[test]
fn a_workers_wait_is_its_own_whichever_id_comes_first_and_is_cut_at_32_frames() {
    for (ids, depth) in [([5, 8], 31), ([8, 5], 31), ([8, 5], 32)] {
        let mut pipe = Pipe::new(&[Attr { name: "offcpu-time", config: 10, fields: 0x7 | 1 << 10, ..CPU_CLOCK }]);
        pipe.exec(1, "app");
        pipe.timed(2, 7, 0, [Pair(5, 5), Pair(8, 5), Word(2)]);
        // After the raw field's size, its words are not aligned.
        let words = [700, depth + 1].into_iter().chain(chain_of(depth));
        let halves = words.flat_map(|word| [word as u32, (word >> 32) as u32]);
        let halves = Vec::from_iter([0, ids[0], ids[1]].into_iter().chain(halves).chain([0]));
        pipe.sample_with(3, KERNEL, 0x900, halves.chunks(2).map(|pair| Pair(pair[0], pair[1])));
        let profile = pipe.profile();
        assert!(rows(&profile)[0].starts_with("app 5/8: 10 ") && profile.totals() == [1, 700], "{:?}", rows(&profile));
        assert_eq!(
            (cut_depths(&profile).len(), has_note(&profile, "--off-cpu keeps")),
            ((depth == 32).into(), depth == 32)
        );
    }
}

#[test]
fn the_empty_feature_that_ends_a_pipes_header_is_none_whatever_its_number() {
    for number in 1..40 {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        pipe.record(80, 0, &[Word(number)]);
        pipe.sample(1, USER, 0x10, &[]);
        assert_eq!(pipe.profile().totals()[0], 1);
    }
}

#[test]
fn compressed_data_that_ends_inside_a_block_or_a_record_gives_all_before_that_and_a_note() {
    let mut inner = Pipe::new(&[]);
    (1..=2).for_each(|time| inner.sample(time, USER, 0x10, &[]));
    let (first, second) = inner.bytes[16..].split_at(40);
    // A block that is stored as it is starts with its length, times 8.
    let block = |len: usize, bytes: &[u8]| [&(8 * len).to_le_bytes()[..3], bytes].concat();
    for (last, samples) in [(block(40, second), 2), (block(40, &second[..30]), 1), (block(30, &second[..30]), 1)] {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        for data in [[&b"\x28\xb5\x2f\xfd\0\x48"[..], &block(40, first)].concat(), last] {
            pipe.bytes.extend([81, 0, 0, 0, 0, 0, 8 + data.len() as u8, 0].into_iter().chain(data));
        }
        let profile = pipe.profile();
        assert_eq!((profile.totals()[0], has_note(&profile, "ends inside a block")), (samples, samples == 1));
    }
}

#[test]
fn a_path_that_had_two_builds_gets_the_id_of_neither() {
    for (ids, expected) in [([1, 1], true), ([1, 2], false)] {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        for id in ids {
            pipe.record(67, USER, &[Pair(5, id), Word(0), Word(0), Text("\0\0\0\0/app")]);
        }
        pipe.mmap(1, USER, 0x1000..0x2000, 0, "/app");
        pipe.sample(2, USER, 0x1000, &[]);
        assert_eq!(pipe.profile().mappings().next().unwrap().build_id().is_some(), expected);
    }
}

#[test]
fn what_cpu_means_does_not_depend_on_the_order_of_the_clocks() {
    for (names, samples_in_cpu) in [(["cpu-clock:u", "cpu-clock:k"], 3), (["cpu-clock:k", "task-clock"], 2)] {
        for order in [[0, 1], [1, 0]] {
            let mut pipe = Pipe::new(&order.map(|at| Attr { name: names[at], ..CPU_CLOCK }));
            for name in [0, 1, 1] {
                pipe.event = 1 + order[name] as u64;
                pipe.sample(1, USER, 0x10, &[]);
            }
            let profile = pipe.profile();
            assert_eq!(profile.totals()[profile.sample_index("cpu").unwrap()], 1000 * samples_in_cpu);
        }
    }
}
