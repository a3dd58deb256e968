//! Stacks are whole and right at each instruction: in prologues, epilogues, stubs and the dynamic linker.

use super::recording::Recording;
use crate::support::run;
use pprof_deck::NativeSymbolizer;
use pprof_deck::unwind::{StackEnd, Unwinder};
use std::process::Command;

const ALWAYS_WHOLE: [&str; 8] =
    ["plain", "realigned", "plt", "frameless leaf", "noreturn", "signal", "nested signal", "thread"];

fn check(what: &str, recording: &Recording, unwinder: &Unwinder) {
    let space = recording.space();
    let (table, mut cut) = (unwinder.table(&space), Vec::new());
    for step in &recording.steps {
        let walked = step.walk(unwinder, &space, &step.stack);
        step.assert_honest(&walked, what);
        if walked.1 != StackEnd::Whole && !step.case.ends_with("frame pointer") {
            cut.push((&step.case, &step.truth, walked.clone()));
        }

        let mut addresses = [0; 64];
        let (len, end) = step.walk_by(&table, &mut addresses);
        assert_eq!((addresses[..len].to_vec(), end), walked, "{what}");
        if len > 2 {
            assert_eq!(step.walk_by(&table, &mut addresses[..2]), (2, StackEnd::TooDeep), "{what}");
        }
    }
    // glibc's rule for the first instruction of `_dl_runtime_resolve` on AArch64 is wrong.
    let excused = usize::from(what.contains("aarch64") && !what.contains("-static"));
    assert!(cut.len() <= excused, "{what}: {cut:x?}");
    let end_of = |case| recording.deepest(case).walk(unwinder, &space, &recording.deepest(case).stack).1;
    ALWAYS_WHOLE.iter().for_each(|case| assert_eq!(end_of(case), StackEnd::Whole, "{what}, {case}"));
    assert_eq!(end_of("frame pointer"), StackEnd::Whole, "{what}");
    assert_eq!(end_of("no frame pointer"), StackEnd::NoUnwindRules, "{what}");
}

#[test]
#[ignore = "needs gcc, clang and lld"]
fn x86_64_stacks_are_right_at_every_instruction() {
    for (compiler, for_work) in [
        ("gcc -O2", ""),
        ("gcc -O0 -no-pie", ""),
        ("gcc -O2 -static", ""),
        ("gcc -O2 -fcf-protection -Wl,-z,ibtplt,--no-ld-generated-unwind-info", "-fno-omit-frame-pointer"),
        ("gcc -O2", "-g -fno-asynchronous-unwind-tables"),
        ("clang-19 -O2 -fuse-ld=lld", ""),
    ] {
        check(&format!("{compiler} {for_work}"), &Recording::of(compiler, for_work), &Unwinder::new());
    }
}

#[test]
#[ignore = "needs gcc and clang"]
fn x86_64_code_that_was_compiled_without_rules_is_walked_by_inferred_ones() {
    for compiler in ["gcc -O0", "gcc -O2", "gcc -Os", "clang-19 -O2"] {
        let recording = Recording::of(compiler, "-fno-asynchronous-unwind-tables -fno-unwind-tables");
        let (unwinder, space) = (Unwinder::new(), recording.space());
        for step in &recording.steps {
            step.assert_honest(&step.walk(&unwinder, &space, &step.stack), compiler);
        }
        let step = recording.deepest("plain");
        assert_eq!(step.walk(&unwinder, &space, &step.stack).1, StackEnd::Whole, "{compiler}");
    }
}

#[test]
#[ignore = "needs qemu-user, and gcc and clang for AArch64"]
fn aarch64_stacks_are_right_at_every_instruction() {
    for compiler in [
        "aarch64-linux-gnu-gcc -O2 -fomit-frame-pointer",
        "aarch64-linux-gnu-gcc -O2 -static -mbranch-protection=pac-ret+leaf",
        "clang-19 --target=aarch64-linux-gnu -O2 -fuse-ld=lld -static -march=armv8-a+sve -fomit-frame-pointer",
        "clang-19 --target=aarch64-linux-gnu -O2 -fuse-ld=lld -static -march=armv8.3-a -mbranch-protection=pac-ret+b-key",
    ] {
        let recording = Recording::of(compiler, "");
        let mut words = recording.deepest("plain").stack.chunks_exact(8);
        let callers = &recording.deepest("plain").truth;
        let is_signed = words.any(|word| {
            let word = u64::from_le_bytes(word.try_into().unwrap());
            word >> 48 != 0 && callers.contains(&(word & 0xffff_ffff_ffff))
        });
        assert_eq!(is_signed, compiler.contains("pac-ret"), "{compiler}");
        check(compiler, &recording, &Unwinder::new());
    }
}

#[test]
#[ignore = "needs gcc and llvm"]
fn rules_are_found_in_debug_files_and_without_section_headers() {
    let objcopy = |recording: &Recording, args: &str| {
        run(Command::new("llvm-objcopy-19").args(args.split(' ')).current_dir(&recording.folder));
    };
    let recording = Recording::of("gcc -O2", "-g -fno-asynchronous-unwind-tables");
    let elsewhere = tempfile::tempdir().unwrap();
    objcopy(&recording, "--only-keep-debug --compress-debug-sections=zlib program program.debug");
    objcopy(&recording, "--strip-all program");
    std::fs::copy(recording.folder.path().join("program.debug"), elsewhere.path().join("program.debug")).unwrap();
    std::fs::remove_file(recording.folder.path().join("program.debug")).unwrap();
    check("debug file", &recording, &NativeSymbolizer::new().with_debug_dir(elsewhere.path()).unwinder());
    // Without the debug file, no rules can be inferred for the fixture's `unusual_rules`.
    let (unwinder, space) = (Unwinder::new(), recording.space());
    let mut plain = recording.steps.iter().filter(|step| step.case == "plain");
    assert!(plain.any(|step| step.walk(&unwinder, &space, &step.stack).1 != StackEnd::Whole));

    let recording = Recording::of("gcc -O2", "");
    objcopy(&recording, "--strip-sections program");
    check("no section headers", &recording, &Unwinder::new());
}
