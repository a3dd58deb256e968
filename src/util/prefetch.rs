//! A hint for loops that would otherwise wait for memory.

/// Asks the processor to fetch `items[at]` into its cache, without waiting for it. `at` may be out of bounds.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], at: usize) {
    let _address = items.as_ptr().wrapping_add(at);
    // SAFETY: a prefetch is a hint. It cannot fault, at any address, and every x86-64 processor has it.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}
