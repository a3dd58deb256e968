//! Runs independent jobs on the threads that the host has allowed.

use std::sync::atomic::{AtomicUsize, Ordering};

/// `work(state, 0)` to `work(state, jobs - 1)`, in that order, computed on up to `threads` threads with the caller's.
/// Each thread has a `state` of its own. If a thread cannot be started, the others do its share.
pub(crate) fn map<S, T: Send>(
    jobs: usize,
    threads: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut state = state();
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.take_while(|&job| job < jobs).map(|job| (job, work(&mut state, job))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().name("pprof-deck".into()).spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads.min(jobs)).filter_map(start).collect();
        let mut results = worker();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(job, _)| job);
    results.into_iter().map(|(_, result)| result).collect()
}
