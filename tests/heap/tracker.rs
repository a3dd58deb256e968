use crate::{assert_stacks, seeded, support, with_stack};
use pprof_deck::heap::{Block, Sampler, Tracker};
use pprof_deck::{AddressSpace, Counter, Frame, LabelValue, Labels, Mapping, Profile, ProfileBuilder};
use pprof_deck::{Sample, Segment, StackKind};
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

fn alloc(tracker: &Tracker, address: u64, size: u64, names: &str) {
    with_stack(names, |stack| tracker.alloc(Block::new(address, size), stack));
}

fn snapshot(tracker: &Tracker) -> Profile {
    tracker.snapshot().resolve(&())
}

#[test]
fn two_sizes_on_one_stack_are_weighed_apart_and_freed_to_exactly_zero() {
    let tracker = Tracker::new(512 << 10);
    (0..16).for_each(|address| alloc(&tracker, address, 8, "f"));
    alloc(&tracker, 16, 8 << 20, "f");
    assert_stacks(&snapshot(&tracker), &[("f", [1_048_585, 16_777_281, 1_048_585, 16_777_281])]);

    for address in 0..17 {
        tracker.realloc(address, || Some(())).unwrap();
        alloc(&tracker, 100 + address, 1000 + 77 * address, "g");
    }
    (100..117).rev().for_each(|address| tracker.free(address));
    let stacks = support::stacks(&snapshot(&tracker));
    assert_eq!((&stacks["f"][..], &stacks["g"][2..]), (&[1_048_585, 16_777_281, 0, 0][..], &[0, 0][..]));
}

#[test]
fn input_is_exact_sampled_or_already_weighted() {
    let block = Block::new(1, 1000);
    for (interval, block, expected) in [
        (0, block, [10, 10_000]),
        (0, Block::new(1, 0), [10, 0]),
        // 1 / (1 - 1/e) = 1.58198: fractions add up before they are rounded.
        (1000, block, [16, 15_820]),
        (1000, Block::new(1, 0), [10_005, 0]),
        (1000, block.with_weight(2.5, 2500.0), [25, 25_000]),
        (1000, block.with_weight(f64::NAN, 7.0), [0, 70]),
        (1000, block.with_weight(1.0, -7.0), [10, 0]),
        (0, Block::new(1, (1 << 53) + 1), [10, 10 * ((1 << 53) + 1)]),
    ] {
        let tracker = Tracker::new(interval);
        for _ in 0..10 {
            with_stack("f", |stack| tracker.alloc(block, stack));
            tracker.free(1);
        }
        assert_eq!(snapshot(&tracker).totals(), [expected[0], expected[1], 0, 0], "{block:?}");
    }
}

#[test]
fn sums_saturate_and_still_come_back_to_zero() {
    let tracker = Tracker::new(0);
    alloc(&tracker, 1, u64::MAX, "f");
    with_stack("f", |stack| tracker.alloc(Block::new(2, 1).with_weight(1.0, f64::INFINITY), stack));
    let full = snapshot(&tracker);
    assert_eq!((full.totals(), full.diagnostics().count(Counter::Saturated)), (vec![2, i64::MAX, 2, i64::MAX], 2));
    (1..3).for_each(|address| tracker.free(address));
    assert_eq!(snapshot(&tracker).totals(), [2, i64::MAX, 0, 0]);
}

#[test]
fn sampled_estimates_are_close_for_small_and_large_blocks() {
    let (tracker, mut sampler) = (Tracker::new(4096), Sampler::new(4096).with_seed(5));
    let kinds = [("small", 24, 1_000_000), ("near", 4000, 10_000), ("large", 100_000, 100)];
    for (kind, (name, size, count)) in kinds.into_iter().enumerate() {
        (0..count).filter(|_| sampler.sample(size)).for_each(|n| alloc(&tracker, n << 2 | kind as u64, size, name));
    }
    let stacks = support::stacks(&snapshot(&tracker));
    for (name, size, count) in kinds {
        for (estimate, truth) in stacks[name].iter().zip([count, count * size].repeat(2)) {
            assert!((*estimate as f64 / truth as f64 - 1.0).abs() < 0.05, "{name}: {estimate} for {truth}");
        }
    }
}

#[test]
fn header_is_that_of_a_go_heap_profile() {
    let tracker = Tracker::new(4096);
    let span = (SystemTime::UNIX_EPOCH + Duration::from_secs(9), Duration::from_secs(2));
    tracker.set_time(span.0, span.1);
    let profile = snapshot(&tracker);
    let columns: Vec<_> = profile.sample_types().map(|(name, unit)| format!("{name}/{unit}")).collect();
    assert_eq!(columns, ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"]);
    assert_eq!((profile.period(), profile.default_sample_index()), (Some((("space", "bytes"), 4096)), 3));
    assert_eq!((profile.start_time(), profile.duration()), (Some(span.0), span.1));
}

#[test]
fn diff_of_two_snapshots_is_the_growth() {
    let tracker = Tracker::new(0);
    for (address, names) in [(1, "steady"), (2, "leak"), (3, "shrinks")] {
        alloc(&tracker, address, 100, names);
    }
    let before = snapshot(&tracker);
    alloc(&tracker, 4, 50, "leak");
    tracker.free(3);
    let growth = Profile::diff(&before, &snapshot(&tracker)).unwrap();
    assert_stacks(&growth, &[("leak", [1, 50, 1, 50]), ("shrinks", [0, 0, -1, -100])]);
}

#[test]
fn address_that_another_thread_gets_during_a_realloc_stays_in_use() {
    let tracker = Tracker::new(0);
    alloc(&tracker, 1, 10, "old");
    tracker.realloc(1, || {
        alloc(&tracker, 1, 20, "other");
        Some(())
    });
    let profile = snapshot(&tracker);
    assert_stacks(&profile, &[("old", [1, 10, 0, 0]), ("other", [1, 20, 1, 20])]);
    assert_eq!(profile.diagnostics().notes().len(), 0);
}

#[test]
fn every_shape_of_stack_comes_out_as_a_builder_would_give_it() {
    let (space, other, labels) = (AddressSpace::new(), AddressSpace::new(), Labels::new([("pool", "a")]));
    other.map(Mapping::new(0x10..0x100, 0, "other.so")).unwrap();
    let frames = [Frame::new("f").with_file("f.py").with_line(3).with_inlined(true).with_entry(1), Frame::new("g")];
    let moved = [frames[0].with_line(4), frames[1]];
    let mixed = [frames, moved].map(|frames| frames.to_vec());
    let mixed = mixed.each_ref().map(|frames| [Segment::new(&space, &[0x20]), Segment::named(frames)]);
    let values = [1, 8, 1, 8];
    let plain = Sample::new(&space, &[0x20, 0x30], &values);
    let samples = [
        plain,
        plain.labels(&labels),
        plain.truncated(),
        plain.kind(StackKind::ReturnAddresses),
        plain.epoch(other.epoch()),
        Sample::new(&other, &[0x20, 0x30], &values),
        Sample::new(&space, &[], &values),
        Sample::from_segments(&mixed[0], &values),
        Sample::from_segments(&mixed[1], &values),
        Sample::lost(2, &values),
    ];
    let tracker = Tracker::new(0);
    let mut builder = ProfileBuilder::new(snapshot(&tracker).sample_types()).unwrap();
    for (&sample, address) in samples.iter().cycle().zip(0..30) {
        tracker.alloc(Block::new(address, 8), sample);
        builder.add(sample).unwrap();
    }
    let show = |profile: Profile| {
        let samples = profile.samples().map(|sample| format!("{sample:?} {:?}", sample.frames().collect::<Vec<_>>()));
        (samples.collect::<Vec<_>>(), profile.diagnostics().to_string())
    };
    assert_eq!(show(snapshot(&tracker)), show(builder.take().resolve(&())));
}

#[test]
fn stacks_over_the_budget_keep_their_sums_and_take_makes_room_again() {
    let mut tracker = Tracker::new(0);
    tracker.set_max_memory(4096);
    (0..100).for_each(|n| alloc(&tracker, n, 8, &format!("f{n}")));
    let profile = snapshot(&tracker);
    let over = support::stacks(&profile)["[over budget]"][0];
    assert!((50..100).contains(&over));
    assert_eq!(profile.diagnostics().count(Counter::OverBudget), over as u64);
    assert_eq!(profile.totals(), [100, 800, 100, 800]);

    (0..100).for_each(|n| tracker.free(n));
    assert_eq!(tracker.take().resolve(&()).totals(), [100, 800, 0, 0]);
    alloc(&tracker, 1, 8, "new");
    assert_stacks(&tracker.take().resolve(&()), &[("new", [1, 8, 1, 8])]);
    let rest = 100 - over;
    let all = [
        ("new", [1, 8, 1, 8]),
        ("[over budget]", [over, 8 * over, 0, 0]),
        ("[forgotten stacks]", [rest, 8 * rest, 0, 0]),
    ];
    assert_stacks(&snapshot(&tracker), &all);
}

#[test]
fn snapshot_is_dated_when_it_is_made_and_a_take_spans_the_time_since_the_last() {
    let tracker = Tracker::new(0);
    std::thread::sleep(Duration::from_millis(20));
    let before = SystemTime::now();
    let (first, taken, second) = (snapshot(&tracker), tracker.take().resolve(&()), snapshot(&tracker));
    assert!(first.start_time() >= Some(before) && first.duration().is_zero());
    assert!(taken.start_time() < Some(before) && taken.duration() >= Duration::from_millis(20));
    let delta = Profile::delta(&first, &second, &[]).unwrap();
    assert_eq!(delta.start_time().map(|start| start + delta.duration()), second.start_time());
}

#[test]
fn block_keeps_the_weight_of_its_own_interval() {
    let tracker = Tracker::new(1000);
    alloc(&tracker, 1, 1000, "before");
    tracker.set_interval(0);
    alloc(&tracker, 2, 1000, "after");
    with_stack("late", |stack| tracker.alloc(Block::new(3, 1000).with_interval(1000), stack));
    tracker.free(1);
    let expected = [("before", [2, 1582, 0, 0]), ("after", [1, 1000, 1, 1000]), ("late", [2, 1582, 2, 1582])];
    assert_stacks(&snapshot(&tracker), &expected);
}

#[test]
fn labels_that_never_repeat_are_given_up_before_stacks() {
    let mut tracker = Tracker::new(0);
    tracker.set_max_memory(64 << 10);
    for n in 0..4000 {
        let labels = Labels::default().with_number("request", n as i64, "");
        with_stack(&format!("f{}", n / 1000), |stack| tracker.alloc(Block::new(n, 8), stack.labels(&labels)));
    }
    let profile = tracker.take().resolve(&());
    let sums = [1000, 8000, 1000, 8000];
    assert_stacks(&profile, &[("f0", sums), ("f1", sums), ("f2", sums), ("f3", sums)]);
    let labelled = profile.samples().filter(|sample| sample.label("request").is_some()).count() as u64;
    assert!(labelled > 50);
    assert_eq!(profile.diagnostics().count(Counter::DroppedLabels), 4000 - labelled);
    assert_eq!(tracker.take().resolve(&()).diagnostics().count(Counter::DroppedLabels), 0);
}

#[test]
fn mappings_are_kept_while_a_block_needs_them_and_no_longer() {
    let (space, tracker, file) = (AddressSpace::new(), Tracker::new(0), Arc::new(tempfile::tempfile().unwrap()));
    space.map(Mapping::new(0x1000..0x2000, 0, "first.so").with_file(file.clone())).unwrap();
    let labels = Labels::default().with_number("tid", 0, "");
    tracker.alloc(Block::new(1, 8), Sample::new(&space, &[0x1100], &[]).labels(&labels));
    (0..2000).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "later.so")).unwrap());

    for _ in 0..2 {
        let profile = tracker.take().resolve(&());
        let sample = profile.samples().next().unwrap();
        assert_eq!(sample.locations().next().unwrap().mapping().unwrap().path(), "first.so");
        assert_eq!(sample.label("tid"), Some(LabelValue::Number(0, "count")));
    }
    tracker.free(1);
    drop(tracker.take());
    assert_eq!(Arc::strong_count(&file), 1);
}

#[test]
fn threads_that_free_each_others_blocks_during_takes_lose_nothing() {
    let (tracker, pool) = (Tracker::new(0), Mutex::new(Vec::new()));
    let work = |thread: u64| {
        for n in 0..3000 {
            alloc(&tracker, n * 4 + thread, 8, &format!("f{}", n % 50));
            let mut pool = pool.lock().unwrap();
            pool.push(n * 4 + thread);
            let other = (n % 3 != 0).then(|| pool.swap_remove(0));
            drop(pool);
            other.into_iter().for_each(|address| tracker.free(address));
        }
    };
    let take = || tracker.take().resolve(&()).totals();
    let meanwhile: i64 = std::thread::scope(|scope| {
        (0..4).for_each(|thread| _ = scope.spawn(move || work(thread)));
        (0..20).map(|_| take()[0]).sum()
    });
    let last = take();
    assert_eq!((meanwhile + last[0], &last[2..]), (12_000, &[4000, 32_000][..]));
}

#[derive(Clone, Debug)]
enum Step {
    Alloc { address: u64, size: u64, stack: u8 },
    Free(u64),
    Realloc { address: u64, succeeds: bool },
    Snapshot { take: bool },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..12u64, 0..5000u64, 0..4u8).prop_map(|(address, size, stack)| Step::Alloc { address, size, stack }),
        2 => (0..12u64).prop_map(Step::Free),
        2 => (0..12u64, any::<bool>()).prop_map(|(address, succeeds)| Step::Realloc { address, succeeds }),
        1 => any::<bool>().prop_map(|take| Step::Snapshot { take }),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_calls_give_the_sums_of_a_plain_list_of_blocks(
        interval in prop::sample::select(vec![0, 1000]),
        steps in prop::collection::vec(step(), 0..60),
    ) {
        let tracker = Tracker::new(interval);
        let (mut live, mut allocated, mut missed) = (BTreeMap::new(), Vec::new(), 0);
        let (mut taken, mut missed_at_take) = (0, 0);
        for step in steps.into_iter().chain([Step::Snapshot { take: false }]) {
            match step {
                Step::Alloc { address, size, stack } => {
                    alloc(&tracker, address, size, &stack.to_string());
                    allocated.push((stack, size));
                    missed += usize::from(live.insert(address, (stack, size)).is_some());
                }
                Step::Free(address) => {
                    tracker.free(address);
                    live.remove(&address);
                }
                Step::Realloc { address, succeeds } => {
                    prop_assert_eq!(tracker.realloc(address, || succeeds.then_some(7)), succeeds.then_some(7));
                    live.retain(|&other, _| other != address || !succeeds);
                }
                Step::Snapshot { take } => {
                    let profile = if take { tracker.take() } else { tracker.snapshot() }.resolve(&());
                    let mut expected = BTreeMap::<String, [f64; 4]>::new();
                    let (first, missed_since) = if take { (taken, missed - missed_at_take) } else { (0, missed) };
                    for (column, &(stack, size)) in allocated[first..].iter().map(|b| (0, b)).chain(live.values().map(|b| (2, b))) {
                        let chance = 1.0 - (-(size.max(1) as f64) / interval as f64).exp();
                        let sums = expected.entry(stack.to_string()).or_default();
                        sums[column] += 1.0 / chance;
                        sums[column + 1] += size as f64 / chance;
                    }
                    let stacks = support::stacks(&profile);
                    prop_assert!(stacks.keys().eq(expected.keys()));
                    for (&sum, expected) in stacks.values().flatten().zip(expected.values().flatten()) {
                        prop_assert!((sum as f64 - expected).abs() < 0.501, "{sum} for {expected}");
                    }
                    let note = format!("blocks whose address was allocated again without a free: {missed_since}");
                    prop_assert_eq!(profile.diagnostics().notes().next(), (missed_since > 0).then_some(&*note));
                    if take {
                        (taken, missed_at_take) = (allocated.len(), missed);
                    }
                }
            }
        }
    }
}

#[test]
fn may_hold_is_true_from_the_allocation_to_the_free() {
    let tracker = Tracker::new(0);
    let held = || (0..100).filter(|step| tracker.may_hold(step * 48)).count();
    assert_eq!(held(), 0);
    (0..100).for_each(|step| alloc(&tracker, step * 48, 8, "f"));
    assert_eq!(held(), 100);
    (0..100).for_each(|step| tracker.free(step * 48));
    assert_eq!(held(), 0);
}
