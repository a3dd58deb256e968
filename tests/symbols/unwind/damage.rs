//! Short copies, garbage, damaged rules, missing files and the memory limit.

use super::recording::Recording;
use pprof_deck::unwind::{StackEnd, Unwinder};
use std::sync::LazyLock;

fn recording() -> &'static Recording {
    static RECORDING: LazyLock<Recording> = LazyLock::new(|| Recording::of("gcc -O2", ""));
    &RECORDING
}

fn random_numbers() -> impl FnMut() -> usize {
    let mut state = 1u64;
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize
    }
}

#[test]
#[ignore = "needs gcc"]
fn copy_of_any_length_gives_the_inner_frames_and_says_that_it_is_short() {
    let (unwinder, space) = (Unwinder::new(), recording().space());
    for step in ["realigned", "nested signal", "frame pointer"].map(|case| recording().deepest(case)) {
        for len in (0..step.stack.len()).step_by(4) {
            let walked = step.walk(&unwinder, &space, &step.stack[..len]);
            step.assert_honest(&walked, &format!("{len} bytes"));
            assert!(
                matches!(walked.1, StackEnd::ShortStackCopy | StackEnd::Whole),
                "{}, {len}: {walked:x?}",
                step.case
            );
        }
    }
}

#[test]
#[ignore = "needs gcc"]
fn garbage_on_the_stack_cuts_it_and_adds_no_frame() {
    let (unwinder, space, mut random) = (Unwinder::new(), recording().space(), random_numbers());
    for step in recording().steps.iter().step_by(7) {
        let from = random() % step.stack.len() / 8 * 8;
        for fill in [Some(0), Some(0xff), None] {
            let mut stack = step.stack.clone();
            stack[from..].fill_with(|| fill.unwrap_or_else(|| random() as u8));
            step.assert_honest(&step.walk(&unwinder, &space, &stack), &format!("{fill:?} from {from}"));
        }
    }
}

#[test]
#[ignore = "needs gcc"]
fn stack_that_leads_back_to_itself_ends() {
    let (unwinder, space) = (Unwinder::new(), recording().space());
    let step = recording().deepest("signal");
    let words: Vec<_> = step.stack.chunks_exact(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect();
    // A signal's frame starts with the trampoline's address, and has the interrupted one this many words on, right after
    // the stack pointer. The stack holds both less 1. Stale copies of either may lie anywhere.
    const RIP: usize = 22;
    let is_signal_frame = |frame: &[u64]| {
        step.truth.windows(2).any(|pair| *pair == [frame[0], frame[RIP]].map(|word| word.wrapping_add(1)))
    };
    let at = RIP + words.windows(RIP + 1).position(is_signal_frame).unwrap();
    let mut stack = step.stack.clone();
    stack[8 * at - 8..][..16]
        .copy_from_slice([step.registers.sp(), step.truth[0]].map(u64::to_le_bytes).as_flattened());
    let walked = step.walk(&unwinder, &space, &stack);
    step.assert_honest(&walked, "a circle");
    assert_eq!(walked.1, StackEnd::BadFrame);
}

#[test]
#[ignore = "needs gcc"]
fn damaged_rules_and_code_give_only_mapped_addresses_and_a_file_that_comes_late_is_read() {
    let recording = Recording::of("gcc -O2", "");
    let (intact, mut random) = (std::fs::read(recording.program()).unwrap(), random_numbers());
    let eh_frame = intact.windows(4).position(|bytes| bytes == b"\x01zR\0").unwrap() - 8;
    let steps = ["plain", "realigned", "signal"].map(|case| recording.deepest(case));
    let (mappings, mut cut) = (recording.space().mappings(), 0);
    let program = mappings.iter().find(|mapping| mapping.path().ends_with("program")).unwrap();
    let code = program.file_offset() as usize;
    let only_program = pprof_deck::AddressSpace::new();
    only_program.map(program.clone()).unwrap();
    for _ in 0..300 {
        let mut bytes = intact.clone();
        (0..20).for_each(|_| bytes[eh_frame + random() % 1024] = random() as u8);
        // A function that has lost its rules gets them from its code.
        (0..200).for_each(|_| bytes[code + random() % 4096] = random() as u8);
        std::fs::write(recording.program(), bytes).unwrap();
        let unwinder = Unwinder::new();
        for step in steps {
            let (addresses, _) = step.walk(&unwinder, &only_program, &step.stack);
            let is_known = |address| program.range().contains(address) || step.truth.contains(address);
            assert!(addresses.len() <= step.stack.len() / 8 && addresses.iter().all(is_known), "{addresses:x?}");
            cut += usize::from(addresses.len() < 3);
        }
    }
    assert!(cut > 100, "{cut}");

    let (unwinder, space, step) = (Unwinder::new(), recording.space(), steps[0]);
    std::fs::remove_file(recording.program()).unwrap();
    assert_ne!(step.walk(&unwinder, &space, &step.stack).1, StackEnd::Whole);
    std::fs::write(recording.program(), intact).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_eq!(step.walk(&unwinder, &space, &step.stack), (step.truth.clone(), StackEnd::Whole));
}

#[test]
#[ignore = "needs gcc"]
fn file_over_the_memory_limit_has_no_rules_and_others_keep_theirs() {
    let (space, step) = (recording().space(), recording().deepest("plain"));
    let walked = step.walk(&Unwinder::new().with_max_memory(16 << 10), &space, &step.stack);
    step.assert_honest(&walked, "a limit");
    // It ends in the C library, which is the first of the three outermost frames.
    assert_eq!((walked.0.len(), walked.1), (step.truth.len() - 2, StackEnd::NoUnwindRules));
}
