//! `Unwinder`, which walks copies of stacks and makes tables for signal handlers.

use super::cache::RuleCache;
use super::code::{Code, CodeMap, MappedRules};
use super::end::StackEnd;
use super::registers::{Cpu, Registers};
use super::table::UnwindTable;
use super::walk::walk;
use crate::AddressSpace;
use crate::files::SearchOptions;
use crate::space::Tree;
use crate::util::fields::Fields;
use std::ops::Range;
use std::sync::Arc;

const DEFAULT_MAX_BYTES: usize = 256 << 20;

/// Walks stacks by the call-frame rules of their binaries.
///
/// It compiles a file's rules when a walk first enters it, and shares them between all processes. It is a handle:
/// clones share the rules, and any threads can use it at once.
#[derive(Clone)]
pub struct Unwinder(Arc<RuleCache>);

impl Unwinder {
    /// An unwinder that looks for files where [`NativeSymbolizer::new`](crate::NativeSymbolizer::new) does. For other
    /// places, use [`NativeSymbolizer::unwinder`](crate::NativeSymbolizer::unwinder).
    pub fn new() -> Self {
        Self::searching(SearchOptions::new())
    }

    pub(crate) fn searching(options: SearchOptions) -> Self {
        Self(Arc::new(RuleCache::new(options, DEFAULT_MAX_BYTES)))
    }

    /// Limits the bytes of compiled rules. The default is 256 MiB. The result shares nothing with earlier clones.
    ///
    /// Over the limit, the files that were used longest ago give way. A file that is over it alone has no rules.
    #[must_use]
    pub fn with_max_memory(self, bytes: usize) -> Self {
        Self(Arc::new(RuleCache::new(self.0.options.clone(), bytes)))
    }

    /// Walks a copy of a stack, which starts at the stack pointer, through what `space` has mapped now.
    ///
    /// It appends the addresses as a [`Sample`](crate::Sample) takes them: the program counter, and then return
    /// addresses. Where a signal interrupted a frame, its address and the trampoline's are given plus 1, as if a call
    /// came before them. Once the files' rules are compiled, only `addresses` can allocate.
    pub fn unwind(
        &self,
        space: &AddressSpace,
        registers: &Registers,
        stack: &[u8],
        addresses: &mut Vec<u64>,
    ) -> StackEnd {
        self.unwind_in(&space.tree(), registers, stack, addresses)
    }

    /// Like [`unwind`](Self::unwind), through the mappings of any epoch.
    pub(crate) fn unwind_in(
        &self,
        tree: &Tree,
        registers: &Registers,
        stack: &[u8],
        addresses: &mut Vec<u64>,
    ) -> StackEnd {
        let sp = registers.sp();
        let mut read = |address: u64| stack.u64_at(usize::try_from(address.checked_sub(sp)?).ok()?);
        let mut map = SpaceCursor { cache: &self.0, tree, recent: Default::default() };
        walk(registers, &mut map, &mut read, &mut |address| {
            addresses.push(address);
            true
        })
    }

    /// Compiles the rules of all that `space` has mapped now, for walks that may not wait or allocate.
    pub fn table(&self, space: &AddressSpace) -> UnwindTable {
        let (tree, mut spans) = (space.tree(), Vec::<(Range<u64>, _)>::new());
        for mapping in tree.mappings(&(0..u64::MAX)) {
            // A mapping that is covered in part shows from where the last one ended.
            let start = mapping.range().start.max(spans.last().map_or(0, |(last, _)| last.end));
            spans.extend(tree.find(start).map(|(mapping, range)| (range, self.0.rules_of(mapping))));
        }
        UnwindTable { spans }
    }

    /// Which files gave no rules, or not all, and why.
    pub(crate) fn notes(&self) -> Vec<String> {
        self.0.notes()
    }
}

impl Default for Unwinder {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Unwinder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Unwinder").field("options", &self.0.options).finish_non_exhaustive()
    }
}

struct SpaceCursor<'a> {
    cache: &'a RuleCache,
    tree: &'a Tree,
    /// The last two mappings, latest first: stacks go back and forth between a program and a library, or its JIT.
    recent: [(Range<u64>, MappedRules); 2],
}

impl CodeMap for SpaceCursor<'_> {
    #[inline]
    fn code_at(&mut self, cpu: Cpu, address: u64) -> Option<Code<'_>> {
        if !self.recent[0].0.contains(&address) {
            if !self.recent[1].0.contains(&address) {
                let (mapping, range) = self.tree.find(address)?;
                self.recent[1] = (range, self.cache.rules_of(mapping));
            }
            self.recent.swap(0, 1);
        }
        Some(self.recent[0].1.code_at(cpu, address))
    }
}
