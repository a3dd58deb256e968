//! A shared library with a heap profiler of its own, which `plugins.rs` loads and unloads.

use pprof_deck_sampler::HeapProfiler;
use std::alloc::System;

#[global_allocator]
static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);

/// What the profile says while 16 MiB are in use.
#[unsafe(no_mangle)]
pub extern "C" fn bytes_in_use() -> i64 {
    let _block = std::hint::black_box(Vec::<u8>::with_capacity(16 << 20));
    HEAP.snapshot().resolve(&()).totals()[3]
}
