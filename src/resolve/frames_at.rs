//! The frames of some addresses, without a profile.

use crate::diagnostics::ModuleReport;
use crate::profile::{LineRow, Symbols};
use crate::symbolize::{Answers, Lookup};
use crate::util::intern::Lists;
use crate::util::text::path_text;
use crate::{AddressSpace, Counter, Diagnostics, Error, ErrorKind, Frame, Lookups, Mapping, Result, Symbolizer};
use std::sync::Arc;

/// The location of an address that is in no mapping.
const UNMAPPED: u32 = u32::MAX;

/// What became of one module's distinct addresses.
struct ModuleOutcome {
    lookup: Lookup,
    addresses: u64,
}

impl AddressSpace {
    /// Calls `visit` with each frame of the code that is at `address` now, innermost first. The address must be inside
    /// its instruction: subtract 1 from a return address.
    ///
    /// For many addresses, [`frames_at_each`](Self::frames_at_each) is faster.
    ///
    /// ```
    /// # #[cfg(all(feature = "native", target_os = "linux"))] {
    /// use pprof_deck::{AddressSpace, NativeSymbolizer};
    ///
    /// let (process, address) = (AddressSpace::current_process()?, std::process::abort as *const () as u64);
    /// let mut names = Vec::new();
    /// process.frames_at(address, &NativeSymbolizer::new(), |frame| names.push(frame.name().to_owned()))?;
    /// assert_eq!(names.last().unwrap(), "std::process::abort");
    /// # }
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if it is in no mapping or has no name. The message has the symbolizer's notes. Only
    /// [`frames_at_each`](Self::frames_at_each) also tells whether names are from a file that nothing confirms.
    pub fn frames_at(
        &self,
        address: u64,
        symbolizer: &(impl Symbolizer + ?Sized),
        mut visit: impl FnMut(&Frame<'_>),
    ) -> Result<()> {
        let not_found = |why: &str| Error::new(ErrorKind::NotFound, format!("{address:#x} {why}"));
        let (modules, _) = self.visit_frames(&[address], &symbolizer, &mut |_, frame| visit(frame));
        let ModuleOutcome { lookup, .. } = modules.first().ok_or_else(|| not_found("is in no mapping"))?;
        if lookup.unanswered() == 0 {
            return Ok(());
        }
        let notes: String = lookup.remarks.notes.iter().flat_map(|note| ["; ", note]).collect();
        Err(not_found(&format!("has no name{notes}")).at(lookup.module().path().display()))
    }

    /// Like [`frames_at`](Self::frames_at), for a batch of addresses in any order, with any repeats. It is for
    /// profilers that write a format of their own.
    ///
    /// `visit` gets an index into `addresses` with each frame. The indexes ascend, and an address's frames come
    /// innermost first. An address without a name gets no call: the result counts those, and has each module's notes,
    /// which say why.
    ///
    /// ```
    /// # #[cfg(all(feature = "native", target_os = "linux"))] {
    /// use pprof_deck::{AddressSpace, Counter, NativeSymbolizer};
    ///
    /// let (process, symbols) = (AddressSpace::current_process()?, NativeSymbolizer::new());
    /// let addresses = [0x10, std::process::abort as *const () as u64];
    /// let mut outermost = [None, None];
    /// let diagnostics = process.frames_at_each(&addresses, &symbols, |index, frame| {
    ///     outermost[index] = Some(frame.name().to_owned());
    /// });
    /// assert_eq!(outermost, [None, Some("std::process::abort".into())]);
    /// assert_eq!(diagnostics.count(Counter::UnmappedAddress), 1);
    /// # }
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    pub fn frames_at_each(
        &self,
        addresses: &[u64],
        symbolizer: &(impl Symbolizer + ?Sized),
        mut visit: impl FnMut(usize, &Frame<'_>),
    ) -> Diagnostics {
        let (modules, unmapped) = self.visit_frames(addresses, &symbolizer, &mut visit);
        let mut diagnostics = Diagnostics::default();
        diagnostics.set(Counter::UnmappedAddress, unmapped);
        for ModuleOutcome { lookup, addresses } in modules {
            let (path, named) = (path_text(lookup.module().path()).into(), addresses - lookup.unanswered() as u64);
            let (notes, unverified) = (lookup.remarks.notes, lookup.remarks.unverified);
            diagnostics.add(Counter::UnresolvedAddress, addresses - named);
            diagnostics.add(Counter::UnverifiedAddress, if unverified { named } else { 0 });
            diagnostics.modules.push(ModuleReport { path, addresses, named, notes, unverified });
        }
        diagnostics
    }

    /// Also returns how many distinct addresses are in no mapping.
    fn visit_frames(
        &self,
        addresses: &[u64],
        symbolizer: &dyn Symbolizer,
        visit: &mut dyn FnMut(usize, &Frame<'_>),
    ) -> (Vec<ModuleOutcome>, u64) {
        let mut sorted: Vec<(u64, usize)> = addresses.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut grouped = self.group_by_module(&sorted);
        if grouped.unmapped > 0 && self.refresh().is_ok() {
            grouped = self.group_by_module(&sorted);
        }
        let GroupedAddresses { mut lookups, locations, unmapped } = grouped;
        let counts: Vec<usize> = lookups.iter().map(Lookup::unanswered).collect();

        let (mut symbols, mut lines) = (Symbols::default(), Lists::<LineRow>::default());
        lines.close();
        let mut answers = Answers::by_reference(counts.iter().sum());
        symbolizer.symbolize_all(&mut Lookups::new((&mut symbols, &mut lines), &mut answers, &mut lookups, &mut 0));
        for (index, (&address, &location)) in addresses.iter().zip(&locations).enumerate() {
            if location != UNMAPPED {
                answers.visit(location, address, (&symbols, &lines), &mut |frame| visit(index, frame));
            }
        }
        let outcome = |(lookup, count)| ModuleOutcome { lookup, addresses: count as u64 };
        (lookups.into_iter().zip(counts).map(outcome).collect(), unmapped)
    }

    /// `sorted` has each address with its index.
    fn group_by_module(&self, sorted: &[(u64, usize)]) -> GroupedAddresses {
        let tree = self.tree();
        let mut grouped =
            GroupedAddresses { lookups: Vec::new(), locations: vec![UNMAPPED; sorted.len()], unmapped: 0 };
        let (mut piece, mut lookup, mut location) = (0..0, 0, 0);
        for same in sorted.chunk_by(|a, b| a.0 == b.0) {
            let address = same[0].0;
            if !piece.contains(&address) {
                let Some((mapping, range)) = tree.find(address) else {
                    grouped.unmapped += 1;
                    continue;
                };
                (lookup, piece) = (grouped.lookup_of(mapping, range.start), range);
            }
            grouped.lookups[lookup].push(address, location);
            same.iter().for_each(|&(_, index)| grouped.locations[index] = location);
            location += 1;
        }
        grouped
    }
}

struct GroupedAddresses {
    lookups: Vec<Lookup>,
    /// For each index of the caller's, the number of its address among the distinct ones.
    locations: Vec<u32>,
    unmapped: u64,
}

impl GroupedAddresses {
    /// The place in `lookups` of the mapping that has a piece from `start` on.
    fn lookup_of(&mut self, mapping: &Arc<Mapping>, start: u64) -> usize {
        // Only a mapping that a later one has cut in two can have been met before.
        let earlier = if start > mapping.range().start { &self.lookups[..] } else { &[] };
        earlier.iter().rposition(|lookup| Arc::ptr_eq(lookup.module(), mapping)).unwrap_or_else(|| {
            self.lookups.push(Lookup::new(mapping.clone(), std::iter::empty()));
            self.lookups.len() - 1
        })
    }
}
