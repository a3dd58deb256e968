//! Output budgets.

use crate::support::{reread, stacks};
use crate::{add_named, assert_stacks, counting, plain_bytes, space_with};
use pprof_deck::{
    AddressSpace, Budget, Counter, ErrorKind, LabelValue, Labels, Mapping, Profile, ProfileBuilder, Sample, StackKind,
};

fn small() -> Profile {
    let mut builder = counting();
    for (stack, value) in
        [("hot work main", 100), ("a work main", 2), ("b work main", 1), ("work main", 30), ("c other", 1)]
    {
        add_named(&mut builder, stack, &[value]);
    }
    builder.take().resolve(&())
}

#[test]
fn lightest_stacks_fold_into_their_callers() {
    let fitted = small().fit(&Budget::new().with_max_samples(4)).unwrap();
    assert_stacks(&fitted, &[("hot work main", 100), ("work main", 30), ("[folded] work main", 3), ("[folded]", 1)]);
    assert_eq!(fitted.diagnostics().count(Counter::Folded), 3);
}

#[test]
fn profile_within_its_budget_is_unchanged() {
    let profile = small();
    let bytes = plain_bytes(&profile);
    let budget = Budget::new().with_max_samples(5).with_max_depth(3).with_max_bytes(bytes.len());
    assert!(plain_bytes(&profile.fit(&budget).unwrap()) == bytes);
}

#[test]
fn deep_stacks_keep_their_roots() {
    let fitted = small().fit(&Budget::new().with_max_depth(2)).unwrap();
    assert_stacks(&fitted, &[("[folded] main", 103), ("work main", 30), ("c other", 1)]);
}

#[test]
fn impossible_budget_is_an_error() {
    assert_eq!(small().fit(&Budget::new().with_max_bytes(10)).unwrap_err().kind(), ErrorKind::LimitExceeded);
    let shrunk = Profile::diff(&small(), &counting().take().resolve(&())).unwrap();
    assert_eq!(shrunk.fit(&Budget::pyroscope()).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn pyroscope_preset_gives_up_span_ids_before_stacks_or_threads() {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("cpu-clock", "nanoseconds")]).unwrap());
    for span in 0..20_000 {
        let labels = Labels::default().with_number("tid", span % 2, "").with_number("span", span, "");
        builder.add(Sample::new(&space, &[1 + span as u64 % 50], &[1]).labels(&labels)).unwrap();
    }
    builder.add(Sample::new(&space, &[100; 1001], &[1000])).unwrap();
    let fitted = reread(&builder.take().resolve(&()).fit(&Budget::pyroscope()).unwrap());

    assert_eq!((fitted.samples().len(), fitted.totals()), (16_000, vec![21_000]));
    assert_eq!(fitted.sample_types().next(), Some(("cpu_clock", "nanoseconds")));
    assert_eq!(fitted.samples().map(|sample| sample.locations().len()).max(), Some(1000));
    assert_eq!(stacks(&fitted).values().filter(|values| values[0] == 400).count(), 50);
    let thread_0 = fitted.samples().filter(|sample| sample.label("tid") == Some(LabelValue::Text("0")));
    assert_eq!(thread_0.map(|sample| sample.values()[0]).sum::<i64>(), 10_000);
}

#[test]
fn byte_budget_is_nearly_used_up() {
    let mut builder = counting();
    (1..=2000).for_each(|n| add_named(&mut builder, &format!("function_{n:080} main"), &[n]));
    let fitted = builder.take().resolve(&()).fit(&Budget::new().with_max_bytes(50_000)).unwrap();
    assert!((48_500..=50_000).contains(&plain_bytes(&fitted).len()));
    assert_eq!((fitted.totals()[0], stacks(&fitted)[&format!("function_{:080} main", 2000)][0]), (2_001_000, 2000));
}

#[test]
fn every_budget_keeps_logical_stacks_marked() {
    let (space, mut builder) = (space_with([Mapping::new(0..0x100, 0, "app")]), counting());
    for n in 1..=6 {
        let (labels, pcs) =
            (Labels::default().with_number("span", n, ""), [0x10 + n as u64, 0x20 + n as u64 % 2, 0x30]);
        let kind = if n == 1 { StackKind::ReturnAddresses } else { StackKind::Logical };
        builder.add(Sample::new(&space, &pcs, &[n]).kind(kind).labels(&labels)).unwrap();
    }
    builder.add(Sample::new(&space, &[0x40], &[1])).unwrap();
    let profile = builder.take().resolve(&());
    let budgets = (1..8).map(|samples| Budget::new().with_max_samples(samples));
    for budget in
        budgets.chain((160..plain_bytes(&profile).len()).step_by(5).map(|bytes| Budget::new().with_max_bytes(bytes)))
    {
        let fitted = profile.clone().fit(&budget.with_max_depth(3)).unwrap();
        assert_eq!(fitted.totals(), [22]);
        for sample in fitted.samples() {
            assert!(sample.locations().len() <= 3, "{sample:?}");
            let logical = sample.locations().any(|location| location.address() == 0x1f);
            assert!(!logical || sample.label("pprof_deck::logical").is_some(), "{sample:?}");
        }
    }
}

#[test]
fn byte_budget_never_adds_a_leaf_past_the_depth() {
    let mut builder = counting();
    (1..=200).for_each(|n| add_named(&mut builder, &format!("function_{n}"), &[n]));
    let profile = builder.take().resolve(&());
    for bytes in (4000..6000).step_by(100) {
        let fitted = profile.clone().fit(&Budget::new().with_max_bytes(bytes).with_max_depth(1)).unwrap();
        assert!(fitted.diagnostics().count(Counter::Folded) > 0);
        assert!(fitted.samples().all(|sample| sample.locations().len() == 1), "{bytes}");
    }
}

#[test]
fn pyroscope_preset_fits_a_default_server() {
    let mut builder = ProfileBuilder::new([("cycles:P", "count")]).unwrap();
    (1..=600).for_each(|n| add_named(&mut builder, &format!("function_{n:04000}"), &[n]));
    let fitted = builder.take().resolve(&()).fit(&Budget::pyroscope()).unwrap();
    assert!((2_000_000..2 << 20).contains(&plain_bytes(&fitted).len()));
    assert_eq!((fitted.sample_types().next(), fitted.period().unwrap().0.0), (Some(("cycles_P", "count")), "cycles_P"));
}
