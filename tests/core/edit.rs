//! What the model of edits does not cover: logical stacks, the header, rounding and other producers' labels.

use crate::codec::{by_hand, field};
use crate::support::{go_pprof, reread};
use crate::{ByOffset, Listed, add_named, assert_stacks, counting, plain_bytes, space_with};
use pprof_deck::report::{Report, ReportOptions};
use pprof_deck::{
    Counter, ErrorKind, Frame, LabelValue, Labels, Mapping, Profile, Sample, Segment, StackKind, TextKind,
};
use std::time::{Duration, UNIX_EPOCH};

#[test]
fn edited_logical_stack_can_still_be_symbolized() {
    let (space, mut builder) = (space_with([Mapping::new(0x1000..0x2000, 0, "/build/app")]), counting());
    let (leaf, root) = ([Frame::new("script")], [Frame::new("hidden"), Frame::new("main")]);
    let logical = Segment::new(&space, &[0x1011, 0x1021]).kind(StackKind::Logical);
    let physical = Segment::new(&space, &[0x1021]).kind(StackKind::ReturnAddresses);
    let (segments, labels) =
        ([Segment::named(&leaf), logical, physical, Segment::named(&root)], Labels::new([("job", "x")]));
    builder.add(Sample::from_segments(&segments, &[1]).labels(&labels)).unwrap();
    builder.add(Sample::lost(2, &[2])).unwrap();
    let mut profile = builder.take().resolve(&());

    profile.retain_frames(|frame| frame.name() != "hidden");
    profile.labels_to_frames(["job", "missing", "job"]);
    profile.map_labels(|labels| {
        assert!(labels.iter().all(|(key, _)| key == "job"));
        Labels::default()
    });
    profile
        .rewrite(|kind, text| text.strip_prefix("/build/").filter(|_| kind == TextKind::MappingPath).map(Into::into));
    assert_eq!((profile.diagnostics().count(Counter::Lost), profile.mappings().next().unwrap().path()), (2, "app"));

    let outer = Frame::new("outer").with_line(1);
    let symbols = Listed(vec![(0x1010, vec![Frame::new("inner"), outer]), (0x1020, vec![outer])]);
    let named = reread(&profile).symbolize(&symbols);
    assert_stacks(&named, &[("script inner<-outer outer main x x", 1), ("[lost samples]", 2)]);
}

#[test]
fn scrubbed_text_is_nowhere_in_the_output() {
    let (space, mut builder) = (space_with([Mapping::new(0..0x100, 0, "/secret/app").with_build_id("ab")]), counting());
    builder.add_comment("secret");
    builder.add(Sample::new(&space, &[0x10], &[1]).labels(&Labels::new([("user", "secret")]))).unwrap();
    let frame = Frame::new("secret::f").with_system_name("_ZN6secret1fE").with_file("/secret/f.rs");
    let mut profile = reread(&builder.take().resolve(&Listed(vec![(0x10, vec![frame])])));
    profile.rewrite(|_, text| Some(text.replace("secret", "x")));
    profile.map_labels(|labels| labels.without("user"));
    profile.set_comments(["scrubbed"]);

    assert!(!String::from_utf8_lossy(&plain_bytes(&profile)).contains("secret"));
    let location = profile.samples().next().unwrap().locations().next().unwrap();
    assert_eq!((location.address(), location.mapping().unwrap().build_id()), (0x10, Some("ab")));
    assert!(profile.comments().eq(["scrubbed"]));
}

#[test]
fn mappings_that_become_equal_add_up() {
    let mut builder = counting();
    for path in ["/a/app", "/b/app"] {
        builder.add(Sample::new(&space_with([Mapping::new(0..0x100, 0, path)]), &[0x10], &[1])).unwrap();
    }
    let mut profile = builder.take().resolve(&());
    profile.rewrite(|kind, path| (kind == TextKind::MappingPath).then(|| path[3..].to_owned()));
    assert_eq!(profile.samples().len(), 1);
    assert_stacks(&profile.symbolize(&ByOffset), &[("app:10", 2)]);
}

#[test]
fn repeated_keys_and_numbers_without_a_unit_survive_a_renaming() {
    let labels = [5, 6].map(|number| field(3, &[8, 1, 24, number])).concat();
    let mut profile = Profile::read(&by_hand(&field(2, &[&[8, 70, 16, 1], &labels[..]].concat()))[..]).unwrap();
    let of_last = |profile: &Profile| format!("{:?}", profile.samples().last().unwrap().labels().collect::<Vec<_>>());
    profile.map_labels(|labels| labels.with_text("a", "b"));
    assert_eq!(of_last(&profile), r#"[("a", Text("b")), ("n", Number(5, "")), ("n", Number(6, ""))]"#);
    profile.map_labels(|labels| match labels.get("n") {
        Some(LabelValue::Number(number, _)) => Labels::default().with_number("m", number, "pages"),
        _ => Labels::default(),
    });
    assert_eq!(of_last(&profile), r#"[("m", Number(5, "pages")), ("m", Number(6, "pages"))]"#);
}

#[test]
fn scaling_keeps_the_total_and_large_values() {
    let mut builder = counting();
    (0..100).for_each(|n| add_named(&mut builder, &format!("f{n}"), &[1]));
    let mut profile = builder.take().resolve(&());
    profile.scale(&[0.1]).unwrap();
    assert_eq!((profile.totals(), profile.samples().len()), (vec![10], 10));
    for factors in [&[f64::NAN][..], &[f64::INFINITY], &[], &[1.0, 1.0]] {
        assert_eq!(profile.scale(factors).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }

    add_named(&mut builder, "f", &[(1 << 60) + 1]);
    let mut large = builder.take().resolve(&());
    large.scale(&[-3.0]).unwrap();
    assert_eq!(large.totals(), [-3 * ((1 << 60) + 1)]);
    large.scale(&[1e300]).unwrap();
    assert_eq!((large.totals()[0], large.diagnostics().count(Counter::Saturated)), (i64::MIN, 1));
}

#[test]
fn window_narrows_the_span_and_tells_of_samples_without_a_time() {
    let mut builder = counting();
    [0, 150, 250].into_iter().for_each(|time| builder.add(Sample::from_segments(&[], &[1]).time(time)).unwrap());
    let mut profile = builder.take().resolve(&());
    profile.set_time(UNIX_EPOCH + Duration::from_nanos(100), Duration::from_nanos(200));
    profile.retain_time(200..u64::MAX);
    assert_eq!(profile.start_time(), Some(UNIX_EPOCH + Duration::from_nanos(200)));
    assert_eq!((profile.duration().as_nanos(), profile.totals()), (100, vec![1]));
    assert!(profile.diagnostics().notes().any(|note| note.ends_with("no time: 1")));
}

#[test]
fn edit_that_cannot_be_made_changes_nothing() {
    let mut builder = counting();
    add_named(&mut builder, "f", &[1]);
    let mut profile = builder.take().resolve(&());
    let before = plain_bytes(&profile);
    assert!(profile.retain_sample_types(|_| false).is_err());
    for pattern in ["(".to_owned(), "(a)".repeat(200), "a{1000}{1000}".into(), "(".repeat(5000) + &")".repeat(5000)] {
        assert!(profile.set_drop_frames("f", &pattern).unwrap_err().to_string().starts_with("keep_frames is not"));
    }
    assert_eq!(plain_bytes(&profile), before);
}

#[test]
#[ignore = "needs go"]
fn dropped_frames_are_those_that_pprof_drops() {
    let mut builder = counting();
    let stacks: [&[&str]; 8] = [
        &["sbrk", "malloc(unsigned long)", "parse", "main"],
        &["inner", "je_kept", "main"],
        &["inner", "je_other", "work", "malloc"],
        &["inner", "+malloc", "+reserve", "push", "main"],
        &["inner", "+helper", "malloc", "grow", "main"],
        &["inner", "(anonymous namespace)::Pool::operator()(int)", "run"],
        &["inner", ".malloc", "ppc"],
        &["inner", "xmalloc", "main"],
    ];
    for (stack, value) in stacks.into_iter().zip(1..) {
        let frames =
            stack.iter().map(|name| Frame::new(name.trim_start_matches('+')).with_inlined(name.starts_with('+')));
        builder.add(Sample::from_segments(&[Segment::named(&frames.collect::<Vec<_>>())], &[value])).unwrap();
    }
    let mut profile = builder.take().resolve(&());
    profile.set_drop_frames(r"malloc|je_.*|.*::Pool::operator\(\)", "je_kept").unwrap();

    let traces = go_pprof(&profile, &["-traces"]).replace(" (inline)", "");
    let traces = traces.split("-----------+").skip(1).filter_map(|trace| {
        let (value, names) = trace.trim_start_matches('-').trim().split_once(' ')?;
        Some(format!("{} {value}", names.lines().rev().map(str::trim).collect::<Vec<_>>().join(";")))
    });
    let mut expected: Vec<_> = traces.collect();
    expected.sort();
    let mut folded = Vec::new();
    Report::new(&profile, &ReportOptions::new()).unwrap().write_folded(&mut folded).unwrap();
    let mut ours: Vec<_> = std::str::from_utf8(&folded).unwrap().lines().collect();
    ours.sort_unstable();
    assert_eq!(ours, expected);
    assert!(ours.contains(&"main;push;reserve 4"));
}
