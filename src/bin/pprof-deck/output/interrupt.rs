//! Removes an unfinished file when Ctrl-C or a signal ends the process, which runs no destructors.

pub use os::remove_on_interrupt;

#[cfg(unix)]
mod os {
    use std::ffi::{CString, c_char, c_int};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;
    use std::sync::atomic::{AtomicPtr, Ordering};

    /// Never freed, since a handler may be reading it.
    static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

    /// Call it before the file is made. It replaces the path of an earlier call.
    pub fn remove_on_interrupt(path: &Path) {
        let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
        UNFINISHED.store(path.into_raw(), Ordering::Release);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ, libc::SIGXCPU] {
            // SAFETY: all zeros is a valid `sigaction`, and the handler calls only async-signal-safe functions.
            unsafe {
                let mut old: libc::sigaction = std::mem::zeroed();
                // A signal that is ignored, as under `nohup`, stays so.
                if libc::sigaction(signal, std::ptr::null(), &mut old) == 0 && old.sa_sigaction == libc::SIG_DFL {
                    libc::signal(signal, remove_and_end as extern "C" fn(c_int) as libc::sighandler_t);
                }
            }
        }
    }

    /// Ends by the same signal, so that a shell sees why.
    extern "C" fn remove_and_end(signal: c_int) {
        // SAFETY: the path was stored before this handler was set, and is a C string that is never freed.
        unsafe {
            libc::unlink(UNFINISHED.load(Ordering::Acquire));
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

#[cfg(windows)]
mod os {
    use std::path::{Path, PathBuf};
    use std::sync::{Mutex, PoisonError};

    static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    }

    /// Call it before the file is made. It replaces the path of an earlier call.
    pub fn remove_on_interrupt(path: &Path) {
        if UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner).replace(path.into()).is_none() {
            // SAFETY: the handler has the signature that Windows calls, and lives as long as the process.
            unsafe { SetConsoleCtrlHandler(remove, 1) };
        }
    }

    /// Runs on a thread of its own. Returning 0 lets the default handler end the process.
    extern "system" fn remove(_event: u32) -> i32 {
        _ = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(std::fs::remove_file);
        0
    }
}

#[cfg(not(any(unix, windows)))]
mod os {
    pub fn remove_on_interrupt(_: &std::path::Path) {}
}
