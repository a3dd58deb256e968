//! Which files an output must not replace.

use crate::failure::{Failure, Result};
use pprof_deck::{OtlpRevision, Profile, import};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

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

/// Whether a file starts as one of the two formats that we write and do not read.
fn is_text_or_flame_graph(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let total = start.lines().next().and_then(|line| line.strip_prefix("total: ")?.split_once(' '));
    let is_text = total.is_some_and(|(sum, sample_type)| sum.parse::<i64>().is_ok() && sample_type.contains('/'));
    // The second is all there is of a graph without samples.
    let marks = ["<!--Flame graph stack visualization.", r#" width="400" height="40"><text"#];
    is_text || start.starts_with('<') && marks.iter().any(|mark| start.contains(mark))
}
