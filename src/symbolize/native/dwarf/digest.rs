//! What is kept of a unit that has been read.
//!
//! A profiler comes back in every interval with a few new addresses, and most are in functions that it has asked about
//! before. So a digest has the inlined calls and the lines of those functions, and for the unit's other functions only
//! where to find them. In a compressed file it does not even keep that: decompressing the unit again takes far longer
//! than finding them in it.

use super::callee::Callee;
use super::lines::LineTable;
use super::scopes::UnitFunctions;
use super::unit::Unit;
use foldhash::HashMap;
use std::sync::Arc;

pub(super) struct UnitDigest {
    pub unit: Arc<Unit>,
    /// `None` until it has been read, like `entries`.
    pub lines: Option<LineTable>,
    pub entries: Option<EntryDigest>,
    /// For each source file that a frame has been in, its string in the table of answers.
    pub paths: HashMap<u16, u32>,
    /// Whether it has forgotten the functions and lines that were not wanted.
    is_partial: bool,
    /// The number of the last batch that used it.
    pub last_used: u64,
}

/// The part that comes from a unit's entries.
pub(super) struct EntryDigest {
    /// Whether the entries are those of the unit's other half, in a `.dwo` or `.dwp` file.
    pub is_split: bool,
    pub functions: UnitFunctions,
    /// One for each of [`UnitFunctions::origins`].
    pub callees: Vec<Callee>,
    /// What their declarations hold on the heap.
    pub declaration_bytes: usize,
}

impl UnitDigest {
    pub fn new(unit: Arc<Unit>) -> Self {
        Self { unit, lines: None, entries: None, paths: HashMap::default(), is_partial: false, last_used: 0 }
    }

    /// Whether it has the inlined calls at all of `addresses`.
    pub fn covers(&self, addresses: &[u64]) -> bool {
        self.entries.as_ref().is_some_and(|EntryDigest { functions, .. }| match self.is_partial {
            true => addresses.iter().all(|&address| functions.at(address).is_some()),
            false => functions.undecoded(addresses).is_empty(),
        })
    }

    /// Keeps only the sampled functions and their lines.
    pub fn make_partial(&mut self) {
        if !std::mem::replace(&mut self.is_partial, true) {
            self.lines.iter_mut().for_each(LineTable::drop_undecoded);
            self.entries.iter_mut().for_each(|entries| entries.functions.drop_undecoded());
        }
    }

    /// Empties a partial digest that lacks any of `addresses`, so that the unit is read again. Returns the addresses
    /// whose functions are to be decoded then: the new ones, and those that it had.
    pub fn start_over_for(&mut self, addresses: &[u64]) -> Option<Vec<u64>> {
        if !self.is_partial || self.covers(addresses) {
            return None;
        }
        let earlier = self.entries.iter().flat_map(|entries| entries.functions.addresses());
        let mut all: Vec<u64> = earlier.chain(addresses.iter().copied()).collect();
        all.sort_unstable();
        (self.lines, self.entries, self.is_partial) = (None, None, false);
        Some(all)
    }

    /// Frees all but the names and paths. It is of no use for another lookup then.
    pub fn drop_tables(&mut self) {
        self.lines = None;
        self.entries.iter_mut().for_each(|entries| entries.functions = UnitFunctions::default());
    }

    /// Without its unit, which the file counts.
    pub fn memory(&self) -> usize {
        let entries = self.entries.as_ref().map_or(0, |entries| {
            entries.functions.memory() + entries.callees.capacity() * size_of::<Callee>() + entries.declaration_bytes
        });
        let paths = self.paths.capacity() * (size_of::<(u16, u32)>() + 2);
        size_of::<Self>() + self.lines.as_ref().map_or(0, LineTable::memory) + entries + paths
    }
}
