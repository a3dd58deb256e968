//! A Windows trace as an input.

use crate::args::{Common, Reading};
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use indicatif::ProgressBar;
use pprof_deck::system::etl::{self, EtlOptions};
use pprof_deck::{Error, RawProfile};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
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
    let read = opened.map_err(Error::from).and_then(|(file, size)| {
        let bar = progress.reading(io::empty(), Some(size)).progress;
        etl::read(MeteredFile { file, bar }, &options)
    });
    let (raw, summary) = read.map_err(|error| Failure::at(name, error))?;
    crate::perf::summarize(name, &summary, (reading, common), progress)?;
    Ok(raw)
}

/// A trace's buffers are not in the order of time, so a pipe is copied to a temporary file.
fn spool(mut stream: impl Read) -> io::Result<(File, u64)> {
    let copied = tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|size| (file, size)));
    copied.map_err(|error| io::Error::new(error.kind(), format!("copying it to a temporary file: {error}")))
}

/// The reader jumps back and forth, so the bar shows the bytes read since it was last at the start.
struct MeteredFile {
    file: File,
    bar: ProgressBar,
}

impl Read for MeteredFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes).inspect(|&len| self.bar.inc(len as u64))
    }
}

impl Seek for MeteredFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to == SeekFrom::Start(0) {
            self.bar.set_position(0);
        }
        self.file.seek(to)
    }
}
