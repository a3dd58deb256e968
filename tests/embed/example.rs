//! Runs `examples/self_profile.rs`.

#[path = "../../examples/self_profile.rs"]
mod self_profile;

use pprof_deck::{LabelValue, Profile};

#[test]
fn self_profile_shows_its_inlined_functions_and_not_its_handler() {
    let folder = tempfile::tempdir().unwrap();
    let Some(output) = crate::support::in_own_process(folder.path()) else { return self_profile::main().unwrap() };
    assert!(output.contains("workload::divides (inlined)"), "{output}");

    let profile = Profile::read(std::fs::File::open(folder.path().join("self_profile.pb.gz")).unwrap()).unwrap();
    let (total, mut in_jobs) = (profile.totals()[0], 0);
    assert_eq!(profile.totals()[1], total * 10_000_000);
    for sample in profile.samples() {
        let names: Vec<_> = sample.frames().map(|frame| frame.name().rsplit("::").next().unwrap()).collect();
        assert!(!names.iter().any(|name| ["on_sigprof", "unwind", "__restore_rt"].contains(name)), "{names:?}");
        assert!(matches!(sample.label("tid"), Some(LabelValue::Number(1.., "count"))));
        if names.first() == Some(&"divides") {
            assert_eq!(names[..3], ["divides", "is_prime", "count_primes"]);
            assert_eq!(sample.locations().next().unwrap().frames().len(), 3);
        }
        for (function, job) in [("count_primes", "primes"), ("longest_collatz", "collatz")] {
            if names.contains(&function) {
                assert_eq!(sample.label("job"), Some(LabelValue::Text(job)));
                in_jobs += sample.values()[0];
            }
        }
    }
    assert!(total >= 200 && in_jobs > total / 2, "{in_jobs} of {total}");
}
