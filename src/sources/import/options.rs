//! What a caller can say about an input.

use std::path::PathBuf;
use std::time::SystemTime;

/// How [`read`](super::read) reads.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub(super) name: Option<String>,
    pub(super) binary: Option<PathBuf>,
    pub(super) sysroot: Option<PathBuf>,
    pub(super) logical: Option<bool>,
    pub(super) threads: usize,
    pub(super) time: Option<SystemTime>,
    pub(super) timeline: bool,
}

impl ImportOptions {
    /// Trusts the input's memory map, and reads on the calling thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the input in errors: `stacks.txt:14: …`.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Names the program that was profiled. It takes the place of the main file in the input's memory map.
    ///
    /// An input with no map, such as Go's `debug=1` text, gets the program's own layout, which needs the feature
    /// `native`.
    #[must_use]
    pub fn with_binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    /// Reads the build ids of the memory map's files from under this folder. Give the symbolizer the same one.
    #[must_use]
    pub fn with_sysroot(mut self, path: impl Into<PathBuf>) -> Self {
        self.sysroot = Some(path.into());
        self
    }

    /// Says whether raw stacks are [logical](crate::StackKind::Logical) or physical. Without it, text from a Go
    /// program is logical.
    #[must_use]
    pub fn with_logical_stacks(mut self, logical: bool) -> Self {
        self.logical = Some(logical);
        self
    }

    /// Says when the input was written: its file's time, say. An input without a time of its own gets this one, and a
    /// binary that was written later is not taken for the one that ran.
    #[must_use]
    pub fn with_time(mut self, time: SystemTime) -> Self {
        self.time = Some(time);
        self
    }

    /// Keeps each sample's time from the text of `perf script`, for [`occurrences`](crate::SampleView::occurrences).
    /// perf's clock has no date, so the last sample is put at the [input's time](Self::with_time), if there is one.
    #[must_use]
    pub fn with_timeline(mut self, timeline: bool) -> Self {
        self.timeline = timeline;
        self
    }

    /// Lets the read use this many threads, the caller's included. They end before it returns, and the result is the
    /// same for any number.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }
}
