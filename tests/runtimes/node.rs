//! The jitdump of a real Node.js process.

use crate::support::{project, run};
use std::process::Command;

#[test]
#[ignore = "needs node and perf"]
fn recording_has_functions_and_lines_with_or_without_perf_inject() {
    use pprof_deck::NativeSymbolizer;
    use pprof_deck::import::{self, ImportOptions};

    let folder = tempfile::tempdir().unwrap();
    let script = r#"perf record -N -k mono -e cpu-clock -F 999 -o direct.data node --perf-prof "$1"
                    umask 077
                    perf --buildid-dir cache inject --jit -i direct.data -o injected.data"#;
    run(Command::new("sh")
        .args(["-ec", script, "sh"])
        .arg(project("tests/fixtures/runtimes/spin.js"))
        .current_dir(&folder));
    for (name, source) in [("direct.data", "jit-"), ("injected.data", "jitted-")] {
        let raw = import::open(folder.path().join(name), &ImportOptions::new()).unwrap();
        let profile = raw.resolve(&NativeSymbolizer::new());
        let samples_in = |function: &str, lines: std::ops::RangeInclusive<i64>| -> i64 {
            let is_there =
                |frame: pprof_deck::Frame<'_>| frame.name().contains(function) && lines.contains(&frame.line());
            let samples = profile.samples().filter(|sample| sample.frames().next().is_some_and(is_there));
            samples.map(|sample| sample.values()[0]).sum()
        };
        let report = format!("{:#}", profile.diagnostics());
        assert!(report.contains(source), "{report}");
        for (function, body) in [("first", 3..=5), ("second", 10..=12)] {
            let (inside, all) = (samples_in(function, body), samples_in(function, 0..=i64::MAX));
            // `perf inject` adds its own shift to that of V8, so its lines are no reference.
            assert!(
                all > 30 && (inside > all * 9 / 10 || source == "jitted-"),
                "{name}, {function}: {inside} of {all}\n{report}"
            );
        }
    }
}
