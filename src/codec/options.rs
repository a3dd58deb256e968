//! How a profile is compressed, and on how many threads.

/// Samples are sorted, so similar ones are neighbours, and higher gzip levels gain little.
const DEFAULT_LEVEL: u32 = 2;

/// How [`Profile::write_with`](crate::Profile::write_with) writes.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub(super) level: Option<u32>,
    pub(super) threads: usize,
}

impl WriteOptions {
    /// gzip at the default level, on the calling thread.
    pub fn new() -> Self {
        Self { level: Some(DEFAULT_LEVEL), threads: 1 }
    }

    /// Sets the gzip level, from 1 (fastest) to 9 (smallest); `None` writes plain protobuf.
    #[must_use]
    pub fn with_gzip_level(mut self, level: Option<u32>) -> Self {
        self.level = level.map(|level| level.min(9));
        self
    }

    /// Lets the write use this many threads, the caller's included. They end before it returns, and the bytes are
    /// the same for any number.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self::new()
    }
}
