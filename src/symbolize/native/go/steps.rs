//! A function's PC-value tables: the file, line or inlined call at each offset from its entry.

/// One table, decoded only as far as it has been asked. Its memory is reused from function to function.
///
/// The encoding is pairs of varints: a zigzag change of the value, which starts at -1, and the number of instruction
/// units for which the value holds. A change of 0 after the first pair ends it.
#[derive(Default)]
pub(super) struct Steps<'a> {
    undecoded: &'a [u8],
    /// The bytes of an instruction unit.
    quantum: u32,
    /// The offset at which each value stops holding.
    rows: Vec<(u32, i32)>,
}

impl<'a> Steps<'a> {
    /// Turns to the table at `offset` in `tables`. Offset 0 means that there is none.
    pub fn reset(&mut self, tables: &'a [u8], offset: u32, quantum: u8) {
        self.undecoded = tables.get(offset as usize..).filter(|_| offset != 0).unwrap_or_default();
        self.quantum = quantum.into();
        self.rows.clear();
    }

    /// `None` past the function's last instruction.
    #[inline]
    pub fn at(&mut self, pc: u32) -> Option<i32> {
        let (mut end, mut value) = self.rows.last().copied().unwrap_or((0, -1));
        if pc < end {
            return Some(self.rows[self.rows.partition_point(|row| row.0 <= pc)].1);
        }
        let mut rest = std::mem::take(&mut self.undecoded);
        while end <= pc {
            let change = varint(&mut rest).filter(|&change| change != 0 || self.rows.is_empty())?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.checked_add(varint(&mut rest)?.checked_mul(self.quantum)?)?;
            self.rows.push((end, value));
        }
        self.undecoded = rest;
        Some(value)
    }
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
