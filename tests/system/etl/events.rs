//! What each kind of event becomes, in each form of a trace.

use super::writer::{Clock, END, FINAL_RUNDOWN, Format, RUNDOWN, START, START_SECONDS, Trace};
use super::{APP, APP_ID, ROWS, machine, notes, read, try_read};
use crate::support::project;
use crate::{count_by, label, rows};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{Counter, ErrorKind};
use std::time::{Duration, UNIX_EPOCH};

#[test]
fn every_form_of_a_trace_gives_the_same_profile() {
    for clock in [Clock::Counter(10_000_000), Clock::Counter(3_579_545), Clock::SystemTime, Clock::Cycles(3593)] {
        for (pointer_len, compressed, version) in (0..20).map(|n| (4 << (n % 2), n % 4 > 1, 2 + n / 4)) {
            let format = Format { pointer_len, clock, compressed, version, ..Format::default() };
            let bytes = machine(format).finish();
            let (profile, summary) = try_read(&bytes, &ImportOptions::new()).unwrap();
            assert_eq!(rows(&profile), ROWS, "{format:?}");
            assert_eq!((profile.totals(), summary.idle(), notes(&profile)), (vec![6, 6_000_000], 1, "".into()));
            assert_eq!(profile.diagnostics().count(Counter::LateEvent), 0);
            assert_eq!(Vec::from_iter(profile.mappings().filter_map(|mapping| mapping.build_id())), [APP_ID]);
            assert_eq!(count_by(&profile, |sample| label(sample, "interrupt"))["dpc"], 1);

            let start = profile.start_time().unwrap().duration_since(UNIX_EPOCH).unwrap();
            let expected = [Duration::new(START_SECONDS, 1_000_000), Duration::from_millis(7)];
            let errors = [start.abs_diff(expected[0]), profile.duration().abs_diff(expected[1])];
            assert!(errors.iter().all(|error| error.as_nanos() < 1000), "{format:?}: {errors:?}");
        }
    }
}

/// The documentation and the fuzz target start from this file. `UPDATE_GOLDEN=1` rewrites it.
#[test]
fn committed_trace_is_the_writers() {
    let (path, bytes) = (project("tests/fixtures/system/small.etl"), machine(Format::default()).finish());
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, &bytes).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == bytes);
}

#[test]
fn order_of_the_buffers_in_the_file_does_not_matter() {
    let mut trace = machine(Format::default());
    trace.flush_all();
    assert!(trace.buffers.len() > 3);
    for _ in 0..trace.buffers.len() {
        trace.buffers.rotate_left(1);
        assert_eq!(rows(&read(&trace.finish())), ROWS);
    }
}

#[test]
fn records_out_of_order_and_of_other_kinds_do_no_harm() {
    let mut trace = Trace::default();
    let debug_message = [&[13, 0, 0, 0x90][..], &[0x55; 9]].concat();
    trace.record(&debug_message);
    trace.stack(21, (20, 300, 7), &[0x10, 0x21]);
    trace.sample(20, 7, 0x10, 0);
    trace.kernel(22, (0x05, 36, 2), &[&[1; 24]]);
    trace.record(&debug_message);
    trace.flush();
    // Where a circular trace has lost the start of a process, its end still names it.
    trace.process(30, END, 300, "old.exe");
    assert_eq!(rows(&read(&trace.finish())), ["old.exe 300/7: 10 20 x1"]);
}

#[test]
fn threads_have_their_names_from_then_on() {
    let mut trace = Trace::new(Format { version: 5, ..Format::default() });
    trace.thread(1, RUNDOWN, APP, "mäin");
    trace.thread(2, START, (300, 8), "worker");
    trace.sample_with_stack(10, APP, &[0x10]);
    trace.sample_with_stack(20, (300, 8), &[0x10]);
    trace.thread_name(30, (300, 8), "renamed");
    trace.sample_with_stack(40, (300, 8), &[0x10]);
    let names = count_by(&read(&trace.finish()), |sample| label(sample, "thread"));
    assert_eq!(Vec::from_iter(names.keys()), ["mäin", "renamed", "worker"]);
}

#[test]
fn interval_is_found_wherever_the_trace_states_it() {
    // The time, opcode, new and old interval of each event; samples are at 10 and 30.
    for (events, period, total) in [
        (&[][..], 1_000_000, 2_000_000),
        (&[(1, 73, 1250, 10_000)], 125_000, 250_000),
        (&[(20, 73, 1250, 10_000)], 125_000, 250_000),
        (&[(40, 74, 10_000, 1250)], 125_000, 250_000),
        (&[(1, 73, 10_000, 10_000), (2, 72, 2000, 10_000)], 200_000, 400_000),
        (&[(20, 72, 5000, 2000)], 200_000, 700_000),
    ] {
        let mut trace = Trace::default();
        events.iter().for_each(|&(time, opcode, new, old)| trace.interval(time, opcode, 0, (new, old), "Timer"));
        trace.flush();
        [10, 30].into_iter().for_each(|time| trace.sample_with_stack(time, APP, &[0x10]));
        let profile = read(&trace.finish());
        assert_eq!((profile.period().unwrap().1, profile.totals()), (period, vec![2, total]), "{events:?}");
    }
}

#[test]
fn each_counter_has_a_sample_type_and_its_own_stacks() {
    let mut trace = Trace::default();
    trace.interval(1, 73, 11, (65_536, 65_536), "BranchMispredictions");
    trace.interval(1, 73, 19, (4096, 4096), "NeverFires");
    trace.sample_with_stack(10, APP, &[0x10]);
    for (time, source) in [(20, 11), (30, 11), (40, 2)] {
        trace.counter_sample(time, 7, source.into(), source);
        trace.stack(time + 1, (time, 300, 7), &[source.into(), 0x31]);
    }
    let profile = read(&trace.finish());
    let types = Vec::from_iter(profile.sample_types().map(|(name, _)| name));
    assert_eq!(types, ["samples", "cpu", "counter_2", "BranchMispredictions"]);
    assert_eq!(profile.totals(), [4, 1_000_000, 1, 131_072]);
    let stacks = count_by(&profile, |sample| format!("{}: {}", label(sample, "event"), crate::frames(sample)));
    assert_eq!(Vec::from_iter(stacks.keys()), ["BranchMispredictions: b 30", "counter_2: 2 30", "cpu: 10"]);
}

#[test]
fn programs_reach_3_gib_where_a_32_bit_kernel_starts_there() {
    let mut trace = Trace::new(Format { pointer_len: 4, ..Format::default() });
    trace.image(1, RUNDOWN, (0, 0xe080_0000), (0, 0x1000), "ntoskrnl.exe");
    trace.image(2, RUNDOWN, (300, 0x9000_0000), (0, 0x1000), "high.dll");
    trace.sample_with_stack(10, APP, &[0xe080_0010, 0x9000_0020]);
    assert_eq!(rows(&read(&trace.finish())), ["[pid 300] 300/7: ntoskrnl.exe+10 high.dll+20 x1"]);
}

#[test]
fn lost_events_are_counted_and_no_stack_is_joined_across_them() {
    let mut trace = Trace::default();
    trace.sample_with_stack(10, APP, &[crate::K + 0x10]);
    trace.lose(25);
    trace.sample_with_stack(20, APP, &[0x20]);
    let profile = read(&trace.finish());
    assert_eq!(rows(&profile), ["[pid 300] 300/7: 20 x1", "[pid 300] 300/7: K+10 [no user stack] x1"]);
    assert_eq!(profile.diagnostics().count(Counter::LostEvent), 25);
    assert!(profile.comments().any(|comment| comment.contains("lost 25 events")));
}

#[test]
fn pids_select_and_the_timeline_has_dates() {
    let options = ImportOptions::new().with_pids([300]).with_timeline(true);
    let (profile, summary) = try_read(&machine(Format::default()).finish(), &options).unwrap();
    assert_eq!(
        (rows(&profile), summary.processes().len()),
        (ROWS[2..5].iter().map(|row| row.to_string()).collect(), 4)
    );
    let mut times = Vec::from_iter(profile.samples().flat_map(|sample| sample.occurrences()).map(|each| each.time()));
    times.sort_unstable();
    assert_eq!(times, [1, 2, 4].map(|milliseconds| Some(START_SECONDS * crate::SECOND + milliseconds * 1_000_000)));
}

#[test]
fn trace_that_lacks_something_says_how_to_record_it() {
    let mut trace = Trace::default();
    trace.process(1, START, 300, "app.exe");
    let error = try_read(&trace.finish(), &ImportOptions::new()).unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("wpr -start CPU"), "{error}");
    trace.sample(10, 7, 0x10, 0);
    let notes = notes(&read(&trace.finish()));
    assert!(notes.contains("-stackwalk Profile") && notes.contains("xperf -merge"), "{notes}");
}

/// The locator shows what the search knows of an image.
#[cfg(feature = "native")]
#[test]
fn images_keep_the_keys_and_pdb_names_that_symbol_stores_need() {
    let mut trace = Trace::default();
    trace.image(1, RUNDOWN, (300, 0x1000), (0, 0x2000), r"\Device\HarddiskVolume2\merged.dll");
    trace.image_ids(1, (300, 0x1000), (0x51, 0x2000), APP_ID, r"D:\out\other name.pdb");
    trace.image(2, START, (300, 0x4000), (0x52, 0x3000), r"\Device\HarddiskVolume2\unmerged.dll");
    trace.sample_with_stack(10, APP, &[0x1010, 0x4010]);
    let raw = import::read(&trace.finish()[..], &ImportOptions::new()).unwrap();
    let (sender, asked) = std::sync::mpsc::channel();
    raw.resolve(&pprof_deck::NativeSymbolizer::new().with_locator(move |wanted| {
        sender.send(format!("{} {:?} {:x?}", wanted.name(), wanted.build_id(), wanted.image_key())).unwrap();
        Ok(None)
    }));
    let expected = [
        format!("merged.dll Some({APP_ID:?}) Some((51, 2000))"),
        format!("other name.pdb Some({APP_ID:?}) None"),
        "unmerged.dll None Some((52, 3000))".into(),
    ];
    assert_eq!(std::collections::BTreeSet::from_iter(asked), expected.into());
}

#[test]
fn a_name_at_the_end_of_a_thread_or_the_trace_is_that_of_its_earlier_samples_and_no_others() {
    let mut trace = Trace::new(Format { version: 5, ..Format::default() });
    for (time, tid, ip) in [(10, 7, 0x10), (12, 8, 0x20), (14, 9, 0x30), (16, 7, 0x10)] {
        trace.sample_with_stack(time, (300, tid), &[ip]);
    }
    trace.thread(20, END, (300, 7), "loader");
    trace.thread(21, START, (300, 7), "");
    trace.thread_name(22, (300, 9), "renamed");
    trace.sample_with_stack(30, (300, 7), &[0x40]);
    trace.sample_with_stack(32, (300, 9), &[0x50]);
    for (tid, name) in [(7, "second"), (8, "render"), (9, "renamed")] {
        trace.thread(40, FINAL_RUNDOWN, (300, tid), name);
    }
    let names =
        count_by(&read(&trace.finish()), |sample| format!("{} {}", crate::frames(sample), label(sample, "thread")));
    assert_eq!(Vec::from_iter(names.keys()), ["10 loader", "20 render", "30 -", "40 second", "50 renamed"]);
}

#[test]
fn a_process_without_user_mode_lacks_no_user_stack_whenever_it_is_named() {
    for (name, end) in [("MemCompression", ""), ("Registry", ""), ("Registry.exe", " [no user stack]")] {
        for (time, opcode) in [(1, RUNDOWN), (60 * crate::SECOND, FINAL_RUNDOWN)] {
            let mut trace = Trace::default();
            trace.sample_with_stack(10, APP, &[crate::K + 0x10]);
            trace.process(time, opcode, 300, name);
            assert_eq!(rows(&read(&trace.finish())), [format!("{name} 300/7: K+10{end} x1")]);
        }
    }
}
