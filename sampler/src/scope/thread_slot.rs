//! One pointer for each thread, which a signal handler may read.
//!
//! A `thread_local!` will not do: in a library that was loaded with `dlopen`, reading one may allocate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// `None` if the process has used up its keys. CPU samples then have no scope.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
static IS_DELETED: AtomicBool = AtomicBool::new(false);

fn live_key() -> Option<libc::pthread_key_t> {
    KEY.get().copied().flatten().filter(|_| !IS_DELETED.load(Ordering::Acquire))
}

/// Null if the calling thread has set nothing.
pub(super) fn get() -> *const () {
    // SAFETY: the key is ours.
    live_key().map_or(std::ptr::null(), |key| unsafe { libc::pthread_getspecific(key) }.cast())
}

pub(super) fn set(pointer: *const ()) {
    KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: it writes only `key`.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
    });
    // SAFETY: the key is ours.
    live_key().map(|key| unsafe { libc::pthread_setspecific(key, pointer.cast()) });
}

/// A process has only 1,024 keys, so a plugin gives its key back when it is unloaded.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn delete_key() {
        let key = live_key();
        IS_DELETED.store(true, Ordering::Release);
        // SAFETY: the key is ours, and is not used again.
        key.map(|key| unsafe { libc::pthread_key_delete(key) });
    }
    delete_key
};
