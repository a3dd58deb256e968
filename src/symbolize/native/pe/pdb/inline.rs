//! Finds the inlined calls at some addresses, in one pass over a procedure's records.
//!
//! Each inlined call is an *inline site*. Its record and its end record nest like brackets. It has a little program,
//! its "binary annotations", that yields the ranges of its code and their lines. Say that the procedure inlines `B`,
//! and `B` inlines `C` at line 21:
//!
//! ```text
//! site B    0..4 line 20, 4..9 line 21
//!   site C  4..9 line 10
//!   end
//! end
//! ```
//!
//! `B`'s range covers offset 6, which gives that the frame `B:21`. Then `C`'s does, which puts `C:10` on top.

use super::lines::{LINE_MASK, SourceLine};
use super::module::{END_FIELD, Inlinee, is_procedure};
use crate::util::fields::Fields;
use foldhash::HashMap;
use std::ops::Range;

const S_INLINESITE: u16 = 0x114d;
const S_INLINESITE_END: u16 = 0x114e;
/// Also has a count of calls.
const S_INLINESITE2: u16 = 0x115d;
const FUNCTION_ID_FIELD: usize = 8;

// The opcodes of annotations.
const SET_OFFSET: u8 = 1;
const SET_CODE_PART: u8 = 2;
const ADVANCE: u8 = 3;
const END_RANGE: u8 = 4;
const SET_FILE: u8 = 5;
const ADVANCE_LINE: u8 = 6;
const SET_LINE_END: u8 = 7;
const SET_RANGE_KIND: u8 = 8;
const SET_COLUMN: u8 = 9;
const ADVANCE_COLUMN_END: u8 = 10;
const ADVANCE_CODE_AND_LINE: u8 = 11;
const ADVANCE_WITH_LEN: u8 = 12;
const SET_COLUMN_END: u8 = 13;

/// A procedure's ranges may cover each address this often on average, and then some more. Compilers rarely inline
/// 50 deep, and a few KiB of records could otherwise stand for gigabytes of frames.
const MAX_MEAN_DEPTH: usize = 256;
const SPARE_FRAMES: usize = 1 << 16;
/// Ends a list of [`InlinedCall`]s.
const NO_CALL: u32 = u32::MAX;

/// One inlined frame of one address.
#[derive(Clone, Copy)]
pub(super) struct InlinedCall {
    /// Its function id.
    pub function: u32,
    pub start_line: u32,
    pub source: SourceLine,
    /// The offset of the site's record, and its depth: 1 for a call in the procedure itself.
    site: usize,
    depth: usize,
    /// The next frame outwards, in [`InlineChains::calls`].
    caller: u32,
}

/// The inlined frames of each address, as linked lists. It is reused from one procedure to the next.
#[derive(Default)]
pub(super) struct InlineChains {
    calls: Vec<InlinedCall>,
    /// For each address, the start of its list in `calls`.
    innermost: Vec<u32>,
    /// The sites around the current record, outermost first, each with no line yet.
    open: Vec<InlinedCall>,
    /// How many more may be added before the procedure counts as damaged.
    frames_left: usize,
}

impl InlineChains {
    /// `offsets` are sorted, and count from the procedure's start. `records` are those inside it, and start at `base`
    /// in their stream. If they are damaged, no address has inlined frames.
    pub fn find(
        &mut self,
        offsets: &[u32],
        records: &[u8],
        base: usize,
        inlinees: &HashMap<u32, Inlinee>,
    ) -> Option<()> {
        self.calls.clear();
        self.open.clear();
        self.innermost.clear();
        self.innermost.resize(offsets.len(), NO_CALL);
        self.frames_left =
            offsets.len().saturating_mul(MAX_MEAN_DEPTH).saturating_add(SPARE_FRAMES).min(NO_CALL as usize);
        let intact = self.read_sites(offsets, records, base, inlinees);
        if intact.is_none() {
            self.innermost.fill(NO_CALL);
        }
        intact
    }

    /// The frames of `offsets[index]`, innermost first.
    pub fn of(&self, index: usize) -> impl Iterator<Item = &InlinedCall> {
        let call = |id: u32| self.calls.get(id as usize);
        std::iter::successors(self.innermost.get(index).copied().and_then(call), move |inner| call(inner.caller))
    }

    fn read_sites(
        &mut self,
        offsets: &[u32],
        records: &[u8],
        base: usize,
        inlinees: &HashMap<u32, Inlinee>,
    ) -> Option<()> {
        let mut at = 0;
        while at < records.len() {
            let header = records.u32_at(at)?;
            let (site, kind) = (at, (header >> 16) as u16);
            let body = records.bytes_at(at + 4, usize::from(header as u16).checked_sub(2)?)?;
            at += 4 + body.len();
            match kind {
                S_INLINESITE | S_INLINESITE2 => {
                    let function = body.u32_at(FUNCTION_ID_FIELD)?;
                    let declared = inlinees.get(&function).copied();
                    let Inlinee { file, line } =
                        declared.unwrap_or(Inlinee { file: SourceLine::UNKNOWN.file, line: 0 });
                    let (source, depth) = (SourceLine::new(file, 0, 0), self.open.len() + 1);
                    self.open.push(InlinedCall { function, start_line: line, source, site, depth, caller: NO_CALL });
                    let program = body.get(if kind == S_INLINESITE { 12 } else { 16 }..)?;
                    run_annotations(program, file, line, |range, source| {
                        // Its lines count from that of the declaration, so without one they are unknown.
                        self.add_frames(offsets, range, if declared.is_some() { source } else { SourceLine::UNKNOWN })
                    })?;
                }
                S_INLINESITE_END => _ = self.open.pop()?,
                // The sites in a nested procedure count from its own start.
                _ if is_procedure(kind) => at = at.max((body.u32_at(END_FIELD)? as usize).checked_sub(base)?),
                _ => {}
            }
        }
        Some(())
    }

    /// Puts the innermost open site on top of the addresses in `range`.
    #[inline]
    fn add_frames(&mut self, offsets: &[u32], range: Range<u32>, source: SourceLine) -> Option<()> {
        let first = offsets.partition_point(|&offset| offset < range.start);
        for index in (first..offsets.len()).take_while(|&index| offsets[index] < range.end) {
            self.frames_left = self.frames_left.checked_sub(1)?;
            let mut top = self.innermost[index];
            // How many of the open sites are frames of this address already.
            let depth = match self.calls.get(top as usize) {
                None => 0,
                Some(call) if call.depth < self.open.len() && self.open[call.depth - 1].site == call.site => call.depth,
                // The address belongs to an earlier site, which does not enclose this one.
                Some(_) => continue,
            };
            // Some compilers leave a callee's code out of its caller's ranges. That caller is still a frame.
            self.frames_left = self.frames_left.checked_sub(self.open.len() - depth - 1)?;
            for site in &self.open[depth..] {
                self.calls.push(InlinedCall { caller: top, ..*site });
                top = self.calls.len() as u32 - 1;
            }
            self.calls.last_mut()?.source = source;
            self.innermost[index] = top;
        }
        Some(())
    }
}

/// Runs a site's annotations. A row's range lasts until the next row, or for a stated length.
#[inline]
fn run_annotations(
    mut program: &[u8],
    mut file: u32,
    mut line: u32,
    mut emit: impl FnMut(Range<u32>, SourceLine) -> Option<()>,
) -> Option<()> {
    let (mut offset, mut column) = (0_u32, 0);
    // The start and line of the row whose end is not known yet.
    let mut row: Option<(u32, SourceLine)> = None;
    while let Some((&opcode, rest)) = program.split_first().filter(|(opcode, _)| **opcode != 0) {
        program = rest;
        let operand = number(&mut program)?;
        let (mut advance, mut len) = (None, None);
        match opcode {
            SET_OFFSET => offset = operand,
            // What follows is in a part of the procedure that was moved elsewhere.
            SET_CODE_PART if operand != 0 => break,
            ADVANCE => advance = Some(operand),
            END_RANGE => {
                if let Some((start, source)) = row.take() {
                    emit(start..start.saturating_add(operand), source)?;
                }
                offset = offset.checked_add(operand)?;
            }
            SET_FILE => file = operand,
            ADVANCE_LINE => line = line.wrapping_add_signed(signed(operand)),
            SET_COLUMN => column = u16::try_from(operand).unwrap_or(0),
            ADVANCE_CODE_AND_LINE => {
                (advance, line) = (Some(operand & 0xf), line.wrapping_add_signed(signed(operand >> 4)))
            }
            // Unlike `END_RANGE`, this leaves the offset at the row's start. Only MSVC writes it.
            ADVANCE_WITH_LEN => (advance, len) = (Some(number(&mut program)?), Some(operand)),
            SET_CODE_PART | SET_LINE_END | SET_RANGE_KIND | ADVANCE_COLUMN_END | SET_COLUMN_END => {}
            _ => return None,
        }
        if let Some(advance) = advance {
            offset = offset.checked_add(advance)?;
            if let Some((start, source)) = row.take() {
                emit(start..offset, source)?;
            }
            let source = SourceLine::new(file, line & LINE_MASK, column);
            match len {
                Some(len) => emit(offset..offset.saturating_add(len), source)?,
                None => row = Some((offset, source)),
            }
        }
    }
    Some(())
}

/// A big-endian number of one, two or four bytes; the top bits say which.
#[inline]
fn number(bytes: &mut &[u8]) -> Option<u32> {
    let value;
    (value, *bytes) = match **bytes {
        [a @ ..0x80, ref rest @ ..] => (a.into(), rest),
        [a @ 0x80..0xc0, b, ref rest @ ..] => (u32::from_be_bytes([0, 0, a & 0x3f, b]), rest),
        [a @ 0xc0..0xe0, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a & 0x1f, b, c, d]), rest),
        _ => return None,
    };
    Some(value)
}

/// A signed operand has its sign in the lowest bit.
#[inline]
fn signed(operand: u32) -> i32 {
    let size = (operand >> 1) as i32;
    if operand & 1 == 0 { size } else { -size }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn msvc_counts_from_the_start_of_a_range_that_has_a_length() {
        let mut rows = Vec::new();
        run_annotations(
            &[0x0b, 0x6f, 0x06, 0x02, 0x0c, 0x14, 0x0d, 0x06, 0x05, 0x0c, 0x10, 0x18, 0],
            0,
            10,
            |range, source| {
                rows.push((range, source.line));
                Some(())
            },
        );
        assert_eq!(rows, [(0xf..0x1c, 13), (0x1c..0x30, 14), (0x34..0x44, 12)]);
    }

    const NO_CODE: [u8; 4] = [0; 4];
    const BYTES_0_TO_4: [u8; 4] = [ADVANCE, 0, END_RANGE, 4];

    fn record(kind: u16, body: &[u8]) -> Vec<u8> {
        [&(2 + body.len() as u16).to_le_bytes(), &kind.to_le_bytes(), body].concat()
    }

    fn site(function: u32, annotations: &[u8]) -> Vec<u8> {
        record(S_INLINESITE, &[&[0; FUNCTION_ID_FIELD][..], &function.to_le_bytes(), annotations].concat())
    }

    /// The inlined functions at byte 2, innermost first.
    fn functions_found(records: &[Vec<u8>]) -> Option<Vec<u32>> {
        let mut chains = InlineChains::default();
        chains.find(&[2], &records.concat(), 0, &HashMap::default())?;
        Some(chains.of(0).map(|call| call.function).collect())
    }

    /// Sites inside each other. Only the innermost has code.
    fn depth_found(sites: usize) -> Option<usize> {
        functions_found(&[site(1, &NO_CODE).repeat(sites - 1), site(1, &BYTES_0_TO_4)]).map(|found| found.len())
    }

    #[test]
    fn address_that_two_calls_claim_stays_with_the_first() {
        let (call, end) = (|function| site(function, &BYTES_0_TO_4), record(S_INLINESITE_END, &[]));
        assert_eq!(functions_found(&[call(1), end, call(2), call(3)]), Some(vec![1]));
        let twice = [BYTES_0_TO_4, [SET_OFFSET, 0, SET_COLUMN, 1], BYTES_0_TO_4].concat();
        assert_eq!(functions_found(&[site(1, &twice)]), Some(vec![1]));
    }

    #[test]
    fn offsets_in_a_nested_procedure_or_a_moved_part_are_not_the_procedures() {
        const S_LPROC32: u16 = 0x110f;
        let inside = site(1, &BYTES_0_TO_4);
        let end = (12 + inside.len() as u32).to_le_bytes();
        let nested = record(S_LPROC32, &[[0; END_FIELD], end].concat());
        assert_eq!(functions_found(&[nested, inside, site(2, &BYTES_0_TO_4)]), Some(vec![2]));
        let moved = [&[SET_CODE_PART, 1][..], &BYTES_0_TO_4].concat();
        assert_eq!(functions_found(&[site(1, &moved)]), Some(vec![]));
    }

    #[test]
    fn callers_without_the_range_are_still_frames_up_to_the_limit() {
        let limit = MAX_MEAN_DEPTH + SPARE_FRAMES;
        assert_eq!([3, limit, limit + 1].map(depth_found), [Some(3), Some(limit), None]);
    }
}
