//! Reads the calling thread's stack without ever faulting.
//!
//! The thread's own stack is read directly, once each of its pages has been shown to be readable: they stay so while
//! the thread lives. Any other address, such as a coroutine's stack or garbage, is read by the kernel. All of this may
//! change `errno`, and all but [`with_own_reader`] is safe in a signal handler.

use std::cell::Cell;
use std::ops::Range;

/// The smallest that there is.
const PAGE_BYTES: u64 = 4096;
/// An address further below what is known of the stack is not taken for a part of it.
const MAX_GROWTH_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub(crate) struct StackReader {
    /// All from here up to `top` is the thread's stack, and readable.
    floor: u64,
    top: u64,
}

impl StackReader {
    /// `floor` is what an earlier reader of this thread came to, or 0.
    pub fn new(is_main_thread: bool, floor: u64) -> Self {
        // The kernel puts the random bytes above the main thread's frames, and glibc and musl put another thread's
        // descriptor above its frames.
        // SAFETY: both only read what was set before the thread ran.
        let top =
            unsafe { if is_main_thread { libc::getauxval(libc::AT_RANDOM) } else { libc::pthread_self() as u64 } };
        Self { floor: if floor == 0 { top - top % PAGE_BYTES } else { floor.min(top) }, top }
    }

    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The thread's stack from `sp` up; `None` if `sp` is on another stack.
    pub fn above(&mut self, sp: u64) -> Option<Range<u64>> {
        self.reaches(sp).then_some(sp..self.top)
    }

    #[inline]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if address.is_multiple_of(8) && address.saturating_add(8) <= self.top && self.reaches(address) {
            // SAFETY: it is aligned, and in readable pages. Volatile, since it is no value that the compiler knows.
            return Some(unsafe { (address as *const u64).read_volatile() });
        }
        let mut word = [0; 8];
        (read_by_kernel(address, &mut word) == word.len()).then(|| u64::from_ne_bytes(word))
    }

    #[inline]
    fn reaches(&mut self, address: u64) -> bool {
        address < self.top && (address >= self.floor || self.lower_floor(address))
    }

    /// It stops at the guard page, so the floor never leaves the stack.
    #[cold]
    fn lower_floor(&mut self, address: u64) -> bool {
        let is_near = self.floor - address <= MAX_GROWTH_BYTES;
        while is_near && address < self.floor && is_readable(self.floor.wrapping_sub(PAGE_BYTES)) {
            self.floor -= PAGE_BYTES;
        }
        address >= self.floor
    }
}

/// Lends the calling thread's reader, which remembers the pages that it has probed.
pub(crate) fn with_own_reader<T>(work: impl FnOnce(&mut StackReader) -> T) -> T {
    thread_local!(static READER: Cell<Option<StackReader>> = const { Cell::new(None) });
    let is_main_thread = || super::os::thread_id() as u32 == std::process::id();
    let mut reader = READER.get().unwrap_or_else(|| StackReader::new(is_main_thread(), 0));
    let result = work(&mut reader);
    READER.set(Some(reader));
    result
}

/// The kernel reads the new signal mask before it finds that it has no operation to do with it.
fn is_readable(address: u64) -> bool {
    const NO_OPERATION: libc::c_long = -1;
    // SAFETY: the call fails either way, and changes nothing.
    unsafe {
        address != 0
            && libc::syscall(libc::SYS_rt_sigprocmask, NO_OPERATION, address, 0usize, 8usize) != 0
            && *libc::__errno_location() == libc::EINVAL
    }
}

/// Returns how many bytes were readable.
#[cold]
pub(crate) fn read_by_kernel(address: u64, bytes: &mut [u8]) -> usize {
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: it writes only `bytes`, and checks the other address.
    unsafe { libc::process_vm_readv(super::os::thread_id(), &to, 1, &from, 1, 0) }.max(0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_any_readable_word_and_refuses_the_rest() {
        let (local, boxed) = (std::hint::black_box([7u64; 4096]), Box::new(9u64));
        let mut reader = StackReader::new(false, 0);
        assert_eq!(reader.word(local.as_ptr() as u64), Some(7));
        assert_eq!(reader.word(&raw const *boxed as u64), Some(9));
        for address in [0, 8, u64::MAX - 7, u64::MAX, 1 << 62] {
            assert_eq!(reader.word(address), None, "{address:#x}");
        }
        // This lowers the floor as far as it goes.
        reader.word(reader.floor() - MAX_GROWTH_BYTES);
        assert_eq!(reader.word(reader.floor() - 8), None, "the guard page");
    }
}
