//! Values, labels, placeholders and the header.

use crate::support::reread;
use crate::{ByOffset, add_named, assert_stacks, counting, plain_bytes, space_with};
use pprof_deck::{AddressSpace, Counter, ErrorKind, Frame, LabelValue, Labels, Mapping, Profile, ProfileBuilder};
use pprof_deck::{Sample, Segment};
use std::time::{Duration, UNIX_EPOCH};

fn labelled(sets: &[Labels]) -> Profile {
    let mut builder = counting();
    for (labels, value) in sets.iter().zip(1..) {
        builder.add(Sample::new(&AddressSpace::new(), &[1], &[value]).labels(labels)).unwrap();
    }
    reread(&builder.take().resolve(&()))
}

fn labels_of(profile: &Profile) -> Vec<Vec<(&str, LabelValue<'_>)>> {
    profile.samples().map(|sample| sample.labels().collect()).collect()
}

#[test]
fn bytes_that_are_not_utf8_stay_different() {
    let names = [&b"w\xff"[..], b"w\xfe", "w\u{fffd}".as_bytes(), "w\u{fffd}FF".as_bytes(), br"w\xff"];
    let profile = labelled(&names.map(|name| Labels::new([("thread", name)])));
    let texts: std::collections::HashSet<_> = profile.samples().map(|sample| sample.label("thread")).collect();
    assert_eq!(texts.len(), names.len());
}

#[cfg(unix)]
#[test]
fn path_that_is_not_utf8_reaches_a_later_symbolizer_unchanged() {
    use std::os::unix::ffi::OsStrExt;
    struct Exact;
    impl pprof_deck::Symbolizer for Exact {
        fn symbolize(
            &self,
            module: &Mapping,
            _: &[u64],
            sink: &mut pprof_deck::FrameSink<'_>,
        ) -> pprof_deck::Result<()> {
            sink.push(0, &Frame::new(&module.path().as_os_str().as_bytes().escape_ascii().to_string()));
            Ok(())
        }
    }
    let (space, mut builder) =
        (space_with([Mapping::new(0..9, 0, std::ffi::OsStr::from_bytes(b"/a\xff"))]), counting());
    builder.add(Sample::new(&space, &[1], &[1])).unwrap();
    assert_stacks(&reread(&builder.take().resolve(&())).symbolize(&Exact), &[(r"/a\xff", 1)]);
}

#[test]
fn numbers_have_a_unit_and_a_key_has_only_one() {
    let none = Labels::default();
    let profile = labelled(&[
        none.with_number("tid", 0, ""),
        none.with_number("bytes", 8, ""),
        none.with_number("bytes", 2, "kb"),
    ]);
    let expected = [("tid", 0, "count"), ("bytes", 8, "bytes"), ("bytes_kb", 2, "kb")];
    assert_eq!(labels_of(&profile), expected.map(|(key, number, unit)| vec![(key, LabelValue::Number(number, unit))]));
}

#[test]
fn one_value_under_two_keys_is_two_labels() {
    let profile = labelled(&["from", "to"].map(|key| Labels::new([(key, "eu")])));
    assert_eq!(labels_of(&profile), ["from", "to"].map(|key| [(key, LabelValue::Text("eu"))]));
}

#[test]
fn label_sets_are_equal_in_any_order_and_cannot_take_the_reserved_key() {
    let one = Labels::new([("b", "old"), ("a", "1"), ("pprof_deck::logical", "0..")]).with_text("b", "2");
    let profile = labelled(&[one, Labels::new([("pprof_deck::logical", "0.."), ("a", "1"), ("b", "2")])]);
    let expected = [("_pprof_deck::logical", "0.."), ("a", "1"), ("b", "2")];
    assert_eq!(labels_of(&profile), [expected.map(|(key, text)| (key, LabelValue::Text(text)))]);
    assert_eq!(profile.totals(), [3]);
}

#[test]
fn sums_are_exact_and_saturate_aloud() {
    let mut builder = counting();
    for (stack, value) in [("full", i64::MAX), ("full", i64::MAX), ("exact", 1 << 53), ("exact", 1), ("zero", 0)] {
        add_named(&mut builder, stack, &[value]);
    }
    let profile = builder.take().resolve(&());
    assert_stacks(&profile, &[("full", i64::MAX), ("exact", (1 << 53) + 1)]);
    assert_eq!((profile.diagnostics().count(Counter::Saturated), profile.totals()), (1, vec![i64::MAX]));
}

#[test]
#[ignore = "takes half a minute without optimization"]
fn two_million_distinct_pcs_are_written_whole() {
    let (space, mut builder) = (AddressSpace::new(), counting());
    let pcs: Vec<u64> = (2..2_000_002).collect();
    pcs.chunks(100)
        .for_each(|stack| builder.add(Sample::new(&space, stack, &[1]).kind(pprof_deck::StackKind::Adjusted)).unwrap());
    let profile = reread(&builder.take().resolve(&()));
    let mut addresses: Vec<u64> =
        profile.samples().flat_map(|sample| sample.locations()).map(|at| at.address()).collect();
    addresses.sort_unstable();
    assert!(addresses == pcs);
}

#[test]
fn empty_cut_and_lost_samples_get_a_named_frame_and_are_counted() {
    let (space, mut builder) = (AddressSpace::new(), counting());
    builder.set_max_depth(2);
    builder.add(Sample::new(&space, &[], &[1])).unwrap();
    builder.add(Sample::new(&space, &[1, 3], &[2])).unwrap();
    builder.add(Sample::new(&space, &[1, 3, 4], &[4])).unwrap();
    builder.add(Sample::new(&space, &[1], &[8]).truncated()).unwrap();
    builder.add(Sample::lost(7, &[16])).unwrap();
    let names = [Frame::new("f"), Frame::new("g")];
    builder.add(Sample::from_segments(&[Segment::new(&space, &[1]), Segment::named(&names)], &[32])).unwrap();

    let profile = builder.take().resolve(&());
    let cut = [("0x1 0x2 [truncated]", 4), ("0x1 [truncated]", 8), ("0x1 f [truncated]", 32)];
    assert_stacks(&profile, &[&[("[no stack]", 1), ("0x1 0x2", 2), ("[lost samples]", 16)], &cut[..]].concat());
    let counts =
        [Counter::EmptyStack, Counter::Truncated, Counter::Lost].map(|counter| profile.diagnostics().count(counter));
    assert_eq!(counts, [1, 3, 7]);
}

#[test]
fn full_builder_keeps_totals_and_goes_on_counting_known_stacks() {
    let (space, mut builder) = (AddressSpace::new(), counting());
    builder.set_max_memory(64 << 10);
    for _interval in 0..2 {
        for pc in (1..=10_000).chain([1]) {
            builder.add(Sample::new(&space, &[pc], &[1])).unwrap();
        }
        let profile = builder.take().resolve(&());
        let (stacks, over) = (crate::support::stacks(&profile), profile.diagnostics().count(Counter::OverBudget));
        assert_eq!((profile.totals()[0], stacks["0x1"][0], stacks["[over budget]"][0]), (10_001, 2, over as i64));
        assert!((500..2000).contains(&stacks.len()), "{}", stacks.len());
    }
}

#[test]
fn wrong_arguments_are_refused_and_change_nothing() {
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));
    let error = builder.add(Sample::lost(1, &[1])).unwrap_err();
    assert_eq!(error.to_string(), "a sample has 1 values, but the sample types are [samples/count, cpu/nanoseconds]");
    assert_eq!(builder.set_default_sample_type("wall").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(ProfileBuilder::new([]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    let profile = builder.take().resolve(&());
    assert_eq!((profile.samples().len(), profile.diagnostics().count(Counter::Lost)), (0, 0));
}

#[test]
fn header_is_stored_and_take_starts_the_next_interval() {
    let mut builder = ProfileBuilder::new([("objects", "count"), ("space", "bytes")]).unwrap();
    builder.set_period(("space", "bytes"), 4096);
    builder.set_default_sample_type("objects").unwrap();
    builder.add_comment("build 7");
    builder.set_time(UNIX_EPOCH + Duration::from_secs(5), Duration::from_secs(2));
    add_named(&mut builder, "f", &[1, 8]);
    let first = reread(&builder.take().resolve(&()));
    assert_eq!((first.period(), first.default_sample_index()), (Some((("space", "bytes"), 4096)), 0));
    assert_eq!(
        (first.start_time(), first.duration()),
        (Some(UNIX_EPOCH + Duration::from_secs(5)), Duration::from_secs(2))
    );

    let second = reread(&builder.take().resolve(&()));
    assert_eq!((second.totals(), second.comments().collect::<Vec<_>>()), (vec![0, 0], vec!["build 7"]));
    assert!(second.start_time() > first.start_time());
}

#[test]
fn builders_of_different_threads_combine() {
    let space = space_with([Mapping::new(0..0x100, 0, "app")]);
    let record = |start, pc| {
        let mut builder = counting();
        builder.set_time(UNIX_EPOCH + Duration::from_secs(start), Duration::from_secs(10));
        [1, pc].iter().for_each(|&pc| builder.add(Sample::new(&space, &[pc], &[1])).unwrap());
        builder.take()
    };
    let (mut all, mut other) =
        (record(103, 2), std::thread::scope(|scope| scope.spawn(|| record(100, 3)).join().unwrap()));
    all.append(&mut other).unwrap();
    let error = all.append(&mut ProfileBuilder::cpu(Duration::ZERO).take()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    let profile = all.resolve(&ByOffset);
    assert_stacks(&profile, &[("app:1", 2), ("app:2", 1), ("app:3", 1)]);
    assert_eq!((profile.samples().len(), profile.duration()), (3, Duration::from_secs(13)));
}

#[test]
fn same_calls_give_the_same_bytes() {
    let bytes = || {
        let (space, mut builder) =
            (space_with((0..9).map(|n| Mapping::new(n * 99..n * 99 + 90, 0, format!("m{n}")))), counting());
        builder.set_time(UNIX_EPOCH, Duration::ZERO);
        for n in 0..2000 {
            let labels = Labels::default().with_number("tid", n as i64 % 7, "");
            builder.add(Sample::new(&space, &[n * 31 % 900, n % 13, 5], &[1]).labels(&labels)).unwrap();
        }
        plain_bytes(&builder.take().resolve(&ByOffset))
    };
    assert!(bytes() == bytes());
}
