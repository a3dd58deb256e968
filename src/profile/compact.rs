//! Brings a profile into its final form: equal rows joined, unused rows gone, and an order that compresses well.

use super::log::{LogJoiner, saturate};
use super::{FunctionRow, Header, LabelRow, LineRow, LocationRow, MappingRow, Profile, Samples, Symbols, order};
use crate::Diagnostics;
use crate::util::intern::{Interner, Lists};
use crate::util::prefetch::prefetch;

/// How many ids take one byte as a varint, and how many at most two.
const SHORT_IDS: [usize; 2] = [(1 << 7) - 1, (1 << 14) - 1];
const UNSEEN: u32 = u32::MAX;

impl Profile {
    /// Joins equal locations and samples, and drops samples that are all zero and whatever is then unused. The first
    /// mapping stays first, used or not.
    pub(crate) fn compact(self) -> Self {
        self.compact_with(false)
    }

    /// Like [`compact`](Self::compact), but samples that are all zero stay, and so do all mappings, in their order.
    #[cfg(feature = "otlp")]
    pub(crate) fn compact_keeping_all(self) -> Self {
        self.compact_with(true)
    }

    fn compact_with(mut self, keeps_all: bool) -> Self {
        let mut rank: Vec<u32> = (0..self.mappings.len() as u32).collect();
        if !keeps_all {
            rank.sort_by_key(|&id| (id != 0, self.mappings[id as usize].start));
        }
        let mut locations = self.number_locations(&inverse(&rank));
        let (samples, some_came_to_zero) = self.join_samples(locations.len(), keeps_all);

        let mut new = Profile::new(std::mem::take(&mut self.header), std::mem::take(&mut self.diagnostics));
        (new.samples, new.is_compact) = (samples, true);
        let mut copier = Copier::new(&self.symbols);
        if some_came_to_zero {
            keep_used(new.samples.stacks.items_mut(), &mut locations);
        }

        let mut mapping_ids = vec![UNSEEN; self.mappings.len()];
        locations.iter().filter_map(|row| row.mapping).for_each(|id| mapping_ids[id as usize] = 0);
        for &id in &rank {
            if id == 0 || keeps_all || mapping_ids[id as usize] != UNSEEN {
                let row = self.mappings[id as usize];
                mapping_ids[id as usize] = new.mappings.len() as u32;
                new.mappings.push(MappingRow {
                    path: copier.text(row.path),
                    build_id: copier.text(row.build_id),
                    ..row
                });
            }
        }
        new.lines.items_mut().reserve(locations.iter().map(|row| self.lines[row.lines].len()).sum());
        new.locations = locations
            .iter()
            .map(|row| {
                let lines = self.lines[row.lines].iter();
                let lines =
                    new.lines.push(lines.map(|&line| LineRow { function: copier.function(line.function), ..line }));
                LocationRow { mapping: row.mapping.map(|id| mapping_ids[id as usize]), lines, ..*row }
            })
            .collect();

        let (mut set_ids, mut set) = (vec![UNSEEN; self.label_sets.len()], Vec::new());
        for id in &mut new.samples.labels {
            if set_ids[*id as usize] == UNSEEN {
                set.clear();
                set.extend(self.label_sets[*id].iter().map(|&label| copier.label(label)));
                set_ids[*id as usize] = new.label_sets.intern(&set);
            }
            *id = set_ids[*id as usize];
        }
        new.symbols = copier.new;
        new
    }

    pub(super) fn compact_in_place(&mut self) {
        *self = std::mem::replace(self, Self::new(Header::default(), Diagnostics::default())).compact();
    }

    /// Gives each mapping a new row. Mappings that are then equal become one.
    pub(crate) fn replace_mappings(&mut self, rows: Vec<MappingRow>) {
        let mut distinct = Interner::default();
        let ids: Vec<u32> = rows.into_iter().map(|row| distinct.intern(row)).collect();
        self.locations.iter_mut().for_each(|row| row.mapping = row.mapping.map(|id| ids[id as usize]));
        self.mappings = distinct.into_values();
    }

    /// Renumbers the locations in the stacks, and returns the distinct ones in their new order: the most used get the
    /// short ids, and ids of one length go by address.
    fn number_locations(&mut self, mapping_rank: &[u32]) -> Vec<LocationRow> {
        let mut uses = vec![0u32; self.locations.len()];
        self.samples.stacks.items().iter().for_each(|&id| uses[id as usize] = uses[id as usize].saturating_add(1));

        let rank = |row: &LocationRow| row.mapping.map_or(UNSEEN, |id| mapping_rank[id as usize]);
        let rest = |id: u32| (self.locations[id as usize].folded, &self.lines[self.locations[id as usize].lines]);
        let used = self.locations.iter().zip(0u32..).filter(|&(_, id)| uses[id as usize] > 0);
        let mut sorted: Vec<_> = used.map(|(row, id)| ((rank(row), row.address), id)).collect();
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rest(a.1).cmp(&rest(b.1))));
        let groups: Vec<_> = sorted.chunk_by(|a, b| a.0 == b.0 && rest(a.1) == rest(b.1)).collect();

        let weight = |group: &[(_, u32)]| group.iter().map(|&(_, id)| u64::from(uses[id as usize])).sum::<u64>();
        let mut by_use: Vec<_> = groups.iter().enumerate().map(|(at, group)| (!weight(group), at)).collect();
        let mut lengths = vec![SHORT_IDS.len(); groups.len()];
        for (length, count) in SHORT_IDS.into_iter().enumerate().rev() {
            if count < by_use.len() {
                by_use.select_nth_unstable(count);
                by_use.truncate(count);
            }
            by_use.iter().for_each(|&(_, at)| lengths[at] = length);
        }

        let (mut rows, mut ids) = (Vec::with_capacity(groups.len()), vec![0; self.locations.len()]);
        for length in 0..=SHORT_IDS.len() {
            for (group, _) in groups.iter().zip(&lengths).filter(|&(_, &own)| own == length) {
                group.iter().for_each(|&(_, old)| ids[old as usize] = rows.len() as u32);
                rows.push(self.locations[group[0].1 as usize]);
            }
        }
        self.samples.stacks.items_mut().iter_mut().for_each(|id| *id = ids[*id as usize]);
        rows
    }

    /// Returns the distinct samples in their sorted order, and whether any was dropped because its values came to zero.
    fn join_samples(&mut self, locations: usize, keeps_zeros: bool) -> (Samples, bool) {
        let (old, columns) = (std::mem::take(&mut self.samples), self.columns());
        let order = order::sorted(&old, locations);
        let stacks = Lists::with_capacity(order.len(), old.stacks.items().len());
        let mut new = Samples { stacks, values: Vec::with_capacity(old.values.len()), ..Samples::default() };
        let mut log = (!old.log.is_empty()).then(|| LogJoiner::new(&old.log, old.labels.len(), columns));
        let mut some_came_to_zero = false;
        let mut ahead = order.iter().skip(order::AHEAD);
        for group in order.chunk_by(|_, next| next.repeats) {
            if let Some(later) = ahead.nth(group.len() - 1) {
                [0, later.stack.len() / 2, later.stack.len()].into_iter().for_each(|at| prefetch(later.stack, at));
                prefetch(&old.values, later.sample as usize * columns);
                prefetch(&old.labels, later.sample as usize);
            }
            let start = new.values.len();
            for column in 0..columns {
                // In 128 bits, so that the order of a diff's terms cannot make a sum saturate.
                let terms = group.iter().map(|item| i128::from(old.values[item.sample as usize * columns + column]));
                new.values.push(saturate(terms.sum(), &mut self.diagnostics));
            }
            let (parts, sums) = (group.iter().map(|item| item.sample), &new.values[start..]);
            let is_logged = log.as_mut().is_some_and(|log| log.join(new.labels.len() as u32, parts, sums));
            if !is_logged && !keeps_zeros && sums.iter().all(|&value| value == 0) {
                new.values.truncate(start);
                some_came_to_zero = true;
                continue;
            }
            new.stacks.items_mut().extend_from_slice(group[0].stack);
            new.stacks.close();
            new.labels.push(old.labels[group[0].sample as usize]);
        }
        new.log = log.map(|log| log.new).unwrap_or_default();
        (new, some_came_to_zero)
    }
}

fn inverse(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().zip(0..).for_each(|(&from, to)| inverse[from as usize] = to);
    inverse
}

/// Drops the locations that are not among `ids`, and renumbers the others.
fn keep_used(ids: &mut [u32], locations: &mut Vec<LocationRow>) {
    let mut new = vec![UNSEEN; locations.len()];
    ids.iter().for_each(|&id| new[id as usize] = 0);
    let mut used = new.iter().map(|&id| id != UNSEEN);
    locations.retain(|_| used.next() == Some(true));
    new.iter_mut().filter(|id| **id != UNSEEN).zip(0..).for_each(|(id, next)| *id = next);
    ids.iter_mut().for_each(|id| *id = new[*id as usize]);
}

/// Copies strings and functions into new tables, in the order of their first use.
struct Copier<'a> {
    old: &'a Symbols,
    new: Symbols,
    strings: Vec<u32>,
    functions: Vec<u32>,
}

impl<'a> Copier<'a> {
    fn new(old: &'a Symbols) -> Self {
        let mut strings = vec![UNSEEN; old.strings.len()];
        strings[0] = 0;
        Self { old, new: Symbols::default(), strings, functions: vec![UNSEEN; old.functions.len()] }
    }

    fn text(&mut self, old: u32) -> u32 {
        if self.strings[old as usize] == UNSEEN {
            self.strings[old as usize] = self.new.strings.push(&self.old.strings[old]);
        }
        self.strings[old as usize]
    }

    #[inline]
    fn function(&mut self, old: u32) -> u32 {
        if self.functions[old as usize] == UNSEEN {
            let row = self.old.functions[old as usize];
            let [name, system_name, file] = [row.name, row.system_name, row.file].map(|text| self.text(text));
            self.functions[old as usize] = self.new.functions.push(FunctionRow { name, system_name, file, ..row });
        }
        self.functions[old as usize]
    }

    fn label(&mut self, old: LabelRow) -> LabelRow {
        LabelRow { key: self.text(old.key), text: self.text(old.text), unit: self.text(old.unit), ..old }
    }
}
