//! One pointer for each thread, which a signal handler may read.
//!
//! A `thread_local!` will not do: in a library that was loaded with `dlopen`, reading one may allocate.

use crate::linux::unload::{Part, on_unload};
use std::sync::OnceLock;

/// `None` if the process has used up its keys. CPU samples then have no scope.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

fn key() -> Option<libc::pthread_key_t> {
    KEY.get().copied().flatten()
}

/// Null if the calling thread has set nothing.
pub(super) fn get() -> *const () {
    // SAFETY: the key is ours.
    key().map_or(std::ptr::null(), |key| unsafe { libc::pthread_getspecific(key) }.cast())
}

pub(super) fn set(pointer: *const ()) {
    let key = KEY.get_or_init(|| {
        // A process has only 1,024 keys, so a plugin gives its key back.
        // SAFETY: the key is ours, and none of our code runs after this.
        on_unload(Part::ScopeKey, || _ = key().map(|key| unsafe { libc::pthread_key_delete(key) }));
        let mut key = 0;
        // SAFETY: it writes only `key`.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
    });
    // SAFETY: the key is ours.
    key.map(|key| unsafe { libc::pthread_setspecific(key, pointer.cast()) });
}
