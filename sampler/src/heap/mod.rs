//! A global allocator that samples what goes through it.

#[cfg(supported)]
mod loaded_code;
#[cfg_attr(not(supported), path = "unsupported.rs")]
mod recorder;
mod std_frames;

use pprof_deck::RawProfile;
use pprof_deck::heap::{Block, OwnWork, Sampler, Tracker};
use recorder::Recorder;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The bit of a *setting* that switches sampling off. The other bits are the interval.
const OFF: u64 = 1 << 63;

/// One thread's choice of blocks.
struct Picker {
    /// The setting that `sampler` was made for.
    setting: u64,
    sampler: Sampler,
}

thread_local! {
    // It has no destructor, so it works while a thread starts and ends. This sampler skips no block.
    static PICKER: UnsafeCell<Picker> = const { UnsafeCell::new(Picker { setting: 0, sampler: Sampler::new(0) }) };
}

/// Wraps an allocator, and records the stack and [labels](crate::Scope) of one allocation for each `interval` bytes, on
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
/// Profiles have Go's four sample types: `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`. Their stacks
/// end at the code that called the standard library, and the profilers' own memory is not in them. The child of a `fork`
/// starts with an empty profile. Where the crate cannot walk stacks, it only passes the calls on.
#[derive(Debug)]
pub struct HeapProfiler<A> {
    inner: A,
    setting: AtomicU64,
    has_seen_a_block: AtomicBool,
    recorder: Recorder,
}

const fn setting_of(interval: u64) -> u64 {
    if interval < OFF { interval } else { OFF - 1 }
}

impl<A> HeapProfiler<A> {
    /// `interval` is the mean number of bytes between samples; 512 KiB is usual. With 0, every block is recorded.
    pub const fn new(inner: A, interval: u64) -> Self {
        let setting = AtomicU64::new(setting_of(interval));
        Self { inner, setting, has_seen_a_block: AtomicBool::new(false), recorder: Recorder::new() }
    }

    /// Changes the interval, from each thread's next allocation on. A block keeps the weight of the interval at which
    /// it was picked, so the sums stay right.
    pub fn set_interval(&self, bytes: u64) {
        _ = self.setting.fetch_update(Relaxed, Relaxed, |old| Some(old & OFF | setting_of(bytes)));
    }

    /// Switches sampling on or off; it starts on. While it is off, new blocks are in no profile, and the recorded ones
    /// are still followed until they are freed.
    pub fn set_enabled(&self, is_enabled: bool) {
        _ = self.setting.fetch_update(Relaxed, Relaxed, |old| Some(if is_enabled { old & !OFF } else { old | OFF }));
    }

    /// What is in use now, and what has been allocated since the start, whoever else reads this profiler.
    /// [`Profile::delta`](pprof_deck::Profile::delta) of two snapshots shows what grew between them.
    pub fn snapshot(&self) -> RawProfile {
        self.profile(Tracker::snapshot)
    }

    /// What is in use now, and what has been allocated since the last `take`. Use it to send a profile at intervals.
    pub fn take(&self) -> RawProfile {
        self.profile(Tracker::take)
    }

    fn profile(&self, read: fn(&Tracker) -> RawProfile) -> RawProfile {
        let (_own, setting) = (OwnWork::begin(), self.setting.load(Relaxed));
        let mut profile = self.recorder.tracker_or_new().map_or_else(
            || read(&Tracker::new(setting & !OFF)),
            |tracker| {
                tracker.set_interval(setting & !OFF);
                read(tracker)
            },
        );
        // Making the profile has allocated, so the global allocator has seen a block by now.
        if !cfg!(supported) {
            profile.add_comment("this profile is empty: HeapProfiler works only on Linux, on x86-64 and AArch64");
        } else if !self.has_seen_a_block.load(Relaxed) {
            profile.add_comment("this profile is empty: its HeapProfiler is not the program's #[global_allocator]");
        } else if setting & OFF != 0 {
            profile.add_comment("heap sampling is switched off: newer blocks are missing");
        }
        if let failures @ 1.. = self.recorder.failures() {
            profile.add_comment(format!("heap samples that could not be recorded: {failures}"));
        }
        profile.drop_frames(std_frames::ALLOCATOR_FRAMES);
        profile.drop_leaf_frames(std_frames::is_std);
        profile
    }

    /// Counts a block that is certainly not picked, and says whether it was one.
    #[inline(always)]
    fn skips(&self, size: usize) -> bool {
        // SAFETY: only this thread has it, and `skip` does not allocate. `GlobalAlloc` allows no empty block, and to say
        // so spares `skip` its case for those.
        let picker = unsafe {
            std::hint::assert_unchecked(size != 0);
            &mut *PICKER.with(UnsafeCell::get)
        };
        !cfg!(supported) || picker.setting == self.setting.load(Relaxed) && picker.sampler.skip(size as u64)
    }

    /// Records the block if it is picked.
    #[inline(always)]
    fn sample(&self, block: *mut u8, size: usize) -> *mut u8 {
        let setting = self.setting.load(Relaxed);
        if !self.has_seen_a_block.load(Relaxed) {
            self.has_seen_a_block.store(true, Relaxed);
        }
        // SAFETY: only this thread has it, and a sampler does not allocate.
        let picker = unsafe { &mut *PICKER.with(UnsafeCell::get) };
        if picker.setting != setting {
            // With `OFF` set, this is an interval so long that every block is skipped.
            *picker = Picker { setting, sampler: Sampler::new(setting) };
        }
        if picker.sampler.sample(size as u64) && setting & OFF == 0 && !block.is_null() {
            self.recorder.record(&Block::new(block.addr() as u64, size as u64).with_interval(setting));
        }
        block
    }
}

/// Whether two sizes of a page or more agree in their leading 8 bits, and so differ by under 1%.
///
/// A reallocation counts as a new block of its whole size, so a large buffer is sampled each time that it grows. If it
/// does that in place and in small steps, only the steps that change those bits count.
#[inline]
fn is_small_step(old: usize, new: usize) -> bool {
    old >= 4096 && (old ^ new) >> (old.ilog2() - 7) == 0
}

/// The rare calls are whole functions of their own. The usual ones then need no stack frame, and jump to `inner`. The
/// profiler is their last argument, so that the others stay in the registers that they came in.
impl<A: GlobalAlloc> HeapProfiler<A> {
    #[cold]
    #[inline(never)]
    unsafe fn alloc_sampled<const ZEROED: bool>(size: usize, align: usize, profiler: &Self) -> *mut u8 {
        // SAFETY: these are the parts of a layout, and the caller's promises are the same.
        let block = unsafe {
            let layout = Layout::from_size_align_unchecked(size, align);
            if ZEROED { profiler.inner.alloc_zeroed(layout) } else { profiler.inner.alloc(layout) }
        };
        profiler.sample(block, size)
    }

    #[cold]
    #[inline(never)]
    unsafe fn dealloc_recorded(block: *mut u8, size: usize, align: usize, profiler: &Self) {
        // First, or another thread could get the address and record it.
        if let Some(tracker) = profiler.recorder.tracker() {
            tracker.free(block.addr() as u64);
        }
        // SAFETY: these are the parts of a layout, and the caller's promises are the same.
        unsafe { profiler.inner.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
    }

    #[inline(never)]
    unsafe fn realloc_sampled(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let may_be_ignored = is_small_step(layout.size(), size) && self.setting.load(Relaxed) != 0;
        let mut result = null_mut();
        // `Some` if the old block counts as freed.
        let mut reallocate = || {
            // SAFETY: the caller's promises are the same.
            result = unsafe { self.inner.realloc(block, layout, size) };
            (!(result.is_null() || may_be_ignored && result == block)).then_some(())
        };
        let is_new_block = match self.recorder.tracker() {
            Some(tracker) => tracker.realloc(block.addr() as u64, reallocate),
            None => reallocate(),
        };
        if is_new_block.is_some() { self.sample(result, size) } else { result }
    }
}

// These are never inlined. In the host's own crate they would make its drop code too large to be inlined in turn, which
// costs more than a call does.
//
// SAFETY: every call goes to `inner` as it came, and its result comes back unchanged. Recording does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for HeapProfiler<A> {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe {
            if self.skips(layout.size()) {
                self.inner.alloc(layout)
            } else {
                Self::alloc_sampled::<false>(layout.size(), layout.align(), self)
            }
        }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe {
            if self.skips(layout.size()) {
                self.inner.alloc_zeroed(layout)
            } else {
                Self::alloc_sampled::<true>(layout.size(), layout.align(), self)
            }
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe {
            match self.recorder.may_hold(block) {
                true => Self::dealloc_recorded(block, layout.size(), layout.align(), self),
                false => self.inner.dealloc(block, layout),
            }
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // Whether a small step counts must not depend on whether the block is recorded, or the estimates are biased.
        let is_plain = !is_small_step(layout.size(), size) && !self.recorder.may_hold(block);
        // SAFETY: the caller's promises are the same.
        unsafe {
            match is_plain && self.skips(size) {
                true => self.inner.realloc(block, layout, size),
                false => self.realloc_sampled(block, layout, size),
            }
        }
    }
}
