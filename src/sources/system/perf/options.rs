//! How a recording is read.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

/// How [`read`](super::read) reads.
#[derive(Clone, Debug, Default)]
pub struct PerfOptions {
    pub(super) pids: Option<Vec<u32>>,
    pub(super) max_memory: Option<usize>,
    pub(super) timeline: bool,
    pub(super) end_time: Option<SystemTime>,
    #[cfg(feature = "unwind")]
    pub(super) unwinder: Option<crate::unwind::Unwinder>,
    #[cfg(feature = "native")]
    pub(super) binary: Option<std::path::PathBuf>,
    /// The kernel's symbols, as `perf record --kcore` saved them.
    pub(super) kallsyms: Option<Arc<Path>>,
}

impl PerfOptions {
    /// Reads all processes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts only the processes with these ids into the profile. The summary still counts all.
    #[must_use]
    pub fn with_pids(mut self, pids: impl IntoIterator<Item = u32>) -> Self {
        self.pids = Some(pids.into_iter().collect());
        self
    }

    /// Limits the memory of the distinct stacks, as [`ProfileBuilder::set_max_memory`](crate::ProfileBuilder::set_max_memory)
    /// does.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = Some(bytes);
        self
    }

    /// Says whether to keep the time of each sample. By default only sums are kept.
    #[must_use]
    pub fn with_timeline(mut self, keep: bool) -> Self {
        self.timeline = keep;
        self
    }

    /// Says when the recording ended: the time at which its file was last written will do.
    ///
    /// That dates the profile, unless `perf record -k` has stored the time of day. And a binary without a build id that
    /// was written later gives no names, since it is not the one that ran.
    #[must_use]
    pub fn with_end_time(mut self, time: SystemTime) -> Self {
        self.end_time = Some(time);
        self
    }

    /// Unwinds the stack copies of `--call-graph dwarf`, and adds the caller of a leaf without a frame on AArch64. The
    /// recording's jitdump files are read too, from the places where the unwinder looks for files.
    #[cfg(feature = "unwind")]
    #[must_use]
    pub fn with_unwinder(mut self, unwinder: crate::unwind::Unwinder) -> Self {
        self.unwinder = Some(unwinder);
        self
    }

    /// Names a copy of one of the recording's binaries. It stands for the file that has its build id or its name.
    /// Where the recording has no build ids, a renamed copy stands for the first program whose code is laid out alike.
    #[cfg(feature = "native")]
    #[must_use]
    pub fn with_binary(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }
}
