//! perf.data as an input.

use crate::args::{Common, Reading};
use crate::failure::{Failure, Result, tell};
use crate::progress::Progress;
use pprof_deck::system::Summary;
use pprof_deck::system::perf::{self, PerfOptions};
use pprof_deck::{Error, ErrorKind, RawProfile};
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub fn is_magic(bytes: &[u8]) -> bool {
    matches!(bytes, b"PERFILE2" | b"2ELIFREP")
}

/// `size` is that of a regular file, which is opened again so that it can seek. Anything else is read from `stream`.
pub fn read(
    name: &Path,
    stream: impl Read,
    size: Option<u64>,
    (reading, common): (&Reading, &Common),
    progress: &Progress,
) -> Result<RawProfile> {
    if reading.binary.is_some() || reading.stacks.is_some() {
        let message = "--binary and --stacks are not for perf.data; pass --debug-dir or --sysroot for files that moved";
        return Err(Failure::Usage(message.into()));
    }
    let mut options = PerfOptions::new();
    if !reading.pid.is_empty() {
        options = options.with_pids(reading.pid.iter().copied());
    }
    let read = match size {
        Some(_) => {
            File::open(name).map_err(Error::from).and_then(|file| perf::read(progress.reading(file, size), &options))
        }
        None => perf::read_stream(stream, &options),
    };
    let (raw, summary) = read.map_err(|error| Failure::at(name, error))?;
    summarize(name, &summary, (reading, common), progress)?;
    Ok(raw)
}

/// Prints a recording's processes, and checks `--pid` against them.
pub fn summarize(
    name: &Path,
    summary: &Summary,
    (reading, common): (&Reading, &Common),
    progress: &Progress,
) -> Result<()> {
    progress.interrupt(|| match (common.quiet, common.verbose) {
        (true, _) => {}
        (_, true) => tell(format_args!("{summary:#}")),
        _ => tell(summary),
    });
    check_pids(&reading.pid, summary).map_err(|error| Failure::at(name, error))
}

/// A mistyped pid would give an empty profile.
fn check_pids(pids: &[u32], summary: &Summary) -> pprof_deck::Result<()> {
    if pids.is_empty() || summary.processes().iter().any(|process| process.is_selected()) {
        return Ok(());
    }
    let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
    let message = format!("no sample is of --pid {}; --verbose lists every process", pids.join(","));
    Err(Error::new(ErrorKind::NotFound, message))
}
