//! What a function has put on the stack at one instruction, and how the instruction changes that.

use super::decode::{Effect, RBP};
use crate::unwind::registers::Cpu;
use crate::unwind::rules::{Cfa, FrameRule};
use crate::unwind::stubs::frameless;

/// The DWARF numbers of the registers that a function must give back unchanged: `rbp`, `rbx`, and `r12` to `r15`.
const PRESERVED: [u8; 6] = [RBP, 3, 12, 13, 14, 15];
/// No function's frame is larger.
const MAX_HEIGHT: i32 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FrameState {
    /// The bytes on the stack below the return address. Only a function with a frame pointer may lose count of them.
    height: Option<i32>,
    /// For each of [`PRESERVED`], the height just after it was pushed. 0 if it is not on the stack.
    saved_at: [i16; PRESERVED.len()],
    /// Whether `rbp` points at its own saved value, right below the return address.
    has_frame_pointer: bool,
}

impl FrameState {
    /// At a function's first instruction, and at its `ret`.
    pub const EMPTY: Self = Self { height: Some(0), saved_at: [0; PRESERVED.len()], has_frame_pointer: false };

    /// The state after an instruction. `None` if no function could run that instruction in this state.
    pub fn after(mut self, effect: Effect) -> Option<Self> {
        match effect {
            Effect::Write(registers) => self.may_write(registers).then_some(self),
            Effect::Push(register) => {
                self = self.reserve(8)?;
                if let Some(index) = PRESERVED.iter().position(|&number| Some(number) == register)
                    && self.saved_at[index] == 0
                {
                    self.saved_at[index] = self.height.and_then(|height| height.try_into().ok()).unwrap_or(0);
                }
                Some(self)
            }
            Effect::Pop(register) => {
                self.has_frame_pointer &= !(register == Some(RBP) && self.height == Some(8));
                self.after(Effect::Write(register.map_or(0, |number| 1 << number)))?.reserve(-8)
            }
            Effect::Reserve(bytes) => self.reserve(bytes),
            Effect::CopySpToFp if self.height == Some(8) && self.is_saved(RBP) => {
                Some(Self { has_frame_pointer: true, ..self })
            }
            // `rbp` is then a pointer to a local variable.
            Effect::CopySpToFp => self.after(Effect::Write(1 << RBP)),
            Effect::SetSpFromFp(offset) if self.has_frame_pointer => self.with_height(8_i32.checked_sub(offset)?),
            Effect::ChangeSp if self.has_frame_pointer => Some(Self { height: None, ..self }),
            Effect::Leave => self.after(Effect::SetSpFromFp(0))?.after(Effect::Pop(Some(RBP))),
            Effect::Return => (self == Self::EMPTY).then_some(self),
            Effect::SetSpFromFp(_) | Effect::ChangeSp | Effect::Unusual | Effect::Undecoded => None,
            Effect::Nop | Effect::Trap | Effect::ThreadEntry => Some(self),
            Effect::Call(_) | Effect::CallPointer | Effect::CallImport => Some(self),
            Effect::Jump(_) | Effect::Branch(_) | Effect::JumpPointer => Some(self),
        }
    }

    /// Whether two paths may meet in these states. With a frame pointer, one of them may have called `alloca`.
    pub fn agrees_with(self, other: Self) -> bool {
        self == other || self.has_frame_pointer && self == Self { height: self.height, ..other }
    }

    /// Whether the stack pointer is a multiple of 16, as the ABI demands for a call.
    pub fn is_aligned(self) -> bool {
        self.height.is_none_or(|height| height % 16 == 8)
    }

    pub fn rule(self) -> FrameRule {
        let mut rule = frameless(Cpu::X86_64, self.height.unwrap_or(0));
        if self.has_frame_pointer {
            rule.cfa = Cfa::Register(RBP, 16);
        }
        let saved = PRESERVED.into_iter().zip(self.saved_at).filter(|&(_, height)| height != 0);
        rule.pushed.extend(saved.map(|(number, height)| (number, (-height).saturating_sub(8))));
        rule
    }

    fn is_saved(self, register: u8) -> bool {
        PRESERVED.into_iter().zip(self.saved_at).any(|(number, height)| number == register && height != 0)
    }

    fn may_write(self, registers: u16) -> bool {
        let is_free = |number| self.is_saved(number) && !(number == RBP && self.has_frame_pointer);
        PRESERVED.into_iter().all(|number| registers & 1 << number == 0 || is_free(number))
    }

    fn reserve(self, bytes: i32) -> Option<Self> {
        self.height.map_or(Some(self), |height| self.with_height(height.checked_add(bytes)?))
    }

    fn with_height(self, height: i32) -> Option<Self> {
        let lowest = if self.has_frame_pointer { 8 } else { 0 };
        let saved_at = self.saved_at.map(|saved| if i32::from(saved) <= height { saved } else { 0 });
        (lowest..=MAX_HEIGHT).contains(&height).then_some(Self { height: Some(height), saved_at, ..self })
    }
}
