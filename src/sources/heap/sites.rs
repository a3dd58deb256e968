//! Allocation *sites*: the distinct pairs of a stack and its labels, each with its sums.
//!
//! Nothing is allocated or freed while one of these locks is held, since an allocator hook needs them.

use super::shard::{SHARDS, Shard, mix};
use super::weight::BlockWeight;
use crate::Sample;
use crate::builder::{OwnedStack, StackKey};
use crate::space::TreeSize;
use crate::util::lock;
use crate::util::room::{lock_to_copy, lock_with_room};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// After this many addresses that no refresh could map, stacks hold junk, and asking the OS again is wasted.
const MAX_JUNK_ADDRESSES: usize = 1024;
const RECENT_SPACES: usize = 8;

/// A stack and its labels. Its live blocks hold it, and so does the table: a free never drops one.
#[derive(Default)]
pub(super) struct Site {
    /// `None` for the site of all stacks that there was no room for.
    pub stack: Option<OwnedStack>,
    hash: u64,
    /// The order of first sight.
    number: u64,
    bytes: usize,
    sums: Mutex<SiteSums>,
}

#[derive(Default)]
struct SiteSums {
    since_start: Allocated,
    /// What `since_start` was at the last take.
    taken: Allocated,
    in_use: [u128; 2],
}

/// A sum of allocations.
#[derive(Clone, Copy, Default)]
pub(super) struct Allocated {
    /// Objects and bytes, in [`BlockWeight::units`].
    pub units: [u128; 2],
    /// How many recorded blocks are behind them.
    pub samples: u64,
}

impl Allocated {
    pub fn add(&mut self, more: Self) {
        self.units = [0, 1].map(|column| self.units[column].saturating_add(more.units[column]));
        self.samples += more.samples;
    }

    fn since(self, earlier: Self) -> Self {
        let units = [0, 1].map(|column| self.units[column] - earlier.units[column]);
        Self { units, samples: self.samples - earlier.samples }
    }
}

/// Which allocations a profile counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Since {
    Start,
    /// Reading so is a take: the next such reading starts from here.
    LastTake,
}

impl Site {
    pub fn add(&self, weight: BlockWeight) {
        let (mut sums, units) = (lock(&self.sums), weight.units());
        sums.since_start.add(Allocated { units, samples: 1 });
        sums.in_use.iter_mut().zip(units).for_each(|(sum, units)| *sum = sum.wrapping_add(units));
    }

    pub fn release(&self, weight: BlockWeight) {
        let mut sums = lock(&self.sums);
        sums.in_use.iter_mut().zip(weight.units()).for_each(|(sum, units)| *sum = sum.wrapping_sub(units));
    }

    /// What was allocated, and the objects and bytes in use.
    pub fn read(&self, since: Since) -> (Allocated, [u128; 2]) {
        let mut sums = lock(&self.sums);
        let all = sums.since_start;
        (if since == Since::Start { all } else { all.since(std::mem::replace(&mut sums.taken, all)) }, sums.in_use)
    }

    fn is_all_taken(&self) -> bool {
        let sums = lock(&self.sums);
        sums.since_start.samples == sums.taken.samples
    }

    /// Whether it keeps mappings alive that its address space no longer has.
    fn has_old_epoch(&self) -> bool {
        self.stack.iter().flat_map(OwnedStack::pins).any(|pin| pin.epoch != pin.space.epoch())
    }

    fn is(&self, hash: u64, key: &StackKey<'_>) -> bool {
        self.hash == hash && self.stack.as_ref().is_some_and(|stack| key.matches(stack))
    }
}

pub(super) struct Sites {
    shards: Box<[Shard<Arc<Site>>]>,
    hasher: RandomState,
    over_budget: Arc<Site>,
    count: AtomicU64,
    bytes: AtomicUsize,
    pub max_bytes: usize,
    /// Addresses that stayed unmapped after a refresh.
    junk_addresses: Mutex<HashTable<u64>>,
    /// For each address space's id, the size of the epoch that a site pinned last. The latest is first.
    last_pinned: Mutex<[(usize, TreeSize); RECENT_SPACES]>,
}

impl Sites {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            shards: Shard::all(),
            hasher: RandomState::default(),
            over_budget: Arc::default(),
            count: AtomicU64::new(0),
            bytes: AtomicUsize::new(0),
            max_bytes,
            junk_addresses: Mutex::default(),
            last_pinned: Mutex::default(),
        }
    }

    /// The site of a stack, and whether its labels found no room. They go before stacks do: the last quarter of the
    /// memory is only for sites without labels.
    pub fn site_of(&self, mut stack: Sample<'_>) -> (Arc<Site>, bool) {
        let has_labels = stack.labels.is_some();
        if has_labels && let Some(site) = self.find_or_add(&StackKey::new(stack), self.max_bytes / 4 * 3) {
            return (site, false);
        }
        stack.labels = None;
        match self.find_or_add(&StackKey::new(stack), self.max_bytes) {
            Some(site) => (site, has_labels),
            None => (self.over_budget.clone(), false),
        }
    }

    /// `None` if the site is new, and would take all sites past `max_bytes`.
    fn find_or_add(&self, key: &StackKey<'_>, max_bytes: usize) -> Option<Arc<Site>> {
        let hash = self.hasher.hash_one(key);
        // The table uses the bits at both ends.
        let shard = &self.shards[(hash >> 32) as usize % SHARDS].0;
        if let Some(site) = lock(shard).find(hash, |site| site.is(hash, key)) {
            return Some(site.clone());
        }

        // With the allocator's headers, the counts of the `Arc` and a place in the table.
        let own_bytes = size_of::<Site>() + 96 + key.bytes();
        if self.bytes.load(Relaxed).saturating_add(own_bytes) > max_bytes {
            return None;
        }
        let stack = key.to_owned();
        let bytes = own_bytes.saturating_add(self.mapping_bytes(&stack));
        let with_room = |used: usize| used.checked_add(bytes).filter(|&used| used <= max_bytes);
        self.bytes.fetch_update(Relaxed, Relaxed, with_room).ok()?;
        self.remember_epochs(&stack);
        self.find_libraries(&stack);
        let number = self.count.fetch_add(1, Relaxed);
        let new = Arc::new(Site { stack: Some(stack), hash, number, bytes, sums: Mutex::default() });

        let mut table = lock_with_room(shard, |site| site.hash);
        if let Some(site) = table.find(hash, |site| site.is(hash, key)) {
            self.bytes.fetch_sub(bytes, Relaxed);
            return Some(site.clone());
        }
        table.insert_unique(hash, new.clone(), |site| site.hash);
        Some(new)
    }

    /// The memory of the mappings that `stack` would keep alive. Epochs share most of theirs, so only what has changed
    /// since the last new site counts.
    fn mapping_bytes(&self, stack: &OwnedStack) -> usize {
        let recent = *lock(&self.last_pinned);
        let bytes = stack.pins().filter_map(|pin| {
            let (_, before) = recent.iter().find(|(id, _)| *id == pin.space.id())?;
            Some(pin.size().bytes_beyond(*before))
        });
        bytes.fold(0, usize::saturating_add)
    }

    fn remember_epochs(&self, stack: &OwnedStack) {
        for pin in stack.pins().filter(|pin| !pin.expired()) {
            let (size, mut recent) = (pin.size(), lock(&self.last_pinned));
            let place = recent.iter().position(|(id, _)| *id == pin.space.id()).unwrap_or(RECENT_SPACES - 1);
            recent[..=place].rotate_right(1);
            recent[0] = (pin.space.id(), size);
        }
    }

    /// A library may be unloaded before the next snapshot, so it must be found now, while it is on the stack.
    fn find_libraries(&self, stack: &OwnedStack) {
        stack.for_each_unmapped(|space, pc| {
            let has_pc = |junk_addresses: &HashTable<u64>| junk_addresses.find(mix(pc), |&junk| junk == pc).is_some();
            let is_not_worth_a_refresh =
                |junk_addresses: &HashTable<u64>| junk_addresses.len() >= MAX_JUNK_ADDRESSES || has_pc(junk_addresses);
            if is_not_worth_a_refresh(&lock(&self.junk_addresses)) {
                return;
            }
            if space.try_refresh() && space.tree().find(pc).is_none() {
                lock_with_room(&self.junk_addresses, |&junk| mix(junk)).insert_unique(mix(pc), pc, |&junk| mix(junk));
            }
        });
    }

    /// In the order of first sight.
    pub fn all(&self) -> Vec<Arc<Site>> {
        let mut sites = Vec::new();
        for shard in &self.shards {
            let table = lock_to_copy(&shard.0, &mut sites);
            table.iter().for_each(|site| sites.push(site.clone()));
        }
        sites.sort_unstable_by_key(|site| site.number);
        sites.push(self.over_budget.clone());
        sites
    }

    /// Forgets *idle* sites, which have no block in use and nothing to take, and returns what they had allocated.
    ///
    /// The difference of two snapshots needs each site in both, so a tracker that `has_snapshots` keeps them until half
    /// of its memory is full. Any other keeps only a few, for a first snapshot, and none that holds old mappings.
    pub fn forget_idle(&self, has_snapshots: bool) -> Allocated {
        let is_crowded = self.bytes.load(Relaxed) > self.max_bytes / if has_snapshots { 2 } else { 64 };
        let may_go = |site: &Site| (is_crowded || !has_snapshots && site.has_old_epoch()) && site.is_all_taken();
        let (mut idle, mut forgotten) = (Vec::new(), Allocated::default());
        for shard in &self.shards {
            // Only the table hands out references, so a site that it alone holds cannot change under its lock.
            let goes = |site: &mut Arc<Site>| Arc::get_mut(site).is_some_and(|site| may_go(site));
            lock_to_copy(&shard.0, &mut idle).extract_if(goes).for_each(|site| idle.push(site));
            for site in idle.drain(..) {
                forgotten.add(site.read(Since::Start).0);
                self.bytes.fetch_sub(site.bytes, Relaxed);
            }
        }
        lock(&self.junk_addresses).clear();
        forgotten
    }
}
