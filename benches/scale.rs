//! How much longer merging and fitting take on a profile of ten times the size.
//!
//! `cargo bench --bench scale`

mod made_up;
mod measure;

use made_up::Extra;
use measure::{Time, medians, timed};
use pprof_deck::{Budget, Profile};

const STACKS: [usize; 2] = [20_000, 200_000];
const ROUNDS: usize = 7;

fn main() {
    for extra in [Extra::Nothing, Extra::UniqueLabel] {
        let pairs = STACKS.map(|stacks| [1, 2].map(|seed| made_up::profile(stacks, extra, seed)));
        let compare = |name: &str, job: &dyn Fn(&[Profile; 2]) -> Time| {
            let [small, large] = medians((0..ROUNDS).map(|_| pairs.each_ref().map(|pair| 1e3 * job(pair).cpu)));
            println!("{name}, {extra:?}: {small:.1} ms and {large:.1} ms, ratio {:.1}", large / small);
        };
        let fit = |profile: &Profile, budget: Budget| {
            let profile = profile.clone();
            timed(|| profile.fit(&budget).unwrap()).1
        };
        compare("merge of two", &|pair| timed(|| Profile::merge(pair).unwrap()).1);
        compare("merge of equal ones", &|[one, _]| timed(|| Profile::merge([one; 4]).unwrap()).1);
        compare("fit to a tenth", &|[one, _]| fit(one, Budget::new().with_max_samples(one.samples().len() / 10)));
        compare("fit to 256 KiB", &|[one, _]| fit(one, Budget::new().with_max_bytes(256 << 10)));
    }
}
