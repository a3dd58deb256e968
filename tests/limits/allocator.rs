//! This program's allocator counts each thread's bytes, and calls a hook on the threads that set one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Is given a block's address, and whether the block is new or about to be freed.
pub type Hook = fn(address: u64, is_new: bool);

thread_local! {
    static IN_USE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    pub static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: every call goes to `System` unchanged. The default `realloc` calls these two.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_USE.set(IN_USE.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(IN_USE.get()));
        // SAFETY: the caller's promises are the ones that `System` needs.
        let block = unsafe { System.alloc(layout) };
        HOOK.get().inspect(|hook| hook(block as u64, true));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.set(IN_USE.get() - layout.size() as isize);
        HOOK.get().inspect(|hook| hook(block as u64, false));
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Measures this thread's memory from the moment when it is made. A thread uses one at a time.
pub struct Meter(isize);

impl Meter {
    pub fn start() -> Self {
        PEAK.set(IN_USE.get());
        Self(IN_USE.get())
    }

    pub fn in_use(&self) -> usize {
        (IN_USE.get() - self.0).max(0) as usize
    }

    pub fn peak(&self) -> usize {
        (PEAK.get() - self.0) as usize
    }
}

/// The memory that dropping `value` frees.
pub fn held_by<T>(value: T) -> usize {
    let before = IN_USE.get();
    drop(value);
    (before - IN_USE.get()) as usize
}
