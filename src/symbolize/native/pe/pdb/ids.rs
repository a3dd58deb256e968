//! The names of inlined functions, which are spread over the id stream and the type stream.
//!
//! An inline site has the number of a record in the id stream. That has the function's own name, and the number of its
//! scope: a string in the id stream, or a class in the type stream.

use super::msf::{Msf, PdbRecord, pairs, words};
use crate::util::fields::Fields;
use std::cell::OnceCell;

const TYPE_STREAM: u16 = 2;
const ID_STREAM: u16 = 4;

const LF_CLASS: u16 = 0x1504;
const LF_STRUCTURE: u16 = 0x1505;
const LF_UNION: u16 = 0x1506;
const LF_ENUM: u16 = 0x1507;
const LF_INTERFACE: u16 = 0x1519;
const LF_FUNC_ID: u16 = 0x1601;
const LF_MFUNC_ID: u16 = 0x1602;
const LF_SUBSTR_LIST: u16 = 0x1604;
const LF_STRING_ID: u16 = 0x1605;
const LF_CLASS2: u16 = 0x1608;
const LF_STRUCTURE2: u16 = 0x1609;
const LF_UNION2: u16 = 0x160a;
const LF_INTERFACE2: u16 = 0x160b;

/// The name of a long scope is stored in pieces. Compilers use a few dozen.
const MAX_PIECES: u32 = 256;

#[derive(Default)]
pub(super) struct FunctionIds {
    ids: OnceCell<Option<RecordIndex>>,
    types: OnceCell<Option<RecordIndex>>,
}

/// Finds numbered records. The PDB has the offset of one in every 8 KiB, so gigabytes of types are never touched.
struct RecordIndex {
    stream: u16,
    /// Their offsets rise, so no byte of the stream is in two.
    runs: Vec<RecordRun>,
}

/// The records from one known offset to the next.
struct RecordRun {
    /// The number of the first record, and its offset in the stream.
    first: u32,
    start: usize,
    /// Of each record, from `start`. They are found when one is first needed.
    offsets: OnceCell<Vec<u32>>,
}

impl FunctionIds {
    /// Replaces `name` with the function's name in its scope.
    pub fn function_name(&self, msf: Msf<'_>, id: u32, name: &mut Vec<u8>) -> Option<()> {
        let function = self.id(msf, id)?;
        let (scope, own) = (function.body.u32_at(0)?, function.body.text_at(8)?);
        name.clear();
        // Without its scope, the name is still right.
        match function.kind {
            LF_FUNC_ID => _ = self.push_scope(msf, scope, name),
            LF_MFUNC_ID => _ = self.push_class(msf, scope, name),
            _ => return None,
        }
        let class = last_component(name);
        if !name.is_empty() {
            name.extend(b"::");
        }
        // MSVC spells these out only where they are not inlined.
        match own {
            b"{ctor}" if !class.is_empty() => name.extend_from_within(class),
            b"{dtor}" if !class.is_empty() => {
                name.push(b'~');
                name.extend_from_within(class);
            }
            _ => name.extend(own),
        }
        Some(())
    }

    pub fn memory(&self) -> usize {
        let runs = [&self.ids, &self.types]
            .into_iter()
            .filter_map(|table| table.get()?.as_ref())
            .flat_map(|table| &table.runs);
        runs.map(|run| size_of::<RecordRun>() + run.offsets.get().map_or(0, |offsets| offsets.capacity() * 4)).sum()
    }

    fn id<'a>(&self, msf: Msf<'a>, id: u32) -> Option<PdbRecord<'a>> {
        self.ids.get_or_init(|| RecordIndex::read(msf, ID_STREAM)).as_ref()?.get(msf, id)
    }

    fn push_scope(&self, msf: Msf<'_>, id: u32, name: &mut Vec<u8>) -> Option<()> {
        let string = |id| self.id(msf, id).filter(|record| record.kind == LF_STRING_ID);
        let last = string(id)?;
        if let Some(list) = self.id(msf, last.body.u32_at(0)?).filter(|record| record.kind == LF_SUBSTR_LIST) {
            for piece in words(list.body.get(4..)?).take(list.body.u32_at(0)?.min(MAX_PIECES) as usize) {
                name.extend(string(piece)?.body.text_at(4)?);
            }
        }
        name.extend(last.body.text_at(4)?);
        Some(())
    }

    fn push_class(&self, msf: Msf<'_>, index: u32, name: &mut Vec<u8>) -> Option<()> {
        let class = self.types.get_or_init(|| RecordIndex::read(msf, TYPE_STREAM)).as_ref()?.get(msf, index)?;
        // The name comes after some fixed fields and some numbers of varying length.
        let (mut at, numbers) = match class.kind {
            LF_CLASS | LF_STRUCTURE | LF_INTERFACE => (16, 1),
            LF_CLASS2 | LF_STRUCTURE2 | LF_INTERFACE2 => (16, 2),
            LF_UNION => (8, 1),
            LF_UNION2 => (8, 2),
            LF_ENUM => (12, 0),
            _ => return None,
        };
        // A number is a small value, or a tag that says how many bytes follow.
        for _ in 0..numbers {
            at += match class.body.u16_at(at)? {
                ..0x8000 => 2,
                0x8000 => 3,
                0x8001 | 0x8002 => 4,
                0x8003 | 0x8004 => 6,
                0x8009 | 0x800a => 10,
                _ => return None,
            };
        }
        name.extend(class.body.text_at(at)?);
        Some(())
    }
}

/// Where `B<x::y>` is in `a::B<x::y>`.
fn last_component(scope: &[u8]) -> std::ops::Range<usize> {
    let mut depth = 0_i32;
    let colon = scope.iter().rposition(|&byte| {
        depth += i32::from(byte == b'>') - i32::from(byte == b'<');
        depth == 0 && byte == b':'
    });
    colon.map_or(0, |colon| colon + 1)..scope.len()
}

impl RecordIndex {
    fn read(msf: Msf<'_>, stream: u16) -> Option<Self> {
        let header = msf.stream(stream).read(0, 56)?;
        let (header_len, first) = (header.u32_at(4)? as usize, header.u32_at(8)?);
        // The header says in which other stream the known offsets are, and where in that.
        let known = msf.stream(header.u16_at(20)?).read(header.u32_at(40)? as usize, header.u32_at(44)? as usize);
        let mut runs = vec![RecordRun { first, start: header_len, offsets: OnceCell::new() }];
        for (first, offset) in pairs(&known.unwrap_or_default()) {
            let start = header_len.checked_add(offset as usize)?;
            if runs.last().is_some_and(|last| last.first < first && last.start < start) {
                runs.push(RecordRun { first, start, offsets: OnceCell::new() });
            }
        }
        Some(Self { stream, runs })
    }

    fn get<'a>(&self, msf: Msf<'a>, index: u32) -> Option<PdbRecord<'a>> {
        let (stream, after) = (msf.stream(self.stream), self.runs.partition_point(|run| run.first <= index));
        let run = self.runs[..after].last()?;
        let offsets = run.offsets.get_or_init(|| {
            let end = self.runs.get(after).map_or(stream.len(), |next| next.start);
            let bytes = stream.read(run.start, end.saturating_sub(run.start)).unwrap_or_default();
            let next = |&at: &usize| Some(at + 2 + usize::from(bytes.u16_at(at)?));
            std::iter::successors(Some(0), next).take_while(|&at| at < bytes.len()).map(|at| at as u32).collect()
        });
        stream.record_at(run.start + *offsets.get((index - run.first) as usize)? as usize)
    }
}
