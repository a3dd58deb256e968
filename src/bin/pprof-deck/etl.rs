//! A Windows trace as an input.

use crate::args::{Common, Reading};
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use pprof_deck::system::etl::{self, EtlOptions};
use pprof_deck::{Error, RawProfile};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use pprof_deck::system::etl::is_trace;

/// How much of a file [`is_trace`] needs.
pub const START_LEN: u64 = 80;

/// `size` is that of a regular file, which is opened again so that it can seek. Anything else is read from `stream`.
pub fn read(
    name: &Path,
    stream: impl Read,
    size: Option<u64>,
    (reading, common): (&Reading, &Common),
    progress: &Progress,
) -> Result<RawProfile> {
    if reading.binary.is_some() || reading.stacks.is_some() {
        let message =
            "--binary and --stacks are not for .etl files; pass --debug-dir or --sysroot for files that moved";
        return Err(Failure::Usage(message.into()));
    }
    let mut options = EtlOptions::new().with_timeline(reading.timeline);
    if !reading.pid.is_empty() {
        options = options.with_pids(reading.pid.iter().copied());
    }
    let opened = match size {
        Some(size) => File::open(name).map(|file| (file, size)),
        None => spool(stream),
    };
    let read =
        opened.map_err(Error::from).and_then(|(file, size)| etl::read(progress.reading(file, Some(size)), &options));
    let (raw, summary) = read.map_err(|error| Failure::at(name, error))?;
    crate::perf::summarize(name, &summary, (reading, common), progress)?;
    Ok(raw)
}

/// A trace's buffers are not in the order of time, so a pipe is copied to a temporary file.
fn spool(mut stream: impl Read) -> io::Result<(File, u64)> {
    let copied = tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|size| (file, size)));
    copied.map_err(|error| io::Error::new(error.kind(), format!("copying it to a temporary file: {error}")))
}
