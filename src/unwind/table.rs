//! The rules of one address space, frozen for use in a signal handler.

use super::code::{Code, CodeMap, MappedRules};
use super::end::StackEnd;
use super::registers::{Cpu, Registers};
use super::walk::walk;
use std::ops::Range;

/// The rules of all that an address space had mapped at one moment, from [`Unwinder::table`](super::Unwinder::table).
///
/// It never changes: make a new one when libraries have come or gone. It keeps its files' rules alive, whatever the
/// unwinder's limit.
pub struct UnwindTable {
    /// Disjoint, and by address.
    pub(super) spans: Vec<(Range<u64>, MappedRules)>,
}

impl UnwindTable {
    /// Walks a stack into `addresses`, and returns how many it wrote. They are as those of
    /// [`Unwinder::unwind`](super::Unwinder::unwind).
    ///
    /// It takes no lock, allocates nothing, makes no system call and needs under 4 KiB of stack in a release build.
    /// `read` gives the 8 bytes at an address, or `None`. A damaged stack can make it ask for any address at all.
    pub fn walk(
        &self,
        registers: &Registers,
        mut read: impl FnMut(u64) -> Option<u64>,
        addresses: &mut [u64],
    ) -> (usize, StackEnd) {
        let (room, mut free) = (addresses.len(), addresses.iter_mut());
        let mut emit = |address| free.next().map(|slot| *slot = address).is_some();
        let end = walk(registers, &mut TableCursor { spans: &self.spans, last: 0 }, &mut read, &mut emit);
        (room - free.len(), end)
    }
}

impl std::fmt::Debug for UnwindTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UnwindTable").field("mappings", &self.spans.len()).finish_non_exhaustive()
    }
}

struct TableCursor<'a> {
    spans: &'a [(Range<u64>, MappedRules)],
    /// A caller is mostly in the same file.
    last: usize,
}

impl CodeMap for TableCursor<'_> {
    #[inline(always)]
    fn code_at(&mut self, cpu: Cpu, address: u64) -> Option<Code<'_>> {
        if !self.spans.get(self.last).is_some_and(|(range, _)| range.contains(&address)) {
            self.last = self.spans.partition_point(|(range, _)| range.end <= address);
        }
        let (range, rules) = self.spans.get(self.last)?;
        range.contains(&address).then(|| rules.code_at(cpu, address))
    }
}
