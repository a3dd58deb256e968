//! A folder in which programs are built, recorded with perf, and converted by the command.

use crate::support::{project, run};
use pprof_deck::{Profile, SampleView};
use std::process::Command;
use tempfile::TempDir;

pub struct Lab(pub TempDir);

impl Lab {
    /// Runs `script` in a new folder. Scripts have the command in `$DECK`, and the fixtures in `$SOURCES`.
    pub fn with(script: &str) -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        lab.shell(script);
        lab
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-eo", "pipefail", "-c", script]).current_dir(self.0.path());
        command.env("DECK", env!("CARGO_BIN_EXE_pprof-deck")).env("SOURCES", project("tests/fixtures/system"));
        // perf keeps copies of binaries under the home folder, and the command looks there.
        command.env("PERF_BUILDID_DIR", self.0.path().join(".debug"));
        command
    }

    pub fn shell(&self, script: &str) -> String {
        run(&mut self.command(script))
    }

    pub fn record(&self, arguments: &str) -> String {
        self.shell(&format!("perf record -q -N --no-bpf-event -o perf.data {arguments}"))
    }

    /// The profile, and what the command said.
    pub fn convert(&self, arguments: &str) -> (Profile, String) {
        let said = self.shell(&format!("\"$DECK\" convert {arguments} -o out.pb.gz 2>&1"));
        (Profile::read(std::fs::File::open(self.0.path().join("out.pb.gz")).unwrap()).unwrap(), said)
    }
}

/// Leaf first.
pub fn names(sample: &SampleView<'_>) -> String {
    Vec::from_iter(sample.frames().map(|frame| frame.name())).join(" ")
}
