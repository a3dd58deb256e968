//! Tunes the allocator for a short-lived process. Page faults are otherwise a fifth of a conversion's time.

/// Makes glibc reuse what is freed rather than give it back, and asks for huge pages for the start of its heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn tune() {
    /// The most that glibc accepts for the first setting.
    const LARGE: i32 = 32 << 20;
    // SAFETY: no other thread runs yet. The settings and the advice are hints that change no memory's contents, and
    // the block is freed once. If any of them fails, the process is only slower.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * LARGE);
        libc::mallopt(libc::M_TOP_PAD, 2 * LARGE);
        // A thread's own arena gets no huge pages, but many threads in one would wait for each other.
        if std::thread::available_parallelism().is_ok_and(|cores| cores.get() <= 4) {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
        let start = libc::sbrk(0);
        libc::free(std::hint::black_box(libc::malloc(1 << 20)));
        libc::madvise(start, (libc::sbrk(0) as usize).saturating_sub(start as usize), libc::MADV_HUGEPAGE);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
