//! Helpers for all the integration tests. Include with `#[path = "../support/mod.rs"] mod support;`.
#![allow(dead_code, reason = "each test program uses its own part")]

#[cfg(feature = "otlp")]
pub mod backends;

use pprof_deck::Profile;
use pprof_deck::SampleView;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the public test data beside the checkout. Only ignored tests may use it.
pub fn shared(path: &str) -> PathBuf {
    let path = project("../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The standard output of a command that must exist and succeed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; see .ci/tools"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Runs the calling test again as a process of its own, in `folder`, and returns its output. In that process it
/// returns `None`. It is for tests that own a signal, a limit or the free addresses.
pub fn in_own_process(folder: &Path) -> Option<String> {
    const MARK: &str = "PPROF_DECK_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"]);
    let output = run(command.env(MARK, "1").current_dir(folder));
    assert!(output.contains("1 passed"), "{output}");
    Some(output)
}

/// What `go tool pprof -symbolize=none ARGS` prints for a profile.
pub fn go_pprof(profile: &Profile, args: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    profile.write_gzip(file.as_file()).unwrap();
    run(Command::new("go").args(["tool", "pprof", "-symbolize=none"]).args(args).arg(file.path()))
}

/// The profile as it is after writing and reading it, which also validates it.
pub fn reread(profile: &Profile) -> Profile {
    Profile::read(&profile.to_gzip().unwrap()[..]).unwrap()
}

/// A stack as text, leaf first: `C<-B<-A main 0x1234`. `<-` joins the frames of one location.
pub fn stack_text(sample: &SampleView<'_>) -> String {
    let locations = sample.locations().map(|location| match location.frames().len() {
        0 => format!("{:#x}", location.address()),
        _ => location.frames().map(|frame| frame.name()).collect::<Vec<_>>().join("<-"),
    });
    locations.collect::<Vec<_>>().join(" ")
}

/// The summed values of each [`stack_text`].
pub fn stacks(profile: &Profile) -> BTreeMap<String, Vec<i64>> {
    let mut stacks = BTreeMap::new();
    for sample in profile.samples() {
        let sums = stacks.entry(stack_text(&sample)).or_insert_with(|| vec![0; sample.values().len()]);
        sums.iter_mut().zip(sample.values()).for_each(|(sum, value)| *sum += value);
    }
    stacks
}

/// Compares `text` with the file `tests/golden/NAME`. `UPDATE_GOLDEN=1` rewrites the file instead.
pub fn assert_golden(name: &str, text: &str) {
    let path = project("tests/golden").join(name);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(text == expected, "{name} differs; if that is right, set UPDATE_GOLDEN=1. Now:\n{text}");
}
