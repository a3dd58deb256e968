//! Times and links in a finished profile.

use crate::support::reread;
use crate::{ByOffset, add_named, counting, plain_bytes, space_with};
use pprof_deck::{
    Budget, Counter, LabelValue, Labels, Mapping, Profile, ProfileBuilder, RawProfile, Sample, TraceLink,
};
use std::time::{Duration, UNIX_EPOCH};

/// Span 0 is none.
pub fn span(number: u64) -> TraceLink {
    let trace = if number == 0 { 0 } else { 0xf0 << 120 | 7u128 };
    TraceLink::new(trace.to_be_bytes(), (number.wrapping_neg()).to_be_bytes())
}

/// Each sample is an address, a time, a span and a value.
fn recorded(samples: impl IntoIterator<Item = (u64, u64, u64, i64)>) -> Profile {
    let (space, mut builder) = (space_with([Mapping::new(0..0x1000, 0, "app")]), counting());
    for (pc, time, number, value) in samples {
        builder.add(Sample::new(&space, &[pc], &[value]).time(time).link(span(number))).unwrap();
    }
    builder.take().resolve(&())
}

fn occurrences(profile: &Profile) -> Vec<(Option<u64>, Option<TraceLink>, i64)> {
    let all = profile.samples().flat_map(|sample| sample.occurrences());
    all.map(|occurrence| (occurrence.time(), occurrence.link(), occurrence.values()[0])).collect()
}

#[test]
fn occurrences_are_in_order_of_time_and_add_up_to_their_sample() {
    let profile = recorded([(1, 30, 1, 1), (1, 0, 0, 2), (1, 10, 0, 4), (1, 0, 2, 8), (1, 0, 2, 16), (2, 0, 0, 32)]);
    let expected = [
        (None, None, 2),
        (None, Some(span(2)), 24),
        (Some(10), None, 4),
        (Some(30), Some(span(1)), 1),
        (None, None, 32),
    ];
    assert_eq!((profile.samples().len(), occurrences(&profile)), (2, expected.to_vec()));
    assert_eq!(occurrences(&profile.symbolize(&ByOffset)), expected);
}

#[test]
fn pprof_has_a_sample_for_each_span_and_no_labels_outside_one() {
    let stored = reread(&recorded([(1, 10, 1, 1), (1, 20, 0, 2), (1, 30, 1, 4)]));
    let samples = stored.samples().map(|sample| (sample.labels().collect::<Vec<_>>(), sample.values()[0]));
    let labels = vec![
        ("trace_id", LabelValue::Text("f0000000000000000000000000000007")),
        ("span_id", LabelValue::Text("ffffffffffffffff")),
    ];
    assert_eq!(samples.collect::<Vec<_>>(), [(vec![], 2), (labels, 5)]);
    assert_eq!(occurrences(&stored), [(None, None, 2), (None, Some(span(1)), 5)]);
}

#[test]
fn link_replaces_a_label_with_its_key() {
    let (mut builder, labels) = (counting(), Labels::new([("span_id", "mine")]));
    builder.add(Sample::from_segments(&[], &[1]).labels(&labels).link(span(1))).unwrap();
    let stored = reread(&builder.take().resolve(&()));
    assert!(stored.samples().flat_map(|sample| sample.labels()).map(|(key, _)| key).eq(["trace_id", "span_id"]));
}

#[test]
fn diff_leaves_out_a_stack_whose_times_changed_but_not_one_whose_spans_did() {
    let diff = Profile::diff(&recorded([(1, 10, 0, 1), (2, 10, 1, 1)]), &recorded([(1, 20, 0, 1), (2, 20, 2, 1)]));
    assert_eq!(occurrences(&diff.unwrap()), [(Some(10), Some(span(1)), -1), (Some(20), Some(span(2)), 1)]);
}

#[test]
fn saturated_sum_gets_no_made_up_occurrence() {
    let profile = recorded([(1, 10, 0, i64::MAX), (1, 20, 0, 5)]);
    assert_eq!(occurrences(&profile), [(Some(10), None, i64::MAX), (Some(20), None, 5)]);
}

#[test]
fn budget_counts_spans_and_gives_up_the_lightest_before_stacks_or_times() {
    let profile = recorded((1..=100).map(|n| (1 + n % 2, n, n, n as i64)));
    let fitted = profile.fit(&Budget::new().with_max_samples(12)).unwrap();
    assert_eq!((fitted.samples().len(), reread(&fitted).samples().len(), fitted.totals()), (2, 12, vec![5050]));
    let mut kept = occurrences(&fitted);
    kept.sort_by_key(|&(time, ..)| time);
    assert!(kept.into_iter().eq((1..=100).map(|n| (Some(n), (n > 90).then(|| span(n)), n as i64))));
}

fn span_in_nanoseconds(profile: &Profile) -> [u64; 2] {
    let start = profile.start_time().unwrap().duration_since(UNIX_EPOCH).unwrap();
    [start, start + profile.duration()].map(|time| time.as_nanos() as u64)
}

#[test]
fn profile_of_stored_samples_spans_their_times() {
    let (first, last) = (1_700_000_000_000_000_000, 1_700_000_030_000_000_000);
    let profile = recorded([(1, first + 5, 0, 1), (2, last, 0, 1), (3, 0, 1, 1), (1, first, 0, 1)]);
    assert_eq!(span_in_nanoseconds(&profile), [first, last]);

    // Also when the memory limit has taken the times away, but not in the next interval, nor against `set_time`.
    let (space, mut builder) = (space_with([]), counting());
    builder.set_max_memory(8 << 10);
    (0..=30_000).for_each(|tick| builder.add(Sample::new(&space, &[1], &[1]).time(first + tick * 1_000_000)).unwrap());
    let profile = builder.take().resolve(&());
    assert!(profile.diagnostics().count(Counter::DroppedTime) > 0);
    assert_eq!(span_in_nanoseconds(&profile), [first, last]);
    assert!(span_in_nanoseconds(&builder.take().resolve(&()))[0] > last);
    builder.set_time(UNIX_EPOCH + Duration::from_nanos(7), Duration::from_nanos(2));
    builder.add(Sample::new(&space, &[1], &[1]).time(first)).unwrap();
    assert_eq!(span_in_nanoseconds(&builder.take().resolve(&())), [7, 9]);
}

#[test]
fn profile_of_live_samples_also_spans_its_idle_time() {
    let (space, mut builder) = (space_with([]), counting());
    let now = UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    // One sample waited in a queue since before this interval.
    let queued = now - 1_000_000_000;
    [queued, now].into_iter().for_each(|time| builder.add(Sample::new(&space, &[1], &[1]).time(time)).unwrap());
    std::thread::sleep(Duration::from_millis(20));
    let [start, end] = span_in_nanoseconds(&builder.take().resolve(&()));
    assert!(start == queued && end >= now + 19_000_000, "{start}..{end} at {now}");
}

#[test]
fn snapshot_is_what_take_would_give_and_leaves_the_builder_as_it_was() {
    let space = space_with([Mapping::new(0..0x1000, 0, "app")]);
    let fill = |builder: &mut ProfileBuilder, samples: std::ops::Range<u64>| {
        for number in samples {
            let (pcs, labels) = ([number % 7, 9], Labels::new([("job", (number % 3).to_string())]));
            builder
                .add(Sample::new(&space, &pcs, &[1]).labels(&labels).time(1 + number).link(span(number % 2)))
                .unwrap();
            add_named(builder, "parse main", &[2]);
        }
    };
    let taken = |samples| {
        let mut builder = counting();
        fill(&mut builder, samples);
        builder.take()
    };
    let content = |raw: RawProfile| {
        let profile = raw.resolve(&ByOffset);
        (plain_bytes(&profile), occurrences(&profile))
    };
    let mut builder = counting();
    fill(&mut builder, 0..45);
    let snapshot = builder.snapshot();
    fill(&mut builder, 45..100);
    assert_eq!(content(snapshot), content(taken(0..45)));
    assert_eq!(content(builder.take()), content(taken(0..100)));
}
