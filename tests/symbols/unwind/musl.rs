//! musl has no rules, so they are inferred from its code. Stacks are whole and right at each instruction all the same.

use super::recording::Recording;
use crate::support::run;
use pprof_deck::unwind::{StackEnd, Unwinder};
use std::collections::BTreeMap;
use std::process::Command;

/// The fixture's assembly without rules, which may be cut.
const ASSEMBLY: [&str; 2] = ["frame pointer", "no frame pointer"];

/// Checks each step, and returns for each case the frames that the walks found outside those that were recorded.
fn outer_frames(what: &str, recording: &Recording) -> BTreeMap<String, Vec<u64>> {
    let (unwinder, space, mut outer) = (Unwinder::new(), recording.space(), BTreeMap::new());
    for step in recording.steps.iter().filter(|step| !ASSEMBLY.contains(&step.case.as_str())) {
        let (addresses, end) = step.walk(&unwinder, &space, &step.stack);
        let context = || format!("{what}, {}: {end:?}\n  got {addresses:x?}\n true {:x?}", step.case, step.truth);
        assert!(end == StackEnd::Whole && addresses.starts_with(&step.truth), "{}", context());
        let rest = &addresses[step.truth.len()..];
        assert_eq!(outer.entry(step.case.clone()).or_insert_with(|| rest.to_vec()), rest, "{}", context());
    }
    let in_allocator = recording.steps.iter().filter(|step| step.case == "allocating" && step.truth.len() > 4);
    assert!(in_allocator.count() > 1000, "{what}");
    outer
}

#[test]
#[ignore = "needs musl-gcc and llvm"]
fn static_program_is_walked_through_the_c_library_to_its_entry_also_when_stripped() {
    for for_work in ["", "-fno-omit-frame-pointer"] {
        let recording = Recording::of("musl-gcc -O2 -static -Wl,--eh-frame-hdr", for_work);
        let outer = outer_frames(for_work, &recording);
        let names = |case: &str| {
            let calls = outer[case].iter().map(|address| format!("{:#x}", address - 1));
            let lines = run(Command::new("addr2line").arg("-fe").arg(recording.program()).args(calls));
            Vec::from_iter(lines.lines().step_by(2)).join(" ")
        };
        assert_eq!(names("allocating"), "libc_start_main_stage2 _start");
        assert_eq!(names("thread"), "start __clone");
        assert_eq!(names("signal"), "__restore_rt __restore_sigs raise main libc_start_main_stage2 _start");

        for flag in ["--strip-all", "--strip-sections"] {
            run(Command::new("llvm-objcopy-19").arg(flag).arg(recording.program()));
            assert_eq!(outer_frames(flag, &recording), outer);
        }
    }
}

#[test]
#[ignore = "needs musl-gcc"]
fn shared_c_library_is_walked_too() {
    let outer = outer_frames("shared", &Recording::of("musl-gcc -O2", ""));
    assert_eq!(["allocating", "thread", "signal"].map(|case| outer[case].len()), [2, 2, 6]);
}
