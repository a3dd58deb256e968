//! A running sum of profiles, by pprof's rules for what is the same. It stores each distinct thing once.

use super::log::{LogEntry, saturate};
use super::{FunctionRow, Header, LOGICAL_KEY, LabelRow, LineRow, LocationRow, MappingRow, Profile};
use crate::Diagnostics;
use crate::util::intern::{Interner, ListInterner, Lists};

const PAGE: u64 = 0x1000;

/// What makes two mappings one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MappingKey {
    pages: u64,
    file_offset: u64,
    /// The build id, or else the path.
    name: u32,
    /// Anonymous code is not the same just because it is as large.
    anonymous_start: Option<u64>,
    /// Kept apart, so that the locations without names can still be symbolized.
    symbolized: bool,
}

/// Where one of the sum's sample types is in a profile that is added, and what its values are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub column: usize,
    pub factor: i8,
}

/// Rows of sums. They are wide, so that the order of the terms cannot make one saturate.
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

    fn narrow(self, diagnostics: &mut Diagnostics) -> Vec<i64> {
        self.0.iter().map(|&sum| saturate(sum, diagnostics)).collect()
    }
}

pub(super) struct Sum {
    /// All but the samples.
    pub tables: Profile,
    mappings: Interner<MappingKey>,
    /// A location's `lines` is a list in `lines` here.
    locations: Interner<LocationRow>,
    lines: ListInterner<LineRow>,
    /// Each is a stack and then its label set.
    samples: ListInterner<u32>,
    sample_values: WideValues,
    log: Interner<LogEntry>,
    log_values: WideValues,
}

impl Sum {
    pub fn new(header: Header) -> Self {
        let (mappings, locations, lines, samples, sample_values, log, log_values) = Default::default();
        let tables = Profile::new(header, Diagnostics::default());
        Self { tables, mappings, locations, lines, samples, sample_values, log, log_values }
    }

    /// Keeps the values of some of the `columns` that the sum has had so far.
    pub fn select(&mut self, kept: &[usize], columns: usize) {
        if kept.len() < columns {
            self.sample_values.select(kept, columns);
            self.log_values.select(kept, columns);
        }
    }

    /// Adds the samples of `other`, and nothing of its header or diagnostics.
    pub fn add(&mut self, other: &Profile, terms: &[Term]) {
        let strings = other.symbols.strings.iter().map(|text| self.tables.symbols.strings.intern(text));
        let strings: Vec<u32> = strings.collect();
        let locations = self.add_locations(other, &strings);
        let label_sets = self.add_label_sets(other, &strings);

        let (log, mut key) = (&other.samples.log, Vec::new());
        let stacks = other.samples.stacks.iter().zip(&other.samples.labels);
        for (((stack, &set), entries), theirs) in stacks.zip(log.ranges(other.samples.labels.len())).zip(0..) {
            key.clear();
            key.extend(stack.iter().map(|&id| locations[id as usize]));
            key.push(label_sets[set as usize]);
            let sample = self.samples.intern(&key);
            self.sample_values.add(sample, other.values(theirs), terms);
            for at in entries {
                let entry = self.log.intern(LogEntry { sample, ..log.entries[at] });
                self.log_values.add(entry, log.values(at, other.columns()), terms);
            }
        }
    }

    pub fn finish(self) -> Profile {
        let twins = self.named_twins();
        let Self { tables: mut profile, samples, sample_values, log, log_values, .. } = self;
        let mut stacks = Lists::with_capacity(samples.len(), samples.items().len());
        for (set, stack) in samples.iter().filter_map(|key| key.split_last()) {
            stacks.push(stack.iter().map(|&id| twins[id as usize]));
            profile.samples.labels.push(*set);
        }
        drop(samples);
        profile.samples.stacks = stacks;
        profile.samples.values = sample_values.narrow(&mut profile.diagnostics);
        profile.samples.log.entries = log.into_values();
        profile.samples.log.values = log_values.narrow(&mut Diagnostics::default());
        profile.give_each_key_one_unit();
        profile.compact()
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

        let mut lines = Vec::new();
        let locations = other.locations.iter().map(|&(mut row)| {
            let their_lines = &other.lines[row.lines];
            if let Some(theirs) = row.mapping {
                let ours = mappings[theirs as usize];
                let (from, to) = (other.mappings[theirs as usize].start, self.tables.mappings[ours as usize].start);
                // Other producers put frames that never had an address into a mapping.
                if row.address != 0 || from == 0 && their_lines.is_empty() {
                    row.address = row.address.wrapping_sub(from).wrapping_add(to);
                }
                row.mapping = Some(ours);
            }
            lines.clear();
            lines.extend(
                their_lines.iter().map(|line| LineRow { function: functions[line.function as usize], ..*line }),
            );
            self.location(row, &lines)
        });
        locations.collect()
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

    /// For each location, the one to use for it.
    ///
    /// One address without a name clears a mapping's flags, so two profiles of one process may differ in them. A
    /// location that has the same names in both is still the same.
    fn named_twins(&self) -> Vec<u32> {
        // The deck needs all the PCs of a run in one mapping.
        let waits_for_deck = self.tables.label_key(LOGICAL_KEY).is_some();
        let twin = |row: &LocationRow| {
            let own = row.mapping.filter(|_| !waits_for_deck && !self.lines[row.lines].is_empty())? as usize;
            let key = Some(self.mappings[own]).filter(|key| !key.symbolized)?;
            let other = self.mappings.find(&MappingKey { symbolized: true, ..key })?;
            let (from, to) = (self.tables.mappings[own].start, self.tables.mappings[other as usize].start);
            let address = if row.address == 0 { 0 } else { row.address.wrapping_sub(from).wrapping_add(to) };
            self.locations.find(&LocationRow { mapping: Some(other), address, ..*row })
        };
        self.locations.iter().zip(0..).map(|(row, id)| twin(row).unwrap_or(id)).collect()
    }

    fn mapping(&mut self, row: MappingRow) -> u32 {
        let (size, name) = (row.end.saturating_sub(row.start), if row.build_id != 0 { row.build_id } else { row.path });
        let id = self.mappings.intern(MappingKey {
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

    fn location(&mut self, row: LocationRow, lines: &[LineRow]) -> u32 {
        let id = self.locations.intern(LocationRow { lines: self.lines.intern(lines), ..row });
        if id as usize == self.tables.locations.len() {
            let lines = self.tables.lines.push(lines.iter().copied());
            self.tables.locations.push(LocationRow { lines, ..row });
        }
        id
    }
}
