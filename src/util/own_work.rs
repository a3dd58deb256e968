//! Marks the threads that are making a profile, so that a heap profiler can leave their allocations out.

use std::cell::Cell;
use std::marker::PhantomData;

thread_local!(static IS_RUNNING: Cell<bool> = const { Cell::new(false) });

/// While one lives, what its thread allocates is a profiler's memory and not the program's.
///
/// The library begins one to resolve, symbolize, merge, fit or write a profile. An allocator hook asks
/// [`is_running`](Self::is_running), or else the symbolizer's caches would look like the program's leak.
///
/// It is a thread-local, whose first use in a library that `dlopen` has loaded may call `malloc`.
#[derive(Debug)]
#[must_use = "it ends when it is dropped"]
pub struct OwnWork {
    was_running: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl OwnWork {
    /// Marks the calling thread. They may nest.
    #[inline]
    pub fn begin() -> Self {
        Self { was_running: IS_RUNNING.replace(true), on_one_thread: PhantomData }
    }

    /// Whether the calling thread is marked.
    #[inline]
    pub fn is_running() -> bool {
        IS_RUNNING.get()
    }
}

impl Drop for OwnWork {
    #[inline]
    fn drop(&mut self) {
        IS_RUNNING.set(self.was_running);
    }
}
