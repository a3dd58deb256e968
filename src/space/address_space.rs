//! The handle to one process's mappings, and the pins that keep its epochs.

use super::history::{EpochMap, History};
use super::live::{Lister, Live};
use super::loader::Loader;
use super::mapping::Mapping;
use super::tree::{Tree, TreeSize};
use super::{os, proc_maps};
use crate::util::reentry::{OwnerAwareGuard, OwnerAwareMutex};
use crate::{Error, Result};
use foldhash::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The executable mappings of one process, or of the kernel, over time.
///
/// It is a handle: clones share the mappings, and any builders and threads can use it at once. It belongs to no
/// builder, and is not a pid: a reused pid needs a new one.
///
/// Unmapping or replacing a range starts a new [`Epoch`], so a sample stays bound to the file that was there when it
/// was taken. Mapping a free range does not: a library also names the samples taken before it was announced.
///
/// ```
/// use pprof_deck::{AddressSpace, Mapping};
///
/// let space = AddressSpace::new();
/// let before = space.epoch();
/// space.map(Mapping::new(0x1000..0x5000, 0, "/opt/plugin-a.so"))?;
/// assert_eq!(space.epoch(), before);
/// space.map(Mapping::new(0x1000..0x3000, 0, "/opt/plugin-b.so"))?;
/// assert_ne!(space.epoch(), before);
/// # Ok::<(), pprof_deck::Error>(())
/// ```
#[derive(Clone)]
pub struct AddressSpace(Arc<SpaceState>);

/// Adding a sample needs neither `editing` nor `live`, the two locks under which memory is allocated.
struct SpaceState {
    /// A copy of the history's number that can be read without the lock.
    epoch: AtomicU64,
    interval: AtomicU64,
    history: History,
    editing: OwnerAwareMutex<()>,
    /// Locked before `editing`.
    live: Option<OwnerAwareMutex<Live>>,
    loader: Option<Arc<dyn Loader>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refresh {
    /// Skips the listing if cheap signs say that nothing has changed.
    IfChanged,
    Fully,
    /// Fully, but it gives up rather than wait for a lock.
    UnlessBusy,
}

/// A moment in the life of an [`AddressSpace`], for a sample that is added later than it was taken.
///
/// An epoch is kept while a builder or source holds a sample of it, and otherwise until 1,024 newer ones have ended.
/// A token that has expired, or is from another address space, gives unmapped addresses and counts as
/// [`Counter::ExpiredEpoch`](crate::Counter::ExpiredEpoch).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch(u64);

impl Epoch {
    /// The token as a number, for a queue of the host's own. It is never 0, and means nothing in another process.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

impl AddressSpace {
    /// An address space with nothing mapped.
    pub fn new() -> Self {
        Self::with(None)
    }

    fn with(live: Option<Live>) -> Self {
        // Each space counts from a random number, so that it does not take another's token for one of its own.
        let first = RandomState::new().hash_one(0) >> 2 | 1;
        Self(Arc::new(SpaceState {
            epoch: AtomicU64::new(first),
            interval: AtomicU64::new(0),
            history: History::starting_at(first),
            editing: OwnerAwareMutex::default(),
            loader: live.as_ref().and_then(|live| live.loader()),
            live: live.map(OwnerAwareMutex::new),
        }))
    }

    /// The calling process, with build ids. On Linux it holds up to 128 of the mapped files open, so that they can be
    /// read after an upgrade has replaced them.
    ///
    /// # Errors
    ///
    /// If the OS does not list the mappings, or is none of Linux, Windows and macOS.
    pub fn current_process() -> Result<Self> {
        Self::listed_by(os::current_process()?)
    }

    /// Another live process, in any mount namespace. Linux only.
    ///
    /// It holds up to `max_open_files` of the mapped files open, so that they can be read when the process is gone.
    /// The others are opened when they are needed, and used only if they are still the same file.
    ///
    /// `pid` is the process's number in `/proc`. Only its dynamic loader knows whether a library came and went between
    /// two refreshes. Without the right to read the process's memory, as a debugger does, a library therefore names only
    /// the samples between refreshes that have both seen it.
    ///
    /// # Errors
    ///
    /// If there is no such process, or we may not read its map.
    pub fn for_process(pid: u32, max_open_files: usize) -> Result<Self> {
        Self::listed_by(os::other_process(pid, max_open_files)?)
    }

    pub(super) fn listed_by(lister: Box<dyn Lister>) -> Result<Self> {
        let space = Self::with(Some(Live::new(lister)));
        space.refresh()?;
        Ok(space)
    }

    /// The executable lines of a stored `/proc/PID/maps`. No file is opened, and devices and inodes are ignored.
    ///
    /// # Errors
    ///
    /// For a line that is not in that form, with its number.
    pub fn from_proc_maps(text: impl AsRef<[u8]>) -> Result<Self> {
        let space = Self::new();
        let mut lines = proc_maps::parse(text.as_ref())?;
        proc_maps::restore_moved_code(&mut lines);
        for line in lines.iter().filter(|line| line.executable) {
            space.map_in_place(line.mapping());
        }
        Ok(space)
    }

    /// Adds a mapping. It replaces what it covers; the uncovered parts of older mappings stay.
    ///
    /// # Errors
    ///
    /// If its range is empty.
    pub fn map(&self, mapping: Mapping) -> Result<()> {
        let (range, mapping) = (mapping.range(), Arc::new(mapping));
        if range.is_empty() {
            return Err(Error::invalid(format!("the range {:#x}-{:#x} is empty", range.start, range.end))
                .at(mapping.path().display()));
        }
        self.change(|tree| {
            let replaced = tree.cut(&range, |_| true);
            tree.fill(&mapping);
            replaced
        });
        Ok(())
    }

    /// Like [`map`](Self::map), but in the same epoch: for a map that is read after its samples.
    pub(crate) fn map_in_place(&self, mapping: Mapping) {
        self.change(|tree| {
            tree.cut(&mapping.range(), |_| true);
            tree.fill(&Arc::new(mapping));
            false
        });
    }

    /// Removes whatever is mapped in `range`.
    pub fn unmap(&self, range: Range<u64>) {
        self.change(|tree| tree.cut(&range, |_| true));
    }

    /// Asks the OS what a live process has loaded and unloaded. Mappings added by hand stay. It does nothing for an
    /// address space that is not a live process's, or when an allocator hook calls it from inside this address space.
    ///
    /// Resolving a profile refreshes, which finds new libraries. If the process also unloads libraries, refresh often.
    /// Where two refreshes cannot tell which of two libraries held an address in between, the samples of that time get
    /// no name there, and count as [`Counter::AmbiguousSample`](crate::Counter::AmbiguousSample).
    ///
    /// For the calling process on Linux it takes a few microseconds if nothing was mapped or unmapped.
    ///
    /// # Errors
    ///
    /// If the process is gone. The mappings then stay as they were.
    pub fn refresh(&self) -> Result<()> {
        self.follow(Refresh::IfChanged).unwrap_or(Ok(()))
    }

    /// Like [`refresh`](Self::refresh), but it always lists the mappings.
    pub(crate) fn refresh_fully(&self) -> Result<()> {
        self.follow(Refresh::Fully).unwrap_or(Ok(()))
    }

    /// A full refresh for an allocator hook, which must not wait for a thread that may be allocating. Returns false if
    /// the address space is busy. A process that has ended keeps its last mappings.
    pub(crate) fn try_refresh(&self) -> bool {
        self.follow(Refresh::UnlessBusy).is_some()
    }

    /// The two steps of a refresh; `live.rs` explains them. `None` if a lock that they need is held by this thread, or
    /// is not to be waited for.
    fn follow(&self, refresh: Refresh) -> Option<Result<()>> {
        let SpaceState { live: Some(live), loader, editing, interval, .. } = &*self.0 else { return Some(Ok(())) };
        if live.is_held_by_this_thread() || editing.is_held_by_this_thread() {
            return None;
        }
        let may_wait = refresh != Refresh::UnlessBusy;
        let lock_live = || if may_wait { Some(live.lock()) } else { live.try_lock() };
        let lock_editing = || if may_wait { Some(editing.lock()) } else { editing.try_lock() };

        let counts = loader.as_ref().and_then(|loader| loader.counts());
        let mut live = lock_live()?;
        let must_list = refresh != Refresh::IfChanged || !live.looks_unchanged(counts);
        if must_list {
            match live.list(counts) {
                Ok(listing) => self.edit_under(lock_editing()?, |history| live.apply(listing, counts, history)),
                Err(error) => return Some(Err(error)),
            }
        }
        let step = live.end_first_step(counts, self.epoch().0, interval);
        drop(live);

        let answer = step.ask(loader.as_deref());
        let mut live = lock_live()?;
        self.edit_under(lock_editing()?, |history| live.check(&step, must_list, answer, history));
        Some(Ok(()))
    }

    /// The token for now. It is one atomic load, and safe in a signal handler.
    #[inline]
    pub fn epoch(&self) -> Epoch {
        Epoch(self.0.epoch.load(Ordering::Acquire))
    }

    /// What is mapped now, by address. Each has the range that it was added with, even if a part is covered.
    pub fn mappings(&self) -> Vec<Mapping> {
        let (tree, mut seen) = (self.tree(), HashSet::default());
        let distinct = tree.mappings(&(0..u64::MAX)).filter(|mapping| seen.insert(Arc::as_ptr(mapping)));
        distinct.map(|mapping| Mapping::clone(&mapping)).collect()
    }

    /// The mappings of now. This takes constant time.
    pub(crate) fn tree(&self) -> Tree {
        self.0.history.current().get().tree
    }

    /// Numbers the times between refreshes. Within an epoch, it tells the samples that a later refresh may find
    /// ambiguous from those that an earlier one has confirmed. It stays 0 where no library can be unloaded.
    #[inline]
    pub(crate) fn interval(&self) -> u64 {
        self.0.interval.load(Ordering::Acquire)
    }

    /// Keeps an epoch from expiring, for the samples that have been taken by now. It allocates nothing.
    pub(crate) fn pin(&self, epoch: Epoch) -> Pin {
        Pin { space: self.clone(), epoch, interval: self.interval(), map: self.0.history.get(epoch.0) }
    }

    /// Tells address spaces apart, for as long as a clone of each is kept.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// The number of its clones, pins included.
    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// See [`History::change`].
    pub(super) fn change(&self, change: impl FnOnce(&mut Tree) -> bool) {
        self.edit(|history| history.change(change));
    }

    pub(super) fn edit(&self, change: impl FnOnce(&History)) {
        self.edit_under(self.0.editing.lock(), change);
    }

    fn edit_under(&self, _editing: OwnerAwareGuard<'_, ()>, change: impl FnOnce(&History)) {
        change(&self.0.history);
        self.0.epoch.store(self.0.history.number(), Ordering::SeqCst);
    }
}

impl Default for AddressSpace {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for AddressSpace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AddressSpace").field("epoch", &self.epoch()).finish_non_exhaustive()
    }
}

/// One epoch of one address space, which does not expire while this lives.
#[derive(Clone)]
pub(crate) struct Pin {
    pub space: AddressSpace,
    pub epoch: Epoch,
    interval: u64,
    map: Option<Arc<EpochMap>>,
}

impl Pin {
    /// Whether the epoch was gone before it was pinned.
    #[inline]
    pub fn expired(&self) -> bool {
        self.map.is_none()
    }

    /// The epoch's mappings, without the ambiguous parts; none if it has expired.
    pub fn tree(&self) -> Tree {
        self.tree_and_ambiguous().0
    }

    /// Also gives the ranges that were left out because two libraries may have held them.
    pub fn tree_and_ambiguous(&self) -> (Tree, Vec<Range<u64>>) {
        let mut mapped = self.map.as_deref().map(EpochMap::get).unwrap_or_default();
        let all = mapped.ambiguous.as_deref().unwrap_or_default().iter();
        let applying = all.filter(|part| part.since_interval <= self.interval);
        let cut = applying.filter(|part| mapped.tree.cut(&part.range, |mapping| Arc::ptr_eq(mapping, &part.mapping)));
        let ranges = cut.map(|part| part.range.clone()).collect();
        (mapped.tree, ranges)
    }

    /// The memory of the mappings that this keeps alive.
    pub fn size(&self) -> TreeSize {
        self.map.as_deref().map(|map| map.get().tree.size()).unwrap_or_default()
    }
}
