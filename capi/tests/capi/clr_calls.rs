//! The call tracing of examples/clr_profiler, on a real runtime.

use crate::dotnet::{Profiled, compile};
use pprof_deck::{LabelValue, Profile};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

fn start(scene: &str, settings: &[(&str, &str)]) -> Profiled {
    static ASSEMBLY: OnceLock<PathBuf> = OnceLock::new();
    let mut program = Profiled::start(ASSEMBLY.get_or_init(|| compile("tests/dotnet/Calls.cs")), &[scene], settings);
    assert_eq!(program.read_line(), "ready");
    program
}

/// The calls of the program's own methods by `thread: Root Caller Callee`, with the framework's frames left out.
fn own_calls(profile: &Profile) -> BTreeMap<String, i64> {
    let mut calls = BTreeMap::new();
    for sample in profile.samples().filter(|sample| sample.frames().next().unwrap().name().starts_with("App.")) {
        let Some(LabelValue::Text(thread)) = sample.label("thread") else { panic!("{sample:?}") };
        let names = sample.frames().rev().filter_map(|frame| frame.name().strip_prefix("App."));
        let names: Vec<_> = names.map(|name| name.trim_start_matches("Program.")).collect();
        *calls.entry(format!("{thread}: {}", names.join(" "))).or_default() += sample.values()[0];
    }
    calls
}

fn shapes() -> BTreeMap<String, i64> {
    let in_shapes = [
        // Each of the two replaces the other, so neither is the other's parent.
        ("Even", 50),
        ("Odd", 50),
        ("Catcher", 7),
        ("Catcher Middle", 7),
        ("Catcher Middle Thrower", 7),
        ("Catcher Middle Cleanup", 7),
        ("Catcher Middle Cleanup Thrower", 7),
        ("Catcher Leaf", 7),
        ("CatchAtDepth CatchAtDepth Leaf", 3),
        ("Filtered", 1),
        ("Filtered Thrower", 1),
        ("Filtered Thrower Leaf", 1),
        ("Replaced", 1),
        ("Replaced ThrowTwice", 1),
        ("Replaced ThrowTwice Thrower", 2),
        ("Replaced Leaf", 1),
        ("Rethrown", 1),
        ("Rethrown Rethrow", 1),
        ("Rethrown Rethrow Thrower", 1),
        ("Rethrown Leaf", 1),
        ("ThroughFramework", 1),
        ("ThroughFramework Refuse", 1),
        ("ThroughFramework Leaf", 1),
        ("Größe+Inner`1.Run", 1),
    ];
    let mut calls: BTreeMap<_, _> = in_shapes.map(|(stack, n)| (format!("main: Main Shapes {stack}"), n)).into();
    let fib = [1, 2, 4, 8, 16, 32, 52, 44, 16, 2];
    for (name, counts) in [(" Fib", &fib[..]), (" CatchAtDepth", &[3; 5])] {
        calls.extend((1..).zip(counts).map(|(depth, &n)| (format!("main: Main Shapes{}", name.repeat(depth)), n)));
    }
    calls.extend(["main: Main", "main: Main Shapes"].map(|stack| (stack.to_owned(), 1)));
    for thread in ["worker-0", "worker-1"] {
        calls.extend([(format!("{thread}: Worker"), 3), (format!("{thread}: Worker Leaf"), 3000)]);
    }
    calls
}

fn accounts(profile: &Profile) -> Vec<&str> {
    profile.comments().filter(|comment| !comment.starts_with("span: ")).collect()
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn counts_and_parents_are_exact_and_every_enter_is_accounted_for() {
    let mut program = start("shapes", &[("CLR_PROFILER_CALLS", "Other.,App."), ("CLR_PROFILER_AT_EXIT", "calls")]);
    program.trigger("calls");
    let profile = program.profile("1-calls.pb.gz");
    assert_eq!(own_calls(&profile), shapes());
    let (entered, tail_calls, unwound) = (shapes().values().sum::<i64>(), 10 * 9, 7 * 3 + 3 * 3 + 1 + 3 + 2 + 1);
    let account = |open: i64| {
        let left = entered - tail_calls - unwound - open;
        format!(
            "calls: 0 open before + {entered} entered = \
             {left} left + {tail_calls} tail calls + {unwound} unwound + 0 mended + {open} still open"
        )
    };
    assert_eq!(accounts(&profile), [account(1)]);

    program.finish();
    assert_eq!(accounts(&program.profile("2-calls.pb.gz")), [account(0)]);
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn tracing_the_framework_too_leaves_the_programs_own_calls_as_they_were() {
    let mut program = start("shapes", &[]);
    program.trigger("calls");
    let profile = program.profile("1-calls.pb.gz");
    assert_eq!(own_calls(&profile), shapes());
    assert!(profile.samples().any(|sample| sample.frames().any(|frame| frame.name() == "System.Array.ForEach")));
    let [account] = accounts(&profile)[..] else { panic!("{:?}", accounts(&profile)) };
    assert!(account.contains(" + 0 mended + "), "{account}");
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn one_slow_call_among_millions_stands_out_after_the_buffer_has_wrapped() {
    let mut program = start("serve", &[("CLR_PROFILER_CALLS", "App."), ("CLR_PROFILER_BUFFER_MIB", "0.5")]);
    program.trigger("calls min-us=1400000");
    let profile = program.profile("1-calls.pb.gz");
    let calls = own_calls(&profile);
    let stacks: Vec<_> = calls.keys().map(|key| key.split_once(": ").unwrap().1).collect();
    assert_eq!(stacks, ["Main", "Main Serve", "Main Serve Handle", "Main Serve Handle Lookup"]);
    let overwritten = profile.comments().find_map(|comment| comment.strip_prefix("overwritten calls: ")).unwrap();
    let kept = profile.totals()[0];
    assert!((20_000..200_000).contains(&kept), "{kept}");
    assert_eq!(kept + overwritten.parse::<i64>().unwrap(), 2_000_002);

    let timeline: Value = serde_json::from_slice(&std::fs::read(program.file("1-calls.json")).unwrap()).unwrap();
    let slices: Vec<_> = timeline["traceEvents"].as_array().unwrap().iter().filter(|e| e["ph"] == "X").collect();
    let names: Vec<_> = slices.iter().map(|slice| slice["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["App.Program.Main", "App.Program.Serve", "App.Program.Handle", "App.Program.Lookup"]);
    assert!(slices[3]["dur"].as_f64().unwrap() >= 1_499_000.0, "{}", slices[3]);
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn mistakes_are_reported_and_the_program_goes_on() {
    for (setting, command, message) in [
        (("CLR_PROFILER_CALLS", "off"), "calls", "calls: CLR_PROFILER_CALLS is off"),
        (("CLR_PROFILER_CALLS", "App."), "calls last=soon", "last: \"soon\" is not a number from 0 up"),
        (("CLR_PROFILER_CALLS", "App."), "dump", "\"dump\" is not a command"),
        (("CLR_PROFILER_BUFFER_MIB", "-1"), "", "CLR_PROFILER_BUFFER_MIB: \"-1\" is not a number from 0 up"),
    ] {
        let mut program = start("shapes", &[setting]);
        if !command.is_empty() {
            program.trigger(command);
        }
        assert_eq!(program.finish(), format!("clr_profiler: {message}\n"));
    }
}
