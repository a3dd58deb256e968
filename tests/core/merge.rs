//! Merging and subtracting.

use crate::support::reread;
use crate::{ByOffset, Listed, add_named, assert_stacks, counting, space_with};
use pprof_deck::{ErrorKind, Frame, Mapping, Profile, ProfileBuilder, Sample, Symbolizer};
use std::time::{Duration, UNIX_EPOCH};

/// `samples` are offsets and values.
fn loaded_at(base: u64, path: &str, build_id: &str, samples: &[(u64, i64)], symbolizer: &impl Symbolizer) -> Profile {
    let (space, mut builder) =
        (space_with([Mapping::new(base..base + 0x1000, 0, path).with_build_id(build_id)]), counting());
    samples.iter().for_each(|&(offset, value)| builder.add(Sample::new(&space, &[base + offset], &[value])).unwrap());
    reread(&builder.take().resolve(symbolizer))
}

#[test]
fn one_binary_at_two_addresses_adds_up_before_any_subtraction() {
    let twice =
        [loaded_at(0x1000, "app", "aa", &[(8, 2), (9, 5)], &()), loaded_at(0x7000, "copy", "aa", &[(8, 3)], &())];
    let base = Profile::merge(&twice).unwrap();
    assert_stacks(&base, &[("0x1008", 5), ("0x1009", 5)]);
    let diff = Profile::diff(&base, &loaded_at(0x9000, "app", "aa", &[(8, 5), (9, 1), (10, 7)], &())).unwrap();
    assert_eq!((diff.samples().len(), diff.mappings().len()), (2, 1));
    assert_stacks(&diff.symbolize(&ByOffset), &[("app:9", -4), ("app:a", 7)]);
}

#[test]
fn other_builds_and_anonymous_code_stay_apart() {
    for (path, build_ids) in [("app", ["aa", "bb"]), ("", ["", ""])] {
        let both = [(0x1000, build_ids[0]), (0x7000, build_ids[1])]
            .map(|(base, id)| loaded_at(base, path, id, &[(8, 1)], &()));
        assert_stacks(&Profile::merge(&both).unwrap(), &[("0x1008", 1), ("0x7008", 1)]);
    }
}

#[test]
fn unsymbolized_profile_can_be_symbolized_after_a_merge_with_a_symbolized_one() {
    let both = [loaded_at(0x1000, "app", "aa", &[(8, 1)], &ByOffset), loaded_at(0x1000, "app", "aa", &[(9, 2)], &())];
    assert_stacks(&reread(&Profile::merge(&both).unwrap()).symbolize(&ByOffset), &[("app:8", 1), ("app:9", 2)]);
}

#[test]
fn header_has_the_earliest_time_the_summed_duration_and_the_largest_period() {
    let profiles = [(9, 1), (5, 10)].map(|(start, period)| {
        let mut builder = ProfileBuilder::cpu(Duration::from_nanos(period));
        builder.set_time(UNIX_EPOCH + Duration::from_secs(start), Duration::from_secs(2));
        builder.add_comment("same");
        add_named(&mut builder, "f", &[1, 1]);
        builder.take().resolve(&())
    });
    let sum = Profile::merge(&profiles).unwrap();
    assert_eq!((sum.start_time(), sum.duration()), (Some(UNIX_EPOCH + Duration::from_secs(5)), Duration::from_secs(4)));
    assert_eq!((sum.period().unwrap().1, sum.comments().len(), sum.samples().len()), (10, 1, 1));
}

#[test]
fn different_sample_types_are_an_error_that_lists_both() {
    let (a, b) = (counting().take().resolve(&()), ProfileBuilder::cpu(Duration::ZERO).take().resolve(&()));
    for error in [Profile::merge([&a, &b]).unwrap_err(), Profile::diff(&a, &b).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_eq!(error.to_string(), "the sample types differ: [samples/count] and [samples/count, cpu/nanoseconds]");
    }
    assert_eq!(Profile::merge([]).unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn unchanged_stack_cancels_although_one_unnamed_address_cleared_the_flags() {
    let symbols = Listed(vec![(0x1008, vec![Frame::new("f")]), (0x7008, vec![Frame::new("f")])]);
    let named = loaded_at(0x1000, "libc.so", "aa", &[(8, 5)], &symbols);
    let partly = loaded_at(0x7000, "libc.so", "aa", &[(8, 5), (9, 2)], &symbols);
    for (base, new, change) in [(&named, &partly, 2), (&partly, &named, -2)] {
        let diff = Profile::diff(base, new).unwrap();
        assert_stacks(&diff.symbolize(&ByOffset), &[("libc.so:9", change)]);
    }
}

#[test]
fn running_sum_has_one_report_for_each_module() {
    let (space, mut builder) = (space_with([Mapping::new(0x1000..0x2000, 0, "app")]), counting());
    builder.add(Sample::new(&space, &[0x1008], &[1])).unwrap();
    let one = builder.take().resolve(&ByOffset);
    let sum = (0..9).fold(one.clone(), |sum, _| Profile::merge([&sum, &one]).unwrap());
    let reports = sum.diagnostics().modules().iter().map(|module| (module.path(), module.addresses(), module.named()));
    assert_eq!(reports.collect::<Vec<_>>(), [("app", 10, 10)]);
}
