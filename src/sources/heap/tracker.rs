//! Follows recorded blocks from their allocation to their free.

use super::blocks::LiveBlocks;
use super::columns::{COLUMNS, clamp};
use super::sites::{Allocated, Since, Site, Sites};
use super::weight::{BlockWeight, round};
use crate::util::lock;
use crate::util::own_work::OwnWork;
use crate::util::reentry::ThreadsInside;
use crate::{Counter, Diagnostics, Frame, ProfileBuilder, RawProfile, Sample, Segment};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

const DEFAULT_MAX_MEMORY: usize = 256 << 20;
/// The frame under which a snapshot has what was allocated by the stacks that a take has forgotten.
const FORGOTTEN: &str = "[forgotten stacks]";

/// An allocation, for [`Tracker::alloc`].
#[derive(Clone, Copy, Debug)]
pub struct Block {
    address: u64,
    size: u64,
    weight: Option<BlockWeight>,
    interval: Option<u64>,
}

impl Block {
    /// `size` bytes at `address`. Any number that no other live block has will do for an address.
    #[inline]
    pub fn new(address: u64, size: u64) -> Self {
        Self { address, size, weight: None, interval: None }
    }

    /// Says at which mean interval the block was picked, if that may not be the tracker's.
    #[must_use]
    #[inline]
    pub fn with_interval(mut self, bytes: u64) -> Self {
        self.interval = Some(bytes);
        self
    }

    /// Says how many objects and bytes the block stands for, where the allocator has weighed it already, as tcmalloc
    /// does. They are not scaled again. What is negative or not a number counts as 0.
    #[must_use]
    pub fn with_weight(mut self, objects: f64, bytes: f64) -> Self {
        self.weight = Some(BlockWeight::new(objects, bytes));
        self
    }
}

/// Sums up allocations by stack and labels, and takes them away again when they are freed. Any threads can use it at
/// once.
///
/// Each block is weighed by its own size before it is added, and its free takes away that very weight. A stack keeps
/// its mappings, so a block from a library that has since been unloaded still has its names, unless another took its
/// addresses between two refreshes. A new stack with an unmapped address [refreshes](crate::AddressSpace::refresh) a
/// live process, which finds new libraries by itself.
///
/// # Inside an allocator
///
/// Report a block after it is allocated and before it is freed, or another thread may have its address in between.
///
/// A hook may call [`alloc`](Self::alloc), [`free`](Self::free) and [`realloc`](Self::realloc) for any allocation, even
/// one that this library makes, and needs no flag to keep it out. `examples/heap_profiler.rs` is such a hook for Rust's
/// global allocator.
///
/// It is not for signal handlers, or for the child of a `fork` in a process with threads.
pub struct Tracker {
    interval: AtomicU64,
    blocks: LiveBlocks<(Arc<Site>, BlockWeight)>,
    sites: Sites,
    inside_alloc: ThreadsInside,
    missed_frees: AtomicU64,
    dropped_labels: AtomicU64,
    /// Held while a profile is made. No allocator hook needs it.
    readings: Mutex<Readings>,
}

/// What one profile leaves for the next.
struct Readings {
    last_take: (SystemTime, Instant),
    /// From `set_time`.
    next_span: Option<(SystemTime, Duration)>,
    has_snapshots: bool,
    forgotten: Allocated,
    /// The tracker's counts of the same names, at the last take.
    missed_frees: u64,
    dropped_labels: u64,
}

impl Tracker {
    /// A tracker for blocks that a [`Sampler`](super::Sampler), or another Poisson sampler, picks with a mean
    /// `interval` in bytes. With 0, every block is reported, and the sums are exact.
    pub fn new(interval: u64) -> Self {
        Self {
            interval: AtomicU64::new(interval),
            blocks: LiveBlocks::new(),
            sites: Sites::new(DEFAULT_MAX_MEMORY),
            inside_alloc: ThreadsInside::new(),
            missed_frees: AtomicU64::new(0),
            dropped_labels: AtomicU64::new(0),
            readings: Mutex::new(Readings {
                last_take: (SystemTime::now(), Instant::now()),
                next_span: None,
                has_snapshots: false,
                forgotten: Allocated::default(),
                missed_frees: 0,
                dropped_labels: 0,
            }),
        }
    }

    /// Limits the memory of the stacks, with the mappings that they keep alive. The default is 256 MiB. Besides that,
    /// each recorded block takes 50 to 100 bytes while it is in use.
    ///
    /// When three quarters are full, a block with a new pair of stack and labels keeps only its stack
    /// ([`Counter::DroppedLabels`]). When all is full, new stacks add up under `[over budget]`.
    pub fn set_max_memory(&mut self, bytes: usize) {
        self.sites.max_bytes = bytes;
    }

    /// Changes the interval, for later blocks and as the period of later profiles. While samplers with the old one still
    /// run, give each block [its own](Block::with_interval).
    pub fn set_interval(&self, bytes: u64) {
        self.interval.store(bytes, Relaxed);
    }

    /// Gives the span of the next profile. Without it, a [`snapshot`](Self::snapshot) is dated when it is made and has
    /// no duration, and a [`take`](Self::take) spans the time since the last one.
    pub fn set_time(&self, start: SystemTime, duration: Duration) {
        lock(&self.readings).next_span = Some((start, duration));
    }

    /// Records a block. `stack` gives the stack and the labels; its values are not used, so pass `&[]`.
    ///
    /// A block that is still recorded at that address counts as freed, and the diagnostics say so. A call from inside
    /// this one, on the same thread, does nothing: that block is the tracker's own.
    pub fn alloc(&self, block: Block, stack: Sample<'_>) {
        let Some(_inside) = self.inside_alloc.enter() else { return };
        let interval = block.interval.unwrap_or_else(|| self.interval.load(Relaxed));
        let weight = block.weight.unwrap_or_else(|| BlockWeight::sampled(block.size, interval));
        let (site, has_lost_labels) = self.sites.site_of(stack);
        if has_lost_labels {
            self.dropped_labels.fetch_add(1, Relaxed);
        }
        site.add(weight);
        self.insert(block.address, (site, weight));
    }

    /// Takes away the block at `address`, if one is recorded. Call it for every free: it never allocates, and for
    /// nearly all blocks that were not sampled it is only [`may_hold`](Self::may_hold).
    #[inline]
    pub fn free(&self, address: u64) {
        if self.may_hold(address) {
            self.free_recorded(address);
        }
    }

    /// True for every recorded block, and for few other addresses. It mostly reads one byte, with no lock or write.
    /// A wrapper that asks this first can pass all other frees on with a tail call.
    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        self.blocks.may_hold(address)
    }

    #[inline(never)]
    fn free_recorded(&self, address: u64) {
        if let Some((site, weight)) = self.blocks.remove(address) {
            site.release(weight);
        }
    }

    /// Calls `reallocate`, which resizes or moves the block at `address`, and returns its result. With `Some`, the old
    /// block is freed; sample the new one and [`alloc`](Self::alloc) it like any other. With `None`, it stays in use.
    ///
    /// Other threads may get the old address, and report it, before `reallocate` returns. Like [`free`](Self::free),
    /// this can be called at any time. A host that learns of reallocations afterwards calls `free`, then `alloc`.
    ///
    /// ```
    /// # use pprof_deck::heap::{Block, Tracker};
    /// # let (tracker, stack) = (Tracker::new(0), pprof_deck::Sample::from_segments(&[], &[]));
    /// tracker.alloc(Block::new(0x1000, 16), stack);
    /// if let Some(moved) = tracker.realloc(0x1000, || Some(0x2000)) {
    ///     tracker.alloc(Block::new(moved, 48), stack);
    /// }
    /// assert_eq!(tracker.snapshot().resolve(&()).totals(), [2, 64, 1, 48]);
    /// ```
    #[inline]
    pub fn realloc<T>(&self, address: u64, reallocate: impl FnOnce() -> Option<T>) -> Option<T> {
        let old = if self.may_hold(address) { self.blocks.remove(address) } else { None };
        let result = reallocate();
        match (old, &result) {
            (Some((site, weight)), Some(_)) => site.release(weight),
            (Some(old), None) => {
                // The table may grow, and that block is the tracker's own.
                let _inside = self.inside_alloc.enter();
                self.insert(address, old);
            }
            (None, _) => {}
        }
        result
    }

    fn insert(&self, address: u64, block: (Arc<Site>, BlockWeight)) {
        if let Some((site, weight)) = self.blocks.insert(address, block) {
            site.release(weight);
            self.missed_frees.fetch_add(1, Relaxed);
        }
    }

    /// What is in use now, and what has been allocated since the start, whatever was [taken](Self::take). The diff of
    /// two snapshots shows growth. Its cost depends on the number of stacks, and other threads allocate meanwhile.
    pub fn snapshot(&self) -> RawProfile {
        let (_own, mut readings) = (OwnWork::begin(), lock(&self.readings));
        readings.has_snapshots = true;
        self.profile(&mut readings, Since::Start, (SystemTime::now(), Duration::ZERO))
    }

    /// What is in use now, and what has been allocated since the last take. Use it to profile without end.
    ///
    /// It also makes room, by forgetting stacks with no block in use. Snapshots have their sums under
    /// `[forgotten stacks]`. Once there has been a snapshot, that happens only when half of the memory is full.
    pub fn take(&self) -> RawProfile {
        let (_own, mut readings) = (OwnWork::begin(), lock(&self.readings));
        let now = (SystemTime::now(), Instant::now());
        let (start, since) = std::mem::replace(&mut readings.last_take, now);
        let profile = self.profile(&mut readings, Since::LastTake, (start, now.1 - since));
        let forgotten = self.sites.forget_idle(readings.has_snapshots);
        readings.forgotten.add(forgotten);
        profile
    }

    fn profile(&self, readings: &mut Readings, since: Since, span: (SystemTime, Duration)) -> RawProfile {
        let mut builder = ProfileBuilder::with_types(COLUMNS.map(Into::into).into());
        builder.set_period(("space", "bytes"), self.interval.load(Relaxed).max(1).try_into().unwrap_or(i64::MAX));
        let (start, duration) = readings.next_span.take().unwrap_or(span);
        builder.set_time(start, duration);

        let mut diagnostics = Diagnostics::default();
        let mut values_of = |[objects, bytes]: [u128; 2], [objects_in_use, bytes_in_use]: [u128; 2]| {
            [objects, bytes, objects_in_use, bytes_in_use].map(|units| clamp(round(units), &mut diagnostics))
        };
        for site in self.sites.all() {
            let (allocated, in_use) = site.read(since);
            let values = values_of(allocated.units, in_use);
            match &site.stack {
                _ if values == [0; 4] => {}
                Some(stack) => builder.add_owned(stack, stack.labels(), &values, allocated.samples),
                None => builder.add_without_room(&values, allocated.samples),
            }
        }
        if since == Since::Start && readings.forgotten.samples > 0 {
            let values = values_of(readings.forgotten.units, [0; 2]);
            let added = builder.add(Sample::from_segments(&[Segment::named(&[Frame::new(FORGOTTEN)])], &values));
            debug_assert!(added.is_ok());
        }

        let read = |count: &AtomicU64, taken: &mut u64| {
            let all = count.load(Relaxed);
            if since == Since::Start { all } else { all - std::mem::replace(taken, all) }
        };
        diagnostics.add(Counter::DroppedLabels, read(&self.dropped_labels, &mut readings.dropped_labels));
        let missed = read(&self.missed_frees, &mut readings.missed_frees);
        if missed > 0 {
            diagnostics.notes.push(format!("blocks whose address was allocated again without a free: {missed}"));
        }
        let mut profile = builder.take();
        profile.add_diagnostics(&diagnostics);
        profile
    }
}

impl std::fmt::Debug for Tracker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracker").field("interval", &self.interval).finish_non_exhaustive()
    }
}
