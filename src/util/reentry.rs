//! Notices that a thread has come back into the library from inside it, as it does through an allocator hook.
//!
//! There is no thread-local here: in a shared library, the first use of one may allocate.

use super::lock;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

/// A number other than 0 that no other running thread has.
#[inline]
fn this_thread() -> usize {
    #[cfg(unix)]
    // SAFETY: it has no preconditions.
    return unsafe { libc::pthread_self() } as usize;
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        GetCurrentThreadId() as usize
    }
    #[cfg(not(any(unix, windows)))]
    {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| std::ptr::from_ref(mark).addr())
    }
}

/// Says that this thread is inside something, until it is dropped. Only the thread itself looks for its own mark.
pub(crate) struct ThreadMark<'a>(&'a AtomicUsize);

impl Drop for ThreadMark<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

/// A mutex that knows which thread holds it.
#[derive(Default)]
pub(crate) struct OwnerAwareMutex<T> {
    holder: AtomicUsize,
    value: Mutex<T>,
}

pub(crate) struct OwnerAwareGuard<'a, T> {
    // Fields drop in order, so the mark goes while the lock is still held.
    _mark: ThreadMark<'a>,
    value: MutexGuard<'a, T>,
}

impl<T> OwnerAwareMutex<T> {
    pub fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(0), value: Mutex::new(value) }
    }

    pub fn is_held_by_this_thread(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
    }

    pub fn lock(&self) -> OwnerAwareGuard<'_, T> {
        self.marked(lock(&self.value))
    }

    pub fn try_lock(&self) -> Option<OwnerAwareGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(value) => Some(self.marked(value)),
            Err(TryLockError::Poisoned(poisoned)) => Some(self.marked(poisoned.into_inner())),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn marked<'a>(&'a self, value: MutexGuard<'a, T>) -> OwnerAwareGuard<'a, T> {
        self.holder.store(this_thread(), Relaxed);
        OwnerAwareGuard { _mark: ThreadMark(&self.holder), value }
    }
}

impl<T> Deref for OwnerAwareGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for OwnerAwareGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

const GROUP_BITS: u32 = 6;

/// Slots for the numbers of the threads that hash to this group. A free one is 0.
#[derive(Default)]
#[repr(align(128))]
struct ThreadGroup([AtomicUsize; 16]);

/// The threads that are inside some piece of code, which many may run at once.
pub(crate) struct ThreadsInside(Box<[ThreadGroup]>);

impl ThreadsInside {
    pub fn new() -> Self {
        Self((0..1 << GROUP_BITS).map(|_| ThreadGroup::default()).collect())
    }

    /// `None` if this thread is inside already.
    #[inline]
    pub fn enter(&self) -> Option<ThreadMark<'_>> {
        let thread = this_thread();
        let slots = &self.0[((thread as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - GROUP_BITS)) as usize].0;
        if slots.iter().any(|slot| slot.load(Relaxed) == thread) {
            return None;
        }
        loop {
            match slots.iter().find(|slot| slot.compare_exchange(0, thread, Relaxed, Relaxed).is_ok()) {
                Some(slot) => return Some(ThreadMark(slot)),
                None => std::thread::yield_now(),
            }
        }
    }
}
