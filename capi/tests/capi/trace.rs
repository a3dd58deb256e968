//! The flight recorder from C, and under clang's XRay.

use crate::c_program::{C_SANITIZED, CProgram, libraries};
use crate::support::{project, run, stacks};
use pprof_deck::Profile;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

/// The name of each call in a timeline.
fn call_names(timeline: &str) -> Vec<String> {
    let timeline: Value = serde_json::from_str(timeline).unwrap();
    let calls = timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    calls.map(|call| call["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs gcc"]
fn c_program_gets_the_window_that_it_recorded() {
    let program = CProgram::build("tests/c/recorder.c", C_SANITIZED);
    let timeline = run(&mut program.command());
    assert!(call_names(&timeline) == ["outer", "inner"] && timeline.contains("worker"), "{timeline}");
    let profile = Profile::read(File::open(program.file("window.pb.gz")).unwrap()).unwrap();
    let expected = [("inner inner outer", [1, 5]), ("inner outer", [0, 50]), ("outer", [0, 195])];
    assert_eq!(stacks(&profile), expected.map(|(stack, sum)| (stack.into(), sum.into())).into());
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
#[cfg(feature = "native")]
fn calls_of_each_function_equal_those_that_llvm_xray_counts() {
    let folder = tempfile::tempdir().unwrap();
    let (program, archive) = (folder.path().join("program"), libraries().join("libpprof_deck_capi.a"));
    run(Command::new(project("tests/xray/build.sh")).arg(project("tests/xray/main.cc")).arg(archive).arg(&program));

    let mut basic = Command::new(&program);
    basic.env("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-basic").current_dir(&folder);
    run(basic.env("XRAY_BASIC_OPTIONS", "func_duration_threshold_us=0"));
    let mut files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let log = files.find(|path| path.to_string_lossy().contains("xray-log")).unwrap();
    let account =
        run(Command::new("llvm-xray-19").args(["account", "-d", "--format=csv", "-m"]).arg(&program).arg(log));
    // A row is the id, the count, six times, and in quotes the place and the name.
    let rows = account.lines().skip(1).map(|row| (row.rsplit('"').nth(1).unwrap(), row.split(',').nth(1).unwrap()));
    let mut expected = BTreeMap::<String, i64>::new();
    rows.for_each(|(name, count)| *expected.entry(name.into()).or_default() += count.parse::<i64>().unwrap());

    run(Command::new(&program).arg("record").current_dir(&folder));
    let profile = Profile::read(File::open(folder.path().join("calls.pb.gz")).unwrap()).unwrap();
    let mut counts = BTreeMap::<String, i64>::new();
    for sample in profile.samples() {
        // The linker's name, demangled as llvm-xray does it.
        *counts.entry(sample.frames().next().unwrap().system_name().into()).or_default() += sample.values()[0];
    }
    let names = run(Command::new("llvm-cxxfilt-19").args(counts.keys()));
    assert_eq!(names.lines().map(String::from).zip(counts.into_values()).collect::<BTreeMap<_, _>>(), expected);
    assert!(expected.len() > 12 && expected["fib"] == 20 * 177, "{expected:?}");

    let stacks = stacks(&profile);
    for (stack, calls) in [("is_even work", 100), ("is_odd work", 100), ("refuse attempt work", 20), ("fib work", 20)] {
        assert_eq!(stacks[stack][0], calls, "{stack}");
    }
    // XRay sends nothing for a frame that an exception removes.
    assert!(profile.comments().any(|comment| comment.ends_with("0 unwound + 5 mended + 0 still open")));
    let calls = call_names(&fs::read_to_string(folder.path().join("calls.json")).unwrap());
    assert_eq!(
        (calls.len() as i64, &calls[..2]),
        (profile.totals()[0], &["work", "count_words"].map(String::from)[..])
    );
}
