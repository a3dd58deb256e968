//! The laws of the builder and the deck, over random programs and stacks.

use crate::model::{Case, Tape, counts, flattened, stored};
use pprof_deck::{Budget, Profile};
use proptest::prelude::*;

fn tapes() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 0..600)
}

fn both(tape: &[u8]) -> [Case; 2] {
    [Case::simulated(&mut Tape(tape), true), Case::arbitrary(&mut Tape(tape))]
}

fn whole(case: &Case) -> Profile {
    case.profile(0..case.len(), true)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn locations_are_the_machine_frames_that_really_ran(tape in tapes()) {
        let case = Case::simulated(&mut Tape(&tape), true);
        prop_assert_eq!(counts(&whole(&case)), case.truth());
    }

    #[test]
    fn one_frame_for_each_pc_gives_every_frame_once(tape in tapes()) {
        let case = Case::simulated(&mut Tape(&tape), false);
        prop_assert_eq!(flattened(counts(&whole(&case))), flattened(case.truth()));
    }

    #[test]
    fn frames_equal_the_cache_free_model(tape in tapes()) {
        for case in both(&tape) {
            prop_assert_eq!(counts(&whole(&case)), case.expected());
        }
    }

    #[test]
    fn order_of_stacks_makes_no_difference(tape in tapes(), keys in prop::collection::vec(any::<u8>(), 64)) {
        for case in both(&tape) {
            let mut order: Vec<usize> = (0..case.len()).rev().collect();
            order.sort_by_key(|index| keys[index % keys.len()]);
            prop_assert_eq!(counts(&case.profile(order, true)), counts(&whole(&case)));
        }
    }

    #[test]
    fn totals_are_kept_and_output_is_valid(tape in tapes()) {
        for case in both(&tape) {
            let profile = stored(&whole(&case));
            prop_assert_eq!(profile.totals(), [case.total()]);
            prop_assert!(profile.samples().all(|sample| sample.locations().len() > 0 && sample.values() != [0]));
            prop_assert_eq!(counts(&profile), case.expected());
        }
    }

    #[test]
    fn symbolizing_later_equals_symbolizing_at_once(tape in tapes()) {
        for case in both(&tape) {
            let later = case.symbolize(stored(&case.profile(0..case.len(), false)));
            prop_assert_eq!(counts(&later), case.expected());
        }
    }

    #[test]
    fn merged_halves_equal_the_whole_and_their_diff_is_empty(tape in tapes()) {
        let case = Case::simulated(&mut Tape(&tape), true);
        let halves = [0..case.len() / 2, case.len() / 2..case.len()].map(|half| stored(&case.profile(half, false)));
        let merged = case.symbolize(stored(&Profile::merge(&halves).unwrap()));
        prop_assert_eq!(counts(&merged), case.expected());
        prop_assert_eq!(Profile::diff(&merged, &whole(&case)).unwrap().samples().len(), 0);
    }

    #[test]
    fn a_budget_is_met_with_the_same_totals(tape in tapes(), samples in 1..30usize, depth in 1..8usize, bytes in 200..2000usize) {
        for case in both(&tape) {
            let budget = Budget::new().with_max_samples(samples).with_max_depth(depth).with_max_bytes(bytes);
            let profile = whole(&case).fit(&budget).unwrap();
            prop_assert_eq!(stored(&profile).totals(), [case.total()]);
            prop_assert!(profile.samples().len() <= samples && crate::plain_bytes(&profile).len() <= bytes);
            prop_assert!(profile.samples().all(|sample| (1..=depth).contains(&sample.locations().len())));
        }
    }
}
