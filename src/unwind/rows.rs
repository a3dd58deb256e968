//! Runs a function's call-frame instructions, which gives a row of rules for each stretch of its code.
//!
//! gimli decodes the instructions. Its own table is not used, because it refuses what assemblers write and libgcc
//! accepts: `DW_CFA_def_cfa_register` after an expression, as in libgcrypt, and more than three remembered states.

use gimli::{
    BaseAddresses, CallFrameInstruction, EndianSlice, Error, FrameDescriptionEntry, LittleEndian, Register,
    RegisterRule, UnwindExpression, UnwindSection,
};
use smallvec::SmallVec;
use std::ops::{ControlFlow, Range};

pub(super) type SectionBytes<'a> = EndianSlice<'a, LittleEndian>;

/// One byte of input remembers a whole row, so their number needs a limit.
const MAX_REMEMBERED_ROWS: usize = 64;
/// Vector and system registers have higher numbers, and no rule for the stack depends on theirs.
const MAX_REGISTER: u16 = 32;

/// Where the caller's frame and registers are, as the instructions have said so far.
#[derive(Clone, Default)]
pub(super) struct CfiRow {
    /// The frame's address is this register plus the offset, unless there is an expression. Both outlast it.
    pub cfa_register: Option<Register>,
    pub cfa_offset: i64,
    pub cfa_expression: Option<UnwindExpression<usize>>,
    /// Those that have a rule.
    pub registers: SmallVec<[(Register, RegisterRule<usize>); 16]>,
}

impl CfiRow {
    fn rule_of(&self, register: Register) -> Option<RegisterRule<usize>> {
        self.registers.iter().find(|(known, _)| *known == register).map(|(_, rule)| rule.clone())
    }

    fn set(&mut self, register: Register, rule: Option<RegisterRule<usize>>) {
        self.registers.retain(|(known, _)| *known != register);
        self.registers.extend(rule.filter(|_| register.0 <= MAX_REGISTER).map(|rule| (register, rule)));
    }
}

/// Gives `visit` each row with its addresses, in order, until it breaks.
pub(super) fn for_each_row<'a>(
    section: &impl UnwindSection<SectionBytes<'a>>,
    bases: &BaseAddresses,
    function: &FrameDescriptionEntry<SectionBytes<'a>>,
    mut visit: impl FnMut(Range<u64>, &CfiRow) -> ControlFlow<()>,
) -> gimli::Result<()> {
    let common = function.cie();
    let mut state = RowState {
        row: CfiRow::default(),
        initial: CfiRow::default(),
        remembered: Vec::new(),
        data_factor: common.data_alignment_factor(),
    };
    let mut instructions = common.instructions(section, bases);
    while let Some(instruction) = instructions.next()? {
        state.apply(instruction)?;
    }
    state.initial.clone_from(&state.row);

    let (mut start, mut instructions) = (function.initial_address(), function.instructions(section, bases));
    while let Some(instruction) = instructions.next()? {
        let end = match instruction {
            CallFrameInstruction::SetLoc { address } if address < start => {
                return Err(Error::InvalidCfiSetLoc(address));
            }
            CallFrameInstruction::SetLoc { address } => address,
            CallFrameInstruction::AdvanceLoc { delta } => {
                start.saturating_add(u64::from(delta).saturating_mul(common.code_alignment_factor()))
            }
            other => {
                state.apply(other)?;
                continue;
            }
        };
        if visit(std::mem::replace(&mut start, end)..end, &state.row).is_break() {
            return Ok(());
        }
    }
    _ = visit(start..function.end_address(), &state.row);
    Ok(())
}

struct RowState {
    row: CfiRow,
    /// The row after the common entry's instructions, which `DW_CFA_restore` goes back to.
    initial: CfiRow,
    remembered: Vec<CfiRow>,
    data_factor: i64,
}

impl RowState {
    fn apply(&mut self, instruction: CallFrameInstruction<usize>) -> gimli::Result<()> {
        use CallFrameInstruction as I;
        let (row, bytes) = (&mut self.row, |factored: i64| factored.wrapping_mul(self.data_factor));
        let mut define_cfa = |register, offset| {
            (row.cfa_register, row.cfa_expression) = (Some(register), None);
            row.cfa_offset = Option::unwrap_or(offset, row.cfa_offset);
        };
        match instruction {
            I::DefCfa { register, offset } => define_cfa(register, Some(offset as i64)),
            I::DefCfaSf { register, factored_offset } => define_cfa(register, Some(bytes(factored_offset))),
            I::DefCfaRegister { register } => define_cfa(register, None),
            I::DefCfaOffset { offset } => row.cfa_offset = offset as i64,
            I::DefCfaOffsetSf { factored_offset } => row.cfa_offset = bytes(factored_offset),
            I::DefCfaExpression { expression } => row.cfa_expression = Some(expression),
            I::Undefined { register } => row.set(register, Some(RegisterRule::Undefined)),
            I::SameValue { register } => row.set(register, None),
            I::Offset { register, factored_offset: by } => {
                row.set(register, Some(RegisterRule::Offset(bytes(by as i64))))
            }
            I::OffsetExtendedSf { register, factored_offset: by } => {
                row.set(register, Some(RegisterRule::Offset(bytes(by))))
            }
            I::ValOffset { register, factored_offset: by } => {
                row.set(register, Some(RegisterRule::ValOffset(bytes(by as i64))))
            }
            I::ValOffsetSf { register, factored_offset: by } => {
                row.set(register, Some(RegisterRule::ValOffset(bytes(by))))
            }
            I::Register { dest_register, src_register } => {
                row.set(dest_register, Some(RegisterRule::Register(src_register)))
            }
            I::Expression { register, expression } => row.set(register, Some(RegisterRule::Expression(expression))),
            I::ValExpression { register, expression } => {
                row.set(register, Some(RegisterRule::ValExpression(expression)))
            }
            I::Restore { register } => row.set(register, self.initial.rule_of(register)),
            I::RememberState if self.remembered.len() >= MAX_REMEMBERED_ROWS => return Err(Error::StackFull),
            I::RememberState => self.remembered.push(row.clone()),
            I::RestoreState => *row = self.remembered.pop().ok_or(Error::PopWithEmptyStack)?,
            // The rest moves no register: a walk strips signatures from all return addresses, signed or not.
            _ => {}
        }
        Ok(())
    }
}
