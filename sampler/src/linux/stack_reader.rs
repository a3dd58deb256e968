//! Reads the calling thread's stack without ever faulting.
//!
//! Between the stack pointer and the [real top](super::stack_bounds) of the thread's stack, memory is read directly. Any
//! other address, such as a coroutine's stack or garbage, is read by the kernel, which reports a fault as an error. All
//! of this may change `errno`, and all but [`prepare`] is safe in a signal handler.

use super::stack_bounds::{self, stack_around};
use std::ops::Range;

/// The smallest that there is.
const PAGE_BYTES: u64 = 4096;
/// A function may keep values this far below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;
/// The kernel reads this much at a time, from a multiple of it, since the next word that a walk needs is mostly near.
const WINDOW_BYTES: usize = 512;

/// Makes reading fast on all threads. Call it before a signal handler reads stacks; it may run a thread for a moment.
pub(crate) fn prepare() {
    if !stack_bounds::is_learned() {
        _ = std::thread::Builder::new()
            .name("pprof-deck".into())
            .spawn(stack_bounds::learn)
            .map(|thread| thread.join());
    }
}

/// Serves one walk.
pub(crate) struct StackReader {
    sp: u64,
    /// What may be read directly. It is empty if `sp` is not on the thread's own stack.
    direct: Range<u64>,
    /// Where `window` was copied from.
    window_start: Option<u64>,
    window: [u8; WINDOW_BYTES],
}

impl StackReader {
    /// `sp` is the stack pointer of a frame of the calling thread, which stays while the reader is used.
    pub fn new(sp: u64) -> Self {
        let direct =
            stack_around(sp).map_or(0..0, |stack| stack.start.max(sp.saturating_sub(RED_ZONE_BYTES))..stack.end);
        Self { sp, direct, window_start: None, window: [0; WINDOW_BYTES] }
    }

    /// The thread's stack from the stack pointer up, which is readable; `None` if that is on another stack.
    pub fn above_sp(&self) -> Option<Range<u64>> {
        self.direct.contains(&self.sp).then_some(self.sp..self.direct.end)
    }

    /// `None` if it is not readable, or not aligned as all that calls put on a stack is.
    #[inline]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            return None;
        }
        if self.direct.contains(&address) {
            // SAFETY: it is aligned, and in the stack's live part. Volatile, since it is no value that the compiler knows.
            return Some(unsafe { (address as *const u64).read_volatile() });
        }
        self.word_by_kernel(address)
    }

    #[cold]
    fn word_by_kernel(&mut self, address: u64) -> Option<u64> {
        let offset = address as usize % WINDOW_BYTES;
        let start = address - offset as u64;
        if self.window_start != Some(start) {
            self.window_start = (read_by_kernel(start, &mut self.window) == WINDOW_BYTES).then_some(start);
        }
        self.window_start.and(self.window[offset..].first_chunk().copied().map(u64::from_ne_bytes))
    }
}

/// Copies this process's memory into `bytes`, and returns how many were readable.
pub(crate) fn read_by_kernel(address: u64, bytes: &mut [u8]) -> usize {
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: it writes only `bytes`, and checks the other address.
    match unsafe { libc::process_vm_readv(super::os::thread_id(), &to, 1, &from, 1, 0) } {
        copied @ 0.. => copied as usize,
        _ if errno() == libc::EFAULT => 0,
        _ => read_after_probing(address, bytes),
    }
}

/// For emulators and sandboxes that refuse `process_vm_readv`. Each page is copied right after the kernel has read it.
#[cold]
fn read_after_probing(address: u64, bytes: &mut [u8]) -> usize {
    let mut copied = 0;
    while let Some(from) = address.checked_add(copied as u64).filter(|&from| copied < bytes.len() && is_readable(from))
    {
        let len = (bytes.len() - copied).min((PAGE_BYTES - from % PAGE_BYTES) as usize);
        // SAFETY: the page was readable a moment ago, and `bytes` has room.
        unsafe { std::ptr::copy(from as *const u8, bytes[copied..].as_mut_ptr(), len) };
        copied += len;
    }
    copied
}

/// `rt_sigprocmask` reads the new mask before it looks at the operation. With an invalid operation it changes nothing,
/// and its error says whether the read went well.
fn is_readable(address: u64) -> bool {
    const INVALID_OPERATION: libc::c_long = -1;
    let page = address - address % PAGE_BYTES;
    // SAFETY: the call fails either way.
    let status = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, INVALID_OPERATION, page, 0usize, 8usize) };
    status != 0 && errno() == libc::EINVAL
}

fn errno() -> libc::c_int {
    // SAFETY: each thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_any_readable_word_and_refuses_the_rest() {
        prepare();
        let (local, boxed) = (std::hint::black_box([7u64; 4096]), Box::new(9u64));
        let mut reader = StackReader::new(local.as_ptr() as u64);
        assert!(reader.above_sp().is_some_and(|stack| stack.contains(&(&raw const local[4095] as u64))));
        assert_eq!(reader.word(local.as_ptr() as u64), Some(7));
        assert_eq!(reader.word(&raw const *boxed as u64), Some(9));
        for address in [0, 8, u64::MAX - 7, u64::MAX, 1 << 62] {
            assert_eq!(reader.word(address), None, "{address:#x}");
        }
        assert_eq!(StackReader::new(&raw const *boxed as u64).above_sp(), None);
    }

    #[test]
    fn both_ways_to_copy_stop_at_the_first_page_that_is_not_readable() {
        const HALF: usize = 64 << 10;
        // SAFETY: the mapping is new, and stays.
        let middle = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let memory = libc::mmap(std::ptr::null_mut(), 2 * HALF, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            memory.write_bytes(5, HALF);
            libc::mprotect(memory.add(HALF), HALF, libc::PROT_NONE);
            memory.add(HALF) as u64
        };
        for read in [read_by_kernel, read_after_probing] {
            let mut bytes = [0; 6000];
            assert_eq!((read(middle - 5000, &mut bytes), bytes[0], bytes[4999], bytes[5000]), (5000, 5, 5, 0));
            assert_eq!((read(middle, &mut bytes), read(0, &mut bytes)), (0, 0));
        }
    }
}
