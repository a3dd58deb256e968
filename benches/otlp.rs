//! Writes one profile as OTLP and as pprof, on one thread.
//!
//! `cargo bench --features otlp --bench otlp [-- FILE]`, where FILE is a pprof profile to add to the made-up ones.

mod made_up;
mod measure;

use made_up::Extra;
use measure::{medians, timed};
use pprof_deck::{OtlpRevision, Profile, WriteOptions};

const STACKS: usize = 60_000;
const ROUNDS: usize = 21;

fn compare(name: &str, profile: &Profile) {
    for (how, options) in [("gzip", WriteOptions::new()), ("plain", WriteOptions::new().with_gzip_level(None))] {
        let write = |format: usize| {
            let mut bytes = Vec::new();
            match format {
                0 => profile.write_with(&mut bytes, &options).unwrap(),
                _ => profile.write_otlp(&mut bytes, OtlpRevision::V1_10, &options).unwrap(),
            }
            bytes
        };
        let round = |_| [0, 1].map(|format| 1e3 * timed(|| write(format)).1.cpu);
        let [pprof, otlp] = medians((0..ROUNDS).map(round));
        let sizes = [0, 1].map(|format| write(format).len() >> 10);
        println!("{name}, {how}: pprof {pprof:.1} ms, OTLP {otlp:.1} ms, ratio {:.2}; {sizes:?} KiB", otlp / pprof);
    }
}

fn main() {
    if let Some(path) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) {
        let stored = Profile::read(std::fs::File::open(&path).unwrap()).unwrap();
        // That gives it the order of a profile that was just resolved.
        compare(&path, &Profile::merge([&stored]).unwrap());
    }
    for extra in [Extra::Nothing, Extra::Threads, Extra::Timeline] {
        compare(&format!("{extra:?}"), &made_up::profile(STACKS, extra, 1));
    }
}
