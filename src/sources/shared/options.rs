//! What a caller can say about an input.

use super::named_binary::NamedBinary;
#[cfg(feature = "native")]
use crate::NativeSymbolizer;
use crate::Result;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// How [`open`](crate::import::open) and [`read`](crate::import::read) read. A *recording* is perf.data or an `.etl`
/// trace.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub(crate) name: Option<String>,
    pub(crate) time: Option<SystemTime>,
    pub(crate) binary: Option<PathBuf>,
    pub(crate) logical: Option<bool>,
    pub(crate) pids: Option<Vec<u32>>,
    pub(crate) max_memory: Option<usize>,
    pub(crate) timeline: bool,
    pub(crate) threads: usize,
    #[cfg(feature = "native")]
    symbolizer: Option<Arc<NativeSymbolizer>>,
    progress: Option<Arc<ProgressCallback>>,
}

type ReportProgress = dyn Fn(u64, Option<u64>) + Send + Sync;

struct ProgressCallback(AssertUnwindSafe<Box<ReportProgress>>);

impl std::fmt::Debug for ProgressCallback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl ImportOptions {
    /// Reads all samples on the calling thread, and looks for files where a new symbolizer does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the input in errors: `stacks.txt:14: …`.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Says when the input was last written. An input without a time of its own ends then, and a binary without a build
    /// id that was written later is not taken for the one that ran.
    #[must_use]
    pub fn with_time(mut self, time: SystemTime) -> Self {
        self.time = Some(time);
        self
    }

    /// Looks for files where this symbolizer does: under its sysroot, in its folders, and through its locator. Reading
    /// needs files for their build ids, for unwinding, for jitdumps and to place Go's text. Give the symbolizer that will
    /// resolve the profile, which then parses no file a second time.
    #[cfg(feature = "native")]
    #[must_use]
    pub fn with_symbolizer(mut self, symbolizer: &NativeSymbolizer) -> Self {
        self.symbolizer = Some(Arc::new(symbolizer.share()));
        self
    }

    /// Says that this file is one of the profiled binaries. It stands for the module that has its build id, else its
    /// name, else for the main program. It names that module whatever the sysroot and the file's times, unless their
    /// build ids differ. Where no id confirms it, the diagnostics warn of that.
    ///
    /// An input with no memory map, such as Go's `debug=1` text, gets the file's own layout, which needs the feature
    /// `native`. This option is not for `.etl` traces.
    #[must_use]
    pub fn with_binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    /// Says whether raw stacks are [logical](crate::StackKind::Logical) or physical. Without it, text from a Go
    /// program is logical. It is not for recordings.
    #[must_use]
    pub fn with_logical_stacks(mut self, logical: bool) -> Self {
        self.logical = Some(logical);
        self
    }

    /// Puts only the processes of a recording that have these ids into the profile. The summary still counts all. It is
    /// an error if none of them has a sample.
    #[must_use]
    pub fn with_pids(mut self, pids: impl IntoIterator<Item = u32>) -> Self {
        self.pids = Some(pids.into_iter().collect());
        self
    }

    /// Limits the memory of a recording's distinct stacks, as
    /// [`ProfileBuilder::set_max_memory`](crate::ProfileBuilder::set_max_memory) does.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = Some(bytes);
        self
    }

    /// Keeps each sample's time from a recording or the text of `perf script`, for
    /// [`occurrences`](crate::SampleView::occurrences). Memory then grows with the number of samples.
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

    /// Has `report` called on the calling thread as the input is read, with the bytes done and, if known, all bytes. The
    /// count starts again where an input is read twice. A folder reports nothing.
    #[must_use]
    pub fn with_progress(mut self, report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(ProgressCallback(AssertUnwindSafe(Box::new(report)))));
        self
    }

    pub(crate) fn report_progress(&self, done: u64, all: Option<u64>) {
        self.progress.iter().for_each(|report| (report.0.0)(done, all));
    }

    pub(crate) fn open_binary(&self) -> Result<Option<NamedBinary>> {
        self.binary.as_deref().map(NamedBinary::open).transpose()
    }

    /// The caller's, or a new one.
    #[cfg(feature = "native")]
    pub(crate) fn symbolizer(&self) -> Arc<NativeSymbolizer> {
        self.symbolizer.clone().unwrap_or_default()
    }

    pub(crate) fn sysroot(&self) -> Option<&Path> {
        #[cfg(feature = "native")]
        return self.symbolizer.as_ref()?.search_options().sysroot.as_deref();
        #[cfg(not(feature = "native"))]
        return None;
    }
}
