//! Cleans up when the shared library that holds this crate is unloaded.
//!
//! The loader runs a library's destructors both for `dlclose` and for `exit`. During `exit` other threads still run our
//! code, so nothing may be freed. The order tells the two apart: `exit` runs the `atexit` handlers before the
//! destructors, and `dlclose` runs them after.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What has something to clean up, in the order in which that is done.
pub(crate) enum Part {
    ScopeKey,
    UnwindRules,
    Heap,
}

static CLEAN_UPS: [OnceLock<fn()>; 3] = [const { OnceLock::new() }; 3];
static IS_EXITING: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn destructor() {
    if !IS_EXITING.load(Relaxed) {
        CLEAN_UPS.iter().filter_map(OnceLock::get).for_each(|clean_up| clean_up());
    }
}

/// Has `clean_up` called if this library is unloaded. Only the first call for each part counts.
pub(crate) fn on_unload(part: Part, clean_up: fn()) {
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Relaxed);
    }
    static ARE_CLAIMED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let index = part as usize;
    // SAFETY: the C library calls and forgets the handler when this library is unloaded.
    if !ARE_CLAIMED[index].swap(true, Relaxed) && unsafe { libc::atexit(at_exit) } == 0 {
        _ = CLEAN_UPS[index].set(clean_up);
    }
}

/// Whether `address` is in a static of the library that holds this crate.
pub(crate) fn is_own_static(address: *const ()) -> bool {
    let library_of = |address: *const ()| {
        // SAFETY: zeros are a valid `Dl_info`, and the call writes only that.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address.cast(), &mut info) != 0).then_some(info.dli_fbase)
        }
    };
    library_of(address).is_some_and(|library| Some(library) == library_of((&raw const IS_EXITING).cast()))
}
