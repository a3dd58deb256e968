//! The timeline, as a JSON parser reads it.

use crate::{play, recorder};
use pprof_deck::Symbolizer;
use pprof_deck::trace::{RecorderOptions, Snapshot};
use serde_json::{Value, json};
use std::time::Duration;

fn events(snapshot: &Snapshot, symbolizer: &dyn Symbolizer) -> Vec<Value> {
    let mut bytes = Vec::new();
    snapshot.write_timeline(&mut bytes, symbolizer).unwrap();
    serde_json::from_slice::<Value>(&bytes).unwrap()["traceEvents"].as_array().unwrap().clone()
}

/// The name of each call.
pub fn names(snapshot: &Snapshot, symbolizer: &dyn Symbolizer) -> Vec<String> {
    let calls = events(snapshot, symbolizer).into_iter().filter(|event| event["ph"] == "X");
    calls.map(|call| call["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn calls_are_cut_to_the_window_and_say_how_they_ended() {
    let recorder = recorder(RecorderOptions::new());
    let mut thread = recorder.thread(7, "worker");
    let end = play(&mut thread, 1 << 62, "+A +Z -Z +B >B +C +D +E !E -C +F -F");
    let snapshot = recorder.snapshot_at(end).with_window((1 << 62) + 33..end);
    let call = |name: &str, ts: f64, dur: f64, args: Value| {
        let mut call = json!({"name": name, "ph": "X", "pid": 1, "tid": 7, "ts": ts, "dur": dur, "args": args});
        call.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        call
    };
    let expected = [
        json!({"name": "thread_name", "ph": "M", "pid": 1, "tid": 7, "args": {"name": "worker"}}),
        call("A", 0.0, 0.087, json!({"end": "still open", "ns_before_span": 33})),
        call("B", 0.0, 0.007, json!({"end": "tail call", "ns_before_span": 3})),
        call("C", 0.017, 0.04, Value::Null),
        call("D", 0.027, 0.03, json!({"end": "mended"})),
        call("E", 0.037, 0.01, json!({"end": "unwound"})),
        call("F", 0.067, 0.01, Value::Null),
    ];
    assert_eq!(events(&snapshot, &()), expected);
    // A call is as long as it was, even if the window shows less of it.
    let long = snapshot.with_last(Duration::from_nanos(35)).with_timeline_min_duration(Duration::from_nanos(31));
    assert_eq!(names(&long, &()), ["A", "C"]);
}

#[test]
fn call_whose_enter_was_overwritten_still_says_when_it_began() {
    let recorder = recorder(RecorderOptions::new().with_buffer_bytes(1024));
    let mut thread = recorder.thread(1, "");
    let snapshot = recorder.snapshot_at(play(&mut thread, 5, &format!("+M +S {}-S", "+A -A ".repeat(2000))));
    let events = events(&snapshot, &());
    let began = |index: usize| snapshot.span().start - events[index]["args"]["ns_before_span"].as_u64().unwrap();
    assert_eq!([began(1), began(2)], [5, 15]);
}

#[test]
fn any_name_stays_text_and_each_thread_has_its_own_track() {
    let (recorder, name) = (recorder(RecorderOptions::new()), "a\"},\\\n\0\u{9b}é");
    recorder.name_function('A'.into(), name);
    assert!(events(&recorder.snapshot(), &()).is_empty());
    for id in [3, 3, u64::MAX] {
        play(&mut recorder.thread(id, name), 0, "+A -A");
    }
    let events = events(&recorder.snapshot_at(20), &());
    assert!(events.chunks(2).all(|pair| pair[0]["args"]["name"] == name && pair[1]["name"] == name));
    let tracks: Vec<_> = events.iter().step_by(2).map(|event| event["tid"].as_u64().unwrap()).collect();
    assert_eq!(tracks, [3, (1 << 30) + 1, (1 << 30) + 2]);
}

#[test]
fn failed_write_is_an_error() {
    let error = recorder(RecorderOptions::new()).snapshot().write_timeline(&mut [0; 10][..], &()).unwrap_err();
    assert_eq!(error.io_kind(), Some(std::io::ErrorKind::WriteZero));
}
