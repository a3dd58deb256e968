//! Turns a raw profile into a profile without symbols: one location for each distinct address of each module.

use super::logical;
use crate::builder::{RawParts, SampleTable, StoredSegment};
use crate::profile::{LabelRow, LineRow, LocationRow, MappingRow};
use crate::space::{FileIdentity, Pin, Tree};
use crate::util::intern::{Interner, ListInterner, Lists, Strings};
use crate::util::text::path_text;
use crate::{Counter, Frame, LabelValue, Mapping, Profile, StackKind};
use foldhash::HashMap;
use std::sync::Arc;

/// Returns the profile, and the module of each of its mappings.
pub(super) fn lower(raw: RawParts) -> (Profile, Vec<Arc<Mapping>>) {
    let RawParts { header, tables, diagnostics, all_logical, share_files, .. } = raw;
    let mut lowering = Lowering::new(Profile::new(header, diagnostics), all_logical, share_files);
    if let Some(main) = tables.iter().flat_map(SampleTable::pins).find_map(|pin| pin.tree().main().cloned()) {
        lowering.module(&main);
    }
    let (rows, entries) =
        (tables.iter().map(SampleTable::row_count).sum(), tables.iter().map(SampleTable::entry_count).sum());
    lowering.profile.samples.stacks = Lists::with_capacity(rows, entries);
    lowering.profile.samples.labels.reserve(rows);
    let columns = lowering.profile.columns();
    lowering.profile.samples.values.reserve(rows * columns);
    tables.into_iter().for_each(|table| lowering.table(&table));
    (lowering.profile, lowering.modules)
}

struct Lowering {
    profile: Profile,
    all_logical: bool,
    share_files: bool,
    seen: Seen,
    /// The module of each of the profile's mappings.
    modules: Vec<Arc<Mapping>>,
}

/// The profile's numbers for the mappings, locations and label keys that have been lowered so far.
#[derive(Default)]
struct Seen {
    /// Each mapping's number. The `Arc` is kept so that no other mapping gets its address.
    by_pointer: HashMap<*const Mapping, (u32, Arc<Mapping>)>,
    /// The same numbers, for equal mappings that are different objects.
    by_value: Interner<(MappingRow, Option<FileIdentity>)>,
    /// The location of each address: first those in no mapping, then each module's.
    by_address: Vec<HashMap<u64, u32>>,
    /// The inline chains of frames that came with their names.
    by_lines: ListInterner<LineRow>,
    /// The location of each list in `by_lines`.
    named: Vec<u32>,
    /// The unit that each numeric key has in this profile.
    units: HashMap<u32, u32>,
}

impl Lowering {
    fn new(profile: Profile, all_logical: bool, share_files: bool) -> Self {
        let seen = Seen { by_address: vec![HashMap::default()], ..Seen::default() };
        Self { profile, all_logical, share_files, seen, modules: Vec::new() }
    }

    /// Appends the rows of `table` as samples.
    fn table(&mut self, table: &SampleTable) {
        let mut epochs: Vec<_> = table.pins().iter().map(EpochLocations::new).collect();
        let label_sets = self.label_sets(table);
        let first_row = self.profile.samples.labels.len() as u32;
        let mut labeler = logical::LogicalLabeler::default();
        let (mut stack, mut logical, mut lone_frames) = (Vec::new(), Vec::new(), HashMap::default());
        for row in table.rows() {
            stack.clear();
            logical.clear();
            let mut is_ambiguous = false;
            for segment in row.segments() {
                match segment {
                    StoredSegment::Named(numbers) => self.named_segment(table, numbers, &mut lone_frames, &mut stack),
                    StoredSegment::Pcs { pin, kind, pcs } => {
                        if kind == StackKind::Logical || self.all_logical {
                            logical.push(stack.len()..stack.len() + pcs.len());
                        }
                        // How many PCs, from the leaf, are not return addresses.
                        let exact = match kind {
                            StackKind::ExactLeaf => 1,
                            StackKind::Adjusted => pcs.len(),
                            StackKind::ReturnAddresses | StackKind::Logical => 0,
                        };
                        is_ambiguous |= epochs[pin].is_in_doubt(pcs);
                        stack.extend_from_slice(epochs[pin].locations(pcs, exact, self));
                    }
                }
            }
            if is_ambiguous {
                // A row does not know how many samples it is made of, unless one of its values counts them.
                let counting = self.profile.sample_types().position(|(_, unit)| unit == "count");
                let samples = counting.and_then(|column| row.values().nth(column)).map_or(1, i64::unsigned_abs);
                self.profile.diagnostics.add(Counter::AmbiguousSample, samples.max(1));
            }
            if let Some(root) = row.root() {
                stack.push(self.named_location([Frame::new(root.name())]));
            }
            let labels = row.labels().map_or(0, |set| label_sets[set]);
            let labels = labeler.mark(&mut self.profile, labels, &logical, stack.len());
            let samples = &mut self.profile.samples;
            samples.stacks.push(stack.iter().copied());
            samples.values.extend(row.values());
            samples.labels.push(labels);
        }
        let log = &mut self.profile.samples.log;
        table.for_each_logged(|row, time, link, values| log.push(first_row + row, time, link, values.iter().copied()));
    }

    #[inline(never)]
    fn mapped_range(&mut self, tree: &Tree, address: u64) -> MappedRange {
        tree.find(address).map_or_else(MappedRange::default, |(mapping, range)| {
            let id = self.module(mapping);
            let shift = self.profile.mappings[id as usize].start.wrapping_sub(mapping.range().start);
            MappedRange { range, mapping: Some(id), shift }
        })
    }

    #[inline]
    fn location(&mut self, mapped_range: &MappedRange, address: u64) -> u32 {
        let (mapping, address) = (mapped_range.mapping, address.wrapping_add(mapped_range.shift));
        let known = &mut self.seen.by_address[mapping.map_or(0, |id| id as usize + 1)];
        known.get(&address).copied().unwrap_or_else(|| {
            let location = self.profile.locations.len() as u32;
            self.profile.locations.push(LocationRow { mapping, address, folded: false, lines: 0 });
            // Moving the entries is what growing costs, so a large table grows fourfold.
            if known.len() == known.capacity() && known.len() > 1024 {
                known.reserve(3 * known.len());
            }
            known.insert(address, location);
            location
        })
    }

    /// The profile's number for a mapping, which is added if it is new.
    fn module(&mut self, mapping: &Arc<Mapping>) -> u32 {
        let entry = self.seen.by_pointer.entry(Arc::as_ptr(mapping)).or_insert_with(|| {
            let strings = &mut self.profile.symbols.strings;
            let row = MappingRow {
                start: mapping.range().start,
                end: mapping.range().end,
                file_offset: mapping.file_offset(),
                path: strings.intern(&path_text(mapping.path())),
                build_id: strings.intern(mapping.build_id().unwrap_or_default()),
                ..MappingRow::default()
            };
            let base = if self.share_files && mapping.is_movable() { row.start } else { 0 };
            let id = self
                .seen
                .by_value
                .intern((MappingRow { start: row.start - base, end: row.end - base, ..row }, mapping.identity()));
            match self.modules.get_mut(id as usize) {
                Some(known) if known.file().is_none() && mapping.file().is_some() => {
                    *known = Arc::new(mapping.moved_to(known.range()))
                }
                Some(_) => {}
                None => {
                    self.modules.push(mapping.clone());
                    self.profile.mappings.push(row);
                    self.seen.by_address.push(HashMap::default());
                }
            }
            (id, mapping.clone())
        });
        entry.0
    }

    /// Appends the locations of frames that came with their names. `lone_frames` has the location of each frame of the
    /// table that has been one by itself.
    fn named_segment(
        &mut self,
        table: &SampleTable,
        numbers: &[u64],
        lone_frames: &mut HashMap<u64, u32>,
        stack: &mut Vec<u32>,
    ) {
        for chain in numbers.split_inclusive(|&number| !table.is_inlined(number)) {
            let mut location = || self.named_location(chain.iter().map(|&number| table.frame(number)));
            stack.push(if let [lone] = *chain {
                *lone_frames.entry(lone).or_insert_with(location)
            } else {
                location()
            });
        }
    }

    /// The location of an inline chain, which is added if it is new.
    fn named_location<'a>(&mut self, chain: impl IntoIterator<Item = Frame<'a>>) -> u32 {
        let lines: smallvec::SmallVec<[LineRow; 8]> =
            chain.into_iter().map(|frame| self.profile.symbols.line(&frame)).collect();
        let list = self.seen.by_lines.intern(&lines) as usize;
        if list == self.seen.named.len() {
            self.seen.named.push(self.profile.push_named_location(&lines));
        }
        self.seen.named[list]
    }

    /// The profile's number for each of the table's label sets.
    fn label_sets(&mut self, table: &SampleTable) -> Vec<u32> {
        let strings = &mut self.profile.symbols.strings;
        let mut sets = Lists::default();
        // The label that the last set had at each position. A set mostly differs from the last in one value.
        let mut last = Vec::<(&str, LabelValue<'_>, LabelRow)>::new();
        for labels in table.label_sets() {
            for (at, (key, value)) in labels.enumerate() {
                let row = match (last.get(at).filter(|last| last.0 == key), value) {
                    (Some(&(_, before, row)), _) if before == value => row,
                    (Some(&(_, LabelValue::Number(_, before), row)), LabelValue::Number(number, unit))
                        if before == unit =>
                    {
                        LabelRow { number, ..row }
                    }
                    _ => label_row(key, value, strings, &mut self.seen.units),
                };
                match last.get_mut(at) {
                    Some(last) => *last = (key, value, row),
                    None => last.push((key, value, row)),
                }
                sets.items_mut().push(row);
            }
            sets.close();
        }
        // In a loop of its own, so that its cache misses overlap.
        sets.iter().map(|rows| self.profile.label_sets.intern(rows)).collect()
    }
}

fn label_row(key: &str, value: LabelValue<'_>, strings: &mut Strings, units: &mut HashMap<u32, u32>) -> LabelRow {
    let mut key = strings.intern(key);
    match value {
        LabelValue::Text(text) => LabelRow { key, text: strings.intern(text), ..LabelRow::default() },
        LabelValue::Number(number, unit_text) => {
            let unit = strings.intern(unit_text);
            // pprof allows a key one unit.
            while *units.entry(key).or_insert(unit) != unit {
                key = strings.intern(&format!("{}_{unit_text}", &strings[key]));
            }
            LabelRow { key, number, unit, text: 0 }
        }
    }
}

/// A range of an epoch's addresses that are all in one mapping of the profile. The default stands for no mapping.
#[derive(Default)]
struct MappedRange {
    range: std::ops::Range<u64>,
    mapping: Option<u32>,
    /// What moves an address to where the profile has that mapping.
    shift: u64,
}

/// The locations of one epoch's addresses.
struct EpochLocations<'a> {
    tree: Tree,
    /// The ranges that are missing from `tree` because two libraries may have held them.
    ambiguous: Vec<std::ops::Range<u64>>,
    /// The last two used, the later first.
    recent_ranges: [MappedRange; 2],
    /// The last stack, and how many of its PCs are exact. Rows are in the order of time, so the next one mostly has
    /// the same callers.
    last: (&'a [u64], usize),
    last_locations: Vec<u32>,
}

impl<'a> EpochLocations<'a> {
    fn new(pin: &Pin) -> Self {
        let (tree, ambiguous) = pin.tree_and_ambiguous();
        Self { tree, ambiguous, recent_ranges: Default::default(), last: (&[], 0), last_locations: Vec::new() }
    }

    #[inline]
    fn is_in_doubt(&self, pcs: &[u64]) -> bool {
        self.ambiguous.iter().any(|range| pcs.iter().any(|pc| range.contains(pc)))
    }

    /// The first `exact` of `pcs` are inside their instruction, and the others are return addresses.
    #[inline]
    fn locations(&mut self, pcs: &'a [u64], exact: usize, lowering: &mut Lowering) -> &[u32] {
        let (last, last_exact) = std::mem::replace(&mut self.last, (pcs, exact));
        // Equal PCs have the same location only if both are return addresses, or neither is.
        let comparable = match exact == pcs.len() && last_exact == last.len() {
            true => usize::MAX,
            false => (pcs.len() - exact).min(last.len() - last_exact),
        };
        let shared = pcs.iter().rev().zip(last.iter().rev()).take(comparable).take_while(|(a, b)| a == b).count();
        let (own, locations) = (pcs.len() - shared, &mut self.last_locations);
        locations.resize(pcs.len().max(last.len()), 0);
        locations.copy_within(last.len() - shared..last.len(), own);
        for (depth, (location, pc)) in locations.iter_mut().zip(&pcs[..own]).enumerate() {
            // Return addresses point past the call, possibly into the next function or mapping.
            let address = pc.saturating_sub(u64::from(depth >= exact));
            if !self.recent_ranges[0].range.contains(&address) {
                self.recent_ranges.swap(0, 1);
                if !self.recent_ranges[0].range.contains(&address) {
                    self.recent_ranges[0] = lowering.mapped_range(&self.tree, address);
                }
            }
            *location = lowering.location(&self.recent_ranges[0], address);
        }
        &locations[..pcs.len()]
    }
}
