//! Merging and subtracting.

use crate::allocator::Meter;
use crate::support::{reread, stacks};
use crate::{ByOffset, Listed, add_named, assert_stacks, counting, space_with};
use pprof_deck::{ErrorKind, Frame, LabelValue, Labels, Mapping, Merger, Profile, ProfileBuilder, Sample, Symbolizer};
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

#[test]
fn merged_label_key_has_one_unit() {
    let sized = |units: &[&str]| {
        let mut builder = counting();
        for unit in units {
            let labels = Labels::default().with_number("size", 5, unit).with_text("size_a", "x");
            builder.add(Sample::from_segments(&[], &[1]).labels(&labels)).unwrap();
        }
        builder.take().resolve(&())
    };
    let sum = Profile::merge([&sized(&["bytes"]), &sized(&["pages"]), &sized(&["bytes", "pages"])]).unwrap();
    let sizes = sum.samples().map(|sample| (sample.label("size"), sample.label("size_pages"), sample.values()[0]));
    let expected = [(Some(LabelValue::Number(5, "bytes")), None, 2), (None, Some(LabelValue::Number(5, "pages")), 2)];
    assert_eq!(sizes.collect::<Vec<_>>(), expected);
}

fn snapshot(types: &[&str], seconds: u64, samples: &[(&str, &[i64])]) -> Profile {
    let unit = |name: &str| if name.ends_with("space") { "bytes" } else { "count" };
    let mut builder = ProfileBuilder::new(types.iter().map(|&name| (name, unit(name)))).unwrap();
    builder.set_time(UNIX_EPOCH + Duration::from_secs(100), Duration::from_secs(seconds));
    samples.iter().for_each(|(stack, values)| add_named(&mut builder, stack, values));
    builder.take().resolve(&())
}

#[test]
fn heap_dumps_with_and_without_alloc_columns_use_those_they_share_and_say_so() {
    let all = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"];
    let late = snapshot(&all, 2, &[("f", &[3, 300, 2, 200]), ("freed", &[1, 10, 0, 0])]);
    for names in [["objects", "space"], ["inuse_objects", "inuse_space"]] {
        let early = snapshot(&names, 1, &[("f", &[1, 50])]);
        for (result, totals) in [
            (Profile::diff(&early, &late), [1, 150]),
            (Profile::diff(&late, &early), [-1, -150]),
            (Profile::merge([&late, &early, &late]), [5, 450]),
            (Profile::merge([&early, &late, &early]), [4, 300]),
            (Profile::delta(&early, &late, &["inuse_space"]), [2, 150]),
        ] {
            let result = result.unwrap();
            assert!(result.sample_types().eq([("inuse_objects", "count"), ("inuse_space", "bytes")]));
            assert_eq!((result.totals(), result.samples().len()), (totals.to_vec(), 1));
            assert_eq!(result.diagnostics().notes().filter(|note| note.contains("alloc_")).count(), 1);
        }
    }
}

#[test]
fn delta_subtracts_the_chosen_columns_and_spans_the_time_between() {
    let types = ["alloc_space", "inuse_space"];
    let earlier = snapshot(&types, 3600, &[("f", &[100, 70]), ("idle", &[5, 0]), ("gone", &[0, 9])]);
    let later = snapshot(&types, 3610, &[("f", &[130, 20]), ("idle", &[5, 0]), ("new", &[8, 8])]);
    let delta = Profile::delta(&earlier, &later, &["alloc_space"]).unwrap();
    assert_eq!(stacks(&delta), [("f".into(), vec![30, 20]), ("new".into(), vec![8, 8])].into());
    assert_eq!(delta.start_time(), Some(UNIX_EPOCH + Duration::from_secs(3700)));
    assert_eq!(delta.duration(), Duration::from_secs(10));
    assert_eq!(Profile::diff(&earlier, &later).unwrap().duration(), Duration::from_secs(7210));

    let error = Profile::delta(&earlier, &later, &["cpu"]).unwrap_err().to_string();
    assert_eq!(error, r#""cpu" is not one of the sample types [alloc_space/bytes, inuse_space/bytes]"#);
    assert_eq!(Profile::delta(&later, &earlier, &[]).unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn merger_is_unchanged_by_a_profile_that_it_refuses() {
    let (mut merger, one) = (Merger::new(), snapshot(&["calls"], 1, &[("f", &[2])]));
    merger.add(&one).unwrap();
    assert_eq!(merger.add(&snapshot(&["other"], 1, &[("g", &[1])])).unwrap_err().kind(), ErrorKind::Mismatch);
    merger.add(&one).unwrap();
    let sum = merger.finish().unwrap();
    assert_stacks(&sum, &[("f", 4)]);
    assert_eq!(sum.duration(), Duration::from_secs(2));
}

#[test]
fn memory_of_a_merge_follows_its_result() {
    let (space, mut builder) = (space_with([Mapping::new(0..0x1000, 0, "app")]), counting());
    builder.add_comment("the same in each");
    (1..100).for_each(|n| builder.add(Sample::new(&space, &[n, 2 * n, 7], &[1]).time(n)).unwrap());
    let one = builder.take().resolve(&ByOffset);
    let [few, many] = [3, 200].map(|count| {
        let meter = Meter::start();
        assert_eq!(Profile::merge(std::iter::repeat_n(&one, count)).unwrap().totals(), [99 * count as i64]);
        meter.peak()
    });
    assert!(many < few + few / 10, "{few} and {many} bytes");
}
