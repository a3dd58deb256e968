//! The CPU profiler. It samples a whole process, so each test runs in a process of its own.

#[cfg(supported)]
mod accuracy;
#[cfg(supported)]
mod allocator;
#[cfg(supported)]
mod host;
#[cfg(supported)]
mod hostile;
#[cfg(supported)]
mod lifecycle;
#[cfg(supported)]
mod scopes;
#[cfg(supported)]
mod service;
#[cfg(supported)]
mod unusual_hosts;
#[cfg(supported)]
mod wall_clock;

#[test]
#[cfg(not(supported))]
fn starting_says_that_it_is_unsupported() {
    let error = pprof_deck_sampler::CpuProfiler::start(100).unwrap_err();
    assert_eq!(error.kind(), pprof_deck::ErrorKind::Unsupported);
}
