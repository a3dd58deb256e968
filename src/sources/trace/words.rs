//! The memory that threads share: atomic words, so that a reader may race with a writer and check afterwards.

use super::sync::{AtomicU64, Ordering, allocate};
use crate::{Error, Result};

/// `count` runs of `stride` zeros. `what` names them in the error.
pub(super) fn zeroed(count: usize, stride: usize, what: &str) -> Result<Box<[AtomicU64]>> {
    count
        .checked_mul(stride)
        .and_then(allocate)
        .ok_or_else(|| Error::limit(format!("cannot allocate {} bytes for {what}", 8 * count as u128 * stride as u128)))
}

#[inline]
pub(super) fn load<const N: usize>(words: &[AtomicU64]) -> [u64; N] {
    let words = &words[..N];
    std::array::from_fn(|index| words[index].load(Ordering::Relaxed))
}

#[inline]
pub(super) fn store<const N: usize>(words: &[AtomicU64], values: [u64; N]) {
    words[..N].iter().zip(values).for_each(|(word, value)| word.store(value, Ordering::Relaxed));
}

/// Keeps what threads write all the time off the cache lines that every event reads.
#[repr(align(128))]
pub(super) struct CachePadded<T>(pub T);
