//! Follows a live process, which is seen only when it is refreshed.
//!
//! Samples come in between, in the epoch of the last refresh. If the next one finds another library at an address, or
//! the loader's counts show that one has come and gone unseen, nobody can tell which library such a sample was in.
//! The range is then put in [doubt](Doubt), for the samples of that stretch of time, and they get no name there.

use super::history::{Doubt, History};
use super::mapping::Mapping;
use crate::Result;
use foldhash::HashSet;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Each stretch gives a hot stack another row in a builder. So after so many refreshes that find no library changed,
/// only every power of two of them starts one, or the first after [`MAX_STRETCH`].
const EAGER_STRETCHES: u64 = 4;
const MAX_STRETCH: Duration = Duration::from_secs(10);
/// Only a process in which no refresh is ever confirmed comes near this.
const MAX_LATELY_GONE: usize = 1024;

/// What the OS has mapped.
#[derive(Default)]
pub(super) struct MappingList {
    /// One that has not changed is the same `Arc` as last time.
    pub mappings: Vec<Arc<Mapping>>,
    /// Whether a library has been loaded and unloaded again since the last listing.
    pub missed_a_library: bool,
    /// The mappings at whose addresses such a library may have been.
    pub unsteady: Vec<Arc<Mapping>>,
    /// The loader's counts, from just before the listing.
    pub counts: Option<LoadCounts>,
}

/// How many objects a dynamic loader has loaded and unloaded so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code, reason = "no loader counts"))]
pub(super) struct LoadCounts {
    pub loads: u64,
    pub unloads: u64,
}

/// Asks the process's own dynamic loader. That waits for the loader's lock, whose holder may be in an allocator hook
/// that refreshes. So it is asked only while no lock of the address space is held.
pub(super) trait Loader: Send + Sync + RefUnwindSafe {
    fn counts(&self) -> Option<LoadCounts>;

    /// Notes what is loaded, for the next listing.
    fn look(&self);
}

/// Asks the OS for mappings.
pub(super) trait Lister: Send {
    fn list(&mut self) -> Result<MappingList>;

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        None
    }

    /// Whether there are cheap signs that [`list`](Self::list) would find nothing new.
    fn is_quiet(&self, _now: LoadCounts) -> bool {
        false
    }

    /// Whether the last listing may have a library that can be unloaded.
    fn can_unload(&self) -> bool {
        true
    }
}

/// From where on samples may have been taken under other mappings than the listed ones.
#[derive(Clone, Copy, Default)]
struct Horizon {
    epoch: u64,
    stretch: u64,
}

/// A refresh whose result handlers can see, and which has yet to ask the loader whether it is still true.
#[derive(Clone, Copy)]
pub(super) struct Unconfirmed {
    listings: u64,
    horizon: Horizon,
}

/// Doubts that hold only if a library was unloaded during a listing. The loader had shown it, so it does not count as
/// missed, but the listing may lack it.
struct PendingDoubts {
    unloads: u64,
    since_epoch: u64,
    doubts: Vec<Doubt>,
}

pub(super) struct Live {
    pub lister: Box<dyn Lister>,
    listed: Vec<Arc<Mapping>>,
    listed_at: Option<LoadCounts>,
    horizon: Horizon,
    /// What the last listing found gone, and whether it missed a library. They are kept until it is confirmed, since
    /// until then the horizon lies before it.
    lately_gone: Vec<Arc<Mapping>>,
    lately_missed: bool,
    pending: Option<PendingDoubts>,
    listings: u64,
    quiet_refreshes: u64,
    stretch_began: Instant,
}

impl Live {
    pub fn new(lister: Box<dyn Lister>) -> Self {
        let (listed, horizon, lately_gone, lately_missed, listings, quiet_refreshes) = Default::default();
        Self {
            lister,
            listed,
            horizon,
            lately_gone,
            lately_missed,
            listings,
            quiet_refreshes,
            stretch_began: Instant::now(),
            listed_at: None,
            pending: None,
        }
    }

    /// Brings the history up to the listing of a refresh that began in the epoch `began_in`.
    pub fn apply(&mut self, listing: MappingList, began_in: u64, history: &History) {
        let was_overtaken = history.number() != began_in;
        let (fresh, gone) = (without(&listing.mappings, &self.listed), without(&self.listed, &listing.mappings));
        let missed = listing.missed_a_library || self.lately_missed;
        let all_gone = || gone.iter().chain(&self.lately_gone);
        let is_library = |mapping: &&Arc<Mapping>| !mapping.is_jit_memory();

        let since_stretch = self.horizon.stretch;
        let doubt = |mapping: &Arc<Mapping>, range| Doubt { mapping: mapping.clone(), range, since_stretch };
        let mut doubts = Vec::new();
        for old in all_gone() {
            for new in fresh.iter() {
                let overlap = old.range().start.max(new.range().start)..old.range().end.min(new.range().end);
                doubts.extend((!overlap.is_empty() && !old.means_the_same_as(new)).then(|| doubt(old, overlap)));
            }
        }
        // Nothing was sampled before the first listing, to which every library is new.
        let newcomers = fresh.iter().filter(|_| self.listings > 0);
        let suspects = all_gone().chain(newcomers).chain(&listing.unsteady).filter(is_library);
        let suspects = suspects.map(|mapping| doubt(mapping, mapping.range()));
        if missed {
            doubts.extend(suspects);
        } else if let Some(LoadCounts { unloads, .. }) = listing.counts {
            let none_yet = PendingDoubts { unloads, since_epoch: self.horizon.epoch, doubts: Vec::new() };
            self.pending.get_or_insert(none_yet).doubts.extend(suspects);
        }

        // The new ones may have been sampled already, so they go into the epoch that is about to end. So do libraries
        // into those that `map` and `unmap` have ended meanwhile. Anonymous code is left out of those: it is what such
        // a host announces itself, and there may be a great deal of it.
        let libraries: Vec<_> = fresh.iter().filter(is_library).collect();
        if !(libraries.is_empty() && doubts.is_empty()) {
            for epoch in history.since(self.horizon.epoch) {
                epoch.edit(|mapped| {
                    libraries.iter().for_each(|mapping| mapped.tree.fill(mapping));
                    mapped.add_doubts(&doubts);
                });
            }
        }
        history.current().edit(|mapped| fresh.iter().for_each(|mapping| mapped.tree.fill(mapping)));
        history.change(|tree| {
            let cuts = gone.iter().filter(|old| tree.cut(&old.range(), |mapping| Arc::ptr_eq(mapping, old)));
            let changed = cuts.count() > 0;
            fresh.iter().for_each(|mapping| tree.fill(mapping));
            // A later library at the addresses of a missed one must not be filled into this epoch.
            changed || missed
        });

        if !libraries.is_empty() || gone.iter().any(|mapping| is_library(&mapping)) {
            self.quiet_refreshes = 0;
        }
        (self.listed, self.listed_at, self.listings) = (listing.mappings, listing.counts, self.listings + 1);
        // What another refresh has found since this one began is still within the new horizon.
        if !was_overtaken {
            self.lately_gone.clear();
        }
        let excess = self.lately_gone.len().saturating_sub(MAX_LATELY_GONE);
        self.lately_gone.drain(..excess);
        self.lately_gone.extend(gone);
        self.lately_missed = missed;
        self.horizon.epoch = self.horizon.epoch.max(began_in);
    }

    /// Starts a new stretch, if one is due. Handlers can see by now that the epoch is `epoch`.
    pub fn end_refresh(&mut self, epoch: u64, stretch: &AtomicU64) -> Unconfirmed {
        self.quiet_refreshes += 1;
        let is_due = self.quiet_refreshes <= EAGER_STRETCHES
            || self.quiet_refreshes.is_power_of_two()
            || self.stretch_began.elapsed() >= MAX_STRETCH;
        if is_due && self.lister.can_unload() {
            stretch.fetch_add(1, SeqCst);
            self.stretch_began = Instant::now();
        }
        Unconfirmed { listings: self.listings, horizon: Horizon { epoch, stretch: stretch.load(SeqCst) } }
    }

    /// Whether [`commit_doubts`](Self::commit_doubts) must come before [`confirm`](Self::confirm).
    pub fn was_torn(&self, counts: Option<LoadCounts>) -> bool {
        self.pending.as_ref().zip(counts).is_some_and(|(pending, counts)| counts.unloads > pending.unloads)
    }

    pub fn commit_doubts(&mut self, history: &History) {
        let Some(PendingDoubts { since_epoch, doubts, .. }) = self.pending.take() else { return };
        history.since(since_epoch).for_each(|epoch| epoch.edit(|mapped| mapped.add_doubts(&doubts)));
        // So the next refresh ends the epoch that has these doubts.
        self.lately_missed = true;
    }

    /// If the loader's `counts` have not moved since the listing, no sample from before the refresh is in doubt.
    pub fn confirm(&mut self, refresh: Unconfirmed, counts: Option<LoadCounts>) {
        if refresh.listings != self.listings {
            return;
        }
        self.pending = None;
        if counts == self.listed_at {
            self.horizon = refresh.horizon;
            (self.lately_gone, self.lately_missed) = (Vec::new(), false);
        }
    }
}

fn without(all: &[Arc<Mapping>], others: &[Arc<Mapping>]) -> Vec<Arc<Mapping>> {
    let others: HashSet<_> = others.iter().map(Arc::as_ptr).collect();
    all.iter().filter(|mapping| !others.contains(&Arc::as_ptr(mapping))).cloned().collect()
}
