//! The buffers that a resolved profile leaves for the builder's next interval.
//!
//! Page faults on fresh memory would cost a third of the time of adding. Vectors are only moved under the lock, never
//! allocated or freed, since an allocator hook may be adding to the builder.

use crate::util::lock;
use std::mem::{swap, take};
use std::sync::{Arc, Mutex, Weak};

#[derive(Default)]
struct Buffers {
    rows: Vec<u64>,
    log_chunks: Vec<Vec<u64>>,
}

/// Belongs to the builder, and frees the buffers when that is dropped.
#[derive(Default)]
pub(super) struct BufferPool(Arc<Mutex<Buffers>>);

impl BufferPool {
    pub fn handle(&self) -> PoolHandle {
        PoolHandle(Arc::downgrade(&self.0))
    }
}

/// How a table reaches the pool, while its builder lives. The default reaches none.
#[derive(Clone, Default)]
pub(super) struct PoolHandle(Weak<Mutex<Buffers>>);

impl PoolHandle {
    pub fn take_rows(&self) -> Vec<u64> {
        self.with(|pool| take(&mut pool.rows)).unwrap_or_default()
    }

    pub fn leave_rows(&self, mut rows: Vec<u64>) {
        rows.clear();
        self.with(|pool| swap(&mut pool.rows, &mut rows));
    }

    pub fn take_log_chunk(&self) -> Option<Vec<u64>> {
        self.with(|pool| pool.log_chunks.pop())?
    }

    pub fn leave_log_chunks(&self, mut chunks: Vec<Vec<u64>>) {
        self.with(|pool| swap(&mut pool.log_chunks, &mut chunks));
    }

    fn with<T>(&self, act: impl FnOnce(&mut Buffers) -> T) -> Option<T> {
        self.0.upgrade().map(|pool| act(&mut lock(&pool)))
    }
}
