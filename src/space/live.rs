//! Follows a live process, which we see only when it is refreshed.
//!
//! Samples come in between two refreshes, and libraries come and go in between too. Say that a process loads three
//! plugins in turn, and the loader gives each the same addresses:
//!
//! ```text
//!             refresh 1       refresh 2                       refresh 3
//! listed      A               A                               C
//! loaded      A---------------------------A   B-------B   C-------------------
//! samples             s1              s2          s3        s4         s5
//! interval    |       1       |               2               |        3
//! ```
//!
//! Refresh 3 finds C in A's place. It cannot tell `s2`, `s3` and `s4` apart, so none of them may get a name: their
//! addresses are *ambiguous*. `s1` was between two refreshes that agree, and keeps A's name. `s5` is in a new epoch,
//! and gets C's. Had the process loaded A again instead of C, the listings would agree, and only the loader's count of
//! loads would show B.
//!
//! So each sample carries the number of its *interval* as well as its epoch, and we keep a *checkpoint*: the last
//! moment at which we knew exactly what was loaded. The rules:
//!
//! 1. A new mapping may have been sampled already, so it is added to every epoch since the checkpoint.
//! 2. A mapping that has gone ends the epoch. If another has taken its addresses, they are ambiguous since the
//!    checkpoint.
//! 3. After the listing, ask the loader what it has done since the checkpoint. If it has loaded more than its list
//!    shows, a library was missed. That may have been wherever a library has not certainly stayed, so all those
//!    addresses are ambiguous since the checkpoint. The epoch ends, and rule 1 never adds to it again.
//! 4. Where the loader cannot be asked, assume that a library was missed whenever one has come or gone.
//! 5. The process runs on during a refresh. The checkpoint moves only if the loader's counts were the same before and
//!    after it. Otherwise the next refresh starts from the old checkpoint again.
//!
//! No lock is held while the loader is asked, so a refresh has two steps, and those of other threads may come between
//! them: [`Live::apply`] for rules 1 and 2, and [`Live::check`] for the others.

use super::history::{AmbiguousRange, History};
use super::loader::{LoadCounts, LoadedObjects, Loader};
use super::mapping::Mapping;
use crate::Result;
use crate::files::id::elf::may_be_elf;
use foldhash::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Each interval gives a hot stack another row in a builder. So after this many refreshes that find no library changed,
/// only the 8th, 16th, 32nd and so on start one, and the first after [`MAX_INTERVAL`].
const EAGER_INTERVALS: u64 = 4;
const MAX_INTERVAL: Duration = Duration::from_secs(10);

/// Asks the OS for mappings.
pub(super) trait Lister: Send {
    /// A mapping that has not changed is the same `Arc` as last time. For one that `may_be_reloaded`, the same file at
    /// the same address does not show that, since `cp` writes a new build into the old file.
    fn list(&mut self, may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>>;

    /// `None` where the OS has no counts of loads. Listings are then taken to show all that has happened.
    fn loader(&self) -> Option<Arc<dyn Loader>> {
        None
    }

    /// Whether there are cheap signs that no code has been mapped without the loader since the last listing.
    fn looks_unchanged(&self) -> bool {
        false
    }
}

#[derive(Default)]
struct LiveCheckpoint {
    epoch: u64,
    interval: u64,
    /// `None` if the loader could not be asked.
    loaded: Option<LoadedObjects>,
    /// Whether a file had been mapped as code without the loader, so that only a listing shows if it is still there.
    has_other_files: bool,
}

impl LiveCheckpoint {
    fn counts(&self) -> Option<LoadCounts> {
        self.loaded.as_ref().map(|loaded| loaded.counts)
    }

    fn is_permanent(&self, mapping: &Mapping) -> bool {
        self.loaded.as_ref().is_some_and(|loaded| loaded.is_permanent(mapping))
    }
}

/// What the first step of a refresh hands to the second.
pub(super) struct FirstStep {
    /// The loader's counts just before it.
    counts: Option<LoadCounts>,
    checkpoint_counts: Option<LoadCounts>,
    /// These three are from its end.
    listings: u64,
    epoch: u64,
    interval: u64,
}

/// What the loader says after the first step.
pub(super) enum LoaderAnswer {
    SameAsAtCheckpoint,
    Changed(LoadedObjects),
    Unknown,
}

impl FirstStep {
    pub fn ask(&self, loader: Option<&dyn Loader>) -> LoaderAnswer {
        let Some(loader) = loader else { return LoaderAnswer::SameAsAtCheckpoint };
        match loader.counts() {
            None => LoaderAnswer::Unknown,
            counts if counts == self.checkpoint_counts => LoaderAnswer::SameAsAtCheckpoint,
            _ => loader.objects().map_or(LoaderAnswer::Unknown, LoaderAnswer::Changed),
        }
    }
}

pub(super) struct Live {
    lister: Box<dyn Lister>,
    listed: Vec<Arc<Mapping>>,
    /// The loader's counts just before `listed` was made.
    listed_at: Option<LoadCounts>,
    listings: u64,
    checkpoint: LiveCheckpoint,
    /// What the listings since the checkpoint have found new, and gone.
    arrived: Vec<Arc<Mapping>>,
    gone: Vec<Arc<Mapping>>,
    /// Earlier epochs may have samples of a missed library (rule 3).
    first_open_epoch: u64,
    /// Whether a library is listed that can be unloaded. Without one, no interval is needed.
    can_unload: bool,
    /// Since a library last came or went.
    refreshes: u64,
    interval_began: Instant,
}

impl Live {
    pub fn new(lister: Box<dyn Lister>) -> Self {
        let loaded = lister.loader().and_then(|loader| loader.objects());
        Self {
            lister,
            listed: Vec::new(),
            listed_at: None,
            listings: 0,
            checkpoint: LiveCheckpoint { loaded, ..LiveCheckpoint::default() },
            arrived: Vec::new(),
            gone: Vec::new(),
            first_open_epoch: 0,
            can_unload: false,
            refreshes: 0,
            interval_began: Instant::now(),
        }
    }

    pub fn loader(&self) -> Option<Arc<dyn Loader>> {
        self.lister.loader()
    }

    /// Whether a listing would find nothing new, as far as cheap signs tell. `counts` are the loader's, from just now.
    pub fn looks_unchanged(&self, counts: Option<LoadCounts>) -> bool {
        counts.is_some() && counts == self.listed_at && self.lister.looks_unchanged()
    }

    pub fn list(&mut self, counts: Option<LoadCounts>) -> Result<Vec<Arc<Mapping>>> {
        self.listed_at = None;
        let checkpoint = &self.checkpoint;
        let has_unloaded = counts.zip(checkpoint.counts()).is_none_or(|(now, then)| now.unloads != then.unloads);
        self.lister.list(&|mapping| has_unloaded && !checkpoint.is_permanent(mapping))
    }

    /// Rules 1 and 2. `counts` are the loader's, from just before the listing.
    pub fn apply(&mut self, listing: Vec<Arc<Mapping>>, counts: Option<LoadCounts>, history: &History) {
        let (arrived, gone) = (without(&listing, &self.listed), without(&self.listed, &listing));
        self.gone.extend_from_slice(&gone);
        let mut ambiguous = Vec::new();
        for old in &self.gone {
            for new in &arrived {
                let range = old.range().start.max(new.range().start)..old.range().end.min(new.range().end);
                if !range.is_empty() && !old.means_the_same_as(new) {
                    let since_interval = self.checkpoint.interval;
                    ambiguous.push(AmbiguousRange { mapping: old.clone(), range, since_interval });
                }
            }
        }
        self.mark(&ambiguous, history);

        // Older epochs get only the libraries. A host that ends epochs with `map` and `unmap` announces its anonymous
        // code itself, and there may be a great deal of it.
        let libraries: Vec<_> = arrived.iter().filter(is_library).collect();
        if !libraries.is_empty() {
            for epoch in history.since(self.checkpoint.epoch.max(self.first_open_epoch)) {
                epoch.edit(|mapped| libraries.iter().for_each(|mapping| mapped.tree.fill(mapping)));
            }
        }
        history.current().edit(|mapped| arrived.iter().for_each(|mapping| mapped.tree.fill(mapping)));
        history.change(|tree| {
            let cuts = gone.iter().filter(|old| tree.cut(&old.range(), |mapping| Arc::ptr_eq(mapping, old))).count();
            arrived.iter().for_each(|mapping| tree.fill(mapping));
            cuts > 0
        });

        if !libraries.is_empty() || gone.iter().any(|mapping| is_library(&mapping)) {
            self.refreshes = 0;
        }
        // Nothing was sampled before the first listing, to which every library is new.
        if self.listings > 0 {
            self.arrived.extend(libraries.into_iter().cloned());
        }
        self.can_unload = listing.iter().filter(is_library).any(|mapping| !self.checkpoint.is_permanent(mapping));
        (self.listed, self.listed_at, self.listings) = (listing, counts, self.listings + 1);
    }

    /// Starts a new interval, if one is due. Samples must be getting `epoch` by now.
    pub fn end_first_step(&mut self, counts: Option<LoadCounts>, epoch: u64, interval: &AtomicU64) -> FirstStep {
        self.refreshes += 1;
        let is_due = self.refreshes <= EAGER_INTERVALS
            || self.refreshes.is_power_of_two()
            || self.interval_began.elapsed() >= MAX_INTERVAL;
        if is_due && self.can_unload {
            interval.fetch_add(1, SeqCst);
            self.interval_began = Instant::now();
        }
        let (checkpoint_counts, interval) = (self.checkpoint.counts(), interval.load(SeqCst));
        FirstStep { counts, checkpoint_counts, listings: self.listings, epoch, interval }
    }

    /// Rules 3 to 5.
    pub fn check(&mut self, step: &FirstStep, has_listed: bool, answer: LoaderAnswer, history: &History) {
        if step.checkpoint_counts != self.checkpoint.counts() {
            // A later refresh has done it.
            return;
        }
        if let Some(come_back) = self.missed_library(&answer) {
            self.mark_all(come_back, history);
            self.checkpoint.epoch = step.epoch;
        }
        let counts = match &answer {
            LoaderAnswer::SameAsAtCheckpoint => self.checkpoint.counts(),
            LoaderAnswer::Changed(now) => Some(now.counts),
            LoaderAnswer::Unknown => None,
        };
        if counts != step.counts || step.listings != self.listings || !has_listed && self.checkpoint.has_other_files {
            return;
        }
        match answer {
            LoaderAnswer::SameAsAtCheckpoint => {}
            LoaderAnswer::Changed(now) => self.checkpoint.loaded = Some(now),
            LoaderAnswer::Unknown => self.checkpoint.loaded = None,
        }
        if let Some(loaded) = self.checkpoint.loaded.as_ref().filter(|_| has_listed) {
            let is_other = |mapping| !loaded.objects.iter().any(|object| object.holds(mapping));
            self.checkpoint.has_other_files = self.listed.iter().filter(is_library).any(|mapping| is_other(mapping));
        }
        (self.checkpoint.epoch, self.checkpoint.interval) = (step.epoch, step.interval);
        self.arrived.clear();
        self.gone.clear();
    }

    /// `None` unless a library was missed. Otherwise the listed libraries that may have made way for it and come back.
    fn missed_library(&self, answer: &LoaderAnswer) -> Option<Vec<Arc<Mapping>>> {
        let now = match answer {
            LoaderAnswer::SameAsAtCheckpoint => return None,
            LoaderAnswer::Unknown => return self.arrived.iter().chain(&self.gone).find(is_library).map(|_| Vec::new()),
            LoaderAnswer::Changed(now) => now,
        };
        let at_start = LoadedObjects::default();
        let then = self.checkpoint.loaded.as_ref().unwrap_or(&at_start);
        (now.hidden_loads(then) > 0).then(|| {
            let stayed = now.stayed_since(then);
            // A library is mapped a moment before the loader lists it, so its list does not say which mappings are its
            // own. But other kinds of file, such as .NET's assemblies, never are.
            let is_suspect = |mapping: &&Arc<Mapping>| {
                !stayed.iter().any(|object| object.holds(mapping)) && mapping.file().is_none_or(may_be_elf)
            };
            self.listed.iter().filter(is_library).filter(is_suspect).cloned().collect()
        })
    }

    /// Makes ambiguous the libraries that have come or gone, and those that may have `come_back`, and ends the epoch.
    fn mark_all(&mut self, come_back: Vec<Arc<Mapping>>, history: &History) {
        let whole = |since_interval| {
            move |mapping: Arc<Mapping>| AmbiguousRange { range: mapping.range(), mapping, since_interval }
        };
        let old = self.gone.drain(..).filter(|mapping| is_library(&mapping)).chain(come_back);
        // A sample from before the checkpoint cannot be in a library that arrived after it.
        let ambiguous: Vec<_> =
            old.map(whole(self.checkpoint.interval)).chain(self.arrived.drain(..).map(whole(0))).collect();
        self.mark(&ambiguous, history);
        history.change(|_| true);
        self.first_open_epoch = history.number();
    }

    fn mark(&self, ambiguous: &[AmbiguousRange], history: &History) {
        if !ambiguous.is_empty() {
            history.since(self.checkpoint.epoch).for_each(|epoch| epoch.edit(|mapped| mapped.add_ambiguous(ambiguous)));
        }
    }
}

fn is_library(mapping: &&Arc<Mapping>) -> bool {
    !mapping.is_jit_memory()
}

fn without(all: &[Arc<Mapping>], others: &[Arc<Mapping>]) -> Vec<Arc<Mapping>> {
    let others: HashSet<_> = others.iter().map(Arc::as_ptr).collect();
    all.iter().filter(|mapping| !others.contains(&Arc::as_ptr(mapping))).cloned().collect()
}
