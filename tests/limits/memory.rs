//! What counts towards a memory limit, and what gives way when it is reached.

use crate::allocator::{Meter, held_by};
use crate::{KIB, MIB, Random, builder_of, compile, link};
use pprof_deck::heap::{Block, Tracker};
use pprof_deck::queue::{Pushed, QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Counter, LabelValue, Labels, Profile, Sample};

/// The samples that lost their time, their link or labels, and their stack.
fn losses(profile: &Profile) -> [u64; 3] {
    [Counter::DroppedTime, Counter::DroppedLabels, Counter::OverBudget].map(|what| profile.diagnostics().count(what))
}

fn request(number: u64) -> Labels {
    Labels::default().with_number("request", number as i64, "")
}

#[test]
fn labels_go_before_stacks_even_those_that_come_last() {
    let (space, mut builder) = (AddressSpace::new(), builder_of(256 * KIB));
    for number in 0..20_000 {
        let pc = if number < 17_500 { 1 + number % 4 } else { number };
        builder.add(Sample::new(&space, &[pc], &[1, 1]).labels(&request(number))).unwrap();
    }
    let profile = builder.take().resolve(&());
    let labelled = profile.samples().filter(|sample| sample.label("request").is_some()).count() as u64;
    assert!(labelled > 100, "{labelled}");
    assert_eq!((losses(&profile), profile.totals()[0]), ([0, 20_000 - labelled, 0], 20_000));
    let at = |pc| profile.samples().filter(move |sample| sample.locations().next().unwrap().address() == pc);
    assert_eq!([1, 4, 19_999].map(|pc| at(pc).map(|sample| sample.values()[0]).sum::<i64>()), [4375, 4375, 1]);
}

#[test]
fn label_sets_that_repeat_after_a_run_of_new_ones_add_up() {
    let (space, mut builder) = (AddressSpace::new(), builder_of(usize::MAX));
    for number in (0..17_000).chain(16_900..17_000).chain(0..2000) {
        builder.add(Sample::new(&space, &[1], &[1, number as i64]).labels(&request(number))).unwrap();
    }
    let profile = builder.take().resolve(&());
    assert_eq!(profile.samples().len(), 17_000);
    for sample in profile.samples() {
        let Some(LabelValue::Number(number, _)) = sample.label("request") else { panic!("{sample:?}") };
        let times = if (2000..16_900).contains(&number) { 1 } else { 2 };
        assert_eq!(sample.values(), [times, times * number]);
    }
}

#[test]
fn label_that_frees_nothing_is_not_given_up() {
    let (space, mut builder, labels) = (AddressSpace::new(), builder_of(64 * KIB), request(7));
    (1..=5000).for_each(|pc| builder.add(Sample::new(&space, &[pc], &[1, 1]).labels(&labels)).unwrap());
    let profile = builder.take().resolve(&());
    let labelled = profile.samples().filter(|sample| sample.label("request").is_some()).count() as u64;
    assert!(labelled > 500);
    assert_eq!(losses(&profile), [0, 0, 5000 - labelled]);
}

#[test]
fn times_go_first_then_links_and_stacks_last() {
    const SAMPLES: u64 = 20_000;
    let space = AddressSpace::new();
    // Distinct stacks and links, and which of time, link and stack some samples lose.
    for (stacks, links, expected) in [
        (10, 1, [true, false, false]),
        (10, 50, [true, false, false]),
        (10, SAMPLES, [true, true, false]),
        (1000, SAMPLES, [true, true, false]),
        (SAMPLES, SAMPLES, [true, true, true]),
    ] {
        let mut builder = builder_of(128 * KIB);
        for number in 0..SAMPLES {
            // New stacks keep coming until the end.
            let pcs = [1 + number * stacks / SAMPLES];
            builder.add(Sample::new(&space, &pcs, &[1, 1]).time(1 + number).link(link(number % links))).unwrap();
        }
        let profile = builder.take().resolve(&());
        let [times, links, stacks] = losses(&profile);
        assert_eq!([times > 0, links > 0, stacks > 0], expected);
        let occurrences = || profile.samples().flat_map(|sample| sample.occurrences());
        let timed: i64 = occurrences().filter(|each| each.time().is_some()).map(|each| each.values()[0]).sum();
        let linked: i64 = occurrences().filter(|each| each.link().is_some()).map(|each| each.values()[0]).sum();
        assert_eq!([timed as u64 + times, linked as u64 + links, profile.totals()[0] as u64], [SAMPLES; 3]);
        assert_eq!([timed > 0, linked > 0], [links == 0, stacks == 0]);
    }
}

#[test]
fn lowered_limit_frees_the_busy_intervals_memory_and_loses_nothing() {
    let space = AddressSpace::new();
    for is_lowered_first in [false, true] {
        let mut builder = builder_of(usize::MAX);
        (1..=70_000).for_each(|pc| builder.add(Sample::new(&space, &[pc], &[1, 1]).time(pc)).unwrap());
        if is_lowered_first {
            builder.set_max_memory(64 * KIB);
        }
        let busy = builder.take();
        builder.set_max_memory(64 * KIB);
        drop(busy);
        for _interval in 0..2 {
            (1..=500).for_each(|pc| builder.add(Sample::new(&space, &[pc], &[1, 1])).unwrap());
            assert_eq!(losses(&builder.take().resolve(&())), [0; 3]);
        }
        assert!(held_by(builder) < 128 * KIB);
    }
}

#[test]
fn epochs_that_samples_keep_alive_count_towards_the_limit() {
    let (space, mut random) = (AddressSpace::new(), Random(1));
    let (mut builder, mut tracker) = (builder_of(256 * KIB), Tracker::new(0));
    tracker.set_max_memory(256 * KIB);
    (0..500).for_each(|method| _ = compile(&space, method));
    for round in 0..4000 {
        let pcs = [compile(&space, random.below(500))];
        match round < 2000 {
            true => builder.add(Sample::new(&space, &pcs, &[1, 1])).unwrap(),
            false => tracker.alloc(Block::new(round, 8), Sample::new(&space, &pcs, &[])),
        }
    }
    // The address space itself now keeps none of those epochs.
    (0..1100).for_each(|_| _ = compile(&space, 0));
    let (builder, tracker) = (held_by(builder), held_by(tracker) - held_by(Tracker::new(0)) - 2000 * 100);
    assert!((64 * KIB..384 * KIB).contains(&builder) && tracker < 384 * KIB, "{builder} {tracker}");
}

#[test]
fn address_spaces_count_once_only_the_builder_holds_them() {
    for host_keeps_them in [false, true] {
        let (mut builder, mut kept) = (builder_of(256 * KIB), Vec::new());
        for _process in 0..200 {
            let space = AddressSpace::new();
            let pcs: Vec<_> = (0..40).map(|method| compile(&space, method)).collect();
            builder.add(Sample::new(&space, &pcs[..1], &[1, 1])).unwrap();
            kept.extend(host_keeps_them.then_some(space));
        }
        let raw = builder.take();
        match host_keeps_them {
            true => assert_eq!(losses(&raw.resolve(&())), [0; 3]),
            false => assert!(held_by(raw) < 384 * KIB),
        }
    }
}

#[test]
fn released_label_sets_do_not_pile_up_and_queued_samples_keep_theirs() {
    let queue = SampleQueue::new(&AddressSpace::new(), 2, &QueueOptions::new().with_max_memory(16 * KIB)).unwrap();
    let (meter, mut kept) = (Meter::start(), Vec::new());
    for number in 0..30_000 {
        let id = queue.register_labels(&request(number));
        if number % 50 == 0 && queue.push(QueuedSample::new(&[1], &[1, 1]).labels(id)) == Pushed::Kept {
            kept.push(Some(LabelValue::Number(number as i64, "bytes")));
        }
        queue.release_labels(id);
    }
    assert!(meter.peak() < 10 * 16 * KIB, "{}", meter.peak());

    let mut builder = builder_of(MIB);
    assert_eq!(queue.drain(&mut builder).unwrap(), kept.len());
    let profile = builder.take().resolve(&());
    assert!(kept.len() > 300);
    assert_eq!(profile.diagnostics().count(Counter::ExpiredLabels), 0);
    kept.iter()
        .for_each(|&label| assert!(profile.samples().any(|sample| sample.label("request") == label), "{label:?}"));
}

#[test]
fn large_released_sets_of_queued_samples_expire_and_are_counted() {
    let queue = SampleQueue::new(&AddressSpace::new(), 2, &QueueOptions::new().with_max_memory(16 * KIB)).unwrap();
    let meter = Meter::start();
    for number in 0..200 {
        let id = queue.register_labels(&request(number).with_text("query", [b'x'; 8 * KIB]));
        assert_eq!(queue.push(QueuedSample::new(&[1], &[1, 1]).labels(id)), Pushed::Kept);
        queue.release_labels(id);
    }
    assert!(meter.peak() < 12 * 16 * KIB, "{}", meter.peak());
    let mut builder = builder_of(MIB);
    queue.drain(&mut builder).unwrap();
    let profile = builder.take().resolve(&());
    let labelled = profile.samples().filter(|sample| sample.label("query").is_some()).count() as u64;
    assert_eq!((profile.totals()[0], profile.diagnostics().count(Counter::ExpiredLabels)), (200, 200 - labelled));
    assert!(labelled >= 10);
}
