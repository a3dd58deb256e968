//! The epochs of one address space, and how long each is kept.

use super::tree::Tree;
use crate::util::lock;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

/// How many ended epochs are kept although nothing refers to them.
const RECENT_EPOCHS: usize = 1024;

/// The mappings of one epoch. More are added until it ends; none is taken away.
pub(super) type Layout = Mutex<Tree>;

pub(super) struct History {
    number: u64,
    current: Arc<Layout>,
    /// The epochs just before `number`, oldest first.
    recent: VecDeque<Arc<Layout>>,
    /// Older epochs that a pin still held when they left `recent`.
    held: BTreeMap<u64, Weak<Layout>>,
    /// The size of `held` at which to look for entries that have died.
    sweep_at: usize,
}

impl History {
    pub fn starting_at(number: u64) -> Self {
        Self { number, current: Arc::default(), recent: VecDeque::new(), held: BTreeMap::new(), sweep_at: 16 }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn current(&self) -> &Layout {
        &self.current
    }

    pub fn get(&self, number: u64) -> Option<Arc<Layout>> {
        match usize::try_from(self.number.checked_sub(number)?) {
            Ok(0) => Some(self.current.clone()),
            Ok(age) if age <= self.recent.len() => Some(self.recent[self.recent.len() - age].clone()),
            _ => self.held.get(&number)?.upgrade(),
        }
    }

    /// The epochs from `first` on that have ended, and are still kept.
    pub fn ended_since(&self, first: u64) -> impl Iterator<Item = Arc<Layout>> {
        let recent = (first..self.number).zip(self.recent.iter().rev()).map(|(_, layout)| layout.clone());
        recent.chain(self.held.range(first..).filter_map(|(_, layout)| layout.upgrade()))
    }

    /// Runs `change` on a copy of the current tree. If it returns true, the copy starts a new epoch.
    pub fn advance_if(&mut self, change: impl FnOnce(&mut Tree) -> bool) {
        let mut next = lock(&self.current).clone();
        if !change(&mut next) {
            return;
        }
        self.recent.push_back(std::mem::replace(&mut self.current, Arc::new(Mutex::new(next))));
        self.number += 1;
        if self.recent.len() > RECENT_EPOCHS
            && let Some(oldest) = self.recent.pop_front()
            && Arc::strong_count(&oldest) > 1
        {
            self.held.insert(self.number - 1 - RECENT_EPOCHS as u64, Arc::downgrade(&oldest));
        }
        if self.held.len() >= self.sweep_at {
            self.held.retain(|_, layout| layout.strong_count() > 0);
            self.sweep_at = 16 + 2 * self.held.len();
        }
    }
}
