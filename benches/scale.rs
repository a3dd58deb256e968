//! How much longer merging and fitting take on a profile of ten times the size.
//!
//! `cargo bench --bench scale`

mod made_up;

use made_up::{Extra, medians, timed};
use pprof_deck::{Budget, Profile};
use std::time::Duration;

const STACKS: [usize; 2] = [20_000, 200_000];
const ROUNDS: usize = 7;

fn main() {
    for extra in [Extra::Nothing, Extra::UniqueLabel] {
        let pairs = STACKS.map(|stacks| [1, 2].map(|seed| made_up::profile(stacks, extra, seed)));
        let compare = |name: &str, job: &dyn Fn(&[Profile; 2]) -> Duration| {
            let [small, large] = medians(ROUNDS, |size| job(&pairs[size]));
            println!("{name}, {extra:?}: {small:.1} ms and {large:.1} ms, ratio {:.1}", large / small);
        };
        let fit = |profile: &Profile, budget: Budget| {
            let profile = profile.clone();
            timed(|| profile.fit(&budget).unwrap())
        };
        compare("merge of two", &|pair| timed(|| Profile::merge(pair).unwrap()));
        compare("merge of equal ones", &|[one, _]| timed(|| Profile::merge([one; 4]).unwrap()));
        compare("fit to a tenth", &|[one, _]| fit(one, Budget::new().with_max_samples(one.samples().len() / 10)));
        compare("fit to 256 KiB", &|[one, _]| fit(one, Budget::new().with_max_bytes(256 << 10)));
    }
}
