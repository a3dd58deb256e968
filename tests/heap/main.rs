//! Heap profiles, retention paths and thread dumps.

#[path = "../support/mod.rs"]
mod support;

mod graph;
#[cfg(all(target_os = "linux", target_env = "gnu", feature = "native"))]
mod live;
mod reentry;
mod sampler;
mod threads;
mod tracker;

use pprof_deck::{Frame, Profile, Sample, Segment};
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeMap;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

/// Calls `use_it` with the stack of these space-separated names, leaf first.
fn with_stack<T>(names: &str, use_it: impl FnOnce(Sample<'_>) -> T) -> T {
    let frames: Vec<_> = names.split_whitespace().map(Frame::new).collect();
    use_it(Sample::from_segments(&[Segment::named(&frames)], &[]))
}

#[track_caller]
fn assert_stacks<const N: usize>(profile: &Profile, expected: &[(&str, [i64; N])]) {
    let expected: BTreeMap<_, _> =
        expected.iter().map(|(stack, values)| (stack.to_string(), values.to_vec())).collect();
    assert_eq!(support::stacks(&support::reread(profile)), expected);
}
