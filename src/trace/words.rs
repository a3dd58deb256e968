//! The memory that threads share: atomic words, so that a reader may race with a writer and check afterwards.

use crate::{Error, Result};

#[cfg(all(loom, test))]
pub(super) use loom::sync::atomic::{AtomicU64, Ordering, fence};
#[cfg(not(all(loom, test)))]
pub(super) use std::sync::atomic::{AtomicU64, Ordering, fence};

/// Whether sizes are so small that a model checker reaches their edges.
pub(super) const TINY: bool = cfg!(all(loom, test));

/// `count` runs of `stride` zeros. `what` names them in the error.
pub(super) fn zeroed(count: usize, stride: usize, what: &str) -> Result<Box<[AtomicU64]>> {
    count
        .checked_mul(stride)
        .and_then(allocate)
        .ok_or_else(|| Error::limit(format!("cannot allocate {} bytes for {what}", 8 * count as u128 * stride as u128)))
}

/// The system hands out such memory as it is first touched, so a generous limit costs nothing until it is needed.
#[cfg(not(all(loom, test)))]
fn allocate(len: usize) -> Option<Box<[AtomicU64]>> {
    if len == 0 {
        return Some(Box::default());
    }
    let layout = std::alloc::Layout::array::<AtomicU64>(len).ok()?;
    // SAFETY: the layout's size is not 0.
    let start = std::ptr::NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
    // SAFETY: this is the global allocator's memory, with the layout of `len` atomics, and 0 is a valid atomic.
    Some(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start.as_ptr().cast(), len)) })
}

#[cfg(all(loom, test))]
fn allocate(len: usize) -> Option<Box<[AtomicU64]>> {
    Some((0..len).map(|_| AtomicU64::new(0)).collect())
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
