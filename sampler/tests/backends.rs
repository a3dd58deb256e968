//! The sampler's profiles, sent to the backends' checkers.
#![cfg(all(target_os = "linux", feature = "otlp"))]

#[path = "../../tests/support/backends/mod.rs"]
mod backends;

use pprof_deck_sampler::{CpuProfiler, HeapProfiler};
use std::alloc::System;
use std::hint::black_box;

#[global_allocator]
static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 64 << 10);

#[test]
fn cpu_and_heap_profiles_are_taken_and_shown_with_their_totals() {
    let cpu = CpuProfiler::start(500).unwrap();
    let _in_use = black_box(vec![0u8; 64 << 20]);
    let with_samples = loop {
        (0..1_000_000).for_each(|number| _ = black_box(number));
        let profile = cpu.take().resolve(&());
        if profile.samples().len() > 0 {
            break profile;
        }
    };
    backends::check_live(&with_samples);
    backends::check_live(&HEAP.snapshot().resolve(&()));
}
