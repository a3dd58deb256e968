//! The programs on jemalloc, with our profiler.

use pprof_deck_sampler::HeapProfiler;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: HeapProfiler<Jemalloc> = HeapProfiler::new(Jemalloc, 512 << 10);

fn main() {
    ALLOCATOR.set_enabled(std::env::args().nth(2).as_deref() != Some("off"));
    peers::sampler::heap::serve();
}
