//! C programs that use the header and the libraries.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::{go_pprof, project, run, stacks};
use pprof_deck::{LabelValue, Profile};
use std::fs::File;

#[test]
#[ignore = "needs gcc"]
fn c_program_gets_every_frame_and_label_it_described() {
    let program = CProgram::build("tests/c/mixed_stack.c", C_SANITIZED);
    let report = run(&mut program.command());
    assert!(
        report.contains("[jit]: named 2 of 3\n  looked in the table\n  the symbolizer callback returned 6"),
        "{report}"
    );

    let profile = Profile::read(File::open(program.file("out.pb.gz")).unwrap()).unwrap();
    let expected = [
        ("[lost samples]".to_owned(), vec![4, 40]),
        ("inner<-outer caf\u{fffd}E9<-handle fallback [jit]+0x2ff [truncated]".to_owned(), vec![2, 20]),
    ];
    assert_eq!(stacks(&profile), expected.into());
    let sample = profile.samples().find(|sample| sample.values() == [2, 20]).unwrap();
    let labels = [("thread", LabelValue::Text("main")), ("tid", LabelValue::Number(0, "count"))];
    assert_eq!(sample.labels().collect::<Vec<_>>(), labels);
    assert_eq!(profile.period(), Some((("cpu", "nanoseconds"), 10)));
    assert_eq!((profile.duration().as_nanos(), profile.comments().next()), (7, Some("from C")));
    assert_eq!(profile.mappings().next().unwrap().build_id(), Some("abcd"));
}

#[test]
#[ignore = "needs gcc"]
fn profiles_of_forked_interpreters_merge_and_diff() {
    let program = CProgram::build("tests/c/workers.c", C_SANITIZED);
    run(&mut program.command());
    for (file, expected) in [
        ("sum.pb.gz", &[("fib fib serve", 10), ("serve", 4), ("setup serve", 1)][..]),
        ("growth.pb.gz", &[("fib fib serve", 3), ("setup serve", -1)]),
    ] {
        let expected = expected.iter().map(|&(stack, count)| (stack.to_owned(), vec![count, 10 * count]));
        assert_eq!(stacks(&Profile::read(File::open(program.file(file)).unwrap()).unwrap()), expected.collect());
    }
}

#[test]
fn kernel_space_is_made_wherever_rust_can_make_it() {
    let mut space = std::ptr::null_mut();
    let status = pprof_deck_capi::pprof_deck_space_new_kernel(Some(&mut space), None);
    let possible = pprof_deck::AddressSpace::kernel().is_ok();
    assert_eq!((status == pprof_deck_capi::PPROF_DECK_OK, !space.is_null()), (possible, possible));
}

#[test]
#[ignore = "needs gcc"]
fn misuse_gets_a_status_and_a_message() {
    assert_eq!(run(&mut CProgram::build("tests/c/misuse.c", C_SANITIZED).command()), "done\n");
}

/// The calls are made from the header, so a new function is covered as soon as it is declared.
#[test]
#[ignore = "needs gcc"]
fn every_function_survives_all_arguments_being_zero() {
    let header = std::fs::read_to_string(project("include/pprof_deck.h")).unwrap();
    let functions = header.split("extern \"C\"").nth(1).unwrap().split("*/").skip(1);
    let calls = functions.map(|function| {
        let (head, parameters) = function.split_once(");").unwrap().0.split_once('(').unwrap();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let name = head.rsplit(|c| !is_word(c)).next().unwrap();
        let zeros = parameters.split(',').filter(|&parameter| parameter != "void");
        let zeros: Vec<_> = zeros.map(|parameter| format!("({}){{0}}", parameter.trim_end_matches(is_word))).collect();
        match head.contains("pprof_deck_status ") && name != "pprof_deck_error_status" {
            true => format!("CHECK({name}({}) == PPROF_DECK_INVALID_ARGUMENT);\n", zeros.join(",").replace('\n', "")),
            false => format!("{name}({});\n", zeros.join(",")),
        }
    });
    let calls: Vec<_> = calls.collect();
    assert!(calls.len() > 40);

    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    let check = project("tests/c/check.h");
    std::fs::write(&source, format!("#include {check:?}\nint main(void) {{\n{}}}\n", calls.concat())).unwrap();
    run(&mut CProgram::build(source.path().to_str().unwrap(), C_SANITIZED).command());
}

#[cfg(feature = "native")]
#[test]
#[ignore = "needs gcc, clang and go"]
fn example_profiles_itself_as_c_and_as_cpp() {
    let source = "examples/self_profile.c";
    for program in [
        CProgram::build(source, &[C_SANITIZED, &["-O1"]].concat()),
        CProgram::build_static(source, &["clang++-19", "-x", "c++", "-std=c++11", "-O2", "-fsanitize=address"]),
    ] {
        run(&mut program.command());
        let profile = Profile::read(File::open(program.file("self_profile.pb.gz")).unwrap()).unwrap();
        assert!(profile.totals()[0] >= 100);
        let top = go_pprof(&profile, &["-top", "-tagfocus=job=primes"]);
        let hottest = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap_or_default();
        assert!(hottest.contains("is_prime") && hottest.ends_with("(inline)") && top.contains("count_primes"), "{top}");
        assert!(!stacks(&profile).keys().any(|stack| stack.contains("on_sigprof")));
        assert!(profile.samples().all(|sample| matches!(sample.label("tid"), Some(LabelValue::Number(1.., _)))));
    }
}

#[cfg(feature = "native")]
#[test]
#[ignore = "needs gcc"]
fn first_program_of_the_manual_names_its_main() {
    let manual = std::fs::read_to_string(project("../docs/c-api.md")).unwrap();
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&source, manual.split_once("```c\n").unwrap().1.split_once("```").unwrap().0).unwrap();
    let program = CProgram::build(source.path().to_str().unwrap(), C_SANITIZED);
    run(&mut program.command());
    let profile = Profile::read(File::open(program.file("cpu.pb.gz")).unwrap()).unwrap();
    assert_eq!(stacks(&profile), [("main".to_owned(), vec![1, 10_000_000])].into());
}
