//! Go's profile-guided optimization, fed with our profile.

use crate::support::project;
use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::process::{Command, Output};

fn succeed(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert!(status.success(), "{command:?}: {stderr}");
    (stdout, stderr)
}

/// The compiler finds a call by the names of both functions, and its line less the caller's start line.
#[test]
#[ignore = "needs go"]
fn pgo_inlines_the_call_that_our_profile_shows_to_be_hot() {
    let folder = tempfile::tempdir().unwrap();
    let (binary, profile) = (folder.path().join("pgo"), folder.path().join("cpu.pprof"));
    let build = |flag: &str| {
        let mut go = Command::new("go");
        go.current_dir(project("tests/fixtures/go/pgo"));
        succeed(go.args(["build", "-buildvcs=false", "-gcflags=-m", flag, "-o"]).arg(&binary)).1
    };
    let before = build("-ldflags=-s -w");
    assert!(before.contains("inlining call to step") && !before.contains("inlining call to hot"), "{before}");

    let (map, pcs) = succeed(&mut Command::new(&binary));
    let pcs: Vec<u64> = pcs.lines().map(|pc| pc.parse().unwrap()).collect();
    let mut builder = ProfileBuilder::cpu(std::time::Duration::from_millis(10));
    let space = AddressSpace::from_proc_maps(map).unwrap();
    builder.add(Sample::new(&space, &pcs, &[100, 1_000_000_000]).kind(StackKind::Logical)).unwrap();
    builder.take().resolve(&NativeSymbolizer::new()).write_gzip(std::fs::File::create(&profile).unwrap()).unwrap();

    let after = build(&format!("-pgo={}", profile.display()));
    assert!(after.contains("main.go:30:5: inlining call to hot"), "{after}");
    assert!(!after.contains("inlining call to cold"), "{after}");
}
