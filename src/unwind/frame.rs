//! One frame's registers, and the step to its caller by a rule.

use super::end::StackEnd;
use super::expression::Inputs;
use super::registers::{Cpu, REGISTER_COUNT, Registers};
use super::rules::{Cfa, ExpressionId, FrameRule, Recovery, RuleSet};

/// No frame is larger, so an unreadable address further from the stack pointer is garbage and not past a short copy.
const MAX_FRAME_BYTES: u64 = 64 << 20;

/// Reads the 8 bytes at an address of the stack.
pub(super) trait Memory: FnMut(u64) -> Option<u64> {}

impl<F: FnMut(u64) -> Option<u64>> Memory for F {}

#[derive(Clone)]
pub(super) struct MachineFrame {
    pub cpu: Cpu,
    pub pc: u64,
    values: [u64; REGISTER_COUNT],
    /// A bit for each register whose value is known.
    known: u32,
    /// The registers whose value is still on the stack, at the address in `values`. Few are ever needed.
    on_stack: u32,
    /// 0 if it is unknown. It is the same in all frames.
    vector_granule: u64,
    /// Whether `pc` is the next instruction to run, and not a return address.
    pub is_interrupted: bool,
    /// False where the stack pointer is only a lower bound: AArch64's frame records can be anywhere in their frames.
    pub has_exact_sp: bool,
}

impl MachineFrame {
    pub fn new(registers: &Registers) -> Self {
        let Registers { cpu, pc, values, known, vector_granule } = *registers;
        Self { cpu, pc, values, known, on_stack: 0, vector_granule, is_interrupted: true, has_exact_sp: true }
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.values[usize::from(self.cpu.sp())]
    }

    #[inline]
    pub fn set(&mut self, number: u8, value: u64) {
        let number = usize::from(number) % REGISTER_COUNT;
        self.values[number] = value;
        self.known |= 1 << number;
        self.on_stack &= !(1 << number);
    }

    #[inline]
    pub fn set_saved_at(&mut self, number: u8, address: u64) {
        let number = usize::from(number) % REGISTER_COUNT;
        self.values[number] = address;
        self.known |= 1 << number;
        self.on_stack |= 1 << number;
    }

    /// After a step without a rule, nothing says where the callee has saved the other registers.
    pub fn keep_only_sp_and_fp(&mut self) {
        self.known &= 1 << self.cpu.sp() | 1 << self.cpu.fp();
    }

    #[inline]
    pub fn get(&self, number: u8, memory: &mut impl Memory) -> Result<u64, StackEnd> {
        match self.values.get(usize::from(number)) {
            _ if number == self.cpu.pc() => Ok(self.pc),
            Some(&address) if (self.known & self.on_stack) >> number & 1 != 0 => self.load(address, memory),
            Some(&value) if self.known >> number & 1 != 0 => Ok(value),
            None if number == Cpu::VG && self.vector_granule != 0 => Ok(self.vector_granule),
            _ => Err(StackEnd::NoUnwindRules),
        }
    }

    #[inline]
    pub fn load(&self, address: u64, memory: &mut impl Memory) -> Result<u64, StackEnd> {
        let is_near = || address.wrapping_sub(self.sp()) < MAX_FRAME_BYTES;
        memory(address).ok_or_else(|| if is_near() { StackEnd::ShortStackCopy } else { StackEnd::BadFrame })
    }

    /// Becomes the caller's frame.
    #[inline]
    pub fn step(&mut self, rule: &FrameRule, set: &RuleSet, memory: &mut impl Memory) -> Result<(), StackEnd> {
        let (cpu, sp) = (self.cpu, self.sp());
        let cfa = match rule.cfa {
            Cfa::Register(number, _) if number == cpu.sp() && !self.has_exact_sp => self.cfa_by_record(rule, memory)?,
            Cfa::Register(number, offset) => self.get(number, memory)?.wrapping_add_signed(offset.into()),
            Cfa::Expression(id) => self.evaluate(set, id, None, memory)?,
            Cfa::Outermost => return Err(StackEnd::Whole),
            Cfa::Damaged => return Err(StackEnd::BadFrame),
        };
        let pc = match rule.return_address {
            Recovery::SavedAt(offset) => self.load(cfa.wrapping_add_signed(offset.into()), memory)?,
            place => self.value_in(place, cfa, set, memory)?,
        };
        if rule.moved.is_empty() {
            self.set(cpu.sp(), cfa);
        } else {
            self.restore_moved(rule, cfa, set, memory)?;
        }
        for &(number, offset) in &rule.pushed {
            let slot = cfa.wrapping_add_signed(offset.into());
            // In an epilogue, the rule still names the slots of the registers that were popped. No copy has those.
            if !(self.is_interrupted && slot < sp && memory(slot).is_none()) {
                self.set_saved_at(number, slot);
            }
        }
        if cpu == Cpu::Aarch64 && !rule.is_signal_frame {
            // The call overwrote the caller's link register.
            self.known &= !(1 << Cpu::LR);
        }
        (self.pc, self.is_interrupted, self.has_exact_sp) = (pc, rule.is_signal_frame, true);
        Ok(())
    }

    /// The CFA where the stack pointer is not exact. The frame pointer points at the slot in which the function has
    /// saved its caller's, and the rule gives that slot's offset from the CFA.
    #[cold]
    fn cfa_by_record(&self, rule: &FrameRule, memory: &mut impl Memory) -> Result<u64, StackEnd> {
        let fp = self.cpu.fp();
        let &(_, offset) = rule.pushed.iter().find(|&&(number, _)| number == fp).ok_or(StackEnd::NoUnwindRules)?;
        Ok(self.get(fp, memory)?.wrapping_add_signed(-i64::from(offset)))
    }

    /// Sets the stack pointer, and the registers that were saved in another way than by a push.
    #[cold]
    fn restore_moved(
        &mut self,
        rule: &FrameRule,
        cfa: u64,
        set: &RuleSet,
        memory: &mut impl Memory,
    ) -> Result<(), StackEnd> {
        let callee = self.clone();
        self.set(self.cpu.sp(), cfa);
        for &(number, place) in &rule.moved {
            // gcc's rule for a realigned frame's `rbp` stays in force after the epilogue has restored it, and then
            // names a slot outside the frame.
            if let Recovery::SavedAtExpression(id) = place
                && (callee.is_interrupted && !rule.is_signal_frame && number == self.cpu.fp())
                && callee.evaluate(set, id, Some(cfa), memory).is_ok_and(|slot| !(callee.sp()..cfa).contains(&slot))
            {
                continue;
            }
            match callee.value_in(place, cfa, set, memory) {
                Ok(value) => self.set(number, value),
                Err(end) if number == self.cpu.sp() => return Err(end),
                Err(_) => self.known &= !(1 << number),
            }
        }
        Ok(())
    }

    fn value_in(&self, place: Recovery, cfa: u64, set: &RuleSet, memory: &mut impl Memory) -> Result<u64, StackEnd> {
        match place {
            Recovery::Lost => Err(StackEnd::BadFrame),
            Recovery::SavedAt(offset) => self.load(cfa.wrapping_add_signed(offset.into()), memory),
            Recovery::SavedAtExpression(id) => self.load(self.evaluate(set, id, Some(cfa), memory)?, memory),
            Recovery::Offset(offset) => Ok(cfa.wrapping_add_signed(offset.into())),
            Recovery::Expression(id) => self.evaluate(set, id, Some(cfa), memory),
            Recovery::Register(number) => self.get(number, memory),
        }
    }

    #[inline(never)]
    fn evaluate(
        &self,
        set: &RuleSet,
        id: ExpressionId,
        cfa: Option<u64>,
        memory: &mut impl Memory,
    ) -> Result<u64, StackEnd> {
        set.expressions.get(id as usize).ok_or(StackEnd::BadFrame)?.evaluate(cfa, &mut (self, memory))
    }
}

impl<M: Memory> Inputs for (&MachineFrame, &mut M) {
    fn register(&mut self, number: u8) -> Result<u64, StackEnd> {
        match number == self.0.cpu.sp() && !self.0.has_exact_sp {
            true => Err(StackEnd::NoUnwindRules),
            false => self.0.get(number, self.1),
        }
    }

    fn word(&mut self, address: u64) -> Result<u64, StackEnd> {
        self.0.load(address, self.1)
    }
}
