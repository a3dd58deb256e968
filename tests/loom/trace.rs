//! Takes a snapshot of the flight recorder at every point of its threads' work, under the C11 memory model.
//!
//! A page holds one call here and a block three records or more, so a few events wrap the ring and pass pages on.
#![allow(
    clippy::wrong_self_convention,
    clippy::arc_with_non_send_sync,
    reason = "the stand-ins are not the real types"
)]
#![allow(dead_code, reason = "the parts of these files that make a profile")]

#[path = "../../src/sources/trace/block.rs"]
mod block;
#[path = "../../src/sources/trace/capture.rs"]
mod capture;
#[path = "../../src/sources/trace/event.rs"]
mod event;
#[path = "../../src/sources/trace/filter.rs"]
mod filter;
#[path = "../../src/sources/trace/options.rs"]
mod options;
#[path = "../../src/sources/trace/ring.rs"]
mod ring;
#[path = "../../src/sources/trace/shared.rs"]
mod shared;
#[path = "../../src/sources/trace/slot.rs"]
mod slot;
#[path = "../../src/sources/trace/stack.rs"]
mod stack;
mod stand_ins;
#[path = "../../src/sources/trace/thread.rs"]
mod thread;
#[path = "../../src/sources/trace/words.rs"]
mod words;

use block::{EnteredCall, Record};
use capture::Capture;
use event::Event;
use options::RecorderOptions;
use shared::RecorderState;
use stack::{CallStack, OpenCall};
use stand_ins::*;
use std::sync::Arc;
use thread::ThreadRecorder;

/// An upper-case letter enters a function, and its lower case leaves it. The event at index `i` has the time `i + 1`.
type Script = &'static str;

/// `W` is far from the others, so `ABW` fills a block, and `wWw` the next.
fn function(letter: u8) -> u64 {
    match letter.to_ascii_uppercase() {
        b'W' => 1 << 60,
        letter => letter.into(),
    }
}

fn play(thread: &mut ThreadRecorder, script: Script, part: std::ops::Range<usize>) {
    for (index, letter) in script.bytes().enumerate().take(part.end).skip(part.start) {
        let event = if letter.is_ascii_uppercase() { Event::enter } else { Event::leave };
        thread.record(event(function(letter)).with_time(index as u64 + 1));
    }
}

/// The function and the start of each call that is open after the event at `time`.
fn true_stack(script: Script, time: u64) -> Vec<(u64, u64)> {
    let mut stack = Vec::new();
    for (entered, letter) in (1..=time).zip(script.bytes()) {
        match letter.is_ascii_uppercase() {
            true => stack.push((function(letter), entered)),
            false => _ = stack.pop(),
        }
    }
    stack
}

/// Each history must be an unbroken run of its script, with the right stack all along. `done` events of each script
/// were recorded before the snapshot began, so each is either in it or declared lost.
fn check(capture: &Capture, scripts: &[(Script, usize)]) {
    for (id, &(script, done)) in scripts.iter().enumerate() {
        let Some(thread) = capture.threads.iter().find(|thread| thread.id == id as u64) else {
            assert!(capture.lost_until >= done as u64, "{script} is gone without a word");
            continue;
        };
        let mut stack: Vec<_> = thread.base.iter().map(|call| (call.function, call.entered)).collect();
        let agrees = |stack: &[(u64, u64)], time| match thread.truncated {
            true => true_stack(script, time).ends_with(stack),
            false => true_stack(script, time) == stack,
        };
        let mut last = capture.blocks(thread).next().unwrap().header.time;
        assert!(last <= capture.lost_until && agrees(&stack, last), "{script} starts at {last} with {stack:x?}");
        for (time, record) in capture.blocks(thread).flat_map(|block| block.records()) {
            match record {
                Record::Enter(function) => stack.push((function, time)),
                Record::Exit(..) => _ = stack.pop().unwrap(),
                Record::End { .. } => continue,
                other => panic!("{other:?}"),
            }
            assert!(time == last + 1 && agrees(&stack, time), "{script} has {stack:x?} at {time}");
            last = time;
        }
        assert!(last >= done as u64);
    }
}

/// Plays the first events of each script, then the rest on a thread each, in a ring of one block. A thread ends if its
/// script leaves no call open.
///
/// Each racing load multiplies the cases, so few events are in the race. A snapshot needs no preemption to see a write
/// half done: when the writer goes first, loom still tries every old value that a load may give.
fn model(preemptions: usize, racing_snapshot: bool, scripts: &'static [(Script, usize)]) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(move || {
        let options = RecorderOptions::new().with_buffer_bytes(1).with_max_threads(scripts.len());
        let shared = Arc::new(RecorderState::new(&options.with_max_open_calls(4)).unwrap());
        let threads = (0..).zip(scripts).map(|(id, &(script, done))| {
            let mut thread = ThreadRecorder::new(shared.clone(), id, Arc::default());
            play(&mut thread, script, 0..done);
            move || {
                play(&mut thread, script, done..script.len());
                (thread.depth() > 0).then_some(thread)
            }
        });
        let writers: Vec<_> = threads.collect::<Vec<_>>().into_iter().map(loom::thread::spawn).collect();
        // On a thread of its own, so that the writers may also go first without a preemption.
        let reader = racing_snapshot.then(|| {
            let shared = shared.clone();
            loom::thread::spawn(move || check(&Capture::new(&shared), scripts))
        });
        let running: Vec<_> = writers.into_iter().map(|writer| writer.join().unwrap()).collect();
        reader.into_iter().for_each(|reader| reader.join().unwrap());
        // Ending them would use loom's objects while a failure unwinds.
        std::mem::forget(running);

        if !racing_snapshot {
            let whole: Vec<_> = scripts.iter().map(|&(script, _)| (script, script.len())).collect();
            check(&Capture::new(&shared), &whole);
        }
    });
}

#[test]
fn frame_that_is_replaced_during_the_snapshot_is_not_taken_for_the_old_one() {
    model(1, true, &[("ABWwWwCcbD", 8)]);
}

#[test]
fn block_that_is_overwritten_during_the_snapshot_is_not_used() {
    model(0, true, &[("ABWwWwC", 6)]);
}

#[test]
fn thread_that_ends_during_the_snapshot_is_there_once_or_declared_lost() {
    model(1, true, &[("Aa", 1)]);
}

#[test]
fn page_that_passes_to_another_thread_does_not_show_in_the_first() {
    const SCRIPT: Script = "ABCWwWwDdcb";
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(0), 10_000);
    builder.check(|| {
        let options = RecorderOptions::new().with_buffer_bytes(1).with_max_threads(2).with_max_open_calls(3);
        let shared = Arc::new(RecorderState::new(&options).unwrap());
        let mut thread = ThreadRecorder::new(shared.clone(), 0, Arc::default());
        play(&mut thread, SCRIPT, 0..9);
        let (borrower, reader) = (shared.clone(), shared);
        // The second thread is only a stack, so that the snapshot has no more loads to race.
        let open = OpenCall { call: EnteredCall { function: 1, entered: 3 }, token: 0 };
        let mut stack = CallStack::new(1);
        stack.push(&borrower.pages, open);
        let threads = [
            loom::thread::spawn(move || {
                play(&mut thread, SCRIPT, 9..SCRIPT.len());
                std::mem::forget(thread);
            }),
            loom::thread::spawn(move || {
                if stack.reserve(&borrower.pages) {
                    stack.push(&borrower.pages, open);
                }
            }),
            loom::thread::spawn(move || check(&Capture::new(&reader), &[(SCRIPT, 9)])),
        ];
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn writers_that_want_the_same_cell_do_not_mix_their_blocks() {
    model(2, false, &[("ABWw", 3), ("CDWw", 3)]);
}
