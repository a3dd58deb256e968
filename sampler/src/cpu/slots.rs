//! Buffers that signal handlers fill and the collector empties, without a lock.

use std::io;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

/// A fixed number of `T`s. They are mapped, not allocated: only the pages that get used take memory, and a heap profile
/// does not show them.
pub(super) struct Slots<T> {
    memory: NonNull<MaybeUninit<T>>,
    states: Box<[AtomicU8]>,
    /// Where to look first. Emptying resets it, so the same few slots serve again and again.
    next: AtomicUsize,
}

// SAFETY: a slot's state gives it to one thread at a time.
unsafe impl<T: Send> Send for Slots<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Slots<T> {}

impl<T> Slots<T> {
    pub fn new(count: usize) -> io::Result<Self> {
        let (bytes, access) = (count * size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it asks for new memory.
        let memory = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        let mapped =
            NonNull::new(memory).filter(|_| memory != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        // SAFETY: it is our own mapping. With huge pages, the first touch would take 2 MiB.
        unsafe { libc::madvise(memory, bytes, libc::MADV_NOHUGEPAGE) };
        Ok(Self { memory: mapped.cast(), states: (0..count).map(|_| FREE.into()).collect(), next: 0.into() })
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
        self.memory.as_ptr().wrapping_add(index).cast()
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

impl<T> Drop for Slots<T> {
    fn drop(&mut self) {
        // SAFETY: it is our own mapping, and nothing borrows it.
        unsafe { libc::munmap(self.memory.as_ptr().cast(), self.states.len() * size_of::<T>()) };
    }
}
