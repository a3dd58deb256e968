//! Where a resolved profile leaves its memory for the builder's next interval.
//!
//! Page faults on fresh memory would cost a third of the time of adding. Vectors are only moved under the lock, never
//! allocated or freed, since an allocator hook may be adding to the builder.

use crate::util::lock;
use std::mem::{swap, take};
use std::sync::{Arc, Mutex, Weak};

#[derive(Default)]
struct Vectors {
    rows: Vec<u64>,
    log_chunks: Vec<Vec<u64>>,
}

/// The builder's end. The memory is freed with it.
#[derive(Default)]
pub(super) struct Spare(Arc<Mutex<Vectors>>);

impl Spare {
    pub fn link(&self) -> SpareLink {
        SpareLink(Arc::downgrade(&self.0))
    }
}

/// A table's end. The default leads nowhere.
#[derive(Clone, Default)]
pub(super) struct SpareLink(Weak<Mutex<Vectors>>);

impl SpareLink {
    pub fn take_rows(&self) -> Vec<u64> {
        self.with(|spare| take(&mut spare.rows)).unwrap_or_default()
    }

    pub fn leave_rows(&self, mut rows: Vec<u64>) {
        rows.clear();
        self.with(|spare| swap(&mut spare.rows, &mut rows));
    }

    pub fn take_log_chunk(&self) -> Option<Vec<u64>> {
        self.with(|spare| spare.log_chunks.pop())?
    }

    pub fn leave_log_chunks(&self, mut chunks: Vec<Vec<u64>>) {
        self.with(|spare| swap(&mut spare.log_chunks, &mut chunks));
    }

    fn with<T>(&self, act: impl FnOnce(&mut Vectors) -> T) -> Option<T> {
        self.0.upgrade().map(|spare| act(&mut lock(&spare)))
    }
}
