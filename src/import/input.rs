//! The bytes of an input: counted for the progress callback, and made seekable for the readers that need that.

use crate::sources::shared::options::ImportOptions;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

pub(super) enum Input<'a> {
    /// A regular file.
    File {
        file: &'a File,
        len: u64,
    },
    Stream(&'a mut dyn Read),
}

/// Tells the progress callback how much has been read. A reader that seeks jumps back and forth, so this is the number
/// of bytes read since it was last at the start.
pub(super) struct Metered<'a, R> {
    inner: R,
    done: u64,
    len: Option<u64>,
    options: &'a ImportOptions,
}

impl<'a, R> Metered<'a, R> {
    pub fn new(inner: R, len: Option<u64>, options: &'a ImportOptions) -> Self {
        Self { inner, done: 0, len, options }
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(bytes)?;
        self.done = self.done.saturating_add(count as u64).min(self.len.unwrap_or(u64::MAX));
        self.options.report_progress(self.done, self.len);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to == SeekFrom::Start(0) {
            self.done = 0;
        }
        self.inner.seek(to)
    }
}

/// Runs `read` on `file`, or, if the input is no plain file, on a copy of `stream`.
#[cfg(any(feature = "perf", feature = "etl"))]
pub(super) fn with_seeking<T>(
    file: Option<(&File, u64)>,
    stream: &mut dyn Read,
    options: &ImportOptions,
    read: impl FnOnce(&mut dyn crate::sources::shared::ReadSeek) -> crate::Result<T>,
) -> crate::Result<T> {
    /// A longer copy goes to a temporary file.
    const MAX_BYTES_IN_MEMORY: usize = 16 << 20;

    if let Some((file, len)) = file {
        return read(&mut Metered::new(file, Some(len), options));
    }
    let mut copy = tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY);
    let len = io::copy(stream, &mut copy).map_err(|error| crate::Error::from(error).at("copying it to read it"))?;
    read(&mut Metered::new(copy, Some(len), options))
}
