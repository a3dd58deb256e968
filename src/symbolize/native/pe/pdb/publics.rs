//! The linker's symbols: all that a stripped PDB has. They have a start, but no length.

use super::dbi::Dbi;
use super::layout::SectionOffset;
use super::msf::{Msf, PdbRecord, PdbStream};
use crate::util::fields::Fields;

const S_PUB32: u16 = 0x110e;
const IS_CODE_OR_FUNCTION: u32 = 0b11;
/// How the symbols that a compiler makes start: C++ names, constants, and the slots of imports.
const COMPILER_PREFIXES: [&str; 6] = ["?", "__real@", "__xmm@", "__ymm@", "__zmm@", "__imp_"];
const HEADER_LEN: usize = 28;
/// How many of the symbols at one address are looked at. Thousands of empty functions can be folded into one.
const MAX_ALIASES: usize = 16;

/// Searches the PDB's own list by address, in place.
pub(super) struct Publics<'a> {
    records: PdbStream<'a>,
    /// From `list_start` on, it has the offset in `records` of each symbol, sorted by address.
    list: PdbStream<'a>,
    list_start: usize,
    count: usize,
}

pub(super) struct Public<'a> {
    pub start: SectionOffset,
    /// Whether it is marked as code. Data can sit among the code, too.
    pub is_code: bool,
    /// Whether other code symbols have this address.
    pub folded: bool,
    record: PdbRecord<'a>,
}

impl Public<'_> {
    pub fn name(&self) -> &[u8] {
        self.record.body.text_at(10).unwrap_or_default()
    }

    /// An assembler marks only what is declared as a procedure. A compiler marks all its functions, so a name that is
    /// a compiler's and has no mark is data.
    pub fn may_be_code(&self) -> bool {
        self.is_code || !COMPILER_PREFIXES.iter().any(|prefix| self.name().starts_with(prefix.as_bytes()))
    }
}

impl<'a> Publics<'a> {
    pub fn new(msf: Msf<'a>, dbi: &Dbi) -> Self {
        let list = msf.stream(dbi.publics_stream);
        let [hash_len, list_len] = [0, 4].map(|at| (list.u32_at(at).unwrap_or(0) as usize).min(list.len()));
        Self { records: msf.stream(dbi.symbols_stream), list, list_start: HEADER_LEN + hash_len, count: list_len / 4 }
    }

    fn get(&self, index: usize) -> Option<Public<'a>> {
        let at = self.list.u32_at(self.list_start + index * 4)?;
        let record = self.records.record_at(at as usize).filter(|record| record.kind == S_PUB32)?;
        let is_code = record.body.u32_at(0)? & IS_CODE_OR_FUNCTION != 0;
        Some(Public { start: SectionOffset::read(&record.body, 4)?, is_code, folded: false, record })
    }

    /// The number of symbols whose start passes `test`.
    fn partition_point(&self, test: impl Fn(SectionOffset) -> bool) -> Option<usize> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            if test(self.get(middle)?.start) { low = middle + 1 } else { high = middle }
        }
        Some(low)
    }

    /// The symbol that starts at `start`. Of several, it is the first that is marked as code.
    pub fn at(&self, start: SectionOffset) -> Option<Public<'a>> {
        let first = self.partition_point(|other| other < start)?;
        let all = (first..self.count).map_while(|index| self.get(index)).take_while(|public| public.start == start);
        all.take(MAX_ALIASES).reduce(|best, other| match (best.is_code, other.is_code) {
            (false, true) => other,
            (_, folded) => Public { folded: best.folded || folded, ..best },
        })
    }

    /// The last symbol that starts at or before `place`.
    pub fn before(&self, place: SectionOffset) -> Option<Public<'a>> {
        self.at(self.get(self.partition_point(|start| start <= place)?.checked_sub(1)?)?.start)
    }
}
