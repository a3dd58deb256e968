//! What `blocks` and `loss` share memory through. `tests/loom` builds those two files against loom's instead.

use std::cell::UnsafeCell;
use std::ops::Range;
pub use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

/// Plain memory, for whoever a protocol says may use it.
pub struct Words(Box<[UnsafeCell<u64>]>);

// SAFETY: the callers of `write` and `read` rule out races.
unsafe impl Sync for Words {}

impl Words {
    pub fn new(len: usize) -> Self {
        // Not zeros: those would be mapped lazily, and a handler would pay for the page faults.
        Self((0..len).map(|_| UnsafeCell::new(u64::MAX)).collect())
    }

    /// # Safety
    ///
    /// Nobody else uses these words meanwhile.
    #[inline]
    pub unsafe fn write(&self, at: usize, words: &[u64]) {
        let target = UnsafeCell::raw_get(self.0[at..][..words.len()].as_ptr());
        // SAFETY: they are in bounds, and ours alone. A few words are not worth a call to `memcpy`.
        unsafe {
            match *words {
                [] => {}
                [a] => target.write(a),
                [a, b] => target.cast::<[u64; 2]>().write([a, b]),
                _ => target.copy_from_nonoverlapping(words.as_ptr(), words.len()),
            }
        }
    }

    /// # Safety
    ///
    /// Nobody writes these words meanwhile.
    pub unsafe fn read(&self, range: Range<usize>, reader: impl FnOnce(&[u64])) {
        let cells = &self.0[range];
        // SAFETY: a cell has the layout of its value, and these do not change.
        reader(unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) });
    }
}
