//! The sizes of a recorder.

use crate::{AddressSpace, Error, Result};

/// How much a [`Recorder`](super::Recorder) holds. The three sizes fix its memory.
#[derive(Clone, Debug)]
pub struct RecorderOptions {
    pub(super) buffer_bytes: usize,
    pub(super) max_threads: usize,
    pub(super) max_open_calls: usize,
    pub(super) space: Option<AddressSpace>,
}

impl RecorderOptions {
    /// A buffer of 64 MiB, 4,096 threads at a time and 1,048,576 open calls.
    pub fn new() -> Self {
        Self { buffer_bytes: 64 << 20, max_threads: 4096, max_open_calls: 1 << 20, space: None }
    }

    /// Sets the size of the buffer that all threads share, which is rounded up to a multiple of 512. An event takes
    /// about 3 bytes.
    #[must_use]
    pub fn with_buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer_bytes = bytes;
        self
    }

    /// Sets how many threads can be recorded at the same time. Each takes 2.25 KiB, for its newest events and its 64
    /// outermost calls. Threads that have ended do not count.
    #[must_use]
    pub fn with_max_threads(mut self, threads: usize) -> Self {
        self.max_threads = threads;
        self
    }

    /// Sets how many calls can be open on all threads together, beyond the 64 of each. One takes 26 bytes, and a thread
    /// borrows room for 64 at a time. Calls that find no room add up under the frame `[too deep]`.
    #[must_use]
    pub fn with_max_open_calls(mut self, calls: usize) -> Self {
        self.max_open_calls = calls;
        self
    }

    /// Says that a function with no name is its address in `space`, for a symbolizer to name. A call stays bound to
    /// the file that was mapped there when it was made, until its [`Epoch`](crate::Epoch) expires.
    #[must_use]
    pub fn with_address_space(mut self, space: &AddressSpace) -> Self {
        self.space = Some(space.clone());
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        match (self.buffer_bytes, self.max_threads) {
            (0, _) => Err(Error::invalid("a recorder needs a buffer of more than 0 bytes")),
            (_, 0) => Err(Error::invalid("a recorder needs room for one thread or more")),
            _ => Ok(()),
        }
    }
}

impl Default for RecorderOptions {
    fn default() -> Self {
        Self::new()
    }
}
