//! Where output goes, and which files it must not replace.

use super::format::is_text_or_flame_graph;
use super::interrupt::remove_on_interrupt;
use crate::failure::{Failure, Result};
use pprof_deck::{OtlpRevision, OutputFile, Profile, import};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

pub enum Destination {
    Stdout,
    File(OutputFile),
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        Ok(Self::File(OutputFile::new(path)?.with_temporary_hook(remove_on_interrupt)))
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::File(file) => file.is_terminal(),
        }
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> pprof_deck::Result<()>) -> Result<()> {
        match self {
            Self::Stdout => {
                write(&mut io::stdout().lock()).map_err(|error| Failure::at("standard output".as_ref(), error))
            }
            Self::File(file) => Ok(file.write(write)?),
        }
    }
}

/// Refuses an output that would destroy what no output can stand in for. Only an empty file, or one in a format that we
/// write, may be replaced. If it is an input, both it and the output must be pprof or OTLP.
pub fn check_nothing_is_lost<'a>(
    output: &Path,
    writes_protobuf: bool,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let existing = fs::canonicalize(output).ok().filter(|path| path.is_file() && output != Path::new("-"));
    let Some(path) = existing else { return Ok(()) };
    let is_input = inputs.any(|input| is_part_of_input(&path, input));
    let what = match is_input {
        true if !writes_protobuf || !is_stored_profile(&path) => "also an input, and the output holds less than it",
        false if !is_replaceable(&path) => "not a profile in a format that pprof-deck writes, so it is never replaced",
        _ => return Ok(()),
    };
    Err(Failure::Usage(format!("{output:?} is {what}; name another file")))
}

/// `path` is canonical. `perf record --threads` writes a folder, with the files `data`, `data.0` and so on.
fn is_part_of_input(path: &Path, input: &Path) -> bool {
    let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    let is_in_recording = |input: &Path| path.parent() == Some(input) && path.file_stem() == Some("data".as_ref());
    fs::canonicalize(input).is_ok_and(|input| path == input || is_in_recording(&input))
}

fn is_stored_profile(path: &Path) -> bool {
    let is_otlp = |file| Profile::read_otlp(file, OtlpRevision::V1_10).is_ok();
    File::open(path).is_ok_and(|file| Profile::read(file).is_ok()) || File::open(path).is_ok_and(is_otlp)
}

fn is_replaceable(path: &Path) -> bool {
    let mut start = Vec::new();
    let was_read = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok();
    // The last test reads the whole file, for pprof that does not start with a sample.
    was_read && (start.is_empty() || is_text_or_flame_graph(&start))
        || File::open(path).is_ok_and(import::is_export)
        || is_stored_profile(path)
}
