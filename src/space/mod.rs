//! Which file was mapped where, and when.

mod history;
pub(crate) mod kallsyms;
mod kernel;
mod mapping;
mod os;
pub(crate) mod proc_maps;
mod replay;
mod tree;

pub use mapping::Mapping;
pub(crate) use tree::Tree;

use crate::util::lock;
use crate::{Error, Result};
use foldhash::HashSet;
use history::{History, Layout};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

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
pub struct AddressSpace(Arc<Shared>);

struct Shared {
    /// A copy of the history's number that can be read without the lock.
    epoch: AtomicU64,
    history: Mutex<History>,
    /// Locked before `history`.
    live: Option<Mutex<Live>>,
}

/// Asks the OS for the mappings. One that has not changed is the same `Arc` as last time.
type List = Box<dyn FnMut() -> Result<Vec<Arc<Mapping>>> + Send>;

struct Live {
    list: List,
    /// What the OS listed last time.
    listed: Vec<Arc<Mapping>>,
    /// The epoch that was current just before that.
    listed_in: u64,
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
        let history = Mutex::new(History::starting_at(first));
        Self(Arc::new(Shared { epoch: AtomicU64::new(first), history, live: live.map(Mutex::new) }))
    }

    /// The calling process, with build ids. On Linux it holds up to 128 of the mapped files open, so that they can be
    /// read after an upgrade has replaced them.
    ///
    /// # Errors
    ///
    /// If the OS does not list the mappings, or is none of Linux, Windows and macOS.
    pub fn current_process() -> Result<Self> {
        Self::watching(os::Process::current()?)
    }

    /// Another live process, in any mount namespace. Linux only.
    ///
    /// It holds up to `max_open_files` of the mapped files open, so that they can be read when the process is gone.
    /// The others are opened when they are needed, and used only if they are still the same file.
    ///
    /// # Errors
    ///
    /// If there is no such process, or we may not read its map.
    pub fn for_process(pid: u32, max_open_files: usize) -> Result<Self> {
        Self::watching(os::Process::other(pid, max_open_files)?)
    }

    fn watching(mut process: os::Process) -> Result<Self> {
        Self::listed_by(Box::new(move || process.mappings()))
    }

    fn listed_by(list: List) -> Result<Self> {
        let space = Self::with(Some(Live { list, listed: Vec::new(), listed_in: 0 }));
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
        for line in proc_maps::parse(text.as_ref())?.iter().filter(|line| line.executable) {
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
        self.edit(|history| {
            history.advance_if(|tree| tree.cut(&range, |_| true));
            lock(history.current()).fill(&mapping);
        });
        Ok(())
    }

    /// Like [`map`](Self::map), but in the same epoch: for a map that is read after its samples.
    pub(crate) fn map_in_place(&self, mapping: Mapping) {
        self.edit(|history| {
            let mut tree = lock(history.current());
            tree.cut(&mapping.range(), |_| true);
            tree.fill(&Arc::new(mapping));
        });
    }

    /// Removes whatever is mapped in `range`.
    pub fn unmap(&self, range: Range<u64>) {
        self.edit(|history| history.advance_if(|tree| tree.cut(&range, |_| true)));
    }

    /// Asks the OS what a live process has loaded and unloaded. Mappings added by hand stay. It does nothing for an
    /// address space that is not a live process's.
    ///
    /// Resolving a profile refreshes, which finds new libraries. Call it yourself after `dlclose` if another library
    /// may take the same addresses: until then, samples there count as the old one's.
    ///
    /// # Errors
    ///
    /// If the process is gone. The mappings then stay as they were.
    pub fn refresh(&self) -> Result<()> {
        let Some(live) = &self.0.live else { return Ok(()) };
        let mut live = lock(live);
        let (epoch, listed) = (self.epoch(), (live.list)()?);
        let missing_from = |all: &[Arc<Mapping>], others: &[Arc<Mapping>]| -> Vec<Arc<Mapping>> {
            let others: HashSet<_> = others.iter().map(Arc::as_ptr).collect();
            all.iter().filter(|mapping| !others.contains(&Arc::as_ptr(mapping))).cloned().collect()
        };
        let (fresh, gone) = (missing_from(&listed, &live.listed), missing_from(&live.listed, &listed));
        self.edit(|history| {
            // The new ones may have been sampled already, so they go into the epoch that is about to end, too.
            fresh.iter().for_each(|mapping| lock(history.current()).fill(mapping));
            // So do libraries into those that `map` and `unmap` have ended meanwhile. Anonymous code is left out: it is
            // what such a host announces itself, and there may be a great deal of it.
            let libraries: Vec<_> = fresh.iter().filter(|mapping| !mapping.path().as_os_str().is_empty()).collect();
            for layout in history.ended_since(live.listed_in) {
                libraries.iter().for_each(|mapping| lock(&layout).fill(mapping));
            }
            history.advance_if(|tree| {
                let cuts = gone.iter().filter(|old| tree.cut(&old.range(), |mapping| Arc::ptr_eq(mapping, old)));
                let changed = cuts.count() > 0;
                fresh.iter().for_each(|mapping| tree.fill(mapping));
                changed
            });
        });
        (live.listed, live.listed_in) = (listed, epoch.0);
        Ok(())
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
        lock(lock(&self.0.history).current()).clone()
    }

    /// Keeps an epoch from expiring. This takes the lock.
    pub(crate) fn pin(&self, epoch: Epoch) -> Pin {
        Pin { space: self.clone(), epoch, layout: lock(&self.0.history).get(epoch.0) }
    }

    /// Tells address spaces apart, for as long as a clone of each is kept.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    fn edit(&self, change: impl FnOnce(&mut History)) {
        let mut history = lock(&self.0.history);
        change(&mut history);
        self.0.epoch.store(history.number(), Ordering::Release);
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
    layout: Option<Arc<Layout>>,
}

impl Pin {
    /// Whether the epoch was gone before it was pinned.
    #[inline]
    pub fn expired(&self) -> bool {
        self.layout.is_none()
    }

    /// The epoch's mappings; none if it has expired.
    pub fn tree(&self) -> Tree {
        self.layout.as_deref().map(|layout| lock(layout).clone()).unwrap_or_default()
    }
}
