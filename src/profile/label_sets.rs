//! Changes to the label sets of a whole profile.

use super::{LabelRow, Profile};
use foldhash::HashMap;

impl Profile {
    /// Lets `change` rewrite each label set that a sample has, once.
    pub(crate) fn change_label_sets(&mut self, mut change: impl FnMut(&mut Self, &mut Vec<LabelRow>)) {
        let (mut new_ids, mut set) = (vec![None; self.label_sets.len()], Vec::new());
        for sample in 0..self.samples.labels.len() {
            let old = self.samples.labels[sample];
            self.samples.labels[sample] = *new_ids[old as usize].get_or_insert_with(|| {
                set.clear();
                set.extend_from_slice(&self.label_sets[old]);
                change(self, &mut set);
                self.label_sets.intern(&set)
            });
        }
    }

    /// pprof allows a key one unit. The first that a key has keeps it, and a label with another moves to `key_unit`.
    /// A number without a unit gets its key's, which is how pprof reads it.
    pub(crate) fn give_each_key_one_unit(&mut self) {
        let (mut units, mut agree) = (HashMap::<u32, u32>::default(), true);
        let labels = || self.samples.labels.iter().flat_map(|&set| &self.label_sets[set]);
        for label in labels().filter(|label| label.is_number()) {
            let unit = units.entry(label.key).or_insert(label.unit);
            agree &= *unit == label.unit;
            if *unit == 0 {
                *unit = label.unit;
            }
        }
        if agree {
            return;
        }
        units.retain(|_, unit| *unit != 0);
        self.change_label_sets(|profile, set| {
            let strings = &mut profile.symbols.strings;
            for label in set.iter_mut().filter(|label| label.is_number()) {
                if label.unit == 0 {
                    label.unit = units.get(&label.key).copied().unwrap_or(0);
                    continue;
                }
                while *units.entry(label.key).or_insert(label.unit) != label.unit {
                    label.key = strings.intern(&format!("{}_{}", &strings[label.key], &strings[label.unit]));
                }
            }
            set.sort_by_key(|label| &strings[label.key]);
        });
    }

    /// For each string that is a label's key, its place among the keys by text. So long keys are compared once, not
    /// in every set.
    pub(crate) fn key_ranks(&self) -> Vec<u32> {
        let strings = &self.symbols.strings;
        let mut ranks = vec![0; strings.len()];
        self.label_sets.items().iter().for_each(|label| ranks[label.key as usize] = 1);
        let mut keys: Vec<u32> = (0..strings.len() as u32).filter(|&id| ranks[id as usize] != 0).collect();
        keys.sort_unstable_by_key(|&key| &strings[key]);
        keys.into_iter().zip(0..).for_each(|(key, rank)| ranks[key as usize] = rank);
        ranks
    }

    /// The number of the string `key`, if some label has that key.
    pub(crate) fn label_key(&self, key: &str) -> Option<u32> {
        self.label_sets.items().iter().map(|label| label.key).find(|&own| self.symbols.strings[own] == *key)
    }
}
