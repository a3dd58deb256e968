//! A real trace of Windows 8, beside what TraceEvent exported from it.

use super::{notes, try_read};
use crate::etw::example;
use crate::support::{go_pprof, shared};
use crate::{count_by, label};
use pprof_deck::import::ImportOptions;
use pprof_deck::{Counter, Profile, SampleView};

/// Each sample's labels, and its addresses in their files. The export has no .NET events, and so no mappings for them.
fn stacks(profile: &Profile) -> std::collections::BTreeMap<String, i64> {
    count_by(profile, |sample| {
        // The two files have different names in the place of the user's folder.
        let name = |path: &str| path.rsplit('\\').next().unwrap().to_owned();
        let places = sample.locations().map(|at| match at.mapping().filter(|file| file.path() != "[clr]") {
            Some(file) => {
                format!("{} {:?}+{:x}", name(file.path()), file.build_id(), at.address() - file.range().start)
            }
            None if at.address() == 0 => at.frames().map(|frame| frame.name()).collect(),
            None => format!("{:x}", at.address()),
        });
        let labels = ["process", "pid", "tid", "interrupt"].map(|key| label(sample, key));
        Vec::from_iter(labels.into_iter().chain(places)).join(", ")
    })
}

#[test]
#[ignore = "needs ../shared and go"]
fn real_trace_gives_the_known_figures_and_the_stacks_of_its_export() {
    let bytes = std::fs::read(shared("data/etw/net452-x64.etl")).unwrap();
    let (profile, summary) = try_read(&bytes, &ImportOptions::new()).unwrap();
    assert_eq!((profile.totals(), notes(&profile)), (vec![6320, 6_320_000_000], "".into()));
    let busiest = &summary.processes()[0];
    assert_eq!((busiest.pid(), busiest.name(), busiest.samples()), (3676, Some("Test.x64.exe"), 5129));
    assert_eq!((summary.unowned(), profile.diagnostics().count(Counter::LateEvent)), (0, 0));

    let (export, its_summary) =
        example::replay(example::open(&shared("data/etw/net452-x64.jsonl.gz")).unwrap()).unwrap();
    let (found, expected) = (stacks(&profile), stacks(&export));
    let wrong = Vec::from_iter(found.iter().filter(|(stack, count)| expected.get(*stack) != Some(count)).take(3));
    assert!(found == expected, "{wrong:#?}");
    assert_eq!(format!("{summary:#}"), format!("{its_summary:#}"));

    let has_main = |sample: &SampleView<'_>| {
        sample.locations().flat_map(|location| location.frames()).any(|frame| frame.name() == "Test.Program.Main")
    };
    assert_eq!(count_by(&profile, has_main)[&true], 4935);
    assert!(go_pprof(&profile, &["-top", "-cum"]).contains("Test.Program.Main"));
}
