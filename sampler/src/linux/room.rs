//! Lends a stack to work that may not fit on the calling thread's.
//!
//! Any thread can make an allocation that is sampled, and reading the process's files takes more than a small stack has.

use super::arch;
use super::stack_reader::with_own_reader;

/// Twice what the library may take in a release build.
const ENOUGH_BYTES: u64 = 128 << 10;
const LENT_BYTES: usize = 512 << 10;
/// The largest page that there is.
const GUARD_BYTES: usize = 64 << 10;

/// Runs `work` where there is stack enough; or as it is, if the system has no memory to lend. It may change `errno`.
pub(crate) fn with_room(mut work: impl FnMut()) {
    let needed = arch::own_registers().sp().saturating_sub(ENOUGH_BYTES);
    if with_own_reader(|reader| reader.above(needed).is_some()) {
        return work();
    }
    let (bytes, flags) = (GUARD_BYTES + LENT_BYTES, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK);
    // SAFETY: the mapping is new and ours, and nothing points into it once `work` has returned.
    unsafe {
        let memory = libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if memory == libc::MAP_FAILED {
            return work();
        }
        libc::mprotect(memory, GUARD_BYTES, libc::PROT_NONE);
        arch::on_stack(memory.cast::<u8>().add(bytes), &mut work);
        libc::munmap(memory, bytes);
    }
}
