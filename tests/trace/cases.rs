//! Small histories whose profiles are worked out by hand.

use crate::support::{go_pprof, reread, stacks};
use crate::{play, recorder};
use pprof_deck::trace::{Event, Recorder, RecorderOptions, Snapshot};
use pprof_deck::{AddressSpace, Counter, ErrorKind, Frame, FrameSink, LabelValue, Mapping, Profile, Symbolizer};
use std::time::{Duration, SystemTime};

fn profile(snapshot: &Snapshot) -> Profile {
    snapshot.profile().resolve(&())
}

/// `LEAF ROOT=calls/nanoseconds`, for each stack.
fn text(profile: &Profile) -> String {
    let rows = stacks(profile).into_iter().map(|(stack, sum)| format!("{stack}={}/{}", sum[0], sum[1]));
    rows.collect::<Vec<_>>().join(", ")
}

fn small() -> RecorderOptions {
    RecorderOptions::new().with_buffer_bytes(2048)
}

#[test]
fn ends_are_matched_mended_and_counted() {
    for (script, expected, missing, stray) in [
        ("+A +B -B -A", "A=1/20, B A=1/10", 0, 0),
        ("+A +B", "A=1/10, B A=1/10", 0, 0),
        ("+A +B >B +C -C -A", "A=1/30, B A=1/10, C A=1/10", 0, 0),
        ("+A +B >B -A", "A=1/20, B A=1/10", 0, 0),
        ("+A +B +C !C !B +D", "A=1/20, B A=1/20, C B A=1/10, D A=1/10", 0, 0),
        ("+A +B -A +C", "A=1/10, B A=1/10, C=1/10", 1, 0),
        ("-B +A -B", "A=1/20", 0, 2),
        ("+A +B !B !B", "A=1/30, B A=1/10", 0, 1),
        ("+A +A -A +B", "A=1/20, A A=1/10, B A=1/10", 0, 0),
        ("+A1 +A2 -A1 +B", "A=1/10, A A=1/10, B=1/10", 1, 0),
        ("+A1 +A2 !A2 !A2", "A=1/30, A A=1/10", 0, 1),
        ("+A1 -A +B -B2", "A=1/10, B=1/10", 0, 0),
    ] {
        let recorder = recorder(small());
        let mut thread = recorder.thread(1, "");
        let profile = profile(&recorder.snapshot_at(play(&mut thread, 100, script)));
        let counts = [Counter::MissingLeave, Counter::StrayLeave].map(|counter| profile.diagnostics().count(counter));
        assert_eq!((&*text(&profile), counts), (expected, [missing, stray]), "{script}");
    }
}

#[test]
fn profile_states_its_columns_threads_and_span() {
    let (recorder, start) = (recorder(small()), 1_700_000_000_000_000_001);
    let mut thread = recorder.thread(7, "first name");
    let end = play(&mut thread, start, "+A +B >B");
    recorder.name_thread(7, b"caf\xe9");
    let profile = reread(&profile(&recorder.snapshot_at(end + 3)));
    assert!(profile.sample_types().eq([("calls", "count"), ("wall", "nanoseconds")]));
    assert_eq!(text(&profile), "A=1/23, B A=1/10");
    let labels = [("thread", LabelValue::Text("caf\u{fffd}E9")), ("tid", LabelValue::Number(7, "count"))];
    assert!(profile.samples().all(|sample| sample.labels().eq(labels)));
    assert_eq!(profile.start_time(), Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(start)));
    assert_eq!(profile.duration().as_nanos(), 33);
    let account = "calls: 0 open before + 2 entered = 0 left + 1 tail calls + 0 unwound + 0 mended + 1 still open";
    assert_eq!(profile.comments().nth(1), Some(account));
}

#[test]
fn windows_cut_time_and_count_a_call_where_it_begins() {
    let recorder = recorder(small());
    let mut thread = recorder.thread(1, "");
    play(&mut thread, 100, "+A +B -B +C");
    let snapshot = recorder.snapshot_at(130);
    for (window, span, expected) in [
        (0..u64::MAX, 100..130, "A=1/20, B A=1/10, C A=1/0"),
        (0..110, 100..110, "A=1/10"),
        (110..115, 110..115, "B A=1/5"),
        (115..130, 115..130, "A=0/10, B A=0/5"),
        (130..131, 130..130, "C A=1/0"),
        (131..200, 130..130, ""),
        (0..50, 100..100, ""),
    ] {
        let part = snapshot.clone().with_window(window);
        assert_eq!((part.span(), &*text(&profile(&part))), (span, expected));
    }
    assert_eq!(text(&profile(&snapshot.with_last(Duration::from_nanos(4)))), "A=0/4, C A=1/0");
    assert_eq!(text(&profile(&recorder.snapshot_at(112))), "A=1/10, B A=1/2");
}

#[test]
fn outer_frames_outlive_their_enters_at_any_depth() {
    for (depth, returns) in [(1, false), (1, true), (64, false), (65, true), (20_000, false), (300, true)] {
        let recorder = recorder(RecorderOptions::new().with_buffer_bytes(8 << 10));
        let mut thread = recorder.thread(1, "");
        let outer: Vec<_> = ('C'..='Z').cycle().take(depth).collect();
        let mut script: String = outer.iter().map(|letter| format!("+{letter} ")).collect();
        script += &"+A -A ".repeat(6000);
        script.extend(outer.iter().rev().filter(|_| returns).map(|letter| format!("-{letter} ")));
        let snapshot = recorder.snapshot_at(play(&mut thread, 0, &script));
        let profile = profile(&snapshot);

        let expected: String = outer.iter().chain(&['A']).collect();
        for sample in profile.samples() {
            let stack: String = sample.frames().rev().map(|frame| frame.name()).collect();
            assert!(expected.starts_with(&stack) && (sample.values()[0] > 0) == (stack == expected));
        }
        let (overwritten, span) = (profile.diagnostics().count(Counter::OverwrittenCall), snapshot.span());
        assert!(overwritten > depth as u64);
        let idle = if returns { 10 } else { 0 };
        assert_eq!(
            profile.totals(),
            [6000 + depth as u64 - overwritten, span.end - span.start - idle].map(|n| n as i64)
        );
    }
}

#[test]
fn quiet_thread_keeps_its_slow_call_while_a_busy_one_laps_the_buffer() {
    let recorder = recorder(small());
    let (mut quiet, mut busy) = (recorder.thread(1, ""), recorder.thread(2, ""));
    play(&mut quiet, 5, "+Q");
    let snapshot = recorder.snapshot_at(play(&mut busy, 10, &"+A -A ".repeat(5000)));
    assert_eq!((snapshot.span(), &stacks(&profile(&snapshot))["Q"][..]), (5..100_010, &[1, 100_005][..]));
    assert!(snapshot.complete_since() > 80_000);
}

#[test]
fn ended_threads_give_their_room_back_and_keep_their_names() {
    let recorder = recorder(small().with_max_threads(1).with_max_open_calls(128));
    for id in 0..200 {
        play(
            &mut recorder.thread(id, format!("{id}{}", "€".repeat(100))),
            id * 10_000,
            &"+A ".repeat(150 * (id % 2) as usize),
        );
        play(&mut recorder.thread(id, ""), id * 10_000 + 5000, "+B -B");
    }
    let profile = profile(&recorder.snapshot_at(u64::MAX));
    let diagnostics = profile.diagnostics();
    assert_eq!([Counter::UnrecordedCall, Counter::TooDeepCall].map(|counter| diagnostics.count(counter)), [0, 0]);
    assert_eq!(profile.totals()[0] as u64 + diagnostics.count(Counter::OverwrittenCall), 200 + 150 * 100);
    for name in ["199".to_owned(), format!("199{}", "€".repeat(84))] {
        assert!(profile.samples().any(|sample| sample.label("thread") == Some(LabelValue::Text(&name))), "{name}");
    }
}

#[test]
fn thread_too_many_is_counted() {
    let recorder = recorder(small().with_max_threads(1));
    let (mut first, mut second) = (recorder.thread(1, ""), recorder.thread(2, ""));
    play(&mut first, 0, "+A");
    let profile = profile(&recorder.snapshot_at(play(&mut second, 0, "+B +B -B")));
    assert_eq!(
        (&*text(&profile), profile.diagnostics().count(Counter::UnrecordedCall)),
        ("A=1/30, [too many threads]=2/0", 2)
    );
    let stored: Vec<_> = profile.comments().skip(2).collect();
    assert_eq!(stored, ["threads that found no room: 1; raise max_threads", "unrecorded calls: 2"]);
}

#[test]
fn calls_of_a_thread_too_many_fall_into_their_windows_and_age_with_the_buffer() {
    let recorder = recorder(small().with_max_threads(1));
    let (mut first, mut second) = (recorder.thread(1, ""), recorder.thread(2, ""));
    let end = play(&mut second, 0, &"+B -B ".repeat(2500));
    let snapshot = recorder.snapshot_at(end);
    for (window, calls) in [(0..u64::MAX, 2500), (0..20 * 1024, 1024), (20 * 1024..u64::MAX, 2500 - 1024)] {
        assert_eq!(text(&profile(&snapshot.clone().with_window(window))), format!("[too many threads]={calls}/0"));
    }
    let later = recorder.snapshot_at(play(&mut first, end, &"+A -A ".repeat(5000)));
    assert!(later.span().start > end && stacks(&profile(&later)).keys().eq(["A"]));
    assert_eq!(profile(&later).diagnostics().count(Counter::UnrecordedCall), 2500);
}

/// If each searched the whole stack, this would take many minutes.
#[test]
fn strays_do_not_cost_the_depth_of_the_stack() {
    const DEPTH: u64 = 400_000;
    const STRAYS: u64 = 20_000;
    // The function and the token of the nth call, and of the nth stray.
    type Nth = fn(u64) -> (u64, u64);
    let cases: [(Nth, Nth); 3] = [
        (|n| (n % 2 * 1_000_000, 0), |n| (n + 1, 0)),
        (|n| (n, 0), |_| (DEPTH, 0)),
        (|n| (7, 2 * DEPTH - n), |n| (7, n + 1)),
    ];
    for (call, stray) in cases {
        let mut thread = recorder(small()).thread(1, "");
        let mut record = |event: fn(u64) -> Event, (function, token)| {
            thread.record(event(function).with_token(token).with_time(0));
            thread.depth()
        };
        assert!((0..DEPTH).all(|n| record(Event::enter, call(n)) == n + 1));
        assert!((0..STRAYS).all(|n| record(Event::leave, stray(n)) == DEPTH));
    }
}

#[test]
fn end_finds_its_call_in_a_deep_stack_that_keeps_changing() {
    let mut thread = recorder(small()).thread(1, "");
    let (mut open, mut state) = (Vec::new(), 1u64);
    let mut random = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    for round in 0..3000 {
        for _ in 0..random(150) {
            let (function, token) = (round * 4 + random(4), random(20) * (round + 1));
            thread.record(Event::enter(function).with_token(token));
            open.push((function, token));
        }
        let near_the_top = open.iter().rev().nth(random(260) as usize).copied();
        for (function, token) in [(random(round * 4 + 4), 1), (u64::MAX, 0)].into_iter().chain(near_the_top) {
            thread.record(Event::leave(function).with_token(token));
            let found = open.iter().rposition(|&(own, mark)| own == function && (mark == token || mark * token == 0));
            open.truncate(found.unwrap_or(open.len()));
            assert_eq!(thread.depth(), open.len() as u64, "round {round}");
        }
    }
}

#[test]
fn calls_without_room_keep_their_count_and_time_under_a_named_frame() {
    for (repeats, wraps) in [(1, false), (3000, true)] {
        let recorder = recorder(small().with_max_open_calls(0));
        let mut thread = recorder.thread(1, "");
        let script = "+A ".repeat(64) + "+B " + &"+C -C ".repeat(repeats) + "-B -A +D";
        let snapshot = recorder.snapshot_at(play(&mut thread, 0, &script));
        let profile = profile(&snapshot);
        let (stacks, count) = (stacks(&profile), |counter| profile.diagnostics().count(counter) as i64);
        let deep = &stacks[&format!("[too deep]{}", " A".repeat(64))];
        assert_eq!((deep[0], count(Counter::OverwrittenCall) > 0), (count(Counter::TooDeepCall), wraps));
        assert_eq!(profile.totals()[0] + count(Counter::OverwrittenCall), 66 + repeats as i64);
        assert_eq!(profile.totals()[1] as u64, snapshot.span().end - snapshot.span().start);
        assert_eq!(stacks[&format!("D{}", " A".repeat(63))], [1, 10]);
    }
}

#[test]
fn recursion_past_the_frame_limit_keeps_its_totals_its_root_and_its_slowest_stack() {
    let recorder = recorder(RecorderOptions::new());
    let mut thread = recorder.thread(1, "");
    let end = play(&mut thread, 0, &format!("+M {}+S", "+R ".repeat(398)));
    let profile = profile(&recorder.snapshot_at(end + 990).with_profile_max_frames(129 * 130 / 2 + 400));
    assert_eq!((profile.totals(), profile.diagnostics().count(Counter::Truncated)), (vec![400, 4990], 270));
    let (stacks, rs) = (stacks(&profile), |count| "R ".repeat(count));
    assert_eq!(stacks[&format!("S {}M", rs(398))], [1, 1000]);
    assert_eq!(stacks[&format!("{}[frames left out] {}M", rs(64), rs(63))], [270, 2700]);
}

#[test]
fn odd_times_are_mended_or_saturate_and_are_counted() {
    let recorder = recorder(small());
    let mut thread = recorder.thread(1, "");
    for (time, event) in [(100, "+A"), (50, "+B"), (120, "-B")] {
        play(&mut thread, time, event);
    }
    let profile = profile(&recorder.snapshot_at(u64::MAX));
    assert_eq!(text(&profile), format!("A=1/{}, B A=1/20", i64::MAX));
    assert_eq!([Counter::BackwardTime, Counter::Saturated].map(|counter| profile.diagnostics().count(counter)), [1, 1]);
}

/// Names an address after its file.
struct ByFile;

impl Symbolizer for ByFile {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
        for (index, address) in addresses.iter().enumerate() {
            sink.push(index, &Frame::new(&format!("{}@{address:x}", module.path().display())));
        }
        Ok(())
    }
}

#[test]
fn address_is_named_by_the_file_that_was_there_when_it_was_called() {
    let space = AddressSpace::new();
    let recorder = recorder(small().with_address_space(&space));
    let mut thread = recorder.thread(1, "");
    play(&mut thread, 0, "+A");
    for (file, time) in [("old", 10), ("new", 30)] {
        space.map(Mapping::new(0x1000..0x2000, 0, file)).unwrap();
        thread.record(Event::enter(0x1000).with_time(time));
        thread.record(Event::leave(0x1000).with_time(time + 5));
    }
    let snapshot = recorder.snapshot_at(40);
    // The snapshot keeps its epochs from expiring.
    (0..1100).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "later")).unwrap());
    assert_eq!(text(&snapshot.profile().resolve(&ByFile)), "A=1/30, new@1000 A=1/5, old@1000 A=1/5");
    assert_eq!(crate::timeline::names(&snapshot, &ByFile), ["A", "old@1000", "new@1000"]);
    assert_eq!(crate::timeline::names(&snapshot, &()), ["A", "0x1000", "0x1000"]);
}

#[test]
fn function_with_no_name_shows_its_id() {
    let recorder = recorder(small());
    let mut thread = recorder.thread(1, "");
    assert_eq!(text(&profile(&recorder.snapshot_at(play(&mut thread, 0, "+a")))), "function 0x61=1/10");
}

#[test]
fn impossible_sizes_are_errors() {
    for (options, kind, message) in [
        (small().with_buffer_bytes(0), ErrorKind::InvalidArgument, "buffer"),
        (small().with_max_threads(0), ErrorKind::InvalidArgument, "thread"),
        (small().with_buffer_bytes(usize::MAX), ErrorKind::LimitExceeded, "for the buffer"),
        (small().with_max_threads(usize::MAX), ErrorKind::LimitExceeded, "for the threads"),
        (small().with_max_open_calls(usize::MAX), ErrorKind::LimitExceeded, "for the open calls"),
    ] {
        let error = Recorder::new(&options).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(message), "{error:?}");
    }
}

#[test]
#[ignore = "needs go"]
fn pprof_shows_self_time_by_default() {
    let recorder = recorder(small());
    let mut thread = recorder.thread(1, "worker");
    let top =
        go_pprof(&profile(&recorder.snapshot_at(play(&mut thread, 1, "+A +B -B"))), &["-top", "-tagfocus=worker"]);
    let rows: Vec<_> = top.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(rows.contains(&"20ns 66.67% 66.67% 30ns 100% A".into()), "{top}");
}
