//! The epochs of one address space, and how long each is kept.
//!
//! An allocator hook may pin an epoch and read its mappings at any moment, even from inside an edit. So the locks here
//! are held only to copy or swap pointers: nothing is allocated or freed under them. An edit works on a copy, which is
//! cheap because trees share their nodes. The caller lets only one thread edit at a time.

use super::mapping::Mapping;
use super::tree::Tree;
use crate::util::lock;
use std::collections::VecDeque;
use std::mem::{replace, swap};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

/// How many ended epochs are kept although nothing refers to them.
const RECENT_EPOCHS: usize = 1024;

/// A part of a mapping where another library may have been, for a time, without a refresh seeing it.
#[derive(Clone)]
pub(super) struct AmbiguousRange {
    pub mapping: Arc<Mapping>,
    pub range: Range<u64>,
    /// Samples that were added in an earlier [interval](super::AddressSpace::interval) keep their names.
    pub since_interval: u64,
}

/// What an [`EpochMap`] holds at one moment. A clone takes constant time.
#[derive(Clone, Default)]
pub(super) struct Mapped {
    pub tree: Tree,
    pub ambiguous: Option<Arc<[AmbiguousRange]>>,
}

impl Mapped {
    pub fn add_ambiguous(&mut self, ambiguous: &[AmbiguousRange]) {
        if !ambiguous.is_empty() {
            self.ambiguous =
                Some(self.ambiguous.as_deref().unwrap_or_default().iter().chain(ambiguous).cloned().collect());
        }
    }
}

/// The mappings of one epoch. More are added until it ends; none is taken away.
#[derive(Default)]
pub(super) struct EpochMap(Mutex<Mapped>);

impl EpochMap {
    pub fn get(&self) -> Mapped {
        lock(&self.0).clone()
    }

    pub fn edit(&self, change: impl FnOnce(&mut Mapped)) {
        let mut copy = self.get();
        change(&mut copy);
        swap(&mut *lock(&self.0), &mut copy);
    }
}

struct Epochs {
    number: u64,
    current: Arc<EpochMap>,
    /// The epochs just before `number`, oldest first.
    recent: VecDeque<Arc<EpochMap>>,
    /// Older epochs that a pin still held when they left `recent`, by number.
    held: Vec<(u64, Weak<EpochMap>)>,
}

pub(super) struct History(Mutex<Epochs>);

impl History {
    pub fn starting_at(number: u64) -> Self {
        Self(Mutex::new(Epochs { number, current: Arc::default(), recent: VecDeque::new(), held: Vec::new() }))
    }

    pub fn number(&self) -> u64 {
        lock(&self.0).number
    }

    pub fn current(&self) -> Arc<EpochMap> {
        lock(&self.0).current.clone()
    }

    pub fn get(&self, number: u64) -> Option<Arc<EpochMap>> {
        let epochs = lock(&self.0);
        match usize::try_from(epochs.number.checked_sub(number)?) {
            Ok(0) => Some(epochs.current.clone()),
            Ok(age) if age <= epochs.recent.len() => Some(epochs.recent[epochs.recent.len() - age].clone()),
            _ => epochs.held[epochs.held.binary_search_by_key(&number, |held| held.0).ok()?].1.upgrade(),
        }
    }

    /// The epochs from `first` on that are still kept, the current one last.
    pub fn since(&self, first: u64) -> impl Iterator<Item = Arc<EpochMap>> {
        let epochs = lock(&self.0);
        let held = epochs.held.partition_point(|held| held.0 < first)..epochs.held.len();
        let recent = first.max(epochs.number - epochs.recent.len() as u64)..=epochs.number;
        drop(epochs);
        held.filter_map(|at| lock(&self.0).held[at].1.upgrade()).chain(recent.filter_map(|number| self.get(number)))
    }

    /// Runs `change` on a copy of the current tree. If it returns true, the copy starts a new epoch; otherwise it
    /// becomes the tree of this one.
    pub fn change(&self, change: impl FnOnce(&mut Tree) -> bool) {
        let current = self.current();
        let mut tree = current.get().tree;
        if !change(&mut tree) {
            return current.edit(|mapped| mapped.tree = tree);
        }
        let next = Arc::new(EpochMap(Mutex::new(Mapped { tree, ambiguous: None })));
        self.make_room();

        let mut epochs = lock(&self.0);
        let oldest = if epochs.recent.len() == RECENT_EPOCHS { epochs.recent.pop_front() } else { None };
        if let Some(oldest) = oldest.as_ref().filter(|oldest| Arc::strong_count(oldest) > 1) {
            let number = epochs.number - RECENT_EPOCHS as u64;
            epochs.held.push((number, Arc::downgrade(oldest)));
        }
        let ended = replace(&mut epochs.current, next);
        epochs.recent.push_back(ended);
        epochs.number += 1;
        // `oldest` may be freed now.
        drop(epochs);
    }

    /// Makes sure that ending an epoch allocates nothing, and forgets the held epochs that have died.
    fn make_room(&self) {
        let epochs = lock(&self.0);
        let (recent, is_full) = (epochs.recent.len(), epochs.recent.len() == epochs.recent.capacity());
        let is_alive = |held: &&(u64, Weak<EpochMap>)| held.1.strong_count() > 0;
        let must_sweep = recent == RECENT_EPOCHS && epochs.held.len() == epochs.held.capacity();
        let alive = must_sweep.then(|| epochs.held.iter().filter(is_alive).count());
        drop(epochs);

        if is_full && recent < RECENT_EPOCHS {
            let mut larger = VecDeque::with_capacity((2 * recent).clamp(4, RECENT_EPOCHS));
            let mut epochs = lock(&self.0);
            larger.append(&mut epochs.recent);
            swap(&mut epochs.recent, &mut larger);
        }
        if let Some(alive) = alive {
            let mut swept = Vec::with_capacity(16 + 2 * alive);
            let mut epochs = lock(&self.0);
            swept.extend(epochs.held.iter().filter(is_alive).cloned());
            swap(&mut epochs.held, &mut swept);
        }
    }
}
