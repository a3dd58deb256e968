//! Against `go tool pprof`, and on other producers' profiles.

use crate::support::{go_pprof, run, shared};
use crate::{Listed, counting, space_with};
use pprof_deck::{Budget, Frame, Labels, Mapping, Profile, Sample};
use std::fs::File;
use std::path::Path;
use std::process::Command;

pub const PUBLIC: [&str; 3] = ["large.cpu", "libdatadog-profile.pprof", "libdatadog-wordpress.pprof"];

fn read(path: &Path) -> Profile {
    Profile::read(File::open(path).unwrap()).unwrap()
}

fn pprof() -> Command {
    let mut command = Command::new("go");
    command.args(["tool", "pprof", "-symbolize=none"]);
    command
}

/// Every sample with its values, labels and frames, in an order that does not depend on the producer.
pub fn contents(profile: &Profile) -> Vec<String> {
    let samples = profile.samples().map(|sample| {
        let mut labels: Vec<_> = sample.labels().map(|label| format!("{label:?}")).collect();
        labels.sort();
        let locations = sample.locations().map(|at| (at.address(), at.frames().collect::<Vec<_>>()));
        format!("{:?} {labels:?} {:?}", sample.values(), locations.collect::<Vec<_>>())
    });
    let mut samples: Vec<_> = samples.collect();
    samples.sort();
    samples
}

#[test]
#[ignore = "needs go"]
fn pprof_keeps_our_inline_frames_names_and_zero_labels() {
    let (space, mut builder) = (space_with([Mapping::new(0x1000..0x2000, 0, "/no/such/app")]), counting());
    builder.add(Sample::new(&space, &[0x1010], &[3]).labels(&Labels::default().with_number("tid", 0, ""))).unwrap();
    let inner =
        Frame::new("<Vec<T> as Drop>::drop(int)").with_file("v.rs").with_line(4).with_column(2).with_start_line(1);
    let profile = builder.take().resolve(&Listed(vec![(0x1010, vec![inner, Frame::new("main").with_line(9)])]));
    let raw = go_pprof(&profile, &["-symbolize=local", "-raw"]);
    for expected in [
        "3: 1 \n",
        "tid:[0 count]",
        "0x1010 M=1 <Vec<T> as Drop>::drop(int) v.rs:4:2 s=1",
        "  main :9",
        "[FN][FL][LN][IN]",
    ] {
        assert!(raw.contains(expected), "{expected} is not in\n{raw}");
    }
}

#[test]
#[ignore = "needs go and the public profiles"]
fn reading_and_writing_other_producers_profiles_loses_nothing() {
    for name in PUBLIC {
        let path = shared("data/pprof").join(name);
        assert!(go_pprof(&read(&path), &["-raw"]) == run(pprof().arg("-raw").arg(&path)), "{name}");
    }
}

#[test]
#[ignore = "needs go and the public profiles"]
fn merge_and_diff_agree_with_pprof() {
    let folder = tempfile::tempdir().unwrap();
    let (part_path, theirs) = (folder.path().join("part"), folder.path().join("theirs"));
    for name in PUBLIC {
        let path = shared("data/pprof").join(name);
        let whole = read(&path);
        let part = whole.clone().fit(&Budget::new().with_max_samples(whole.samples().len() / 3)).unwrap();
        part.write_gzip(File::create(&part_path).unwrap()).unwrap();
        for (flags, ours) in [(&[][..], Profile::merge([&whole, &part])), (&["-base"], Profile::diff(&part, &whole))] {
            let inputs = if flags.is_empty() { [&path, &part_path] } else { [&part_path, &path] };
            run(pprof().args(["-proto", "-output"]).arg(&theirs).args(flags).args(inputs));
            let (ours, theirs) = (ours.unwrap(), read(&theirs));
            let (our_samples, their_samples) = (contents(&ours), contents(&theirs));
            let difference = our_samples.iter().zip(&their_samples).find(|(a, b)| a != b);
            assert_eq!((difference, our_samples.len()), (None, their_samples.len()), "{name} {flags:?}");
            assert_eq!((ours.start_time(), ours.duration()), (theirs.start_time(), theirs.duration()));
        }
    }
}
