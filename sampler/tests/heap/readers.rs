//! What the profiles say: settings, several readers, and whose frames and memory they show.

use crate::{HEAP, SYMBOLS, assert_near, is_alone, snapshot, under};
use pprof_deck_sampler::pprof_deck::Profile;
use pprof_deck_sampler::{CpuProfiler, HeapProfiler};
use std::alloc::System;
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

#[inline(never)]
fn blocks(count: usize, bytes: usize) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    (0..count).for_each(|_| all.push(black_box(Vec::with_capacity(bytes))));
    all
}

#[test]
fn weights_stay_right_while_the_settings_change() {
    if !is_alone() {
        return;
    }
    let in_use = || under(&snapshot(), "readers::blocks")[3];
    HEAP.set_enabled(false);
    HEAP.set_interval(0);
    let _unseen = blocks(100, 1 << 20);
    assert!(snapshot().comments().any(|comment| comment.contains("switched off")));
    HEAP.set_enabled(true);
    let exact = blocks(4, 1);
    assert_eq!(in_use(), 4 + size_of_val(&exact[..]) as i64);

    // A thread that has just drawn a long distance notices a shorter interval at once.
    let rounds = [1 << 40, 4 << 10, 16 << 10].map(|interval| {
        HEAP.set_interval(interval);
        blocks(if interval == 1 << 40 { 1 } else { 10_000 }, 10_000)
    });
    assert_near(in_use(), 200_000_000);
    assert_eq!(snapshot().period(), Some((("space", "bytes"), 16 << 10)));
    HEAP.set_enabled(false);
    drop((exact, rounds));
    assert_eq!(in_use(), 0);
}

#[inline(never)]
fn churn_mib(count: usize) {
    (0..count).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(1 << 20))));
}

#[test]
fn takes_and_snapshots_do_not_disturb_each_other() {
    let take = || under(&HEAP.take().resolve(&*SYMBOLS), "readers::churn_mib")[0];
    churn_mib(30);
    let before = snapshot();
    churn_mib(5);
    assert_eq!(take(), 35);
    churn_mib(2);
    let delta = Profile::delta(&before, &snapshot(), &["alloc_objects", "alloc_space"]).unwrap();
    assert_eq!((under(&delta, "readers::churn_mib"), take()), ([7, 7 << 20, 0, 0], 2));
}

#[test]
fn making_profiles_adds_nothing_to_the_next() {
    if !is_alone() {
        return;
    }
    drop(black_box(vec![0u8; 1 << 20]));
    let before = snapshot();
    before.write_gzip(std::io::sink()).unwrap();
    let _kept = (Profile::diff(&before, &before), HEAP.take().resolve(&()).symbolize(&*SYMBOLS));
    let cpu = CpuProfiler::start(1000).unwrap();
    black_box((0..1_000_000u64).map(black_box).sum::<u64>());
    cpu.take().resolve(&*SYMBOLS).to_gzip().unwrap();
    let (before, after) = (before.totals(), snapshot().totals());
    // The few small blocks of this test stand for one interval each, if they are picked.
    assert!(after[1] - before[1] < 100 << 10, "{before:?} {after:?}");
}

#[test]
fn profiler_that_is_not_the_global_allocator_says_so() {
    let says_so = |profile: Profile| profile.comments().any(|comment| comment.contains("#[global_allocator]"));
    assert!(says_so(HeapProfiler::new(System, 8 << 10).snapshot().resolve(&())));
    assert!(!says_so(HEAP.snapshot().resolve(&())));
}

struct Name(String);

impl From<String> for Name {
    #[inline(never)]
    fn from(text: String) -> Self {
        Self(black_box(text.repeat(1 << 20)))
    }
}

#[inline(never)]
fn fill_collections() -> impl Sized {
    let names: Vec<Name> = ["a", "b"].into_iter().map(String::from).map(Into::into).collect();
    let (mut hashed, mut sorted) = (HashMap::new(), BTreeMap::new());
    for key in 0..20_000 {
        hashed.insert(key, format!("{key:20}"));
        sorted.insert(key, key.to_string());
    }
    black_box((names[0].0.clone(), hashed, sorted))
}

#[test]
fn stacks_end_in_the_programs_own_functions() {
    let _kept = fill_collections();
    let profile = snapshot();
    let samples =
        profile.samples().filter(|sample| sample.frames().any(|frame| frame.name().ends_with("::fill_collections")));
    let mut leaves: Vec<_> = samples.map(|sample| sample.frames().next().unwrap().name()).collect();
    leaves.sort_unstable();
    leaves.dedup();
    let from = "<heap::readers::Name as core::convert::From<alloc::string::String>>::from";
    assert_eq!(leaves, [from, "heap::readers::fill_collections"]);
}

#[inline(never)]
fn grow_in_steps(buffer: &mut Vec<u8>) {
    (1..=32 << 10).for_each(|step| buffer.reserve_exact((8 << 20) + 256 * step));
}

#[test]
fn buffer_that_grows_in_small_steps_is_seldom_sampled_and_has_its_size() {
    let mut buffer = Vec::new();
    grow_in_steps(&mut buffer);
    let [samples, _, blocks, bytes] = under(&snapshot(), "readers::grow_in_steps");
    assert!(samples < 3000 && blocks == 1, "{samples} {blocks}");
    assert!((0..160 << 10).contains(&((16 << 20) - bytes)), "{bytes}");
}
