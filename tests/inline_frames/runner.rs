//! Runs a property on random cases: a few with a fixed seed, or for a long time with fresh ones.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// The error says what differs.
pub type Verdict = Result<(), String>;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a number")))
}

/// Panics with the smallest failing case that it finds.
pub fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value) -> Verdict) {
    let (start, soak) = (Instant::now(), setting("PPROF_DECK_SOAK_SECONDS").map(Duration::from_secs));
    for round in 1.. {
        let fresh = soak.map(|_| std::hash::RandomState::new().hash_one(round));
        let seed = setting("PPROF_DECK_SEED").or(fresh).unwrap_or(1);
        let mut config =
            Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
        // By default it gives up after a few steps for each case, long before a program is small.
        config.max_shrink_iters = config.max_shrink_iters.min(20_000);
        config.max_shrink_time = 60_000;
        match TestRunner::new(config).run(&strategy, |case| property(case).map_err(TestCaseError::fail)) {
            Ok(()) if soak.is_some_and(|soak| start.elapsed() < soak) => {}
            Ok(()) => return println!("{} cases passed", round * cases),
            Err(TestError::Fail(why, case)) => panic!("{why}\nin {case:?}\nTo repeat it, set PPROF_DECK_SEED={seed}"),
            Err(error) => panic!("{error}"),
        }
    }
}
