//! The distinct stacks that allocate, each with its sums.

use super::weight::Weight;
use super::{SHARDS, Shard};
use crate::builder::{OwnedStack, StackKey};
use crate::util::lock;
use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// After this many addresses that no refresh could map, stacks hold junk, and asking the OS again is wasted.
const MAX_STRAYS: usize = 1024;

/// A stack and its labels. Its live blocks hold it, and so does the table: a free never drops one.
#[derive(Default)]
pub(super) struct Site {
    /// `None` for the site of all stacks that there was no room for.
    pub stack: Option<OwnedStack>,
    hash: u64,
    /// The order of first sight.
    number: u64,
    bytes: usize,
    sums: Mutex<Sums>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    /// Objects and bytes, in [`Weight::units`].
    pub allocated: [u128; 2],
    pub in_use: [u128; 2],
    /// How many blocks are behind `allocated`.
    pub samples: u64,
}

impl Site {
    pub fn add(&self, weight: Weight) {
        let mut sums = lock(&self.sums);
        for (column, units) in weight.units().into_iter().enumerate() {
            sums.allocated[column] = sums.allocated[column].saturating_add(units);
            sums.in_use[column] += units;
        }
        sums.samples += 1;
    }

    pub fn release(&self, weight: Weight) {
        let mut sums = lock(&self.sums);
        sums.in_use.iter_mut().zip(weight.units()).for_each(|(sum, units)| *sum -= units);
    }

    /// With `restart`, the count of what was allocated begins again.
    pub fn sums(&self, restart: bool) -> Sums {
        let mut sums = lock(&self.sums);
        let next = if restart { Sums { in_use: sums.in_use, ..Sums::default() } } else { *sums };
        std::mem::replace(&mut sums, next)
    }

    fn is(&self, hash: u64, key: &StackKey<'_>) -> bool {
        self.hash == hash && self.stack.as_ref().is_some_and(|stack| key.matches(stack))
    }
}

pub(super) struct Sites {
    shards: Box<[Shard<HashTable<Arc<Site>>>]>,
    hasher: RandomState,
    over_budget: Arc<Site>,
    count: AtomicU64,
    bytes: AtomicUsize,
    pub max_bytes: usize,
    /// Addresses that stayed unmapped after a refresh.
    strays: Mutex<HashSet<u64>>,
}

impl Sites {
    pub fn new(max_bytes: usize) -> Self {
        let (hasher, over_budget, count, bytes, strays) = Default::default();
        let shards = (0..SHARDS).map(|_| Shard::default()).collect();
        Self { shards, hasher, over_budget, count, bytes, max_bytes, strays }
    }

    pub fn find_or_add(&self, key: &StackKey<'_>) -> Arc<Site> {
        let hash = self.hasher.hash_one(key);
        // The table uses the bits at both ends.
        let shard = &self.shards[(hash >> 32) as usize % SHARDS].0;
        if let Some(site) = lock(shard).find(hash, |site| site.is(hash, key)) {
            return site.clone();
        }

        // With the allocator's headers, the counts of the `Arc` and a place in the table.
        let bytes = size_of::<Site>() + 96 + key.bytes();
        let with_room = |used: usize| used.checked_add(bytes).filter(|&used| used <= self.max_bytes);
        if self.bytes.fetch_update(Relaxed, Relaxed, with_room).is_err() {
            return self.over_budget.clone();
        }
        let stack = key.to_owned();
        self.find_libraries(&stack);
        let number = self.count.fetch_add(1, Relaxed);
        let new = Arc::new(Site { stack: Some(stack), hash, number, bytes, sums: Mutex::default() });

        let mut table = lock(shard);
        let site = table.entry(hash, |site| site.is(hash, key), |site| site.hash).or_insert_with(|| new.clone());
        if !Arc::ptr_eq(site.get(), &new) {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
        site.get().clone()
    }

    /// A library may be unloaded before the next snapshot, so it must be found now, while it is on the stack.
    fn find_libraries(&self, stack: &OwnedStack) {
        stack.for_each_unmapped(|space, pc| {
            let is_hopeless = |strays: &HashSet<u64>| strays.len() >= MAX_STRAYS || strays.contains(&pc);
            if !is_hopeless(&lock(&self.strays)) {
                // A process that has ended keeps its last mappings.
                _ = space.refresh();
                if space.tree().find(pc).is_none() {
                    lock(&self.strays).insert(pc);
                }
            }
        });
    }

    /// In the order of first sight.
    pub fn all(&self) -> Vec<Arc<Site>> {
        let mut sites = Vec::new();
        self.shards.iter().for_each(|shard| sites.extend(lock(&shard.0).iter().cloned()));
        sites.sort_unstable_by_key(|site| site.number);
        sites.push(self.over_budget.clone());
        sites
    }

    /// Forgets the sites that have nothing to report, and so lets go of their epochs.
    pub fn drop_idle(&self) {
        for shard in &self.shards {
            // Only the table hands out references, so a site that it alone holds cannot change under its lock.
            let is_idle = |site: &mut Arc<Site>| Arc::get_mut(site).is_some_and(|site| site.sums(false).samples == 0);
            let idle: Vec<_> = lock(&shard.0).extract_if(is_idle).collect();
            self.bytes.fetch_sub(idle.iter().map(|site| site.bytes).sum(), Relaxed);
        }
        lock(&self.strays).clear();
    }
}
