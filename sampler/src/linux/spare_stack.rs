//! Runs work on a stack of our own.
//!
//! Any code can make an allocation that is sampled, and nothing says how much room its stack has left: a coroutine's
//! may even be an array in a frame of its thread.

use super::arch;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// An unoptimized build takes under half of it to read a binary's rules. The rest is for the host's signal handlers.
const STACK_BYTES: usize = 1 << 20;
/// The largest page that there is.
const GUARD_BYTES: usize = 64 << 10;
const MAPPED_BYTES: usize = GUARD_BYTES + STACK_BYTES;

/// The stacks that no thread is using, and nulls.
static IDLE: [AtomicPtr<u8>; 64] = [const { AtomicPtr::new(null_mut()) }; 64];

/// Returns false, without running `work`, if there is no memory for a stack. It may change `errno`.
pub(crate) fn run<F: FnMut()>(work: &mut F) -> bool {
    let stack = take_idle();
    let stack = if stack.is_null() { map() } else { stack };
    if stack.is_null() {
        return false;
    }
    // SAFETY: the mapping is this thread's until it is put back.
    unsafe { arch::on_stack(stack.add(MAPPED_BYTES), work) };
    put_back(stack);
    true
}

/// Gives the memory of the idle stacks back to the system.
pub(crate) fn release_idle() {
    std::iter::repeat_with(take_idle).take_while(|stack| !stack.is_null()).for_each(unmap);
}

// These two run on the host's stack, where an iterator's adapters would each take a frame in an unoptimized build.

fn take_idle() -> *mut u8 {
    for place in &IDLE {
        let stack = place.load(Relaxed);
        if !stack.is_null() && place.compare_exchange(stack, null_mut(), Acquire, Relaxed).is_ok() {
            return stack;
        }
    }
    null_mut()
}

fn put_back(stack: *mut u8) {
    for place in &IDLE {
        if place.compare_exchange(null_mut(), stack, Release, Relaxed).is_ok() {
            return;
        }
    }
    unmap(stack);
}

fn map() -> *mut u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
    // SAFETY: the mapping is new.
    unsafe {
        let memory = libc::mmap(null_mut(), MAPPED_BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if memory == libc::MAP_FAILED {
            return null_mut();
        }
        libc::mprotect(memory, GUARD_BYTES, libc::PROT_NONE);
        memory.cast()
    }
}

fn unmap(stack: *mut u8) {
    // SAFETY: it came from `map`, and no thread is on it.
    unsafe { libc::munmap(stack.cast(), MAPPED_BYTES) };
}
