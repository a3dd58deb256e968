//! Steps through code that has no rules, where the stack itself shows the way.
//!
//! A *frame record* is the pair of words that a frame pointer points at: the caller's frame pointer, and the return
//! address.

use super::code::CodeMap;
use super::end::StackEnd;
use super::frame::{MachineFrame, Memory};
use super::registers::Cpu;
use super::rules::Cfa;

/// A frame pointer that is further from the stack pointer is not believed.
const MAX_FRAME_BYTES: u64 = 64 << 10;
/// The widths of a user address that Linux on AArch64 can be built with. A signature fills the bits above.
const ADDRESS_BITS: [u32; 6] = [52, 48, 47, 42, 39, 36];

/// The return address that a word of the stack holds, if it points into code.
pub(super) fn return_address(cpu: Cpu, word: u64, map: &mut impl CodeMap) -> Option<u64> {
    let is_code = |&address: &u64| map.code_at(cpu, address.wrapping_sub(1)).is_some();
    match cpu {
        Cpu::X86_64 => Some(word).filter(is_code),
        Cpu::Aarch64 if !word.is_multiple_of(4) => None,
        Cpu::Aarch64 => ADDRESS_BITS.iter().map(|bits| word & ((1 << bits) - 1)).find(is_code),
    }
}

/// Where Linux's `rt_sigframe` has the interrupted registers, from the stack pointer that the handler returns with.
mod signal_frame {
    /// `uc_link`, which the kernel sets to 0.
    pub const X86_LINK: u64 = 8;
    pub const X86_REGISTERS: u64 = 40;
    /// The DWARF numbers of the saved registers, in their order. The program counter follows them.
    pub const X86_ORDER: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
    /// The segment registers, with `cs` first.
    pub const X86_SEGMENTS: u64 = X86_REGISTERS + 18 * 8;
    pub const X86_USER_CODE_SEGMENT: u64 = 0x33;
    /// Points at the floating-point state, which lies just above the frame.
    pub const X86_FLOAT_STATE: u64 = X86_REGISTERS + 23 * 8;

    /// `x0` to `x30`, `sp` and `pc`.
    pub const ARM_REGISTERS: u64 = 312;
    pub const ARM_FLOAT_STATE: u64 = 592;
    /// The magic number and size with which the floating-point state starts.
    pub const ARM_FLOAT_HEADER: u64 = 0x210_4650_8001;
}

/// If `frame` is a signal trampoline's, it becomes the interrupted one. musl's trampoline has no rules, nor has AArch64's.
pub(super) fn leave_signal_frame(frame: &mut MachineFrame, memory: &mut impl Memory) -> Option<()> {
    use signal_frame::*;
    let (cpu, sp) = (frame.cpu, frame.sp());
    let fp = frame.get(cpu.fp(), memory).ok();
    let mut word = |offset: u64| memory(sp.checked_add(offset)?);
    let (is_signal_frame, first) = match cpu {
        Cpu::X86_64 => {
            let is_user = word(X86_LINK)? == 0 && word(X86_SEGMENTS)? & 0xffff == X86_USER_CODE_SEGMENT;
            (is_user && (X86_FLOAT_STATE..1024).contains(&word(X86_FLOAT_STATE)?.wrapping_sub(sp)), X86_REGISTERS)
        }
        // The kernel also leaves a frame record, with a copy of `x29`.
        Cpu::Aarch64 => {
            let has_header = frame.has_exact_sp && word(ARM_FLOAT_STATE)? == ARM_FLOAT_HEADER;
            let saved_fp = word(ARM_REGISTERS + 8 * u64::from(cpu.fp()))?;
            (has_header && word(fp?.checked_sub(sp)?).is_none_or(|copy| copy == saved_fp), ARM_REGISTERS)
        }
    };
    let number_at = |slot: u8| if cpu == Cpu::X86_64 { X86_ORDER[usize::from(slot)] } else { slot };
    let offset_of = |slot: u8| first + 8 * u64::from(slot);
    let sp_slot = cpu.pc() - 1;
    let (pc, interrupted_sp) = is_signal_frame.then(|| word(offset_of(cpu.pc())).zip(word(offset_of(sp_slot))))??;
    (0..sp_slot).for_each(|slot| frame.set_saved_at(number_at(slot), sp + offset_of(slot)));
    frame.set(cpu.sp(), interrupted_sp);
    (frame.pc, frame.is_interrupted) = (pc, true);
    Some(())
}

/// The caller of an interrupted function, supposing that the function has not set up a frame.
pub(super) fn caller_of_frameless(
    frame: &MachineFrame,
    map: &mut impl CodeMap,
    memory: &mut impl Memory,
) -> Option<MachineFrame> {
    let (cpu, mut caller) = (frame.cpu, frame.clone());
    let (sp, fp) = (frame.sp(), frame.get(cpu.fp(), memory).ok());
    caller.is_interrupted = false;
    caller.keep_only_sp_and_fp();
    match cpu {
        Cpu::X86_64 => {
            // Between `push %rbp` and `mov %rsp, %rbp`, the return address is the second word.
            let slot = if memory(sp) == fp { sp.checked_add(8)? } else { sp };
            caller.pc = return_address(cpu, memory(slot)?, map)?;
            caller.set(cpu.sp(), slot.checked_add(8)?);
        }
        Cpu::Aarch64 => {
            caller.pc = return_address(cpu, frame.get(Cpu::LR, memory).ok()?, map)?;
            caller.has_exact_sp = false;
            // After a call, the link register points into the function itself, which has no rules.
            map.code_at(cpu, caller.pc.wrapping_sub(1))?.rule?;
            let in_record = fp.and_then(|fp| return_address(cpu, memory(fp.checked_add(8)?)?, map));
            if in_record == Some(caller.pc) {
                return None;
            }
        }
    }
    Some(caller)
}

/// Follows the frame pointer, if it points at a frame record of this very function.
pub(super) fn step_by_frame_pointer(
    frame: &mut MachineFrame,
    is_go: bool,
    map: &mut impl CodeMap,
    memory: &mut impl Memory,
) -> Result<(), StackEnd> {
    let (cpu, sp) = (frame.cpu, frame.sp());
    let fp = frame.get(cpu.fp(), memory)?;
    let max_bytes = if is_go { u64::from(u32::MAX) } else { MAX_FRAME_BYTES };
    if !fp.is_multiple_of(8) || fp.checked_sub(sp).is_none_or(|bytes| bytes > max_bytes) || fp > u64::MAX - 16 {
        return Err(StackEnd::NoUnwindRules);
    }
    let pc = return_address(cpu, frame.load(fp + 8, memory)?, map).ok_or(StackEnd::NoUnwindRules)?;
    if !is_go && (sp..fp).step_by(8).any(|at| memory(at).is_some_and(|word| may_own_record(cpu, word, fp - at, map))) {
        return Err(StackEnd::NoUnwindRules);
    }
    frame.set_saved_at(cpu.fp(), fp);
    frame.set(cpu.sp(), fp + 16);
    frame.keep_only_sp_and_fp();
    (frame.pc, frame.is_interrupted, frame.has_exact_sp) = (pc, false, cpu == Cpu::X86_64);
    Ok(())
}

/// Whether a word that lies `distance` bytes below a record returns into a function that has set the frame pointer. The
/// record may then be that function's, and following it would skip frames. Most such words are left from earlier calls.
fn may_own_record(cpu: Cpu, word: u64, distance: u64, map: &mut impl CodeMap) -> bool {
    let rule = return_address(cpu, word, map).and_then(|address| map.code_at(cpu, address.wrapping_sub(1))?.rule);
    rule.is_some_and(|(rule, _)| match rule.cfa {
        // Its call would have come below the registers that it has pushed, with the stack aligned.
        Cfa::Register(number, _) if cpu == Cpu::X86_64 => {
            number == cpu.fp() && distance % 16 == 8 && distance >= 8 * rule.pushed.len() as u64
        }
        Cfa::Register(..) => rule.pushed.iter().any(|&(number, _)| number == cpu.fp()),
        Cfa::Expression(_) => rule.moved.iter().any(|&(number, _)| number == cpu.fp()) && !rule.is_signal_frame,
        Cfa::Outermost | Cfa::Damaged => false,
    })
}
