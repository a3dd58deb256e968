//! Takes a snapshot of the flight recorder at every point of its threads' work, under the C11 memory model.
//!
//! A page holds one call here and a block about two records, so a few events wrap the ring and pass pages on.
#![allow(dead_code, reason = "the parts of these files that make a profile")]

#[path = "../../src/trace/block.rs"]
mod block;
#[path = "../../src/trace/capture.rs"]
mod capture;
#[path = "../../src/trace/event.rs"]
mod event;
#[path = "../../src/trace/options.rs"]
mod options;
#[path = "../../src/trace/ring.rs"]
mod ring;
#[path = "../../src/trace/shared.rs"]
mod shared;
#[path = "../../src/trace/slot.rs"]
mod slot;
#[path = "../../src/trace/stack.rs"]
mod stack;
mod stand_ins;
#[path = "../../src/trace/thread.rs"]
mod thread;
#[path = "../../src/trace/words.rs"]
mod words;

use block::Record;
use capture::Capture;
use event::Event;
use options::Options;
use shared::Shared;
use stand_ins::*;
use std::sync::Arc;
use thread::ThreadRecorder;

const CELL_BYTES: usize = 8 * 14;

/// An upper-case letter enters a function, and its lower case leaves it. The event at index `i` has the time `i + 1`.
type Script = &'static str;

/// Far apart, so that an enter takes much of a block.
fn function(letter: u8) -> u64 {
    u64::from(letter.to_ascii_uppercase()) << 56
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

/// Plays the first events of each script. Then each of `groups` plays the rest of its scripts, one after another, on
/// a thread of its own, while a snapshot is taken. A thread ends if its script leaves no call open.
fn model(cells: usize, preemptions: usize, scripts: &'static [(Script, usize)], groups: &'static [&'static [usize]]) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(move || {
        let options = Options::new().with_buffer_bytes(cells * CELL_BYTES).with_max_threads(scripts.len());
        let shared = Arc::new(Shared::new(&options.with_max_open_calls(2)).unwrap());
        let start = |id: usize| {
            let mut thread = ThreadRecorder::new(shared.clone(), id as u64, Box::default());
            play(&mut thread, scripts[id].0, 0..scripts[id].1);
            (thread, scripts[id])
        };
        let groups: Vec<Vec<_>> = groups.iter().map(|group| group.iter().copied().map(start).collect()).collect();
        let finish = |(mut thread, (script, done)): (ThreadRecorder, (Script, usize))| {
            play(&mut thread, script, done..script.len());
            (thread.depth() > 0).then_some(thread)
        };
        let spawn =
            |group: Vec<_>| loom::thread::spawn(move || group.into_iter().filter_map(finish).collect::<Vec<_>>());
        let writers: Vec<_> = groups.into_iter().map(spawn).collect();
        let snapshot = shared.clone();
        // On a thread of its own, so that the writers may also go first without a preemption.
        let reader = loom::thread::spawn(move || check(&Capture::new(&snapshot), scripts));
        let running: Vec<_> = writers.into_iter().map(|writer| writer.join().unwrap()).collect();
        reader.join().unwrap();

        let last = Capture::new(&shared);
        check(&last, &scripts.iter().map(|&(script, _)| (script, script.len())).collect::<Vec<_>>());
        assert!(last.threads.iter().all(|thread| !thread.truncated));
        // Loom's objects are not to be used while a failure unwinds, and the threads' ends are not part of the model.
        std::mem::forget(running);
    });
}

#[test]
fn frame_that_is_replaced_during_the_snapshot_is_not_taken_for_the_old_one() {
    model(1, 2, &[("ABCcbD", 4)], &[&[0]]);
}

#[test]
fn block_that_is_overwritten_during_the_snapshot_is_not_used() {
    model(2, 2, &[("ABbCcDdE", 6)], &[&[0]]);
}

#[test]
fn thread_that_ends_during_the_snapshot_is_there_once_or_declared_lost() {
    model(2, 2, &[("ABba", 3)], &[&[0]]);
}

#[test]
fn page_that_passes_to_another_thread_does_not_show_in_the_first() {
    model(1, 1, &[("ABCcbaD", 5), ("XY", 1)], &[&[0, 1]]);
}

#[test]
fn writers_that_want_the_same_cell_do_not_mix_their_blocks() {
    model(1, 1, &[("ABb", 2), ("XYy", 2)], &[&[0], &[1]]);
}
