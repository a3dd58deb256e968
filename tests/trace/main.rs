//! The flight recorder for calls.

mod cases;
mod concurrent;
mod model;
mod properties;
mod replay;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

use pprof_deck::trace::{Event, Recorder, RecorderOptions, ThreadRecorder};

/// A recorder in which the function `'A' as u64` has the name `A`.
fn recorder(options: RecorderOptions) -> Recorder {
    let recorder = Recorder::new(&options).unwrap();
    ('A'..='Z').for_each(|letter| recorder.name_function(letter.into(), letter.to_string()));
    recorder
}

/// Records `+A` (enter), `-A` (leave), `>A` (tail call) and `!A` (unwind), 10 ns apart from `start` on. A digit after
/// the letter is a token. Returns the time after the last.
fn play(thread: &mut ThreadRecorder, start: u64, script: &str) -> u64 {
    script.split_whitespace().fold(start, |time, word| {
        let kinds = [Event::enter, Event::leave, Event::tail_call, Event::unwind];
        let event = kinds["+->!".find(&word[..1]).unwrap()](word.as_bytes()[1].into());
        thread.record(event.with_token(word[2..].parse().unwrap_or(0)).with_time(time));
        time + 10
    })
}
