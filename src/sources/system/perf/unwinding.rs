//! Makes the user part of a stack from the registers and the stack copy in its sample.

use super::abi::has;
use super::attr::RecordedEvent;
use super::chain::CallChain;
use super::findings::RecordingNotes;
use super::header::RecordingHeader;
use super::sample::{RegisterSet, SampleRecord};
use crate::system::copy::count_cut;
use crate::system::placed::SamplePlace;
use crate::system::sample::StackCopy;
use crate::unwind::{Registers, StackEnd, Unwinder};
use crate::{Counter, Diagnostics};

/// perf's numbers for the registers that a walk starts from.
const X86_BP: u32 = 6;
const X86_SP: u32 = 7;
const X86_IP: u32 = 8;
const ARM_FP: u32 = 29;
const ARM_LR: u32 = 30;
const ARM_SP: u32 = 31;
const ARM_PC: u32 = 32;
/// The size of SVE's vectors.
const ARM_VG: u32 = 46;
/// The registers of `--call-graph dwarf`.
const X86_ALL: u64 = 0xff_0fff;
const ARM_ALL: u64 = (1 << 33) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Processor {
    X86_64,
    Aarch64,
}

impl Processor {
    fn of(header: &RecordingHeader) -> Option<Self> {
        let registers = header.events.iter().fold(0, |all, event| all | event.user_registers);
        match header.architecture.as_deref() {
            _ if header.big_endian => None,
            Some("x86_64" | "amd64") => Some(Self::X86_64),
            Some("aarch64" | "arm64") => Some(Self::Aarch64),
            // Before Linux 4.14 a pipe did not name its processor, but the sets that perf asks for differ.
            None if registers == X86_ALL => Some(Self::X86_64),
            None if registers == ARM_ALL || registers == 1 << ARM_LR => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// The DWARF number of a general register.
    #[inline]
    fn dwarf_number(self, number: u32) -> Option<u16> {
        match (self, number) {
            // perf's order is ax, bx, cx, dx, si, di, bp, sp, then ip, flags and segments, and then r8 to r15.
            (Self::X86_64, 0..8) => Some([0, 3, 2, 1, 4, 5, 6, 7][number as usize]),
            (Self::X86_64, 16..24) => Some(number as u16 - 8),
            (Self::Aarch64, 0..32 | ARM_VG) => Some(number as u16),
            _ => None,
        }
    }
}

pub(super) struct SampleUnwinder {
    unwinder: Unwinder,
    processor: Option<Processor>,
    /// The leaf and its caller, on AArch64.
    scratch: Vec<u64>,
}

impl SampleUnwinder {
    pub fn new(unwinder: Unwinder, header: &RecordingHeader) -> Self {
        Self { unwinder, processor: Processor::of(header), scratch: Vec::new() }
    }

    /// Replaces the user part of `chain` by the frames of the sample's stack copy.
    #[inline]
    pub fn unwind(
        &self,
        (event, sample): (&RecordedEvent, &SampleRecord<'_>),
        place: &SamplePlace,
        chain: &mut CallChain,
        (findings, diagnostics): (&mut RecordingNotes, &mut Diagnostics),
    ) {
        let Some(registers) = self.registers(event, sample) else {
            chain.truncated = true;
            findings.other_processor += 1;
            return diagnostics.add(Counter::NoUnwindRules, 1);
        };
        let copy = StackCopy { registers, bytes: sample.stack.rest.into() };
        let end = chain.replace_user(|user| copy.unwind(&self.unwinder, place, user));
        chain.truncated = count_cut(end, 1, diagnostics);
        findings.copies += 1;
        // The copy is empty during an `execve`, which no size would help.
        if end == StackEnd::ShortStackCopy && !sample.stack.rest.is_empty() {
            findings.short_copies += 1;
            findings.stopped_copies += u64::from((sample.stack.rest.len() as u64) < sample.stack_size);
            findings.copy_size = findings.copy_size.max(sample.stack_size);
        }
    }

    #[inline]
    fn registers(&self, event: &RecordedEvent, sample: &SampleRecord<'_>) -> Option<Registers> {
        let processor = self.processor.filter(|_| sample.register_set == RegisterSet::Of64Bits)?;
        let value = |number| register(event, sample, number);
        let mut registers = match processor {
            Processor::X86_64 => Registers::x86_64(value(X86_IP)?, value(X86_SP)?, value(X86_BP)?),
            Processor::Aarch64 => Registers::aarch64(value(ARM_PC)?, value(ARM_SP)?, value(ARM_FP)?, value(ARM_LR)?),
        };
        let mut mask = event.user_registers;
        for value in sample.registers.words() {
            if let Some(number) = processor.dwarf_number(mask.trailing_zeros()) {
                registers = registers.with_register(number, value);
            }
            mask &= mask.wrapping_sub(1);
        }
        Some(registers)
    }

    /// On AArch64, a function that has not saved its return address is not in the chain of frame pointers, so that
    /// chain skips its caller. perf records the link register for this, and the rules say whether it has the caller.
    #[inline]
    pub fn add_leaf_caller(
        &mut self,
        (event, sample): (&RecordedEvent, &SampleRecord<'_>),
        place: &SamplePlace,
        chain: &mut CallChain,
    ) {
        if self.processor != Some(Processor::Aarch64)
            || sample.register_set != RegisterSet::Of64Bits
            || !event.has(has::CALLCHAIN)
        {
            return;
        }
        let Some((&leaf, link)) = chain.user.first().zip(register(event, sample, ARM_LR)) else { return };
        let copy = StackCopy { registers: Registers::aarch64(leaf, 0, 0, link), bytes: [].as_slice().into() };
        self.scratch.clear();
        copy.unwind(&self.unwinder, place, &mut self.scratch);
        if let Some(&caller) = self.scratch.get(1).filter(|&caller| Some(caller) != chain.user.get(1)) {
            chain.user.insert(1, caller);
        }
    }
}

#[inline]
fn register(event: &RecordedEvent, sample: &SampleRecord<'_>, number: u32) -> Option<u64> {
    let before = (event.user_registers & ((1 << number) - 1)).count_ones();
    sample.registers.word_at(8 * before as usize).filter(|_| event.user_registers >> number & 1 != 0)
}
