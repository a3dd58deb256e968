//! Adds profiles up, and subtracts one from another, by pprof's rules for what is the same.

use super::{FunctionRow, LabelRow, LineRow, LocationRow, MappingRow, Profile};
use crate::intern::{Interner, ListInterner};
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
        Ok(sum.profile.compact())
    }

    /// `new` minus `base`, as `pprof -base` shows it. Stacks that did not change are left out, and those that shrank
    /// have negative values.
    ///
    /// # Errors
    ///
    /// If their sample types differ.
    pub fn diff(base: &Profile, new: &Profile) -> Result<Profile> {
        base.header.check_same_types(&new.header)?;
        let mut sum = Sum::starting_with(new);
        sum.profile.header.merge(&base.header)?;
        sum.add(base, -1);
        Ok(sum.profile.compact())
    }
}

/// What makes two mappings one.
#[derive(PartialEq, Eq, Hash)]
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

        let label_sets = other.label_sets.iter().map(|set| {
            let translate =
                |row: &LabelRow| LabelRow { key: text(row.key), text: text(row.text), unit: text(row.unit), ..*row };
            let mut set: Vec<_> = set.iter().map(translate).collect();
            set.sort_by_key(|label| &self.profile.symbols.strings[label.key]);
            self.profile.label_sets.intern(&set)
        });
        let label_sets: Vec<u32> = label_sets.collect();

        let (samples, diagnostics) = (&mut self.profile.samples, &mut self.profile.diagnostics);
        diagnostics.absorb(&other.diagnostics);
        for stack in other.samples.stacks.iter() {
            samples.stacks.push(stack.iter().map(|&id| locations[id as usize]));
        }
        samples.labels.extend(other.samples.labels.iter().map(|&set| label_sets[set as usize]));
        samples.values.extend(other.samples.values.iter().map(|value| {
            diagnostics.add(Counter::Saturated, value.checked_mul(sign).is_none().into());
            value.saturating_mul(sign)
        }));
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
