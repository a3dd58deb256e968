//! Where the calling thread's stack lies, in a way that is safe in a signal handler.
//!
//! Probing for readable pages cannot tell: a stack without a guard page has readable neighbours, which the host may
//! unmap. `pthread_getattr_np` can, but glibc's allocates and locks. It takes its answer from three words of the
//! thread's descriptor, which `pthread_self` points at. Their place is no part of glibc's interface, so it is learned
//! once, by looking for what `pthread_getattr_np` has answered. Until then, or if they are not found, only the main
//! thread's stack has bounds.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Whatever the limit on the main thread's stack, the kernel maps nothing else this close to its top.
const MAX_MAIN_STACK_BYTES: u64 = 64 << 20;
/// The program's path, which is at the very top of the main thread's stack, and a page to round it.
const PATH_ROOM_BYTES: u64 = 8 << 10;
const UNKNOWN: usize = usize::MAX;

/// The offset, in a thread's descriptor, of its [`StackBlock`].
static BLOCK_OFFSET: AtomicUsize = AtomicUsize::new(UNKNOWN);

/// glibc's `stackblock`, `stackblock_size` and `guardsize`. In the main thread's descriptor, `start` is 0.
#[repr(C)]
#[derive(Clone, Copy)]
struct StackBlock {
    start: u64,
    bytes: u64,
    guard_bytes: u64,
}

impl StackBlock {
    fn usable(self) -> Range<u64> {
        self.start.wrapping_add(self.guard_bytes)..self.start.wrapping_add(self.bytes)
    }
}

/// The stack that holds `sp`, if it is the main thread's or the calling thread's own. All from `sp` up to its end is
/// readable. It may change `errno`.
pub(crate) fn stack_around(sp: u64) -> Option<Range<u64>> {
    Some(main_stack())
        .filter(|stack| stack.contains(&sp))
        .or_else(|| thread_stack().filter(|stack| stack.contains(&sp)))
}

fn main_stack() -> Range<u64> {
    static BOTTOM: AtomicU64 = AtomicU64::new(0);
    // SAFETY: it only reads what the kernel passed to the program.
    let auxiliary = |key| unsafe { libc::getauxval(key) };
    if BOTTOM.load(Relaxed) == 0 {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes only `limit`.
        unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
        let bottom =
            (auxiliary(libc::AT_EXECFN) + PATH_ROOM_BYTES).checked_sub(limit.rlim_cur.min(MAX_MAIN_STACK_BYTES));
        BOTTOM.store(bottom.unwrap_or(u64::MAX), Relaxed);
    }
    // The kernel puts the random bytes just above the outermost frame.
    BOTTOM.load(Relaxed)..auxiliary(libc::AT_RANDOM)
}

fn thread_stack() -> Option<Range<u64>> {
    if cfg!(target_env = "musl") {
        // musl's takes no lock and allocates nothing.
        return stack_by_attributes();
    }
    let offset = Some(BLOCK_OFFSET.load(Relaxed)).filter(|&offset| offset != UNKNOWN)?;
    // SAFETY: all descriptors have one layout, and `learn` has read this offset in one of them.
    let block = unsafe { block_at(offset) };
    (block.start != 0).then(|| block.usable())
}

/// # Safety
///
/// The words at `offset` from the calling thread's descriptor are readable, and `offset` is a multiple of 8.
unsafe fn block_at(offset: usize) -> StackBlock {
    // SAFETY: the caller's contract. Volatile, since the C library owns the memory.
    unsafe { ((libc::pthread_self() as usize + offset) as *const StackBlock).read_volatile() }
}

fn stack_by_attributes() -> Option<Range<u64>> {
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only if they were set, and the calls write only these variables.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
        libc::pthread_attr_destroy(&mut attributes);
    }
    Some(start as u64..start as u64 + bytes as u64)
}

pub(crate) fn is_learned() -> bool {
    cfg!(target_env = "musl") || BLOCK_OFFSET.load(Relaxed) != UNKNOWN
}

/// Learns where all threads keep their bounds, unless it is called on the main thread. Not for a signal handler.
pub(crate) fn learn() {
    // SAFETY: it has no preconditions.
    let descriptor = unsafe { libc::pthread_self() } as u64;
    // Only the main thread's descriptor is not at the top of its stack.
    let Some(stack) = stack_by_attributes().filter(|stack| stack.contains(&descriptor)) else { return };
    let last = ((stack.end - descriptor) as usize).saturating_sub(size_of::<StackBlock>());
    // SAFETY: these words are within the stack's memory.
    let blocks = (0..last).step_by(8).map(|offset| (offset, unsafe { block_at(offset) }));
    if let Some((offset, _)) = { blocks }.find(|(_, block)| block.start != 0 && block.usable() == stack) {
        BLOCK_OFFSET.store(offset, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stack_without_a_guard_page_ends_where_its_neighbour_starts() {
        const STACK_BYTES: usize = 1 << 20;
        extern "C" fn check(start: *mut libc::c_void) -> *mut libc::c_void {
            let (start, local) = (start as u64, 0u8);
            let is_exact = stack_around(&raw const local as u64).is_some_and(|stack| stack.start == start);
            std::ptr::without_provenance_mut((is_exact && stack_around(start - 8).is_none()).into())
        }
        std::thread::spawn(learn).join().unwrap();
        let mut memory = vec![0u128; 2 * STACK_BYTES / 16];
        let start = memory[STACK_BYTES / 16..].as_mut_ptr().cast();
        // SAFETY: the thread ends before its stack is freed.
        unsafe {
            let (mut attributes, mut thread, mut outcome) = (std::mem::zeroed(), std::mem::zeroed(), start);
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstack(&mut attributes, start, STACK_BYTES);
            assert_eq!(libc::pthread_create(&mut thread, &attributes, check, start), 0);
            libc::pthread_join(thread, &mut outcome);
            assert_eq!(outcome.addr(), 1);
        }
    }
}
