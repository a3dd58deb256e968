//! Runs any part of a line program.
//!
//! gimli runs a program only from its start, needs all of it in memory, and keeps registers that no profile shows.

use super::fault::{Fault, Parsed};
use super::window::{DwarfBytes, SectionWindow, read_number, read_signed_number};
use gimli::Reader;
use gimli::constants as dw;
use std::ops::Range;

/// How much of a program is read at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// A place in the source. `file` is a number in the unit's line table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SourcePosition {
    pub line: u32,
    pub file: u16,
    pub column: u16,
}

impl SourcePosition {
    pub const UNKNOWN: Self = Self { file: u16::MAX, line: 0, column: 0 };

    /// A unit's files from number 65,535 on are unknown, and columns end there, as LLVM's do.
    #[inline]
    pub fn narrow(number: u64) -> u16 {
        number.try_into().unwrap_or(u16::MAX)
    }
}

/// All that is needed to go on from some instruction.
#[derive(Clone, Copy)]
pub(super) struct LineRegisters {
    pub address: u64,
    pub position: SourcePosition,
    /// An instruction of a VLIW processor has several operations. This counts those after `address`.
    operation: u8,
}

impl LineRegisters {
    /// What a sequence starts with.
    pub const FIRST: Self = Self { address: 0, position: SourcePosition { file: 1, line: 1, column: 0 }, operation: 0 };
}

pub(super) enum LineEvent {
    /// The registers are a row of the table.
    Row,
    /// The program has set the address, which was `from`.
    Jump { from: u64 },
    /// A sequence ended just before this address. The registers are those of the next one.
    End { address: u64 },
}

/// What a program's header says about its instructions.
#[derive(Default)]
pub(super) struct LineProgram {
    opcode_base: u8,
    line_base: i8,
    line_range: u8,
    instruction_len: u8,
    operations_per_instruction: u8,
    address_size: u8,
    /// For each standard opcode, from 1.
    operand_counts: Box<[u8]>,
}

impl LineProgram {
    pub fn new(header: &gimli::LineProgramHeader<DwarfBytes<'_>>) -> Self {
        Self {
            opcode_base: header.opcode_base(),
            line_base: header.line_base(),
            line_range: header.line_range(),
            instruction_len: header.minimum_instruction_length(),
            operations_per_instruction: header.maximum_operations_per_instruction(),
            address_size: header.address_size(),
            operand_counts: header.standard_opcode_lengths().slice().into(),
        }
    }

    /// Runs the `instructions` of `.debug_line`. `each` gets every event, with the registers and the offset after it.
    #[inline(always)]
    pub fn run(
        &self,
        section: &mut SectionWindow<'_>,
        instructions: Range<u64>,
        mut registers: LineRegisters,
        mut each: impl FnMut(LineEvent, &LineRegisters, u64),
    ) -> Parsed<()> {
        // For numbers up to 255, multiplying by this and shifting is exact, and much faster than dividing.
        let reciprocal = (1 << 16) / u32::from(self.line_range.max(1)) + 1;
        let special = |opcode: u8| {
            let number = u32::from(opcode.wrapping_sub(self.opcode_base));
            let operations = (number * reciprocal) >> 16;
            (
                u64::from(operations),
                i32::from(self.line_base) + (number - operations * u32::from(self.line_range)) as i32,
            )
        };
        section.scan(instructions, CHUNK_BYTES, |bytes, start, parsed| {
            let mut input = bytes;
            // An instruction changes no register before it has been read whole, since it may be read again.
            while let Ok(opcode) = input.read_u8() {
                let mut event = None;
                match gimli::DwLns(opcode) {
                    _ if opcode >= self.opcode_base => {
                        let (operations, lines) = special(opcode);
                        registers.position.line = registers.position.line.wrapping_add_signed(lines);
                        self.advance(&mut registers, operations);
                        event = Some(LineEvent::Row);
                    }
                    gimli::DwLns(0) => event = self.run_extended(&mut input, &mut registers)?,
                    dw::DW_LNS_copy => event = Some(LineEvent::Row),
                    dw::DW_LNS_advance_pc => self.advance(&mut registers, read_number(&mut input)?),
                    dw::DW_LNS_const_add_pc => self.advance(&mut registers, special(255).0),
                    dw::DW_LNS_fixed_advance_pc => {
                        registers.address = registers.address.wrapping_add(input.read_u16()?.into());
                        registers.operation = 0;
                    }
                    dw::DW_LNS_advance_line => {
                        registers.position.line =
                            registers.position.line.wrapping_add(read_signed_number(&mut input)? as u32);
                    }
                    dw::DW_LNS_set_file => registers.position.file = SourcePosition::narrow(read_number(&mut input)?),
                    dw::DW_LNS_set_column => {
                        registers.position.column = SourcePosition::narrow(read_number(&mut input)?);
                    }
                    dw::DW_LNS_negate_stmt | dw::DW_LNS_set_prologue_end | dw::DW_LNS_set_epilogue_begin => {}
                    _ => {
                        let operands = self.operand_counts.get(usize::from(opcode) - 1).copied().unwrap_or(0);
                        (0..operands).try_for_each(|_| input.skip_leb128())?;
                    }
                }
                *parsed = bytes.len() - input.len();
                if let Some(event) = event {
                    each(event, &registers, start + *parsed as u64);
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn run_extended(&self, input: &mut DwarfBytes<'_>, registers: &mut LineRegisters) -> Parsed<Option<LineEvent>> {
        const TOO_SHORT: Fault = Fault::Invalid("an instruction of its line program is too short");
        let len = usize::try_from(read_number(input)?).unwrap_or(usize::MAX);
        let mut operands = input.split(len)?;
        Ok(match gimli::DwLne(operands.read_u8().map_err(|_| TOO_SHORT)?) {
            dw::DW_LNE_end_sequence => {
                Some(LineEvent::End { address: std::mem::replace(registers, LineRegisters::FIRST).address })
            }
            dw::DW_LNE_set_address => {
                let address = operands.read_address(self.address_size).map_err(|_| TOO_SHORT)?;
                registers.operation = 0;
                Some(LineEvent::Jump { from: std::mem::replace(&mut registers.address, address) })
            }
            _ => None,
        })
    }

    #[inline(always)]
    fn advance(&self, registers: &mut LineRegisters, operations: u64) {
        let mut instructions = operations;
        if let per_instruction @ 2.. = u64::from(self.operations_per_instruction) {
            let all = u64::from(registers.operation).wrapping_add(operations);
            (instructions, registers.operation) = (all / per_instruction, (all % per_instruction) as u8);
        }
        registers.address = registers.address.wrapping_add(instructions.wrapping_mul(self.instruction_len.into()));
    }
}
