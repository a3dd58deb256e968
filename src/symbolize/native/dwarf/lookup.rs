//! The first step of a batch, for one unit: finds the frames of its addresses, as numbers of functions and files.
//!
//! Units are independent, so any thread can do this.

use super::callee::Callee;
use super::digest::{EntryDigest, UnitDigest};
use super::fault::FirstFault;
use super::line_program::SourcePosition;
use super::lines::LineTable;
use super::paths::SourcePath;
use super::reader::FileReader;
use super::references::{NameSearch, finish_searches};
use super::scopes::{UnitFunctions, Wanted};
use super::spans::{Span, holds_any};
use super::split::SplitFiles;
use super::unit::Unit;
use crate::files::Trail;
use std::sync::Arc;

/// A digest is seldom larger than this part of its unit.
const UNIT_BYTES_PER_DIGEST_BYTE: u64 = 8;

/// One unit's part of a batch.
#[derive(Default)]
pub(super) struct UnitLookup<'a> {
    /// Of the unit, in `.debug_info`.
    pub offset: u64,
    /// Sorted.
    pub addresses: &'a [u64],
    /// At first what was kept from earlier batches. `None` in the end if the unit cannot be read.
    pub digest: Option<Box<UnitDigest>>,
    /// Whether the digest is to stay for later batches. If not, only the calls that hold an address are decoded.
    pub keeps_digest: bool,

    /// The frames of all the addresses, each address's outermost first: a callee, and the position in it.
    pub frames: Vec<(Option<u32>, SourcePosition)>,
    /// For each address, where its frames end in `frames`, and where its machine function starts.
    pub chains: Vec<(usize, Option<u64>)>,
    /// The callees in `frames` that have no name yet, and the files there that have no path yet.
    pub new_callees: Vec<u32>,
    pub new_paths: Vec<(u16, SourcePath)>,
    /// Those that need entries of other units.
    pub searches: Vec<NameSearch>,
    /// The callees whose names are read ahead of need. In a compressed file, coming back for a name takes milliseconds.
    pub read_ahead: Vec<u32>,
    pub fault: FirstFault,
    /// The search for the unit's split half.
    pub trail: Option<Box<Trail>>,
}

impl UnitLookup<'_> {
    pub fn run(&mut self, reader: &mut FileReader<'_>, split: &SplitFiles<'_>) {
        let size_before = self.digest.as_ref().map_or(0, |digest| digest.memory());
        let new = || self.fault.ok(reader.unit(self.offset)).map(|unit| Box::new(UnitDigest::new(unit)));
        let Some(mut digest) = self.digest.take().or_else(new) else { return };

        let with_earlier = digest.start_over_for(self.addresses);
        let sampled = with_earlier.as_deref().unwrap_or(self.addresses);
        let (unit, mut has_new_functions) = (digest.unit.clone(), None);
        if unit.root.dwo_id.is_some() {
            let mut trail = Box::default();
            let read =
                |reader: &mut FileReader<'_>, half: Arc<Unit>| self.read_entries(&mut digest, reader, &half, sampled);
            let found = split.with_unit(reader, &unit, &mut trail, read);
            (has_new_functions, self.trail) = (self.fault.ok(found).flatten(), Some(trail));
        }
        // A skeleton still has the lines, and may have inlined calls of its own.
        let has_new_functions =
            has_new_functions.unwrap_or_else(|| self.read_entries(&mut digest, reader, &unit, sampled));
        self.read_lines(&mut digest, reader, has_new_functions);

        if self.keeps_digest {
            let is_compressed = reader.info.section.compressed.is_some();
            if is_compressed && unit.root.dwo_id.is_none() && !reader.info.budget.is_small_call {
                digest.make_partial();
            }
            let searches = self.searches.len() * size_of::<NameSearch>();
            reader.info.budget.spend(digest.memory().saturating_sub(size_before) + searches);
        } else {
            digest.drop_tables();
        }
        self.digest = Some(digest);
    }

    /// Fills in `frames`, apart from each innermost position. A new digest gets the whole functions at the
    /// `sampled` addresses. Returns whether it decoded any function.
    fn read_entries(
        &mut self,
        digest: &mut UnitDigest,
        reader: &mut FileReader<'_>,
        unit: &Unit,
        sampled: &[u64],
    ) -> bool {
        let is_split = reader.is_split();
        let earlier = digest.entries.take().filter(|entries| entries.is_split == is_split);
        let undecoded = earlier.as_ref().map(|entries| entries.functions.undecoded(self.addresses));
        let room = reader.info.budget.room() as u64;
        self.keeps_digest = match &undecoded {
            None => room > (unit.span.end - unit.span.start) / UNIT_BYTES_PER_DIGEST_BYTE,
            Some(functions) => room > 0 || functions.is_empty(),
        };
        let entries = digest.entries.insert(earlier.unwrap_or_else(|| {
            let wanted = if self.keeps_digest { Wanted::Functions(sampled) } else { Wanted::Calls(self.addresses) };
            // Damaged entries cost the unit its functions, but not its lines.
            let functions = UnitFunctions::read(reader, unit, wanted, &mut self.fault);
            let functions = self.fault.ok(functions).unwrap_or_default();
            EntryDigest { is_split, functions, callees: Vec::new(), declaration_bytes: 0 }
        }));
        for &number in undecoded.iter().flatten() {
            let decoded = entries.functions.decode(number, reader, unit, &mut self.fault);
            self.fault.ok(decoded);
        }
        let first_new = entries.callees.len();
        entries.callees.reserve_exact(entries.functions.origins.len() - first_new);
        entries.callees.resize_with(entries.functions.origins.len(), || Callee::Unread);

        self.find_frames(entries);
        let reads_ahead = self.keeps_digest && reader.file.is_compressed();
        self.read_ahead = (first_new as u32..entries.callees.len() as u32).filter(|_| reads_ahead).collect();
        self.search_names(entries, reader, unit);
        undecoded.is_none_or(|functions| !functions.is_empty())
    }

    fn find_frames(&mut self, entries: &EntryDigest) {
        (self.frames, self.chains) = (Vec::with_capacity(8 + 4 * self.addresses.len()), Vec::new());
        for &address in self.addresses {
            let function = entries.functions.at(address).filter(|function| !function.tree.scopes.is_empty());
            if let Some(function) = function {
                let (tree, mut next) = (&function.tree, Some(0));
                while let Some(scope) = next {
                    next = tree.call_at(scope, address);
                    let position = next.map_or(SourcePosition::UNKNOWN, |call| tree.scopes[call].call);
                    self.frames.push((Some(tree.scopes[scope].callee), position));
                }
            } else {
                self.frames.push((None, SourcePosition::UNKNOWN));
            }
            self.chains.push((self.frames.len(), function.map(|function| function.entry)));
        }
        let has_no_name = |&callee: &u32| !matches!(entries.callees[callee as usize], Callee::Named(..));
        self.new_callees = self.frames.iter().filter_map(|&(callee, _)| callee).filter(has_no_name).collect();
        self.new_callees.sort_unstable();
        self.new_callees.dedup();
    }

    /// Reads the entries of the callees, as far as they are at hand.
    fn search_names(&mut self, entries: &mut EntryDigest, reader: &mut FileReader<'_>, unit: &Unit) {
        self.searches.clear();
        let first_ahead = self.read_ahead.first().copied().unwrap_or(u32::MAX);
        let wanted = self.new_callees.iter().filter(|&&callee| callee < first_ahead).chain(&self.read_ahead);
        let mut table = None;
        for &callee in wanted {
            if let Callee::Unread = entries.callees[callee as usize] {
                let mut search = NameSearch::new(callee, entries.functions.origins[callee as usize]);
                if reader.has_loaded(unit, entries.functions.origins[callee as usize])
                    && let Ok(table) = table.get_or_insert_with(|| reader.abbreviations(unit))
                {
                    search.advance(reader, unit, table);
                }
                match search.next_entry() {
                    Some(_) => self.searches.push(search),
                    None => declare(search, entries, &mut self.fault),
                }
            }
        }
        // Only this reader knows the split file.
        if reader.is_split() {
            finish_searches(self.searches.iter_mut().collect(), reader);
            self.searches.drain(..).for_each(|search| declare(search, entries, &mut self.fault));
        }
    }

    /// Gives each innermost frame its position, and lists the files that are new.
    fn read_lines(&mut self, digest: &mut UnitDigest, reader: &mut FileReader<'_>, has_new_functions: bool) {
        let sampled = digest.entries.as_ref().map(|entries| &entries.functions).filter(|_| self.keeps_digest);
        let addresses = self.addresses;
        let is_wanted = |code: &Span| holds_any(code, addresses) || sampled.is_some_and(|it| it.has_decoded_in(code));
        if let Some(lines) = digest.lines.as_mut().filter(|_| has_new_functions && reader.file.is_compressed()) {
            self.fault.ok(lines.decode_all(&mut reader.line, &is_wanted));
        }
        // A damaged line table costs only the lines.
        let read = || self.fault.ok(LineTable::read(reader, &digest.unit, &is_wanted)).unwrap_or_default();
        let lines = digest.lines.get_or_insert_with(read);

        for (&address, &(end, _)) in addresses.iter().zip(&self.chains) {
            let position = self.fault.ok(lines.position(address, &mut reader.line));
            self.frames[end - 1].1 = position.unwrap_or(SourcePosition::UNKNOWN);
        }
        for &(_, SourcePosition { file, .. }) in &self.frames {
            digest.paths.entry(file).or_insert_with(|| {
                let path = self.fault.ok(lines.files.path(file, reader, &digest.unit)).flatten();
                self.new_paths.extend(path.map(|path| (file, path)));
                0
            });
        }
    }

    /// Takes the results of `searches`, which must be done.
    pub fn take_declarations(&mut self) {
        if let Some(entries) = self.digest.as_mut().and_then(|digest| digest.entries.as_mut()) {
            std::mem::take(&mut self.searches).into_iter().for_each(|search| declare(search, entries, &mut self.fault));
        }
    }
}

fn declare(search: NameSearch, entries: &mut EntryDigest, fault: &mut FirstFault) {
    let (callee, declaration) = (search.callee as usize, search.into_declaration(fault));
    entries.declaration_bytes += declaration.memory();
    entries.callees[callee] = Callee::Declared(declaration);
}
