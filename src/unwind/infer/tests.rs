use super::*;
use crate::unwind::cfi::{CfiCompiler, CfiSection};
use decode::RBP;
use object::{Object, ObjectSection};

const START: u64 = 0x1000;

fn infer(start: u64, code: &[u8]) -> (Vec<Instruction>, RuleSet) {
    let (mut instructions, mut constants) = (Vec::new(), Vec::new());
    decode(start, code, &mut instructions, &mut constants);
    let rules = rules_of(&instructions, &constants, &[]).unwrap_or_default();
    (instructions, rules)
}

/// For each instruction its height, or `fp` if it has a frame pointer, `end` if it is outermost, and `-` for no rule.
fn heights(hex: &str) -> String {
    let digits = hex.replace(' ', "");
    let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
    let (instructions, rules) = infer(START, &Vec::from_iter(bytes));
    let words = instructions.iter().map(|instruction| match rules.find(instruction.address).map(|rule| rule.cfa) {
        Some(Cfa::Register(RBP, _)) => "fp".into(),
        Some(Cfa::Register(_, offset)) => (offset - 8).to_string(),
        Some(_) => "end".into(),
        None => "-".into(),
    });
    Vec::from_iter(words).join(" ")
}

#[test]
fn only_code_that_passes_the_checks_gets_rules() {
    // The calls with a distance of 0x7f00 leave the code.
    for (what, code, expected) in [
        ("push, sub, call, add, pop, ret", "53 4883ec10 e8007f0000 4883c410 5b c3", "0 8 24 24 8 0"),
        ("the end of that function alone", "e8007f0000 4883c410 5b c3", "- - - -"),
        ("alloca under a frame pointer", "55 4889e5 4829fc e8007f0000 c9 c3", "0 8 fp fp fp 0"),
        ("alloca without one", "4829fc c3", "- -"),
        ("a push on one of two paths", "7401 50 c3", "- - -"),
        ("rbp changed and not saved", "31ed c3", "- -"),
        ("a call that never returns, then a function", "7401 c3 50 e8007f0000 53 5b c3", "0 0 0 8 0 8 0"),
        ("a cold part that aborts, then a function", "e8007f0000 c3", "- 0"),
        ("a switch and its case", "53 7402 ffe0 5b c3 31db ebfa", "0 8 8 8 0 8 8"),
        ("a signal trampoline, then a function", "48c7c00f0000000f05 c3", "- 0"),
        ("a call of an endless function", "50 e802000000 58 c3 53 ebfe", "0 8 8 0 0 8"),
        ("the address of an endless function", "488d0501000000 c3 53 ffd7 ebfc", "0 0 0 8 8"),
        ("the address of a label", "488d0501000000 c3 ffd7 ebfc", "0 0 - -"),
        ("musl's clone", "0f05 85c0 7507 31ed5f41ffd1 f4 c3", "0 0 0 end - 0"),
    ] {
        assert_eq!(heights(code), expected, "{what}");
    }
}

proptest::proptest! {
    #[test]
    fn any_bytes_are_decoded_to_their_end(code in proptest::collection::vec(0..=u8::MAX, 1..2000)) {
        assert_eq!(infer(START, &code).0.last().unwrap().end, START + code.len() as u64);
    }
}

/// Whether the inferred rule finds the same caller, with the same registers, as the compiler's.
fn is_equivalent(inferred: &FrameRule, written: &FrameRule) -> bool {
    // A function may set `rbp` as a frame pointer, while its rule still counts from `rsp`.
    let has_same_cfa =
        inferred.cfa == written.cfa || inferred.cfa == Cfa::Register(RBP, 16) && written.pushed.contains(&(RBP, -16));
    let slot_of = |rule: &FrameRule, register| rule.pushed.iter().find(|(number, _)| *number == register).copied();
    // Compilers note a push late, and a pop late or never. Meanwhile the register and its slot are equal.
    let has_same_slots = inferred.pushed.iter().all(|&slot| slot_of(written, slot.0).is_none_or(|other| other == slot));
    has_same_cfa && has_same_slots && written.return_address == inferred.return_address
}

#[test]
#[ignore = "needs Debian's bash and libraries for x86-64"]
fn rules_inferred_from_code_that_has_rules_are_the_compilers() {
    // Not the C library, whose assembly has wrong rules.
    for path in ["/bin/bash", "/usr/lib/x86_64-linux-gnu/libm.so.6", "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"] {
        let bytes = std::fs::read(path).unwrap();
        let file = object::File::parse(&bytes[..]).unwrap();
        let [text, eh_frame] = [".text", ".eh_frame"].map(|name| file.section_by_name(name).unwrap());
        let mut compiler = CfiCompiler::new(Cpu::X86_64, usize::MAX);
        compiler.add(CfiSection::EhFrame(eh_frame.address()), eh_frame.data().unwrap(), Some).unwrap();
        let written = compiler.rules.finish().unwrap();
        let (instructions, inferred) = infer(text.address(), text.data().unwrap());

        let real = instructions.iter().filter(|instruction| instruction.effect != Effect::Nop);
        let pairs = real.filter_map(|one| Some((one.address, inferred.find(one.address), written.find(one.address)?)));
        let (mut all, mut right, mut wrong) = (0, 0, Vec::new());
        for (address, inferred, written) in pairs {
            all += 1;
            match inferred {
                Some(inferred) if is_equivalent(inferred, written) => right += 1,
                Some(_) => wrong.push(address),
                None => {}
            }
        }
        println!("{path}: {right} of {all} instructions");
        assert!(wrong.is_empty() && right > all / 4 * 3, "{path}: {right} of {all} are right; wrong are {wrong:x?}");
    }
}
