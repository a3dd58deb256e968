//! examples/trace_replay.rs

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/trace_replay.rs"]
mod example;

use crate::support::stacks;
use pprof_deck::{LabelValue, Profile};
use std::fs;

fn replay(events: &str, options: &[&str]) -> Result<Profile, String> {
    let folder = tempfile::tempdir().unwrap();
    let [input, out] = ["events.txt", "out.pb.gz"].map(|name| folder.path().join(name));
    fs::write(&input, events).unwrap();
    let result = example::run([input.into(), out.clone().into()].into_iter().chain(options.iter().map(Into::into)));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1 + usize::from(result.is_ok()));
    result.map(|()| Profile::read(fs::File::open(out).unwrap()).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn times_are_exact_and_names_are_the_rest_of_the_line() {
    let events = "# two threads\n\
        9007199254740993 1 enter main\n\
        9007199254740994 pool-a enter int f(int, char)\r\n\n\
        9007199254740997\t1\tenter  g\n\
        9007199254740998 1 tail g\n\
        9007199254741000 pool-a unwind int f(int, char)";
    let expected = [("g main", [1, 1]), ("int f(int, char)", [1, 6]), ("main", [1, 6])];
    assert_eq!(stacks(&replay(events, &[]).unwrap()), expected.map(|(stack, sum)| (stack.into(), sum.into())).into());
    assert_eq!(replay("", &[]).unwrap().totals(), [0, 0]);
}

#[test]
fn any_line_ending_and_a_byte_order_mark_give_the_same_profile() {
    for (start, end) in [("", "\n"), ("", "\r\n"), ("", "\r"), ("", "\r\r\n"), ("\u{feff}", "\r\n")] {
        let events = format!("{start}1 1 enter a b{end}{end}5 1 leave a b{end}");
        assert_eq!(stacks(&replay(&events, &[]).unwrap()), [("a b".into(), vec![1, 4])].into(), "{events:?}");
        let error = replay(&(events + "6 1 exit a b"), &[]).unwrap_err();
        assert!(error.contains("events.txt:4: "), "{error}");
    }
}

#[test]
fn thread_with_a_name_does_not_take_the_id_of_another() {
    let profile = replay("1 main enter f\n2 1 enter f", &[]).unwrap();
    let ids: Vec<_> = profile.samples().map(|sample| sample.label("tid")).collect();
    assert_eq!(ids, [2, 1].map(|id| Some(LabelValue::Number(id, "count"))));
}

#[test]
fn main_is_still_the_root_after_the_buffer_has_wrapped() {
    let calls: String = (1..5000).map(|n| format!("{} 1 enter f\n{} 1 leave f\n", 2 * n, 2 * n + 1)).collect();
    let stacks = stacks(&replay(&format!("0 1 enter main\n{calls}"), &["--buffer-bytes", "1000"]).unwrap());
    assert!(stacks.keys().eq(["f main", "main"]) && (100..1000).contains(&stacks["f main"][0]), "{stacks:?}");
}

#[test]
fn more_threads_than_the_default_limit_can_be_inside_a_call() {
    let events: String = (0..5000).map(|thread| format!("7 {thread} enter wait\n")).collect();
    assert_eq!(replay(&events, &[]).unwrap().totals(), [5000, 0]);
}

#[test]
fn bad_input_names_its_line_and_leaves_no_file() {
    for (events, options, message) in [
        ("1 1 enter f\n2 1 exit f", &[][..], "events.txt:2: \"exit\" is none of enter, leave, tail and unwind"),
        ("1.5 1 enter f", &[], "events.txt:1: \"1.5\" is not a whole number of nanoseconds"),
        ("1 1 enter ", &[], "events.txt:1: expected NANOSECONDS THREAD"),
        ("", &["--buffer-bytes", "big"], "\"big\" is not a number of bytes"),
        ("", &["--buffer-bytes", "0"], "more than 0 bytes"),
        ("", &["--buffer"], "there is no option --buffer"),
    ] {
        let error = replay(events, options).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
