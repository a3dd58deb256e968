//! The command's downloads. Every server here is started by its test, on loopback.

mod debuginfod;
mod faults;
mod server;
mod symbol_server;
#[path = "../../system/etl/writer.rs"]
mod writer;

use crate::support::project;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const PDB_ID: &str = "7EC13C87D6B68BF64C4C44205044422E1";
/// In the folded stacks of [`Home::trace`], if the PDB was used.
const NAMED: &str = "stats::run;stats::record;stats::Counter::add 1";

fn pe(name: &str) -> Vec<u8> {
    std::fs::read(project("tests/fixtures/pe").join(name)).unwrap()
}

/// Where a server has the PDB.
fn pdb_target(file: &str) -> String {
    format!("/x64.pdb/{PDB_ID}/{file}")
}

/// The home and working folder of the command, which gets no other variable than those that a test gives it.
struct Home(TempDir);

/// What a run that succeeded has printed.
#[derive(Debug)]
struct Printed {
    stacks: String,
    notes: String,
}

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes `input`: a trace with a sample in an image for each of these PDB names, and one image without samples.
    /// The first has the fixture's key and id.
    fn trace(self, pdb_names: &[&str]) -> Self {
        let (mut trace, key) = (writer::Trace::default(), writer::image_key(&pe("x64.dll")));
        for (pdb, number) in pdb_names.iter().chain(&["unsampled.pdb"]).zip(1..) {
            let (place, id) = ((300, number << 20), format!("{}{number:X}", &PDB_ID[..32]));
            trace.image_ids(1, place, key, &id, pdb);
            trace.image(1, writer::RUNDOWN, place, key, &format!(r"\Device\HarddiskVolume2\app\m{number}.dll"));
        }
        (1..=pdb_names.len() as u64)
            .for_each(|number| trace.sample_with_stack(10 * number, (300, 7), &[number << 20 | 0x1025]));
        std::fs::write(self.path("input"), trace.finish()).unwrap();
        self
    }

    fn command(&self, flags: &[&str], variables: &[(&str, &str)]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pprof-deck"));
        command
            .args(["convert", "input", "-v", "-f", "folded", "-s", "samples"])
            .args(flags)
            .current_dir(self.0.path());
        command.env_clear().env("HOME", self.0.path()).envs(variables.iter().copied());
        command
    }

    fn convert(&self, flags: &[&str], variables: &[(&str, &str)]) -> Printed {
        let output = self.command(flags, variables).output().unwrap();
        let [stacks, notes] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(output.status.success() && !notes.contains("panicked"), "{notes}");
        Printed { stacks, notes }
    }

    /// The files that the command has left, except the empty ones that stand for misses.
    fn kept(&self) -> Vec<String> {
        fn walk(folder: &Path) -> Vec<PathBuf> {
            let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            paths.flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] }).collect()
        }
        let files = walk(self.0.path()).into_iter().filter(|path| path.metadata().unwrap().len() > 0);
        let mut names = Vec::from_iter(files.map(|path| path.strip_prefix(&self.0).unwrap().display().to_string()));
        names.retain(|name| name != "input");
        names.sort_unstable();
        names
    }
}

#[test]
fn nothing_is_asked_without_a_flag_and_wrong_flags_are_refused() {
    let (home, server) = (Home::new().trace(&["x64.pdb"]), server::MockServer::with_files([]));
    home.convert(&[], &[("DEBUGINFOD_URLS", &server.url), ("_NT_SYMBOL_PATH", &format!("srv*{}", server.url))]);
    let (ftp, query) = (server.url.replace("http", "ftp"), format!("{}/?a=", server.url));
    for (flags, variables, message) in [
        (&["--debuginfod"][..], &[][..], "DEBUGINFOD_URLS names no server"),
        (&["--symbol-server", &ftp], &[], "is not an http, https or file URL"),
        (&["--symbol-server", &query], &[], "without a query"),
        (&["--symbol-server", "no-such-folder"], &[], "is not a URL, a folder, or"),
        (&["--symbol-server", &server.url], &[("DEBUGINFOD_TIMEOUT", "soon")], "DEBUGINFOD_TIMEOUT is \"soon\""),
    ] {
        let output = home.command(flags, variables).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && error.contains(message), "{error}");
    }
    assert_eq!((server.take_targets(), home.kept()), (vec![], vec![]));
}
