//! Random edits of random profiles, against a plain list of samples.

use crate::timeline::span;
use crate::{Listed, plain_bytes, space_with};
use pprof_deck::{Frame, LabelValue, Labels, Mapping, Profile, ProfileBuilder, Sample, Segment, TextKind};
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

/// An address, or 0, and its names from the innermost.
type Place = (u64, Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    stack: Vec<Place>,
    labels: BTreeMap<String, String>,
    time: u64,
    span: u64,
}

type Model = Vec<(Identity, Vec<i64>)>;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const KEYS: [&str; 2] = ["k", "l"];

/// Entries 0 to 2 are named frames, 3 and 4 addresses with inlined frames, and 5 an address that has no name.
fn place(entry: u64) -> Place {
    let names: &[&str] = [&["a"][..], &["b"], &["c"], &["a", "d"], &["b", "c", "d"], &[]][entry as usize];
    (if entry < 3 { 0 } else { entry << 12 }, names.iter().map(|&name| name.to_owned()).collect())
}

fn models() -> impl Strategy<Value = Model> {
    let labels = prop::collection::btree_map(prop::sample::select(&KEYS[..]), prop::sample::select(&NAMES[..2]), 0..3);
    let sample = (prop::collection::vec(0..6u64, 1..4), labels, 0..4u64, 0..3u64, prop::collection::vec(0..4i64, 2));
    let sample = sample.prop_map(|(stack, labels, time, span, values)| {
        let labels = labels.into_iter().map(|(key, text)| (key.to_owned(), text.to_owned())).collect();
        (Identity { stack: stack.into_iter().map(place).collect(), labels, time, span }, values)
    });
    prop::collection::vec(sample, 0..12)
}

fn profile_of(model: &Model) -> Profile {
    let space = space_with([Mapping::new(0x3000..0x5000, 0, "app"), Mapping::new(0x5000..0x6000, 0, "stripped")]);
    let mut builder = ProfileBuilder::new([("first", "count"), ("second", "count")]).unwrap();
    for (identity, values) in model {
        let frames: Vec<Vec<_>> =
            identity.stack.iter().map(|(_, names)| names.iter().map(|name| Frame::new(name)).collect()).collect();
        let segments = identity.stack.iter().zip(&frames).map(|((address, _), frames)| match address {
            0 => Segment::named(frames),
            _ => Segment::new(&space, std::slice::from_ref(address)).kind(pprof_deck::StackKind::Adjusted),
        });
        let (segments, labels): (Vec<_>, _) = (segments.collect(), Labels::new(&identity.labels));
        let sample = Sample::from_segments(&segments, values).labels(&labels);
        builder.add(sample.time(identity.time).link(span(identity.span))).unwrap();
    }
    let chain = |names: &[&'static str]| names.iter().map(|name| Frame::new(name)).collect();
    builder.take().resolve(&Listed(vec![(0x3000, chain(&["a", "d"])), (0x4000, chain(&["b", "c", "d"]))]))
}

/// Fails if two samples or two occurrences are equal, or occurrences do not add up.
fn contents(profile: &Profile) -> BTreeMap<Identity, Vec<i64>> {
    let (mut all, mut samples) = (BTreeMap::new(), std::collections::BTreeSet::new());
    for sample in profile.samples() {
        let stack = sample.locations().map(|at| (at.address(), at.frames().map(|f| f.name().to_owned()).collect()));
        let labels = sample.labels().map(|(key, value)| match value {
            LabelValue::Text(text) => (key.to_owned(), text.to_owned()),
            other => panic!("{other:?}"),
        });
        let whole = Identity { stack: stack.collect(), labels: labels.collect(), time: 0, span: 0 };
        let mut left = sample.values().to_vec();
        for part in sample.occurrences() {
            left.iter_mut().zip(part.values()).for_each(|(left, value)| *left -= value);
            let span = part.link().map_or(0, |link| u64::from_be_bytes(link.span_id()).wrapping_neg());
            let identity = Identity { time: part.time().unwrap_or(0), span, ..whole.clone() };
            assert!(all.insert(identity, part.values().to_vec()).is_none(), "{sample:?} has an occurrence twice");
        }
        assert!(left.iter().all(|&left| left == 0) && samples.insert(whole), "{sample:?}");
    }
    all
}

fn sums(model: &Model) -> BTreeMap<Identity, Vec<i64>> {
    let mut sums = BTreeMap::new();
    for (identity, values) in model {
        let sum = sums.entry(identity.clone()).or_insert_with(|| vec![0; values.len()]);
        sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
    sums.retain(|_, values: &mut Vec<i64>| values.iter().any(|&value| value != 0));
    sums
}

/// Makes one edit in both.
fn edit((kind, first, second): (u8, usize, usize), profile: &mut Profile, model: &mut Model) {
    let (name, other, key) = (NAMES[first], NAMES[second], KEYS[first % 2]);
    let identities = model.iter_mut().map(|(identity, _)| identity);
    match kind {
        0 => {
            profile.retain_samples(|sample| sample.frames().all(|frame| frame.name() != name));
            model.retain(|(identity, _)| identity.stack.iter().flat_map(|place| &place.1).all(|own| own != name));
        }
        1 => {
            profile.retain_time(first as u64..2 + second as u64);
            model.retain(|(identity, _)| (first.max(1) as u64..2 + second as u64).contains(&identity.time));
        }
        2 => {
            profile.retain_frames(|frame| frame.name() != name);
            for identity in identities {
                identity.stack.retain_mut(|(_, names)| {
                    names.is_empty() || names.extract_if(.., |own| own == name).count() == 0 || !names.is_empty()
                });
                identity.stack.extend(identity.stack.is_empty().then(|| (0, vec!["[no stack]".to_owned()])));
            }
        }
        3 => {
            profile.map_labels(|labels| labels.without(key));
            identities.for_each(|identity| _ = identity.labels.remove(key));
        }
        4 => {
            profile.map_labels(|labels| labels.with_text(key, other));
            identities.for_each(|identity| _ = identity.labels.insert(key.into(), other.into()));
        }
        5 => {
            profile.labels_to_frames(KEYS);
            // Their file is the key, which would tell them from other frames of that name.
            profile.rewrite(|kind, _| (kind == TextKind::SourceFile).then(String::new));
            for Identity { stack, labels, .. } in identities {
                stack.extend(labels.values().rev().map(|text| (0, vec![text.clone()])));
            }
        }
        6 => {
            profile.rewrite(|kind, text| (kind == TextKind::FunctionName && text == name).then(|| other.to_owned()));
            let names = identities.flat_map(|identity| &mut identity.stack).flat_map(|place| &mut place.1);
            names.filter(|own| *own == name).for_each(|own| *own = other.to_owned());
        }
        7 => {
            profile.scale(&[first as f64]).unwrap();
            model.iter_mut().flat_map(|(_, values)| values).for_each(|value| *value *= first as i64);
        }
        8 if profile.sample_types().len() == 2 => {
            profile.retain_sample_types(|(own, _)| own == ["first", "second"][first % 2]).unwrap();
            model.iter_mut().for_each(|(_, values)| *values = vec![values[first % 2]]);
        }
        _ => {
            *profile = Profile::merge([&*profile, profile]).unwrap();
            model.extend_from_within(..);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn edits_agree_with_the_model(
        mut model in models(),
        edits in prop::collection::vec((0..10u8, 0..4usize, 0..4usize), 0..5),
    ) {
        let mut profile = profile_of(&model);
        for one in edits {
            edit(one, &mut profile, &mut model);
            prop_assert_eq!(contents(&profile), sums(&model), "after {:?}", one);
        }
        prop_assert_eq!(Profile::read(&plain_bytes(&profile)[..]).unwrap().totals(), profile.totals());
        #[cfg(feature = "otlp")]
        prop_assert_eq!(contents(&crate::otlp::through_otlp(&profile)), sums(&model));
    }

    #[test]
    fn delta_of_a_profile_that_has_grown_is_its_growth(earlier in models(), growth in models()) {
        let later = [earlier.clone(), growth.clone()].concat();
        let taken_after = |model, seconds| {
            let mut profile = profile_of(model);
            profile.set_time(UNIX_EPOCH + Duration::from_secs(1), Duration::from_secs(seconds));
            profile
        };
        let delta = Profile::delta(&taken_after(&earlier, 10), &taken_after(&later, 20), &["first"]).unwrap();
        let kept = earlier.into_iter().map(|(identity, values)| (identity, vec![0, values[1]]));
        prop_assert_eq!(contents(&delta), sums(&kept.chain(growth).collect()));
    }
}
