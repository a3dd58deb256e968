//! From a sample's id and numbers to its labels.

use super::registry::{LabelRegistry, LabelsId, bytes_of};
use crate::Labels;
use foldhash::{HashMap, HashSet};
use std::collections::hash_map::Entry;

/// How many combinations of a set and numbers are kept ready. Numbers that never repeat must not grow memory.
const MAX_COMBINATIONS: usize = 8192;
/// The same for their memory, in case the sets are large.
const MAX_COMBINATION_BYTES: usize = 8 << 20;

#[derive(Default)]
struct KnownSet {
    labels: Labels,
    with_numbers: HashMap<Box<[i64]>, Labels>,
}

/// The drain's own view of the sets, which it reads without the registry's locks.
#[derive(Default)]
pub(super) struct DrainedLabels {
    /// The key and unit of each number.
    keys: Vec<(Vec<u8>, String)>,
    /// The sets that samples have had, and the released ones.
    known: HashMap<LabelsId, KnownSet>,
    /// How many sets with numbers are cached in `known`, and their memory.
    combinations: usize,
    combination_bytes: usize,
    /// The released sets, which are freed at the end of the next drain, or of this one.
    released: Vec<LabelsId>,
    released_bytes: usize,
}

impl DrainedLabels {
    pub fn new(keys: Vec<(Vec<u8>, String)>) -> Self {
        Self { keys, ..Self::default() }
    }

    /// Must come before the samples are read, so that all those that were pushed before a release are among them.
    pub fn begin_drain(&mut self, registry: &LabelRegistry) {
        registry.take_released().for_each(|(id, labels)| self.keep_until_drained(id, labels));
    }

    pub fn end_drain(&mut self) {
        std::mem::take(&mut self.released).into_iter().for_each(|id| self.forget(id));
        self.released_bytes = 0;
        if self.known.capacity() > 8 * self.known.len() + 1024 {
            self.known.shrink_to_fit();
        }
    }

    /// Frees released sets without a drain. It keeps those that are among the `queued` ids, up to `max_bytes`.
    pub fn sweep(&mut self, registry: &LabelRegistry, max_bytes: usize, queued: impl FnOnce() -> HashSet<LabelsId>) {
        let (released, queued) = (registry.take_released(), queued());
        for (id, labels) in released {
            match queued.contains(&id) && self.released_bytes + bytes_of(&labels) <= max_bytes {
                true => self.keep_until_drained(id, labels),
                false => self.forget(id),
            }
        }
    }

    fn keep_until_drained(&mut self, id: LabelsId, labels: Labels) {
        self.released_bytes += bytes_of(&labels) + size_of::<KnownSet>();
        self.released.push(id);
        self.known.entry(id).or_insert(KnownSet { labels, with_numbers: HashMap::default() });
    }

    fn forget(&mut self, id: LabelsId) {
        for labels in self.known.remove(&id).iter().flat_map(|set| set.with_numbers.values()) {
            self.combinations -= 1;
            self.combination_bytes -= labels.bytes();
        }
    }

    /// A sample's labels, and whether its id has expired.
    #[inline]
    pub fn get(&mut self, id: LabelsId, numbers: &[i64], registry: &LabelRegistry) -> (Option<&Labels>, bool) {
        let expired = id != LabelsId::NONE && !self.cache(id, registry);
        let id = if expired { LabelsId::NONE } else { id };
        let labels = match numbers {
            [] if id == LabelsId::NONE => None,
            [] => self.known.get(&id).map(|set| &set.labels),
            _ => self.combine(id, numbers),
        };
        (labels, expired)
    }

    /// Copies a set from the registry, if it is not here yet. Returns false if there is no such set.
    #[inline]
    fn cache(&mut self, id: LabelsId, registry: &LabelRegistry) -> bool {
        let Entry::Vacant(place) = self.known.entry(id) else { return true };
        registry.get(id).map(|labels| place.insert(KnownSet { labels, with_numbers: HashMap::default() })).is_some()
    }

    fn combine(&mut self, id: LabelsId, numbers: &[i64]) -> Option<&Labels> {
        if self.combinations > MAX_COMBINATIONS || self.combination_bytes > MAX_COMBINATION_BYTES {
            self.known.values_mut().for_each(|set| set.with_numbers = HashMap::default());
            (self.combinations, self.combination_bytes) = (0, 0);
        }
        let set = self.known.entry(id).or_default();
        if !set.with_numbers.contains_key(numbers) {
            let add =
                |labels: Labels, ((key, unit), &number): (&(Vec<u8>, String), _)| labels.with_number(key, number, unit);
            let labels = self.keys.iter().zip(numbers).fold(set.labels.clone(), add);
            self.combinations += 1;
            self.combination_bytes += labels.bytes();
            set.with_numbers.insert(numbers.into(), labels);
        }
        set.with_numbers.get(numbers)
    }
}
