//! The test program's allocator, which counts each thread's calls and hands them to a heap profiler.

use pprof_deck_sampler::HeapProfiler;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(pub static ALLOCATOR_CALLS: Cell<u64> = const { Cell::new(0) });

pub static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);

pub struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: it passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATOR_CALLS.set(ALLOCATOR_CALLS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { HEAP.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        ALLOCATOR_CALLS.set(ALLOCATOR_CALLS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { HEAP.dealloc(block, layout) }
    }
}
