//! Snapshots of threads that are recording, by the real clock. `tests/loom` tries every order on a smaller scale.

use crate::recorder;
use pprof_deck::trace::{Event, RecorderOptions, ThreadRecorder};
use pprof_deck::{Counter, LabelValue};

/// A call's function follows from its thread and its callers, so a frame from another moment shows.
fn callee(caller: u64, turn: u64) -> u64 {
    let mixed = (2 * caller + turn % 2).wrapping_mul(0x9e37_79b9) >> 8;
    mixed % (1 << 31) * 2 + turn % 2
}

fn descend(thread: &mut ThreadRecorder, caller: u64, turn: u64, depth: u64) {
    let function = callee(caller, turn);
    thread.record(Event::enter(function | 1 << 32));
    if depth > 1 {
        descend(thread, function, turn / 2, depth - 1);
    }
    thread.record(Event::leave(function | 1 << 32));
}

#[test]
fn every_stack_of_every_snapshot_is_one_that_ran() {
    const ROUNDS: u64 = 300;
    const DEPTH: u64 = 140;
    let recorder = recorder(RecorderOptions::new().with_buffer_bytes(4096).with_max_threads(3));
    let check = || {
        let profile = recorder.snapshot().profile().resolve(&());
        // A thread that laps this tiny buffer during each try loses its outer frames, and says so.
        let whole = profile.samples().filter(|sample| sample.frames().last().unwrap().name() != "[truncated]");
        for sample in whole {
            let Some(LabelValue::Number(id, _)) = sample.label("tid") else { panic!("{sample:?}") };
            sample.frames().rev().fold(id as u64, |caller, frame| {
                let function = u64::from_str_radix(&frame.name()["function 0x1".len()..], 16).unwrap();
                assert_eq!(function, callee(caller, function), "{sample:?}");
                function
            });
        }
        profile
    };
    std::thread::scope(|scope| {
        let workers = [1, 2, 3].map(|id| {
            let recorder = &recorder;
            scope.spawn(move || {
                for life in 0..ROUNDS / 10 {
                    let mut thread = recorder.thread(id, "");
                    (0..10).for_each(|round| descend(&mut thread, id, life * 10 + round, DEPTH));
                }
            })
        });
        while !workers.iter().all(|worker| worker.is_finished()) {
            check();
        }
    });
    let last = check();
    let count = |counter| last.diagnostics().count(counter);
    assert_eq!(last.totals()[0] as u64 + count(Counter::OverwrittenCall), 3 * ROUNDS * DEPTH);
    assert_eq!([Counter::Truncated, Counter::MissingLeave, Counter::BackwardTime].map(count), [0; 3]);
}

#[test]
fn open_call_lasts_from_its_enter_to_the_snapshot_by_the_clock() {
    let recorder = recorder(RecorderOptions::new());
    let (before, mut thread) = (recorder.now(), recorder.thread(1, ""));
    thread.record(Event::enter(1));
    std::thread::sleep(std::time::Duration::from_millis(2));
    let snapshot = recorder.snapshot();
    let (span, wall) = (snapshot.span(), snapshot.profile().resolve(&()).totals()[1] as u64);
    assert!(before <= span.start && span.end <= recorder.now());
    assert!(wall == span.end - span.start && wall >= 2_000_000);
}
