//! Times and links in a finished profile.

use crate::support::reread;
use crate::{ByOffset, counting, space_with};
use pprof_deck::{Budget, LabelValue, Labels, Mapping, Profile, Sample, TraceLink};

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
