//! The programs on the system's allocator, with our profiler.

use pprof_deck_sampler::HeapProfiler;
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);

fn main() {
    ALLOCATOR.set_enabled(std::env::args().nth(2).as_deref() != Some("off"));
    peers::sampler::heap::serve();
}
