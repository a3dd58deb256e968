//! The queue, on one thread.

use crate::support::stacks;
use crate::{builder, drained, queue_of};
use pprof_deck::queue::{LabelsId, Pushed, QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Counter, Labels, Mapping, Profile, ProfileBuilder, Sample, StackKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each sample as text, in a fixed order.
fn rows(profile: &Profile) -> Vec<String> {
    let mut rows: Vec<_> = profile.samples().map(|sample| format!("{sample:?}")).collect();
    rows.sort();
    rows
}

/// The labels of the sample with this weight.
fn labels_of(profile: &Profile, weight: i64) -> String {
    let sample = profile.samples().find(|sample| sample.values()[1] == weight).unwrap();
    sample.labels().map(|(key, value)| format!("{key}={value:?} ")).collect()
}

fn any_sample() -> impl Strategy<Value = (Vec<u64>, [i64; 2], Vec<i64>, StackKind, [bool; 3])> {
    let kinds = vec![StackKind::ExactLeaf, StackKind::ReturnAddresses, StackKind::Adjusted, StackKind::Logical];
    let pcs = prop::collection::vec(prop::sample::select(vec![0, 0x1000, 0x1001, u64::MAX]), 0..6);
    (pcs, [1..3i64, -9..9], prop::collection::vec(-1..2i64, 0..3), prop::sample::select(kinds), any::<[bool; 3]>())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn queued_samples_come_out_as_if_added_directly(samples in prop::collection::vec(any_sample(), 0..60)) {
        let space = AddressSpace::new();
        let (queue, labels) = (queue_of(&space, 8 << 10), Labels::new([("job", "a"), ("tid", "hidden")]));
        let (id, mut direct, mut queued) = (queue.register_labels(&labels), builder(), builder());
        for (pcs, values, numbers, kind, [labelled, cut, drain]) in &samples {
            let (mut one, mut other) = (QueuedSample::new(pcs, values), Sample::new(&space, pcs, values));
            let mut all = Labels::default();
            if *labelled {
                (one, all) = (one.labels(id), labels.clone());
            }
            if *cut {
                (one, other) = (one.truncated(), other.truncated());
            }
            for (&number, (key, unit)) in numbers.iter().zip([("tid", ""), ("size", "bytes")]) {
                all = all.with_number(key, number, unit);
            }
            prop_assert_eq!(queue.push(one.kind(*kind).numbers(numbers)), Pushed::Kept);
            direct.add(other.kind(*kind).labels(&all)).unwrap();
            if *drain {
                queue.drain(&mut queued).unwrap();
            }
        }
        queue.drain(&mut queued).unwrap();
        prop_assert_eq!(rows(&queued.take().resolve(&())), rows(&direct.take().resolve(&())));
    }
}

#[test]
fn full_queue_shows_its_loss_as_a_frame_and_recovers() {
    let queue = queue_of(&AddressSpace::new(), 4 << 10);
    for _ in 0..3 {
        // 8 words each, so 64 fit with nothing to spare.
        let kept = (0..100).filter(|_| queue.push(QueuedSample::new(&[9, 9, 9], &[1, 5])) == Pushed::Kept).count();
        assert_eq!(queue.push_lost(4, &[4, 20]), Pushed::Lost);
        let profile = drained(&queue);
        assert_eq!((kept, profile.diagnostics().count(Counter::Lost)), (64, 40));
        let expected = [("0x9 0x8 0x8".into(), vec![64, 320]), ("[lost samples]".into(), vec![40, 200])];
        assert_eq!(stacks(&profile), expected.into());
    }
    assert_eq!(drained(&queue).samples().len(), 0);
}

#[test]
fn lost_values_saturate_and_say_so() {
    let queue = queue_of(&AddressSpace::new(), 4 << 10);
    (0..2).for_each(|_| _ = queue.push_lost(1, &[i64::MAX, i64::MIN]));
    let profile = drained(&queue);
    assert_eq!((profile.totals(), profile.diagnostics().count(Counter::Saturated)), (vec![i64::MAX, i64::MIN], 2));
}

#[test]
fn stack_is_cut_only_beyond_the_stated_depth() {
    for (bytes, least) in [(4 << 10, 100), (64 << 10, 2_000), (100_003, 2_000), (4 << 20, 8_000)] {
        let queue = queue_of(&AddressSpace::new(), bytes);
        let (depth, pcs) = (queue.max_depth(), vec![7; queue.max_depth() + 1]);
        assert!(depth >= least);
        for len in [depth, depth + 1] {
            assert_eq!(queue.push(QueuedSample::new(&pcs[..len], &[1, 1]).numbers(&[1, 2])), Pushed::Kept);
            let profile = drained(&queue);
            // The root `[truncated]` takes the place of the address that went.
            assert_eq!(profile.samples().next().unwrap().locations().len(), len);
            assert_eq!(profile.diagnostics().count(Counter::Truncated), (len - depth) as u64);
        }
    }
}

#[test]
fn sample_is_of_the_epoch_of_its_push_unless_it_names_one() {
    let space = AddressSpace::new();
    let queue = queue_of(&space, 4 << 10);
    space.map(Mapping::new(0x1000..0x2000, 0, "x")).unwrap();
    let first = space.epoch();
    queue.push(QueuedSample::new(&[0x1100], &[1, 1]));
    space.map(Mapping::new(0x1000..0x2000, 0, "y")).unwrap();
    queue.push(QueuedSample::new(&[0x1100], &[1, 10]));
    queue.push(QueuedSample::new(&[0x1100], &[1, 100]).epoch(first));

    let profile = drained(&queue);
    let files = profile.samples().map(|s| (s.locations().next().unwrap().mapping().unwrap().path(), s.values()[1]));
    assert_eq!(files.collect::<std::collections::BTreeMap<_, _>>(), [("x", 101), ("y", 10)].into());
}

#[test]
fn released_labels_stay_on_earlier_samples_and_never_become_others() {
    let space = AddressSpace::new();
    let (queue, other) = (queue_of(&space, 4 << 10), queue_of(&space, 4 << 10));
    let push = |id, weight| queue.push(QueuedSample::new(&[weight as u64], &[1, weight]).labels(id).numbers(&[7]));
    let foreign = other.register_labels(&Labels::new([("job", "foreign")]));
    let old = queue.register_labels(&Labels::new([("job", "old")]));
    push(old, 1);
    [old, old, foreign, LabelsId::NONE].into_iter().for_each(|id| queue.release_labels(id));
    assert_eq!(labels_of(&drained(&queue), 1), r#"job=Text("old") tid=Number(7, "count") "#);

    let new = queue.register_labels(&Labels::new([("job", "new")]));
    [old, foreign, LabelsId::NONE, new].into_iter().zip(2..).for_each(|(id, weight)| _ = push(id, weight));
    let profile = drained(&queue);
    (2..5).for_each(|weight| assert_eq!(labels_of(&profile, weight), r#"tid=Number(7, "count") "#));
    assert_eq!(labels_of(&profile, 5), r#"job=Text("new") tid=Number(7, "count") "#);
    assert_eq!(profile.diagnostics().count(Counter::ExpiredLabels), 2);
}

#[test]
fn misshapen_sample_is_refused_and_counted() {
    let queue = queue_of(&AddressSpace::new(), 4 << 10);
    let outcomes = [
        queue.push(QueuedSample::new(&[1], &[1])),
        queue.push(QueuedSample::new(&[1], &[1, 1, 1])),
        queue.push(QueuedSample::new(&[1], &[1, 1]).numbers(&[1, 2, 3])),
        queue.push_lost(1, &[1]),
        queue.push_lost(0, &[1, 1]),
    ];
    assert_eq!(outcomes, [Pushed::Refused; 5]);
    let profile = drained(&queue);
    assert_eq!((profile.samples().len(), profile.diagnostics().count(Counter::RefusedSample)), (0, 5));
}

#[test]
fn drain_into_the_wrong_builder_loses_nothing() {
    let queue = queue_of(&AddressSpace::new(), 4 << 10);
    queue.push(QueuedSample::new(&[1], &[1, 2]));
    let error = queue.drain(&mut ProfileBuilder::new([("samples", "count")]).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the queue has 2 values, but the builder 1 sample types");
    assert_eq!(drained(&queue).totals(), [1, 2]);
}

#[test]
fn settings_out_of_range_are_named() {
    let many = (0..17).fold(QueueOptions::new(), |options, key| options.with_number([key], ""));
    for (values, options, message) in [
        (0, QueueOptions::new(), "1 to 32 values for each sample, not 0"),
        (33, QueueOptions::new(), "1 to 32 values for each sample, not 33"),
        (1, many, "0 to 16 numbers for each sample, not 17"),
        (1, QueueOptions::new().with_max_memory(100), "4096 to 1073741824 bytes, not 100"),
    ] {
        let error = SampleQueue::new(&AddressSpace::new(), values, &options).unwrap_err();
        assert_eq!(error.to_string(), format!("a queue has {message}"));
    }
}
