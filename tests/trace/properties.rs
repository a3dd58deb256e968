//! Random events against the model.

use proptest::prelude::*;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_kept_equals_the_model_that_forgets_nothing(tape in prop::collection::vec(any::<u8>(), 0..400)) {
        crate::model::check(&tape);
    }
}
