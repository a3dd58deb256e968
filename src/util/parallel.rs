//! Runs independent jobs on the threads that the host has allowed.

use std::sync::atomic::{AtomicUsize, Ordering};

/// [`ThreadPermits::map`], on up to `threads` threads with the caller's.
pub(crate) fn map<S, T: Send>(
    jobs: usize,
    threads: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) -> T + Sync,
) -> Vec<T> {
    ThreadPermits::new(threads).map(jobs, 1, state, work)
}

/// A number of threads that jobs share with the jobs inside them. A large job so gets the threads that the small ones
/// beside it no longer need.
pub(crate) struct ThreadPermits {
    /// How many more may be started.
    spare: AtomicUsize,
}

impl ThreadPermits {
    /// `threads` includes the caller's.
    pub fn new(threads: usize) -> Self {
        Self { spare: AtomicUsize::new(threads.saturating_sub(1)) }
    }

    /// `work(state, 0)` to `work(state, jobs - 1)`, in that order. The caller's thread takes the first, and starts
    /// another whenever one is spare and `jobs_per_thread` jobs wait for it. Each thread has a `state` of its own.
    pub fn map<S, T: Send>(
        &self,
        jobs: usize,
        jobs_per_thread: usize,
        state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize) -> T + Sync,
    ) -> Vec<T> {
        if jobs == 1 {
            return vec![work(&mut state(), 0)];
        }
        let next = AtomicUsize::new(0);
        let claims = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&job| job < jobs);
        let helper = || {
            let _own = super::own_work::OwnWork::begin();
            let mut state = state();
            let results: Vec<_> = claims().map(|job| (job, work(&mut state, job))).collect();
            self.spare.fetch_add(1, Ordering::Relaxed);
            results
        };
        let mut results = std::thread::scope(|scope| {
            let (mut state, mut helpers, mut results) = (state(), Vec::new(), Vec::new());
            for job in claims() {
                // If a thread cannot be started, the others do its share.
                while jobs - job > (helpers.len() + 1) * jobs_per_thread && self.take_spare() {
                    helpers.extend(std::thread::Builder::new().name("pprof-deck".into()).spawn_scoped(scope, helper));
                }
                results.push((job, work(&mut state, job)));
            }
            for helper in helpers {
                results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        results.sort_unstable_by_key(|&(job, _)| job);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn take_spare(&self) -> bool {
        self.spare.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |spare| spare.checked_sub(1)).is_ok()
    }
}
