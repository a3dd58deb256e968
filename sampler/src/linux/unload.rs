//! Cleans up when the shared library that holds this crate is unloaded.
//!
//! The loader runs a library's destructors both for `dlclose` and for `exit`. During `exit` other threads still run our
//! code, so nothing may be freed. The order tells the two apart: `exit` runs the `atexit` handlers before the
//! destructors, and `dlclose` runs them after. That fails for a handler that is registered before `main`, but then the
//! library was loaded with the program, and is never unloaded.

use std::ffi::{c_int, c_void};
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
    let mut clean_ups = CLEAN_UPS.iter().filter_map(OnceLock::get).peekable();
    if clean_ups.peek().is_some() && !IS_EXITING.load(Relaxed) && !is_loaded_with_program(own_address()) {
        clean_ups.for_each(|clean_up| clean_up());
    }
}

fn own_address() -> *const () {
    (&raw const IS_EXITING).cast()
}

/// The loader lists a preloaded or linked library before itself, and one from `dlopen` after.
fn is_loaded_with_program(address: *const ()) -> bool {
    const FOUND: c_int = 1;
    const AT_LOADER: c_int = 2;
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, wanted_base: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry.
        let (base, loader_base) = unsafe { ((*library).dlpi_addr as usize, libc::getauxval(libc::AT_BASE) as usize) };
        match base {
            _ if base == wanted_base.addr() => FOUND,
            _ if base == loader_base => AT_LOADER,
            _ => 0,
        }
    }
    // SAFETY: `visit` only reads.
    library_of(address).is_some_and(|base| unsafe { libc::dl_iterate_phdr(Some(visit), base) } == FOUND)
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
    library_of(address).is_some_and(|library| Some(library) == library_of(own_address()))
}

/// The address at which the library that holds `address` starts.
fn library_of(address: *const ()) -> Option<*mut c_void> {
    // SAFETY: zeros are a valid `Dl_info`, and the call writes only that.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.cast(), &mut info) != 0).then_some(info.dli_fbase)
    }
}

#[cfg(all(test, target_env = "gnu", not(target_feature = "crt-static")))]
#[test]
fn linked_library_is_told_from_one_that_can_be_unloaded() {
    // SAFETY: the library is glibc's own, and stays loaded.
    let in_plugin =
        unsafe { libc::dlsym(libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW), c"inet_net_pton".as_ptr()) };
    assert!(library_of(in_plugin.cast()).is_some() && !is_loaded_with_program(in_plugin.cast()));
    assert!(is_loaded_with_program(libc::getpid as *const ()));
}
