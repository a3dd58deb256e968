//! Infers rules from the instructions of x86-64 code that has none. musl is such code, `malloc` and `memcpy` included.
//!
//! A stripped file does not say where its functions start. But a guess can be checked, since a function must leave the
//! stack as it found it. The *height* is the number of bytes below the return address:
//!
//! ```text
//!                            guess: starts at f     guess: starts at g
//! f:  push %rbx              0
//!     sub  $16, %rsp         8
//! g:  call work              24                     0
//!     add  $16, %rsp         24                     0
//!     pop  %rbx              8                      -16: the guess is wrong
//!     ret                    0: the guess is right
//! ```
//!
//! 1. Suppose that a function starts after each jump, return or call. Failing that, suppose a case of the last `switch`.
//! 2. Follow all paths from there. They must agree where they meet, change no register of the caller's that they have not
//!    pushed, and have the height 0 at each `ret`.
//! 3. Keep what leads to a `ret`, to a tail call, or into code that was kept. A call may never return, and then anything
//!    may follow it. So the code after a call needs a proof of its own, and a contradiction there costs only that code.
//! 4. Functions that never return, such as those that call `main` or a thread's function, need other evidence: a `call`
//!    names them, or the code takes their address and their own calls have an aligned stack. They are followed only past
//!    calls through a pointer, and of functions that were seen to return.
//!
//! All other code stays without rules. This runs once for each file, so a walk never reads code.

mod decode;
mod flow;
mod state;
#[cfg(test)]
mod tests;

use super::registers::Cpu;
use super::rules::{Cfa, FrameRule, Recovery, RuleSet, RuleSetBuilder};
use super::stubs::frameless;
use crate::files::{OpenFile, Outline};
use decode::{Effect, Instruction, decode};
use flow::Flow;
use std::ops::Range;

/// A shorter stretch without rules is taken for the padding between two functions, and is not read.
const MIN_STRETCH_BYTES: u64 = 64;
/// For each file. All of musl has under half as much.
const MAX_CODE_BYTES: u64 = 1 << 20;
/// The memory that the work takes meanwhile, for each byte of usual code.
const WORK_BYTES_PER_CODE_BYTE: usize = 32;

/// Rules for the code of an x86-64 file that `known` does not cover. `max_bytes` limits the memory for the work.
pub(super) fn inferred_rules(
    image: &OpenFile,
    outline: &Outline,
    known: &[RuleSet],
    max_bytes: usize,
) -> Option<RuleSet> {
    let mut bytes_left = MAX_CODE_BYTES.min((max_bytes / WORK_BYTES_PER_CODE_BYTE) as u64);
    let (mut instructions, mut constants) = (Vec::new(), Vec::new());
    for (code, file_offset) in code_of(outline) {
        for stretch in without_rules(code.clone(), known) {
            let (start, len) = (file_offset.saturating_add(stretch.start - code.start), stretch.end - stretch.start);
            if len <= bytes_left
                && let Ok(bytes) = image.read(start..start.saturating_add(len))
            {
                decode(stretch.start, &bytes, &mut instructions, &mut constants);
                bytes_left -= len;
            }
        }
    }
    rules_of(&instructions, &constants, known)
}

fn rules_of(instructions: &[Instruction], constants: &[u64], known: &[RuleSet]) -> Option<RuleSet> {
    let empty_frame = frameless(Cpu::X86_64, 0);
    let has_empty_frame = |address| known.iter().find_map(|set| set.find(address)) == Some(&empty_frame);
    let mut rules = RuleSetBuilder::default();
    for (instruction, state) in instructions.iter().zip(Flow::new(instructions, &has_empty_frame).solve(constants)) {
        let rule = match state {
            _ if instruction.effect == Effect::ThreadEntry => FrameRule::new(Cfa::Outermost, Recovery::Lost),
            Some(state) => state.rule(),
            None => continue,
        };
        rules.add(instruction.address..instruction.end, &rule);
    }
    rules.finish()
}

/// The addresses of the file's code, each with its file offset. They are disjoint and in order.
fn code_of(outline: &Outline) -> Vec<(Range<u64>, u64)> {
    let place = |address: u64, size: u64, offset: u64| Some((address..address.checked_add(size)?, offset));
    let sections = outline.sections.iter().filter(|section| section.is_code);
    let mut code: Vec<_> =
        sections.filter_map(|section| place(section.address, section.size, section.stored.as_ref()?.start)).collect();
    if outline.sections.is_empty() {
        let segments = outline.segments.iter().filter(|segment| segment.executable);
        code.extend(segments.filter_map(|segment| place(segment.address, segment.file_size, segment.offset)));
    }
    code.sort_by_key(|(addresses, _)| addresses.start);
    code.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
    code
}

/// The parts of `code` in which no set has a rule, and which are too long to be padding.
fn without_rules(code: Range<u64>, known: &[RuleSet]) -> Vec<Range<u64>> {
    let is_long = |stretch: &Range<u64>| stretch.end.saturating_sub(stretch.start) >= MIN_STRETCH_BYTES;
    let whole = Vec::from_iter(Some(code).filter(is_long));
    known.iter().fold(whole, |stretches, set| {
        stretches.into_iter().flat_map(|stretch| set.gaps(stretch)).filter(is_long).collect()
    })
}
