//! A global allocator that samples what goes through it.

use crate::Scope;
use pprof_deck::heap::{Block, Sampler, Tracker};
use pprof_deck::{AddressSpace, RawProfile, Sample, StackKind};
use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

/// Deeper stacks keep this many frames from the leaf.
const MAX_DEPTH: usize = 1024;
/// `record` and the function that calls it, which are never inlined.
const OWN_FRAMES: usize = 2;
/// Our other frames, the compiler's shims, and the standard library's layers that only pass a request on. Which of
/// these are inlined into the program's own functions differs between builds, so only names can tell them.
const ALLOCATOR_FRAMES: &str = "<?pprof_deck_sampler::heap::.*|(__rustc::)?__r(ust|g)_(re)?alloc.*|\
    <?alloc::(alloc|raw_vec)::.*|core::alloc::.*";

/// A refresh that no stack needs waits for so many times as long as the last one took, and at most [`MAX_PAUSE`].
const PAUSE_FACTOR: u32 = 500;
const MAX_PAUSE: Duration = Duration::from_secs(1);

thread_local! {
    // None of these has a destructor, so they work while a thread starts and ends.
    /// It picks every block, until the first one has given it its interval.
    static PICKER: UnsafeCell<Sampler> = const { UnsafeCell::new(Sampler::new(0)) };
    static PICKER_INTERVAL: Cell<u64> = const { Cell::new(0) };
    /// Whether the thread is in the profiler, whose own allocations are not the program's.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Wraps an allocator, and records the stack and [labels](Scope) of one allocation for each `interval` bytes, on
/// average. A process has one, as its global allocator.
///
/// ```
/// use pprof_deck_sampler::HeapProfiler;
/// use pprof_deck_sampler::pprof_deck::NativeSymbolizer;
///
/// #[global_allocator]
/// static HEAP: HeapProfiler<std::alloc::System> = HeapProfiler::new(std::alloc::System, 512 << 10);
///
/// fn main() -> pprof_deck_sampler::pprof_deck::Result<()> {
///     HEAP.snapshot().resolve(&NativeSymbolizer::new()).write_gzip(std::io::sink())
/// }
/// ```
///
/// Profiles have Go's four sample types: `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`. The child
/// of a `fork` starts with an empty one. Where the crate cannot walk stacks, it only passes the calls on.
#[derive(Debug)]
pub struct HeapProfiler<A> {
    inner: A,
    interval: u64,
    /// Null before the first sample. It is never freed.
    records: AtomicPtr<Records>,
}

/// All that has been sampled in one process.
struct Records {
    tracker: Tracker,
    space: AddressSpace,
    /// The number of forks when it was made. In a child, a thread that no longer exists may hold its locks.
    forks: u64,
    made: Instant,
    /// In nanoseconds since `made`.
    next_refresh: AtomicU64,
}

impl Records {
    fn new(interval: u64) -> Self {
        let (tracker, space) = (Tracker::new(interval), os::own_space().unwrap_or_default());
        Self { tracker, space, forks: os::forks(), made: Instant::now(), next_refresh: AtomicU64::new(0) }
    }

    /// A stack through a library needs a refresh, since that may have taken the addresses of another. One that
    /// `is_lasting` refreshes only now and then, to see a library go before the next one comes: with a JIT, or in a
    /// forked child, each refresh reads the process's whole map.
    fn refresh(&self, is_lasting: bool) {
        let began = self.made.elapsed();
        let claim = |next| (u128::from(next) <= began.as_nanos()).then_some(u64::MAX);
        if is_lasting && self.next_refresh.fetch_update(Relaxed, Relaxed, claim).is_err() {
            return;
        }
        _ = self.space.refresh();
        let ended = self.made.elapsed();
        let pause =
            if is_lasting { (ended.saturating_sub(began) * PAUSE_FACTOR).min(MAX_PAUSE) } else { Duration::ZERO };
        self.next_refresh.store((ended + pause).as_nanos() as u64, Relaxed);
    }
}

impl<A> HeapProfiler<A> {
    /// `interval` is the mean number of bytes between samples; 512 KiB is usual. With 0, every block is recorded.
    pub const fn new(inner: A, interval: u64) -> Self {
        Self { inner, interval, records: AtomicPtr::new(null_mut()) }
    }

    /// What is in use now, and what has been allocated since the start or the last [`take`](Self::take).
    /// [`Profile::delta`](pprof_deck::Profile::delta) of two snapshots shows what grew between them.
    pub fn snapshot(&self) -> RawProfile {
        self.profile(Tracker::snapshot)
    }

    /// Like [`snapshot`](Self::snapshot), but then the `alloc_` columns start again from 0. Use it to profile without
    /// end.
    pub fn take(&self) -> RawProfile {
        self.profile(Tracker::take)
    }

    fn profile(&self, make: fn(&Tracker) -> RawProfile) -> RawProfile {
        let _inside = Inside::enter();
        let mut profile = make(&self.records_or_new().tracker);
        profile.drop_frames(ALLOCATOR_FRAMES);
        profile
    }

    #[inline]
    fn records(&self) -> Option<&Records> {
        // SAFETY: it is null or a leaked box.
        unsafe { self.records.load(Acquire).as_ref() }.filter(|records| records.forks == os::forks())
    }

    /// Threads that come at once each make their own, and one wins. None waits, since it may hold a lock that the
    /// others need, such as the loader's.
    fn records_or_new(&self) -> &Records {
        loop {
            let old = self.records.load(Acquire);
            if let Some(records) = self.records() {
                return records;
            }
            let _no_fork = os::NoFork::try_new();
            let new = Box::into_raw(Box::new(Records::new(self.interval)));
            if self.records.compare_exchange(old, new, AcqRel, Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }

    /// False for nearly all blocks that are not recorded. In a forked child it may read the parent's records.
    #[inline(always)]
    fn may_hold(&self, block: *mut u8) -> bool {
        // SAFETY: it is null or a leaked box.
        unsafe { self.records.load(Acquire).as_ref() }
            .is_some_and(|records| records.tracker.may_hold(block.addr() as u64))
    }

    /// Records the block if it is picked.
    #[inline(always)]
    fn sample(&self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: only this thread has it, and a sampler does not allocate.
        let is_picked = PICKER.with(|picker| unsafe {
            if PICKER_INTERVAL.replace(self.interval) != self.interval {
                *picker.get() = Sampler::new(self.interval);
            }
            (*picker.get()).sample(size as u64)
        });
        if is_picked {
            self.record(block, size);
        }
        block
    }

    #[inline(never)]
    fn record(&self, block: *mut u8, size: usize) {
        let Some(_inside) = Inside::enter().filter(|_| !block.is_null()) else { return };
        // The program may be between a system call and its look at `errno`.
        #[cfg(supported)]
        let _errno = crate::linux::KeptErrno::new();
        let no_fork = os::NoFork::try_new();
        // This thread's stack may be nearly used up.
        let mut addresses = vec![0; 1 + OWN_FRAMES + MAX_DEPTH];
        let (len, is_whole, is_lasting) = os::capture(&mut addresses);
        os::with_room(|| {
            let (records, scope) = (self.records_or_new(), Scope::current());
            if no_fork.is_some() {
                os::prepare_when_due();
                records.refresh(is_lasting);
            }
            let sample =
                Sample::new(&records.space, &addresses[len.min(OWN_FRAMES)..len], &[]).kind(StackKind::ReturnAddresses);
            let sample = scope.labels().map_or(sample, |labels| sample.labels(labels));
            let block = Block::new(block.addr() as u64, size as u64);
            records.tracker.alloc(block, if is_whole { sample } else { sample.truncated() });
        });
    }
}

/// Counts a block that is certainly not picked, and says whether it was one.
#[inline(always)]
fn skips(size: usize) -> bool {
    // SAFETY: only this thread has it, and `skip` does not allocate.
    !cfg!(supported) || PICKER.with(|picker| unsafe { (*picker.get()).skip(size as u64) })
}

/// The rare calls are whole functions of their own. The usual ones then need no stack frame, and jump to `inner`.
impl<A: GlobalAlloc> HeapProfiler<A> {
    #[cold]
    #[inline(never)]
    unsafe fn alloc_sampled<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let block = unsafe { if ZEROED { self.inner.alloc_zeroed(layout) } else { self.inner.alloc(layout) } };
        self.sample(block, layout.size())
    }

    #[cold]
    #[inline(never)]
    unsafe fn dealloc_recorded(&self, block: *mut u8, layout: Layout) {
        // First, or another thread could get the address and record it.
        if let Some(records) = self.records() {
            records.tracker.free(block.addr() as u64);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { self.inner.dealloc(block, layout) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn realloc_sampled(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let reallocate = || Some(unsafe { self.inner.realloc(block, layout, size) }).filter(|moved| !moved.is_null());
        let moved = match self.records() {
            Some(records) => records.tracker.realloc(block.addr() as u64, reallocate),
            None => reallocate(),
        };
        self.sample(moved.unwrap_or(null_mut()), size)
    }
}

// SAFETY: every call goes to `inner` as it came, and its result comes back unchanged. Recording does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for HeapProfiler<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe { if skips(layout.size()) { self.inner.alloc(layout) } else { self.alloc_sampled::<false>(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe {
            if skips(layout.size()) { self.inner.alloc_zeroed(layout) } else { self.alloc_sampled::<true>(layout) }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe {
            if self.may_hold(block) { self.dealloc_recorded(block, layout) } else { self.inner.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe {
            match !self.may_hold(block) && skips(size) {
                true => self.inner.realloc(block, layout, size),
                false => self.realloc_sampled(block, layout, size),
            }
        }
    }
}

/// Marks the thread as being in the profiler, until it is dropped.
struct Inside;

impl Inside {
    /// `None` if it is there already.
    fn enter() -> Option<Self> {
        if IS_INSIDE.replace(true) { None } else { Some(Self) }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(false);
    }
}

#[cfg(supported)]
mod os {
    pub(super) use crate::capture::{capture, prepare_when_due};
    pub(super) use crate::linux::fork::{NoFork, forks, own_space};
    pub(super) use crate::linux::room::with_room;
}

#[cfg(not(supported))]
mod os {
    pub struct NoFork;

    impl NoFork {
        pub fn try_new() -> Option<Self> {
            None
        }
    }

    pub fn capture(_: &mut [u64]) -> (usize, bool, bool) {
        (0, false, false)
    }

    pub fn prepare_when_due() {}

    pub fn forks() -> u64 {
        0
    }

    pub fn own_space() -> pprof_deck::Result<pprof_deck::AddressSpace> {
        Ok(pprof_deck::AddressSpace::new())
    }

    pub fn with_room(mut work: impl FnMut()) {
        work();
    }
}
