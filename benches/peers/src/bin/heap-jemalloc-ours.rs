//! The programs on jemalloc, with our profiler.

use pprof_deck_sampler::HeapProfiler;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: HeapProfiler<Jemalloc> = HeapProfiler::new(Jemalloc, 512 << 10);

fn main() {
    peers::sampler::heap::serve();
}
