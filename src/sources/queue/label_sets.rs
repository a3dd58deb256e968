//! From a sample's id and numbers to its labels.

use crate::Labels;
use crate::util::lock;
use foldhash::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

/// How many combinations of a set and numbers are kept ready. Numbers that never repeat must not grow memory.
const MAX_COMBINATIONS: usize = 8192;

/// Stands for a set of labels that is [registered](super::SampleQueue::register_labels) with a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelsId(u64);

impl LabelsId {
    /// No labels. Its bits are 0.
    pub const NONE: Self = Self(0);

    /// The id as a number, for an atomic that a handler reads.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// The changes that the drain has not picked up yet.
pub(super) struct Registry {
    last: u64,
    registered: Vec<(LabelsId, Labels)>,
    released: HashSet<LabelsId>,
}

impl Default for Registry {
    fn default() -> Self {
        // Each queue counts from a random number, so that it does not take another's id for one of its own.
        Self { last: RandomState::new().hash_one(0) >> 1, registered: Vec::new(), released: HashSet::default() }
    }
}

impl Registry {
    pub fn register(&mut self, labels: &Labels) -> LabelsId {
        self.last += 1;
        self.registered.push((LabelsId(self.last), labels.clone()));
        LabelsId(self.last)
    }

    pub fn release(&mut self, id: LabelsId) {
        if id != LabelsId::NONE {
            self.released.insert(id);
        }
    }
}

#[derive(Default)]
struct Set {
    labels: Labels,
    with_numbers: HashMap<Box<[i64]>, Labels>,
}

/// The drain's own view of the sets.
pub(super) struct LabelSets {
    /// The key and unit of each number.
    keys: Vec<(Vec<u8>, String)>,
    /// `LabelsId::NONE` is always there.
    sets: HashMap<LabelsId, Set>,
    combinations: usize,
    /// Those that go at the end of this drain.
    released: Vec<LabelsId>,
}

impl LabelSets {
    pub fn new(keys: Vec<(Vec<u8>, String)>) -> Self {
        let sets = [(LabelsId::NONE, Set::default())].into_iter().collect();
        Self { keys, sets, combinations: 0, released: Vec::new() }
    }

    pub fn begin_drain(&mut self, registry: &mut Registry) {
        self.pick_up(registry);
        self.released.extend(registry.released.drain());
    }

    fn pick_up(&mut self, registry: &mut Registry) {
        self.sets.extend(registry.registered.drain(..).map(|(id, labels)| (id, Set { labels, ..Set::default() })));
    }

    pub fn end_drain(&mut self) {
        for id in self.released.drain(..) {
            self.combinations -= self.sets.remove(&id).map_or(0, |set| set.with_numbers.len());
        }
    }

    /// A sample's labels, and whether its id has expired.
    #[inline]
    pub fn get(&mut self, id: LabelsId, numbers: &[i64], registry: &Mutex<Registry>) -> (Option<&Labels>, bool) {
        let known = |sets: &Self| id == LabelsId::NONE || sets.sets.contains_key(&id);
        let expired = !known(self) && {
            // It may have been registered since the drain began.
            self.pick_up(&mut lock(registry));
            !known(self)
        };
        let id = if expired { LabelsId::NONE } else { id };
        let labels = match numbers {
            [] if id == LabelsId::NONE => None,
            [] => self.sets.get(&id).map(|set| &set.labels),
            _ => self.combine(id, numbers),
        };
        (labels, expired)
    }

    fn combine(&mut self, id: LabelsId, numbers: &[i64]) -> Option<&Labels> {
        if self.combinations > MAX_COMBINATIONS {
            self.sets.values_mut().for_each(|set| set.with_numbers = HashMap::default());
            self.combinations = 0;
        }
        let set = self.sets.get_mut(&id)?;
        if !set.with_numbers.contains_key(numbers) {
            let add =
                |labels: Labels, ((key, unit), &number): (&(Vec<u8>, String), _)| labels.with_number(key, number, unit);
            set.with_numbers.insert(numbers.into(), self.keys.iter().zip(numbers).fold(set.labels.clone(), add));
            self.combinations += 1;
        }
        set.with_numbers.get(numbers)
    }
}
