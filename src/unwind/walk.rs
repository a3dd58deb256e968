//! The walk from the sampled frame outwards. It takes no lock, allocates nothing and does not panic.
//!
//! Each step turns a frame's registers into its caller's. A compiler leaves a *rule* for each instruction that says how:
//!
//! ```text
//! f:  push %rbx        CFA = rsp + 8     return address at CFA - 8
//!     call g           CFA = rsp + 16    return address at CFA - 8, rbx at CFA - 16
//! ```
//!
//! The *CFA*, or canonical frame address, is the stack pointer before the call of `f`, and so is the caller's. Where an
//! address has no rule, not even one that `infer` has made from the code, the step is, in this order:
//!
//! 1. out of a signal frame, if the stack holds one;
//! 2. in an interrupted function, to the return address on top of the stack, if a trial walk from there is whole;
//! 3. along the frame pointer, if it passes the checks in `no_rules.rs`.
//!
//! Otherwise the stack is cut: a missing frame is better than an invented one.

use super::code::{CodeMap, FramePointers};
use super::end::StackEnd;
use super::frame::{MachineFrame, Memory};
use super::no_rules::{caller_of_frameless, leave_signal_frame, return_address, step_by_frame_pointer};
use super::registers::{Cpu, Registers};
use super::rules::Recovery;

/// A megabyte of the smallest frames. It also ends a walk over memory that has no end.
const MAX_FRAMES: usize = 1 << 16;
/// The bits of an AArch64 address that are no signature, in most kernels.
const USUAL_ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Gives each address to `emit`, which says whether it had room.
pub(super) fn walk(
    registers: &Registers,
    map: &mut impl CodeMap,
    memory: &mut impl Memory,
    emit: &mut dyn FnMut(u64) -> bool,
) -> StackEnd {
    StackWalk { map, memory, is_trial: false }.run(&mut MachineFrame::new(registers), emit)
}

struct StackWalk<'a, C, M> {
    map: &'a mut C,
    memory: &'a mut M,
    /// Whether this walk only tests a guessed caller (step 2). It then guesses no other.
    is_trial: bool,
}

impl<C: CodeMap, M: Memory> StackWalk<'_, C, M> {
    fn run(&mut self, frame: &mut MachineFrame, emit: &mut dyn FnMut(u64) -> bool) -> StackEnd {
        let (cpu, mut lowest_sp, mut returned_by_register) = (frame.cpu, frame.sp(), false);
        let mut is_go = false;
        for depth in 0..MAX_FRAMES {
            if cpu == Cpu::Aarch64 && !frame.is_interrupted && frame.pc >> 36 != 0 {
                // A signal trampoline need not be in a mapping that we know.
                frame.pc = return_address(cpu, frame.pc, self.map).unwrap_or(frame.pc & USUAL_ADDRESS_MASK);
            }
            let (pc, sp, was_interrupted) = (frame.pc, frame.sp(), frame.is_interrupted);
            // A return address is past its call, and in the next function if that call never returns.
            let code = self.map.code_at(cpu, pc.wrapping_sub((!was_interrupted).into()));
            let (is_mapped, frame_pointers) = (code.is_some(), code.unwrap_or_default().frame_pointers);
            let callee_is_go = std::mem::replace(&mut is_go, frame_pointers != FramePointers::Unknown);
            let rule = code.and_then(|code| code.rule);
            let has_signal_rule = rule.is_some_and(|(rule, _)| rule.is_signal_frame);

            let outcome = match rule {
                // Go's chain of frame pointers ends with 0. In C code, that register may hold anything.
                _ if is_go && callee_is_go && !was_interrupted && frame.get(cpu.fp(), self.memory) == Ok(0) => {
                    Err(StackEnd::Whole)
                }
                Some((rule, set)) => {
                    // Two callers in a row cannot both have kept their return address off the stack.
                    let on_stack = matches!(rule.return_address, Recovery::SavedAt(_) | Recovery::SavedAtExpression(_));
                    let by_register = !on_stack && !was_interrupted;
                    match std::mem::replace(&mut returned_by_register, by_register) && by_register {
                        true => Err(StackEnd::BadFrame),
                        false => frame.step(rule, set, self.memory),
                    }
                }
                None if leave_signal_frame(frame, self.memory).is_some() => Ok(()),
                None if is_mapped => self.step_without_rule(frame, frame_pointers),
                None if depth == 0 => Err(StackEnd::NoUnwindRules),
                None => return StackEnd::BadFrame,
            };

            // All addresses but the first are looked up one byte earlier. No call precedes an interrupted instruction,
            // or a signal trampoline, so 1 is added to those.
            let needs_plus_one = was_interrupted || has_signal_rule || outcome.is_ok() && frame.is_interrupted;
            if !emit(pc.wrapping_add((needs_plus_one && depth > 0).into())) {
                return StackEnd::TooDeep;
            }
            if let Err(end) = outcome {
                return end;
            }
            // Callers lie higher up, or on another stack. That must be below all that was seen, so there is no circle.
            let has_moved_on = frame.sp() > sp || frame.sp() == sp && was_interrupted && !frame.is_interrupted;
            if !has_moved_on && frame.sp() >= lowest_sp {
                return StackEnd::BadFrame;
            }
            lowest_sp = lowest_sp.min(frame.sp());
        }
        StackEnd::TooDeep
    }

    #[inline(never)]
    fn step_without_rule(&mut self, frame: &mut MachineFrame, frame_pointers: FramePointers) -> Result<(), StackEnd> {
        let (cpu, is_go) = (frame.cpu, frame_pointers != FramePointers::Unknown);
        // An interrupted function may have no frame, or none yet. The frame pointer would then skip its caller.
        let is_in_prologue = (self.memory)(frame.sp()) == frame.get(cpu.fp(), self.memory).ok();
        let has_frame = frame_pointers == FramePointers::GoWithRules && !is_in_prologue;
        if frame.is_interrupted
            && !has_frame
            && let Some(caller) = caller_of_frameless(frame, self.map, self.memory)
        {
            let has_rule = self.map.code_at(cpu, caller.pc.wrapping_sub(1)).is_some_and(|code| code.rule.is_some());
            let mut trial = StackWalk { map: &mut *self.map, memory: &mut *self.memory, is_trial: true };
            match (has_rule && !self.is_trial).then(|| trial.run(&mut caller.clone(), &mut |_| true)) {
                Some(StackEnd::Whole) => {
                    *frame = caller;
                    return Ok(());
                }
                Some(StackEnd::BadFrame) if cpu == Cpu::X86_64 => {}
                Some(StackEnd::ShortStackCopy) => return Err(StackEnd::ShortStackCopy),
                _ => return Err(StackEnd::NoUnwindRules),
            }
        }
        step_by_frame_pointer(frame, is_go, self.map, self.memory)
    }
}
