//! How a call divides the limit on debug data, so that the limit holds while the call runs.
//!
//! | Part of the limit | Use |
//! |---|---|
//! | 1/2 | What is kept between calls |
//! | 1/8 | What a call adds to that; the oldest data then makes room for it |
//! | 1/4 | The units of a file that the threads are reading |
//! | 1/8 | Small caches, such as the last blocks of each compressed section |

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A call's buffers are sized as if the limit were at least this.
const MIN_WORKING_LIMIT: usize = 8 << 20;

/// A caller who asks for no more addresses at a time comes back soon.
const FEW_ADDRESSES: usize = 8;

/// The bytes that may stay between calls under `limit`, of the data that can be dropped piece by piece.
pub(super) fn kept_between_calls(limit: usize) -> usize {
    limit / 2
}

/// The memory of one call. All its threads share it.
pub(super) struct CallMemory {
    working_limit: usize,
    /// How many more bytes the call may keep for later calls.
    room: AtomicUsize,
    /// Whether the call has so few addresses that buffers are worth keeping for the next.
    pub is_small_call: bool,
}

impl CallMemory {
    /// `held` is what the cache has already.
    pub fn new(limit: usize, held: usize, addresses: usize) -> Self {
        let room = (kept_between_calls(limit) + limit / 8).saturating_sub(held);
        let (working_limit, room) = (limit.max(MIN_WORKING_LIMIT), AtomicUsize::new(room));
        Self { working_limit, room, is_small_call: addresses <= FEW_ADDRESSES }
    }

    pub fn room(&self) -> usize {
        self.room.load(Relaxed)
    }

    /// Takes `bytes` off the room, or all that is left.
    pub fn spend(&self, bytes: usize) {
        _ = self.room.fetch_update(Relaxed, Relaxed, |room| Some(room.saturating_sub(bytes)));
    }

    /// For the units of one file that are being read, on all threads together.
    pub fn unit_buffers(&self) -> usize {
        self.working_limit / 4
    }

    /// For each small cache.
    pub fn small_cache(&self) -> usize {
        (self.working_limit / 64).max(256 << 10)
    }

    /// For the parsed abbreviations of one file.
    pub fn abbreviations(&self) -> usize {
        self.working_limit / 16
    }

    /// For the restart points of one compressed section. They are a part of what is kept.
    pub fn restart_points(&self) -> usize {
        self.working_limit / 16
    }
}
