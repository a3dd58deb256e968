//! The allocation sampler and tracker.

use crate::builder::{pprof_deck_sample, with_sample};
use crate::input::{Growable, read_options};
use crate::profile::pprof_deck_raw_profile;
use crate::status::{create, free, guard, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::heap::{Block, Sampler, Tracker};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};

/// Decides which allocations to record. Give each thread its own, zeroed but for `interval` and `seed`; it needs no
/// other setup, and no freeing. Final.
#[repr(C)]
#[derive(Debug)]
pub struct pprof_deck_heap_sampler {
    /// The mean number of bytes between picks; 512 KiB is usual. With 0, every block is picked.
    pub interval: u64,
    /// If not 0, it makes the picks repeatable. Threads that allocate alike need different seeds.
    pub seed: u64,
    /// The library's.
    pub state: [u64; 6],
}

/// Returns 1 if a block of `size` bytes is to be recorded, and otherwise, or for NULL, 0. It never allocates or locks.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_sampler_sample(sampler: Option<&mut pprof_deck_heap_sampler>, size: u64) -> u32 {
    const { assert!(size_of::<Sampler>() <= size_of::<[u64; 5]>() && align_of::<Sampler>() <= align_of::<u64>()) };
    let Some(pprof_deck_heap_sampler { interval, seed, state: [started, room @ ..] }) = sampler else { return 0 };
    let own = room.as_mut_ptr().cast::<Sampler>();
    // SAFETY: a sampler fits there, is written before it is read, and holds only numbers.
    unsafe {
        if *started == 0 {
            let new = Sampler::new(*interval);
            own.write(if *seed == 0 { new } else { new.with_seed(*seed) });
            *started = 1;
        }
        (*own).sample(size).into()
    }
}

/// Sums up allocations by stack and labels, as `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`. Any
/// threads may use it at once, but not in a signal handler.
///
/// Report a block after it is allocated and before it is freed. A hook may report any allocation, even one that this
/// library makes, and needs no guard flag for that. It needs one if it allocates itself, as some unwinders do. Passing a
/// stack counts as that if it has over 8 segments or 32 named frames, or a name that is not UTF-8.
#[derive(Debug)]
pub struct pprof_deck_heap_tracker(Tracker);

/// The settings of a tracker.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_heap_tracker_options {
    /// The sizeof this struct.
    pub size: usize,
    /// For the stacks, in bytes. When it is full, new ones add up under `[over budget]`. The default is 256 MiB.
    pub max_memory: usize,
    /// The interval of the samplers. The default is that every block is reported.
    pub interval: u64,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl Growable for pprof_deck_heap_tracker_options {}

/// Makes a tracker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_heap_tracker_new(
    options: *const pprof_deck_heap_tracker_options,
    out: Option<&mut *mut pprof_deck_heap_tracker>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let options = unsafe { read_options(options) }?;
        let mut tracker = Tracker::new(options.interval);
        if options.max_memory != 0 {
            tracker.set_max_memory(options.max_memory);
        }
        Ok(pprof_deck_heap_tracker(tracker))
    })
}

/// Frees a tracker. Stop reporting to it first.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_tracker_free(tracker: Option<Box<pprof_deck_heap_tracker>>) {
    free(tracker);
}

/// Records a block of `size` bytes. `stack` gives the stack and the labels; its values are not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_heap_tracker_record_alloc(
    tracker: Option<&pprof_deck_heap_tracker>,
    address: u64,
    size: u64,
    stack: *const pprof_deck_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    unsafe { record(tracker, Block::new(address, size), stack, error) }
}

/// Records a block that the allocator has weighed already: it stands for so many `objects` and `bytes`, which are not
/// scaled again. What is negative or not a number counts as 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_heap_tracker_record_weighted(
    tracker: Option<&pprof_deck_heap_tracker>,
    address: u64,
    objects: f64,
    bytes: f64,
    stack: *const pprof_deck_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    unsafe { record(tracker, Block::new(address, 0).with_weight(objects, bytes), stack, error) }
}

unsafe fn record(
    tracker: Option<&pprof_deck_heap_tracker>,
    block: Block,
    stack: *const pprof_deck_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        with_sample(stack, |stack| required(tracker, "tracker").map(|own| own.0.alloc(block, stack)))
    })
}

/// Takes away the block at `address`, if one is recorded. Call it for every free: it never allocates, and takes no
/// lock for nearly all blocks that were not sampled. With NULL for a tracker, it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_tracker_record_free(tracker: Option<&pprof_deck_heap_tracker>, address: u64) {
    if let Some(tracker) = tracker {
        tracker.0.free(address);
    }
}

/// The allocator's own `realloc`. It takes no context, so that `realloc` itself, or what `dlsym` found, can be passed.
pub type pprof_deck_realloc_fn = Option<unsafe extern "C" fn(block: *mut c_void, size: usize) -> *mut c_void>;

/// Returns `reallocate(block, size)`, and records the old block as freed, unless that is NULL and `size` is not 0.
/// Then sample and record the new block like any other. This is right even if another thread gets the old address
/// meanwhile. `tracker` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_heap_tracker_realloc(
    tracker: Option<&pprof_deck_heap_tracker>,
    block: *mut c_void,
    size: usize,
    reallocate: pprof_deck_realloc_fn,
) -> *mut c_void {
    // SAFETY: the caller's contract.
    let resize = || Some(unsafe { reallocate?(block, size) }).filter(|new| !new.is_null() || size == 0);
    tracker.map_or_else(resize, |tracker| tracker.0.realloc(block.addr() as u64, resize)).unwrap_or(null_mut())
}

/// Gives the span of the next profile, in nanoseconds since 1970. Without it, a snapshot is dated when it is made
/// and has no duration, and a take spans the time since the last one.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_tracker_set_time(
    tracker: Option<&pprof_deck_heap_tracker>,
    start_nanos: u64,
    duration_nanos: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let [start, duration] = [start_nanos, duration_nanos].map(Duration::from_nanos);
        required(tracker, "tracker")?.0.set_time(SystemTime::UNIX_EPOCH + start, duration);
        Ok(())
    })
}

/// What is in use now, and what has been allocated since the start, whatever was taken. Other threads go on meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_tracker_snapshot(
    tracker: Option<&pprof_deck_heap_tracker>,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(required(tracker, "tracker")?.0.snapshot().into()))
}

/// What is in use now, and what has been allocated since the last take. It may forget stacks with no block in use.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_heap_tracker_take(
    tracker: Option<&pprof_deck_heap_tracker>,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(required(tracker, "tracker")?.0.take().into()))
}
