//! Runs a unit's line program once, keeping only the rows of the addresses that were asked for.

use super::cursor::{Fault, Parsed};
use super::outline::Parts;
use super::scopes::{NONE, Position};
use super::sections::Reader;
use super::unit::{Unit, Value};
use gimli::AttributeValue;
use gimli::constants as dw;

pub(super) struct LineTable<'u, 'a> {
    unit: &'u Unit<'a>,
    program: gimli::IncompleteLineProgram<Reader<'a>>,
    folder: &'a [u8],
    /// What each special opcode adds to the address and the line. This spares a division for each row.
    special: [(u16, i16); 256],
}

/// Gives each address the last row at or before it.
struct Rows<'r> {
    addresses: &'r [u64],
    found: Vec<Position>,
    missing: usize,
    /// The first address at or after the last row, and its index. `u64::MAX` outside a live sequence.
    next: (u64, usize),
}

impl<'r> Rows<'r> {
    fn new(addresses: &'r [u64]) -> Self {
        Self {
            addresses,
            found: vec![Position::UNKNOWN; addresses.len()],
            missing: addresses.len(),
            next: (u64::MAX, 0),
        }
    }

    #[inline]
    fn seek(&mut self, index: usize) {
        self.next = (self.addresses.get(index).copied().unwrap_or(u64::MAX), index);
    }

    /// `row` holds for the addresses before `end`. Of two sequences for one address, the first counts.
    #[inline(never)]
    fn cover(&mut self, end: u64, row: Position) {
        while self.next.0 < end {
            let found = &mut self.found[self.next.1];
            if found.file == NONE && row.file != NONE {
                *found = if row.line == 0 { Position { column: 0, ..row } } else { row };
                self.missing -= 1;
            }
            self.seek(self.next.1 + 1);
        }
    }
}

impl<'u, 'a> LineTable<'u, 'a> {
    pub fn new(unit: &'u Unit<'a>) -> Parsed<Option<Self>> {
        let Some(offset) = unit.line_table else { return Ok(None) };
        let offset = gimli::DebugLineOffset(offset.try_into().map_err(|_| Fault::BadLineTable)?);
        let section = gimli::DebugLine::new(unit.data.line, unit.data.endian());
        let program =
            section.program(offset, unit.encoding.address_size, None, None).map_err(|_| Fault::BadLineTable)?;
        if program.header().maximum_operations_per_instruction() > 1 {
            return Err(Fault::NotCovered);
        }
        let folder = unit.folder.map(|folder| unit.string(folder)).transpose()?.unwrap_or_default();
        let header = program.header();
        let special = std::array::from_fn(|opcode| {
            let (number, range) = ((opcode as u8).wrapping_sub(header.opcode_base()), header.line_range().max(1));
            let bytes = u16::from(number / range) * u16::from(header.minimum_instruction_length());
            (bytes, i16::from(header.line_base()) + i16::from(number % range))
        });
        Ok(Some(Self { unit, program, folder, special }))
    }

    /// The position of each of the sorted `addresses`. Sequences below `code_start` are of code that the linker dropped.
    /// It also lists the others in `sequences`, if given.
    pub fn positions(
        &self,
        sequences: Option<&mut Parts>,
        addresses: &[u64],
        code_start: u64,
    ) -> Parsed<Vec<Position>> {
        let mut rows = Rows::new(addresses);
        self.run(None, sequences, &mut rows, code_start)?;
        Ok(rows.found)
    }

    /// The same from known `sequences`.
    pub fn positions_in(&self, sequences: &Parts, addresses: &[u64], code_start: u64) -> Parsed<Vec<Position>> {
        let mut rows = Rows::new(addresses);
        for start in sequences.holding(addresses) {
            self.run(Some(start), None, &mut rows, code_start)?;
        }
        Ok(rows.found)
    }

    /// Runs the sequence at offset `only`, or all.
    fn run(
        &self,
        only: Option<usize>,
        mut sequences: Option<&mut Parts>,
        rows: &mut Rows<'_>,
        code_start: u64,
    ) -> Parsed<()> {
        const FIRST: Position = Position { file: 1, line: 1, column: 0 };
        let (header, special) = (self.program.header(), &self.special);
        let (opcode_base, step) = (header.opcode_base(), u64::from(header.minimum_instruction_length()));
        let mut input = self.unit.data.cursor(header.raw_program_buf().slice(), only.unwrap_or(0) as u64);
        let (mut address, mut state, mut last_row) = (0u64, FIRST, Position::UNKNOWN);
        // The offset and the lowest live address of the current sequence.
        let (mut start, mut lowest) = (input.at, u64::MAX);
        rows.next.0 = u64::MAX;
        while !input.is_done() {
            let (opcode, mut ends) = (input.byte()?, false);
            if opcode >= opcode_base {
                let (bytes, lines) = special[usize::from(opcode)];
                address = address.wrapping_add(bytes.into());
                state.line = state.line.wrapping_add_signed(lines.into());
            } else if opcode == 0 {
                let len = input.unsigned()?;
                let mut operands = input;
                input.skip(len)?;
                match gimli::DwLne(operands.byte()?) {
                    dw::DW_LNE_end_sequence => ends = true,
                    dw::DW_LNE_set_address if (2..=9).contains(&len) => {
                        let to = operands.number(len as u8 - 1)?;
                        if last_row.file == NONE || to < address || rows.next.0 == u64::MAX {
                            last_row = Position::UNKNOWN;
                            rows.seek(if to < code_start {
                                usize::MAX
                            } else {
                                rows.addresses.partition_point(|&at| at < to)
                            });
                        }
                        lowest = if to < code_start { lowest } else { lowest.min(to) };
                        address = to;
                        continue;
                    }
                    _ => continue,
                }
            } else if gimli::DwLns(opcode) != dw::DW_LNS_copy {
                match gimli::DwLns(opcode) {
                    dw::DW_LNS_advance_pc => address = address.wrapping_add(input.unsigned()?.wrapping_mul(step)),
                    dw::DW_LNS_advance_line => state.line = state.line.wrapping_add(input.signed()? as u32),
                    dw::DW_LNS_set_file => state.file = input.unsigned()? as u32,
                    dw::DW_LNS_set_column => state.column = input.unsigned()? as u32,
                    dw::DW_LNS_const_add_pc => address = address.wrapping_add(special[255].0.into()),
                    dw::DW_LNS_fixed_advance_pc => address = address.wrapping_add(input.number(2)?),
                    dw::DW_LNS_negate_stmt => {}
                    _ => {
                        let operands = header.standard_opcode_lengths().get(usize::from(opcode) - 1);
                        (0..operands.copied().unwrap_or(0)).try_for_each(|_| input.unsigned().map(drop))?;
                    }
                }
                continue;
            }
            if rows.next.0 < address {
                rows.cover(address, last_row);
                if rows.missing == 0 && sequences.is_none() {
                    break;
                }
            }
            last_row = state;
            if ends {
                if only.is_some() {
                    break;
                }
                if let Some(sequences) = sequences.as_deref_mut().filter(|_| lowest < address) {
                    sequences.add(lowest..address, start);
                }
                (start, lowest) = (input.at, u64::MAX);
                (address, state, last_row, rows.next.0) = (0, FIRST, Position::UNKNOWN, u64::MAX);
            }
        }
        Ok(())
    }

    /// Empty if there is no such file.
    pub fn path(&self, file: u32) -> Parsed<Vec<u8>> {
        let header = self.program.header();
        let Some(file) = header.file(file.into()) else { return Ok(Vec::new()) };
        let mut path = self.folder.to_vec();
        // Folder 0 is the unit's own.
        if let Some(folder) = file.directory(header).filter(|_| file.directory_index() != 0 || path.is_empty()) {
            join(&mut path, self.string(folder)?);
        }
        join(&mut path, self.string(file.path_name())?);
        if self.unit.is_go && path.starts_with(b"./") {
            // Go gives every unit the folder `.`, and its runtime shows the paths without it.
            path.drain(..2);
        }
        Ok(path)
    }

    fn string(&self, value: AttributeValue<Reader<'a>>) -> Parsed<&'a [u8]> {
        let (form, raw) = match value {
            AttributeValue::String(text) => return Ok(text.slice()),
            AttributeValue::DebugLineStrRef(offset) => (dw::DW_FORM_line_strp, offset.0),
            AttributeValue::DebugStrRef(offset) => (dw::DW_FORM_strp, offset.0),
            AttributeValue::DebugStrRefSup(offset) => (dw::DW_FORM_strp_sup, offset.0),
            AttributeValue::DebugStrOffsetsIndex(index) => (dw::DW_FORM_strx, index.0),
            _ => return Err(Fault::BadLineTable),
        };
        self.unit.string(Value { form, raw: raw as u64 })
    }
}

/// Joins paths of the compiler's host, which may be Windows or not, whatever ours is.
pub(super) fn join(path: &mut Vec<u8>, part: &[u8]) {
    if matches!(part, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
        path.clear();
    }
    match path[..] {
        [] | [.., b'/' | b'\\'] => {}
        [b'\\', ..] | [_, b':', b'\\', ..] => path.push(b'\\'),
        _ => path.push(b'/'),
    }
    path.extend_from_slice(part);
}
