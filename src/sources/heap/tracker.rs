//! Follows recorded blocks from their allocation to their free.

use super::blocks::LiveBlocks;
use super::columns::{COLUMNS, clamp};
use super::sites::{Site, Sites};
use super::weight::{BlockWeight, round};
use crate::util::lock;
use crate::util::reentry::ThreadsInside;
use crate::{Counter, Diagnostics, ProfileBuilder, RawProfile, Sample};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

const DEFAULT_MAX_MEMORY: usize = 256 << 20;

/// An allocation, for [`Tracker::alloc`].
#[derive(Clone, Copy, Debug)]
pub struct Block {
    address: u64,
    size: u64,
    weight: Option<BlockWeight>,
}

impl Block {
    /// `size` bytes at `address`. Any number that no other live block has will do for an address.
    #[inline]
    pub fn new(address: u64, size: u64) -> Self {
        Self { address, size, weight: None }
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
    interval: u64,
    blocks: LiveBlocks<(Arc<Site>, BlockWeight)>,
    sites: Sites,
    inside_alloc: ThreadsInside,
    missed_frees: AtomicU64,
    dropped_labels: AtomicU64,
    span: Mutex<Interval>,
}

struct Interval {
    started: (SystemTime, Instant),
    stated: Option<(SystemTime, Duration)>,
}

impl Tracker {
    /// A tracker for blocks that a [`Sampler`](super::Sampler), or another Poisson sampler, picks with a mean
    /// `interval` in bytes. With 0, every block is reported, and the sums are exact.
    pub fn new(interval: u64) -> Self {
        Self {
            interval,
            blocks: LiveBlocks::new(),
            sites: Sites::new(DEFAULT_MAX_MEMORY),
            inside_alloc: ThreadsInside::new(),
            missed_frees: AtomicU64::new(0),
            dropped_labels: AtomicU64::new(0),
            span: Mutex::new(Interval { started: (SystemTime::now(), Instant::now()), stated: None }),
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

    /// Gives the span of the next profile. Without it, the span is by the clock, since the last [`take`](Self::take).
    pub fn set_time(&self, start: SystemTime, duration: Duration) {
        lock(&self.span).stated = Some((start, duration));
    }

    /// Records a block. `stack` gives the stack and the labels; its values are not used, so pass `&[]`.
    ///
    /// A block that is still recorded at that address counts as freed, and the diagnostics say so. A call from inside
    /// this one, on the same thread, does nothing: that block is the tracker's own.
    pub fn alloc(&self, block: Block, stack: Sample<'_>) {
        let Some(_inside) = self.inside_alloc.enter() else { return };
        let weight = block.weight.unwrap_or_else(|| BlockWeight::sampled(block.size, self.interval));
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
            (Some(old), None) => self.insert(address, old),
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

    /// What is in use now, and what has been allocated since the start or the last [`take`](Self::take). The diff of
    /// two snapshots shows growth. Its cost depends on the number of stacks, and other threads go on meanwhile.
    pub fn snapshot(&self) -> RawProfile {
        self.profile(false)
    }

    /// Like [`snapshot`](Self::snapshot), but then the `alloc_` columns start again from 0, and stacks with no block in
    /// use are forgotten. Blocks in use stay. Use it to profile without end.
    pub fn take(&self) -> RawProfile {
        let profile = self.profile(true);
        self.sites.drop_idle();
        profile
    }

    fn profile(&self, restart: bool) -> RawProfile {
        let mut builder = ProfileBuilder::with_types(COLUMNS.map(Into::into).into());
        builder.set_period(("space", "bytes"), self.interval.max(1).try_into().unwrap_or(i64::MAX));
        let (start, duration) = self.end_span(restart);
        builder.set_time(start, duration);

        let mut diagnostics = Diagnostics::default();
        for site in self.sites.all() {
            let sums = site.sums(restart);
            let units = [sums.allocated[0], sums.allocated[1], sums.in_use[0], sums.in_use[1]];
            let values = units.map(|units| clamp(round(units), &mut diagnostics));
            match &site.stack {
                _ if values == [0; 4] => {}
                Some(stack) => builder.add_owned(stack, stack.labels(), &values, sums.samples),
                None => builder.add_without_room(&values, sums.samples),
            }
        }
        let read = |count: &AtomicU64| if restart { count.swap(0, Relaxed) } else { count.load(Relaxed) };
        diagnostics.add(Counter::DroppedLabels, read(&self.dropped_labels));
        let missed = read(&self.missed_frees);
        if missed > 0 {
            diagnostics.notes.push(format!("blocks whose address was allocated again without a free: {missed}"));
        }
        let mut profile = builder.take();
        profile.add_diagnostics(&diagnostics);
        profile
    }

    fn end_span(&self, restart: bool) -> (SystemTime, Duration) {
        let (mut span, now) = (lock(&self.span), (SystemTime::now(), Instant::now()));
        let (start, since) = if restart { std::mem::replace(&mut span.started, now) } else { span.started };
        span.stated.take().unwrap_or((start, now.1 - since))
    }
}

impl std::fmt::Debug for Tracker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracker").field("interval", &self.interval).finish_non_exhaustive()
    }
}
