//! Adds profiles up, and subtracts one from another, by pprof's rules for what is the same.

use super::log::LogEntry;
use super::{FunctionRow, LabelRow, LineRow, LocationRow, MappingRow, Profile};
use crate::resolve::LOGICAL_KEY;
use crate::util::intern::{Interner, ListInterner};
use crate::util::text::drop_repeats;
use crate::{Counter, Diagnostics, Error, Result};

const PAGE: u64 = 0x1000;

impl Profile {
    /// The sum of the profiles. One binary at different load addresses counts as one.
    ///
    /// It has the earliest time, the summed duration, the largest period, and the first profile's main binary.
    ///
    /// # Errors
    ///
    /// If there are none, or their sample types differ.
    pub fn merge<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> Result<Profile> {
        let mut profiles = profiles.into_iter();
        let first = profiles.next().ok_or_else(|| Error::invalid("there are no profiles to merge"))?;
        let mut sum = Sum::starting_with(first);
        for profile in profiles {
            sum.profile.header.merge(&profile.header)?;
            sum.add(profile, 1);
        }
        Ok(sum.finish())
    }

    /// `new` minus `base`, as `pprof -base` shows it. Stacks that did not change are left out, and those that shrank
    /// have negative values.
    ///
    /// # Errors
    ///
    /// If their sample types differ.
    pub fn diff(base: &Profile, new: &Profile) -> Result<Profile> {
        // The error lists the types in the order of the arguments.
        base.header.check_same_types(&new.header)?;
        let mut sum = Sum::starting_with(new);
        sum.profile.header.merge(&base.header)?;
        sum.add(base, -1);
        Ok(sum.finish())
    }
}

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

struct Sum {
    profile: Profile,
    mappings: Interner<MappingKey>,
    /// A location's `lines` is a list in `lines` here.
    locations: Interner<LocationRow>,
    lines: ListInterner<LineRow>,
}

impl Sum {
    fn starting_with(first: &Profile) -> Self {
        let profile = Profile::new(first.header.clone(), Diagnostics::default());
        let mut sum = Self { profile, mappings: <_>::default(), locations: <_>::default(), lines: <_>::default() };
        sum.add(first, 1);
        sum
    }

    fn add(&mut self, other: &Profile, sign: i64) {
        let symbols = &mut self.profile.symbols;
        let strings: Vec<u32> = other.symbols.strings.iter().map(|text| symbols.strings.intern(text)).collect();
        let text = |id: u32| strings[id as usize];
        let functions = other.symbols.functions.iter().map(|row| {
            let [name, system_name, file] = [row.name, row.system_name, row.file].map(text);
            symbols.functions.intern(FunctionRow { name, system_name, file, ..*row })
        });
        let functions: Vec<u32> = functions.collect();
        let mappings = other.mappings.iter();
        let mappings: Vec<u32> = mappings
            .map(|row| self.mapping(MappingRow { path: text(row.path), build_id: text(row.build_id), ..*row }))
            .collect();

        let mut lines = Vec::new();
        let locations = other.locations.iter().map(|&(mut row)| {
            if let Some(theirs) = row.mapping {
                let ours = mappings[theirs as usize];
                let (from, to) = (other.mappings[theirs as usize].start, self.profile.mappings[ours as usize].start);
                // Other producers put frames that never had an address into a mapping.
                if row.address != 0 || from == 0 && other.lines[row.lines].is_empty() {
                    row.address = row.address.wrapping_sub(from).wrapping_add(to);
                }
                row.mapping = Some(ours);
            }
            lines.clear();
            lines.extend(
                other.lines[row.lines]
                    .iter()
                    .map(|line| LineRow { function: functions[line.function as usize], ..*line }),
            );
            self.location(row, &lines)
        });
        let locations: Vec<u32> = locations.collect();

        let ranks = key_ranks(other);
        let label_sets = other.label_sets.iter().map(|set| {
            let mut set = set.to_vec();
            set.sort_by_key(|label| ranks[label.key as usize]);
            for row in &mut set {
                *row = LabelRow { key: text(row.key), text: text(row.text), unit: text(row.unit), ..*row };
            }
            self.profile.label_sets.intern(&set)
        });
        let label_sets: Vec<u32> = label_sets.collect();

        let (samples, diagnostics) = (&mut self.profile.samples, &mut self.profile.diagnostics);
        diagnostics.absorb(&other.diagnostics);
        let (log, first) = (&other.samples.log, samples.labels.len() as u32);
        samples.log.entries.extend(log.entries.iter().map(|entry| LogEntry { sample: first + entry.sample, ..*entry }));
        samples.log.values.extend(log.values.iter().map(|value| value.saturating_mul(sign)));
        for stack in other.samples.stacks.iter() {
            samples.stacks.push(stack.iter().map(|&id| locations[id as usize]));
        }
        samples.labels.extend(other.samples.labels.iter().map(|&set| label_sets[set as usize]));
        samples.values.extend(other.samples.values.iter().map(|value| {
            diagnostics.add(Counter::Saturated, value.checked_mul(sign).is_none().into());
            value.saturating_mul(sign)
        }));
    }

    fn finish(mut self) -> Profile {
        self.join_named_twins();
        drop_repeats(&mut self.profile.header.comments);
        self.profile.diagnostics.join_repeats();
        self.profile.compact()
    }

    /// One address without a name clears a mapping's flags, so two profiles of one process may differ in them. A
    /// location that has the same names in both is still the same.
    fn join_named_twins(&mut self) {
        let profile = &mut self.profile;
        // The deck needs all the PCs of a run in one mapping.
        if profile.label_sets.items().iter().any(|label| &profile.symbols.strings[label.key] == LOGICAL_KEY) {
            return;
        }
        let twin = |row: &LocationRow| {
            let own = row.mapping.filter(|_| !self.lines[row.lines].is_empty())? as usize;
            let other = self.mappings.find(&MappingKey { symbolized: true, ..self.mappings[own] })?;
            let (from, to) = (profile.mappings[own].start, profile.mappings[other as usize].start);
            let address = if row.address == 0 { 0 } else { row.address.wrapping_sub(from).wrapping_add(to) };
            self.locations.find(&LocationRow { mapping: Some(other), address, ..*row })
        };
        let ids: Vec<u32> = self.locations.iter().zip(0..).map(|(row, id)| twin(row).unwrap_or(id)).collect();
        profile.samples.stacks.items_mut().iter_mut().for_each(|id| *id = ids[*id as usize]);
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
        match self.profile.mappings.get_mut(id as usize) {
            Some(known) => {
                known.end = known.end.max(known.start.saturating_add(size));
                known.flags = std::array::from_fn(|flag| known.flags[flag] || row.flags[flag]);
            }
            None => self.profile.mappings.push(row),
        }
        id
    }

    fn location(&mut self, row: LocationRow, lines: &[LineRow]) -> u32 {
        let id = self.locations.intern(LocationRow { lines: self.lines.intern(lines), ..row });
        if id as usize == self.profile.locations.len() {
            let lines = self.profile.lines.push(lines.iter().copied());
            self.profile.locations.push(LocationRow { lines, ..row });
        }
        id
    }
}

/// For each string that is a label's key, its place among the keys by text. Long keys are compared once, not in
/// every set.
fn key_ranks(profile: &Profile) -> Vec<u32> {
    let strings = &profile.symbols.strings;
    let mut ranks = vec![0; strings.len()];
    profile.label_sets.items().iter().for_each(|label| ranks[label.key as usize] = 1);
    let mut keys: Vec<u32> = (0..strings.len() as u32).filter(|&id| ranks[id as usize] != 0).collect();
    keys.sort_unstable_by_key(|&key| &strings[key]);
    keys.into_iter().zip(0..).for_each(|(key, rank)| ranks[key as usize] = rank);
    ranks
}
