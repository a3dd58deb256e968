//! What threads share memory through. `tests/loom` builds the recording and the capture against loom's instead.

pub use std::sync::Mutex;
pub use std::sync::atomic::{AtomicU64, Ordering, fence};

/// Whether sizes are so small that a model checker reaches their edges.
pub const MODEL_CHECKING: bool = false;

/// `len` zeros. The system hands out such memory as it is first touched, so a generous limit costs nothing yet.
pub fn allocate(len: usize) -> Option<Box<[AtomicU64]>> {
    if len == 0 {
        return Some(Box::default());
    }
    let layout = std::alloc::Layout::array::<AtomicU64>(len).ok()?;
    // SAFETY: the layout's size is not 0.
    let start = std::ptr::NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
    // SAFETY: this is the global allocator's memory, with the layout of `len` atomics, and 0 is a valid atomic.
    Some(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start.as_ptr().cast(), len)) })
}
