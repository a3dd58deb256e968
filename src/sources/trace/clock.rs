//! The monotonic clock, in nanoseconds.

pub(super) struct Clock {
    #[cfg(not(target_os = "linux"))]
    origin: std::time::Instant,
}

#[cfg(target_os = "linux")]
impl Clock {
    pub fn new() -> Self {
        Self {}
    }

    /// The clock behind `Instant`, without the arithmetic of a `Duration`, and comparable with perf's and the host's.
    #[inline]
    pub fn now(&self) -> u64 {
        let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: the pointer is to a `timespec`, which is valid as zeros and as the call leaves it.
        let time = unsafe {
            libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr());
            time.assume_init()
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

#[cfg(not(target_os = "linux"))]
impl Clock {
    pub fn new() -> Self {
        Self { origin: std::time::Instant::now() }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }
}
