//! What the caller chooses.

/// How [`read`](super::read) reads.
#[derive(Clone, Debug, Default)]
pub struct EtlOptions {
    pub(super) pids: Option<Vec<u32>>,
    pub(super) max_memory: Option<usize>,
    pub(super) timeline: bool,
}

impl EtlOptions {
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

    /// Limits the memory of the distinct stacks, as
    /// [`ProfileBuilder::set_max_memory`](crate::ProfileBuilder::set_max_memory) does.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = Some(bytes);
        self
    }

    /// Keeps the time of each sample. Memory then grows with the number of samples.
    #[must_use]
    pub fn with_timeline(mut self, timeline: bool) -> Self {
        self.timeline = timeline;
        self
    }
}
