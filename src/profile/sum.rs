//! A running sum of profiles, by pprof's rules for what is the same. It stores each distinct thing once.

use super::log::{LogEntry, saturate};
use super::row_index::{BATCH, RowIndex};
use super::{FunctionRow, Header, LOGICAL_KEY, LabelRow, LineRow, LocationRow, MappingRow, Profile};
use crate::Diagnostics;
use crate::util::intern::Interner;

const PAGE: u64 = 0x1000;

/// What makes two mappings one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MappingIdentity {
    pages: u64,
    file_offset: u64,
    /// The build id, or else the path.
    name: u32,
    /// Anonymous code is not the same just because it is as large.
    anonymous_start: Option<u64>,
    /// Kept apart, so that the locations without names can still be symbolized.
    symbolized: bool,
}

/// What makes two locations one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LocationIdentity<'a> {
    mapping: Option<u32>,
    address: u64,
    folded: bool,
    lines: &'a [LineRow],
}

impl<'a> LocationIdentity<'a> {
    fn new(row: &LocationRow, lines: &'a [LineRow]) -> Self {
        Self { mapping: row.mapping, address: row.address, folded: row.folded, lines }
    }

    fn of(profile: &'a Profile, id: u32) -> Self {
        let row = &profile.locations[id as usize];
        Self::new(row, &profile.lines[row.lines])
    }
}

/// Where one of the sum's sample types is in a profile that is added, and what its values are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub column: usize,
    pub factor: i32,
}

/// Rows of sums. They have 128 bits, so that the order of the terms cannot make one saturate.
#[derive(Default)]
struct WideValues(Vec<i128>);

impl WideValues {
    /// `row` is at most the number of rows so far.
    #[inline]
    fn add(&mut self, row: u32, values: &[i64], terms: &[Term]) {
        let start = row as usize * terms.len();
        let scaled = terms.iter().map(|term| i128::from(values[term.column]) * i128::from(term.factor));
        match self.0.get_mut(start..start + terms.len()) {
            Some(sums) => sums.iter_mut().zip(scaled).for_each(|(sum, value)| *sum += value),
            None => self.0.extend(scaled),
        }
    }

    fn select(&mut self, kept: &[usize], columns: usize) {
        self.0 = self.0.chunks(columns.max(1)).flat_map(|row| kept.iter().map(|&column| row[column])).collect();
    }

    fn multiply(&mut self, factors: &[i32]) {
        self.0.iter_mut().zip(factors.iter().cycle()).for_each(|(sum, &factor)| *sum *= i128::from(factor));
    }

    fn narrow(self, diagnostics: &mut Diagnostics) -> Vec<i64> {
        self.0.iter().map(|&sum| saturate(sum, diagnostics)).collect()
    }
}

pub(super) struct Sum {
    /// All but the samples' values and the log.
    pub tables: Profile,
    mappings: Interner<MappingIdentity>,
    strings: RowIndex,
    locations: RowIndex,
    samples: RowIndex,
    sample_values: WideValues,
    log: Interner<LogEntry>,
    log_values: WideValues,
}

impl Sum {
    pub fn new(header: Header) -> Self {
        Self {
            tables: Profile::new(header, Diagnostics::default()),
            mappings: Interner::default(),
            strings: RowIndex::default(),
            locations: RowIndex::default(),
            samples: RowIndex::default(),
            sample_values: WideValues::default(),
            log: Interner::default(),
            log_values: WideValues::default(),
        }
    }

    /// Keeps the values of some of the `columns` that the sum has had so far.
    pub fn select(&mut self, kept: &[usize], columns: usize) {
        if kept.len() < columns {
            self.sample_values.select(kept, columns);
            self.log_values.select(kept, columns);
        }
    }

    /// Multiplies the values so far, by a factor for each column.
    pub fn multiply(&mut self, factors: &[i32]) {
        if factors.iter().any(|&factor| factor != 1) {
            self.sample_values.multiply(factors);
            self.log_values.multiply(factors);
        }
    }

    /// Adds the samples of `other`, and nothing of its header or diagnostics.
    pub fn add(&mut self, other: &Profile, terms: &[Term]) {
        let strings = self.add_strings(other);
        let locations = self.add_locations(other, &strings);
        let label_sets = self.add_label_sets(other, &strings);

        let (theirs, ours) = (&other.samples, &mut self.tables.samples);
        self.samples.reserve(theirs.labels.len());
        ours.stacks.items_mut().reserve(theirs.stacks.items().len());
        self.sample_values.0.reserve(theirs.labels.len() * terms.len());
        let (mut stacks, mut batch) = (Vec::new(), Vec::new());
        let mut rows = (0..).zip(theirs.log.ranges(theirs.labels.len())).peekable();
        while rows.peek().is_some() {
            stacks.clear();
            for (row, entries) in rows.by_ref().take(BATCH) {
                let (start, set) = (stacks.len(), label_sets[theirs.labels[row as usize] as usize]);
                stacks.extend(theirs.stacks[row].iter().map(|&id| locations[id as usize]));
                batch.push((row, entries, start..stacks.len(), set, self.samples.hash((&stacks[start..], set))));
            }
            for (row, entries, stack, set, hash) in batch.drain(..) {
                let stack = &stacks[stack];
                let sample =
                    self.samples.find_or_add(hash, |id| ours.labels[id as usize] == set && ours.stacks[id] == *stack);
                if sample as usize == ours.labels.len() {
                    ours.stacks.push(stack.iter().copied());
                    ours.labels.push(set);
                }
                self.sample_values.add(sample, other.values(row), terms);
                for at in entries {
                    let entry = self.log.intern(LogEntry { sample, ..theirs.log.entries[at] });
                    self.log_values.add(entry, theirs.log.values(at, other.columns()), terms);
                }
            }
        }
    }

    pub fn finish(mut self) -> Profile {
        self.join_equal_named_locations();
        let mut profile = self.tables;
        profile.samples.values = self.sample_values.narrow(&mut profile.diagnostics);
        profile.samples.log.entries = self.log.into_values();
        profile.samples.log.values = self.log_values.narrow(&mut Diagnostics::default());
        drop((self.strings, self.samples, self.locations));
        profile.give_each_key_one_unit();
        profile.compact()
    }

    /// Returns our number for each of its strings.
    fn add_strings(&mut self, other: &Profile) -> Vec<u32> {
        let (ours, theirs) = (&mut self.tables.symbols.strings, &other.symbols.strings);
        self.strings.reserve(theirs.len());
        // Every table starts with the empty string.
        let (mut ids, mut texts, mut batch) = (vec![0], theirs.iter().skip(1), Vec::new());
        while ids.len() < theirs.len() {
            batch.extend(texts.by_ref().take(BATCH).map(|text| (text, self.strings.hash(text))));
            for (text, hash) in batch.drain(..) {
                let id = 1 + self.strings.find_or_add(hash, |row| ours[1 + row] == *text);
                if id as usize == ours.len() {
                    ours.push(text);
                }
                ids.push(id);
            }
        }
        ids
    }

    /// Returns our number for each of its locations. `strings` has ours for each of its strings.
    fn add_locations(&mut self, other: &Profile, strings: &[u32]) -> Vec<u32> {
        let text = |id: u32| strings[id as usize];
        let functions = other.symbols.functions.iter().map(|row| {
            let [name, system_name, file] = [row.name, row.system_name, row.file].map(text);
            self.tables.symbols.functions.intern(FunctionRow { name, system_name, file, ..*row })
        });
        let functions: Vec<u32> = functions.collect();
        let mappings = other.mappings.iter();
        let mappings: Vec<u32> = mappings
            .map(|row| self.mapping(MappingRow { path: text(row.path), build_id: text(row.build_id), ..*row }))
            .collect();

        self.locations.reserve(other.locations.len());
        let (tables, mut ids) = (&mut self.tables, Vec::with_capacity(other.locations.len()));
        tables.lines.items_mut().reserve(other.lines.items().len());
        let (mut lines, mut batch) = (Vec::new(), Vec::new());
        for rows in other.locations.chunks(BATCH) {
            lines.clear();
            for &(mut row) in rows {
                let (start, their_lines) = (lines.len(), &other.lines[row.lines]);
                if let Some(theirs) = row.mapping {
                    let ours = mappings[theirs as usize];
                    let (from, to) = (other.mappings[theirs as usize].start, tables.mappings[ours as usize].start);
                    // Other producers put frames that never had an address into a mapping.
                    if row.address != 0 || from == 0 && their_lines.is_empty() {
                        row.address = row.address.wrapping_sub(from).wrapping_add(to);
                    }
                    row.mapping = Some(ours);
                }
                lines.extend(
                    their_lines.iter().map(|line| LineRow { function: functions[line.function as usize], ..*line }),
                );
                batch.push((
                    row,
                    start..lines.len(),
                    self.locations.hash(LocationIdentity::new(&row, &lines[start..])),
                ));
            }
            for (row, own, hash) in batch.drain(..) {
                let key = LocationIdentity::new(&row, &lines[own]);
                let id = self.locations.find_or_add(hash, |id| LocationIdentity::of(tables, id) == key);
                if id as usize == tables.locations.len() {
                    let lines = tables.lines.push(key.lines.iter().copied());
                    tables.locations.push(LocationRow { lines, ..row });
                }
                ids.push(id);
            }
        }
        ids
    }

    fn add_label_sets(&mut self, other: &Profile, strings: &[u32]) -> Vec<u32> {
        let (ranks, mut sorted, text) = (other.key_ranks(), Vec::new(), |id: u32| strings[id as usize]);
        let sets = other.label_sets.iter().map(|set| {
            set.clone_into(&mut sorted);
            sorted.sort_by_key(|label| ranks[label.key as usize]);
            for row in &mut sorted {
                *row = LabelRow { key: text(row.key), text: text(row.text), unit: text(row.unit), ..*row };
            }
            self.tables.label_sets.intern(&sorted)
        });
        sets.collect()
    }

    /// A mapping counts as symbolized only if all its addresses have names, so the sum may hold one mapping twice: once
    /// symbolized and once not. This joins the locations that have the same address and names in both.
    fn join_equal_named_locations(&mut self) {
        let symbolized = |key: &MappingIdentity| {
            self.mappings.find(&MappingIdentity { symbolized: true, ..*key }).filter(|_| !key.symbolized)
        };
        let (tables, symbolized_copies) = (&self.tables, self.mappings.iter().map(symbolized).collect::<Vec<_>>());
        // The deck needs all the PCs of a run in one mapping.
        if symbolized_copies.iter().all(Option::is_none) || tables.label_key(LOGICAL_KEY).is_some() {
            return;
        }
        let symbolized_location = |key: LocationIdentity<'_>| {
            let own = key.mapping.filter(|_| !key.lines.is_empty())? as usize;
            let (from, to) = (tables.mappings[own].start, tables.mappings[symbolized_copies[own]? as usize].start);
            let address = if key.address == 0 { 0 } else { key.address.wrapping_sub(from).wrapping_add(to) };
            let key = LocationIdentity { mapping: symbolized_copies[own], address, ..key };
            self.locations.find(self.locations.hash(key), |id| LocationIdentity::of(tables, id) == key)
        };
        let ids: Vec<u32> = (0..tables.locations.len() as u32)
            .map(|id| symbolized_location(LocationIdentity::of(tables, id)).unwrap_or(id))
            .collect();
        self.tables.samples.stacks.items_mut().iter_mut().for_each(|id| *id = ids[*id as usize]);
    }

    fn mapping(&mut self, row: MappingRow) -> u32 {
        let (size, name) = (row.end.saturating_sub(row.start), if row.build_id != 0 { row.build_id } else { row.path });
        let id = self.mappings.intern(MappingIdentity {
            pages: size.div_ceil(PAGE),
            file_offset: row.file_offset,
            name,
            anonymous_start: (name == 0).then_some(row.start),
            symbolized: row.is_symbolized(),
        });
        match self.tables.mappings.get_mut(id as usize) {
            Some(known) => {
                known.end = known.end.max(known.start.saturating_add(size));
                known.flags = known.flags.union(row.flags);
            }
            None => self.tables.mappings.push(row),
        }
        id
    }
}
