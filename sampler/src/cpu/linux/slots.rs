//! Buffers that signal handlers fill and the collector empties, without a lock.

use std::io;
use std::marker::PhantomData;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

/// Zeroed memory that is mapped, not allocated: only the pages that get used take room.
pub(super) struct Memory {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: it only hands out its address.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it asks for new memory.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it is our own mapping. With huge pages, the first touch would take 2 MiB.
        unsafe { libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE) };
        Ok(Self { start: start.cast(), bytes })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it is our own mapping, and nothing borrows it.
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}

/// A fixed number of `T`s. A slot's state gives it to one thread at a time.
pub(super) struct Slots<T> {
    memory: Memory,
    states: Box<[AtomicU8]>,
    /// Where to look first. [`rewind`](Self::rewind) resets it, so the same few slots serve again and again.
    next: AtomicUsize,
    _contents: PhantomData<Mutex<T>>,
}

impl<T> Slots<T> {
    pub fn new(count: usize) -> io::Result<Self> {
        let (memory, states) = (Memory::new(count * size_of::<T>())?, (0..count).map(|_| FREE.into()).collect());
        Ok(Self { memory, states, next: AtomicUsize::new(0), _contents: PhantomData })
    }

    /// A free slot's number and memory, which are the caller's until it calls `publish` or `release`.
    pub fn claim(&self) -> Option<(usize, *mut T)> {
        let (first, count) = (self.next.fetch_add(1, Ordering::Relaxed), self.states.len());
        let index = (0..count).map(|step| first.wrapping_add(step) % count).find(|&index| {
            let state = &self.states[index];
            state.load(Ordering::Relaxed) == FREE
                && state.compare_exchange(FREE, FILLING, Ordering::Acquire, Ordering::Relaxed).is_ok()
        })?;
        Some((index, self.at(index)))
    }

    /// Whether this slot was the one that made them half full.
    pub fn is_middle(&self, index: usize) -> bool {
        index == self.states.len() / 2
    }

    pub fn at(&self, index: usize) -> *mut T {
        self.memory.start().cast::<T>().wrapping_add(index)
    }

    pub fn publish(&self, index: usize) {
        self.states[index].store(FULL, Ordering::Release);
    }

    pub fn release(&self, index: usize) {
        self.states[index].store(FREE, Ordering::Release);
    }

    /// The numbers of the published slots, for one thread at a time to read and release.
    pub fn published(&self) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(|&index| self.states[index].load(Ordering::Acquire) == FULL)
    }

    pub fn rewind(&self) {
        self.next.store(0, Ordering::Relaxed);
    }
}
