//! perf.data as an input.

use crate::args::{Common, Reading};
use crate::failure::{Failure, Result, tell};
use crate::progress::Progress;
use pprof_deck::system::Summary;
use pprof_deck::system::perf::{self, PerfOptions};
use pprof_deck::{Error, ErrorKind, NativeSymbolizer, RawProfile};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

pub fn is_magic(bytes: &[u8]) -> bool {
    matches!(bytes, b"PERFILE2" | b"2ELIFREP")
}

/// `size` is given for a folder, and for a regular file, which is opened again so that it can seek. Anything else is
/// read from `stream`.
pub fn read(
    name: &Path,
    stream: impl Read,
    size: Option<u64>,
    (reading, common): (&Reading, &Common),
    progress: &Progress,
    symbolizer: &NativeSymbolizer,
) -> Result<RawProfile> {
    if reading.stacks.is_some() {
        return Err(Failure::Usage("--stacks is not for perf.data, whose stacks are physical".into()));
    }
    let is_folder = size.is_some() && name.is_dir();
    let mut options = PerfOptions::new().with_timeline(reading.timeline).with_unwinder(symbolizer.unwinder());
    options = reading.binary.iter().fold(options, PerfOptions::with_binary);
    let written = match size {
        Some(_) if is_folder => last_written(File::open(name.join("data"))),
        Some(_) => last_written(File::open(name)),
        None if name == Path::new("standard input") => last_written(standard_input()),
        None => None,
    };
    options = written.into_iter().fold(options, PerfOptions::with_end_time);
    if !reading.pid.is_empty() {
        options = options.with_pids(reading.pid.iter().copied());
    }
    let read = match size {
        Some(_) if is_folder => perf::read_dir(name, &options),
        Some(_) => {
            File::open(name).map_err(Error::from).and_then(|file| perf::read(progress.reading(file, size), &options))
        }
        None => perf::read_stream(stream, &options),
    };
    let (raw, summary) = read.map_err(|error| Failure::at(name, error))?;
    summarize(name, &summary, (reading, common), progress)?;
    Ok(raw)
}

/// perf writes a recording's header last, so this is when it ended. A pipe's time says nothing.
fn last_written(file: std::io::Result<File>) -> Option<SystemTime> {
    file.and_then(|file| file.metadata()).ok().filter(|metadata| metadata.is_file())?.modified().ok()
}

fn standard_input() -> std::io::Result<File> {
    #[cfg(unix)]
    return std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().map(File::from);
    #[cfg(windows)]
    return std::os::windows::io::AsHandle::as_handle(&std::io::stdin()).try_clone_to_owned().map(File::from);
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
