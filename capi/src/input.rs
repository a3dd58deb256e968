//! Reads what C passes in: strings, arrays, flags, and structs that start with their size.

use crate::status::{invalid, required};
use pprof_deck::{Error, ErrorKind, Result, escape_bytes};
use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::path::PathBuf;

/// Text: any bytes, with no need for a NUL. What is not UTF-8 is escaped. Final.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_str {
    /// The first byte.
    pub ptr: *const c_char,
    /// The number of bytes.
    pub len: usize,
}

/// Borrows a string that ends with a NUL. NULL is the empty string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_cstr(text: *const c_char) -> pprof_deck_str {
    // SAFETY: it is not NULL, and the caller says that it has an end.
    pprof_deck_str { ptr: text, len: if text.is_null() { 0 } else { unsafe { CStr::from_ptr(text) }.count_bytes() } }
}

impl pprof_deck_str {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { ptr: bytes.as_ptr().cast(), len: bytes.len() }
    }

    #[inline]
    pub(crate) unsafe fn bytes<'a>(self, name: &str) -> Result<&'a [u8]> {
        // SAFETY: the caller's contract.
        unsafe { slice(self.ptr.cast(), self.len, name) }
    }

    #[inline]
    pub(crate) unsafe fn text<'a>(self, name: &str) -> Result<Cow<'a, str>> {
        // SAFETY: the caller's contract.
        unsafe { self.bytes(name) }.map(escape_bytes)
    }

    /// Any bytes on Unix, and UTF-8 elsewhere.
    pub(crate) unsafe fn path(self, name: &str) -> Result<PathBuf> {
        // SAFETY: the caller's contract.
        let bytes = unsafe { self.bytes(name) }?;
        #[cfg(unix)]
        return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into());
        #[cfg(not(unix))]
        return Ok(escape_bytes(bytes).into_owned().into());
    }
}

/// An array whose elements have a fixed size; `None` if the pointer or the length is impossible.
/// This does not allocate, so it is safe in a signal handler.
#[inline]
pub(crate) unsafe fn checked_slice<'a, T>(ptr: *const T, len: usize) -> Option<&'a [T]> {
    if len == 0 {
        return Some(&[]);
    }
    let possible = !ptr.is_null() && ptr.is_aligned() && len <= isize::MAX as usize / size_of::<T>();
    // SAFETY: the caller's contract, and the checks above.
    possible.then(|| unsafe { std::slice::from_raw_parts(ptr, len) })
}

/// An array whose elements have a fixed size. `name` is that of the argument or field, for the error.
#[inline]
pub(crate) unsafe fn slice<'a, T>(ptr: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: the caller's contract.
    unsafe { checked_slice(ptr, len) }.ok_or_else(|| invalid(format!("`{name}` at {ptr:p} cannot have length {len}")))
}

/// An array of pointers to objects, none of them NULL.
pub(crate) unsafe fn objects<'a, T>(ptr: *const *const T, len: usize, name: &str) -> Result<Vec<&'a T>> {
    // SAFETY: the caller's contract.
    unsafe {
        let each = slice(ptr, len, name)?.iter().enumerate();
        each.map(|(index, object)| object.as_ref().ok_or_else(|| invalid(format!("`{name}[{index}]` is NULL"))))
            .collect()
    }
}

/// Refuses the bits of `flags` that are not in `known`.
#[inline]
pub(crate) fn known_flags(flags: u32, known: u32, name: &str) -> Result<u32> {
    match flags & !known {
        0 => Ok(flags),
        unknown => Err(invalid(format!("`{name}` has the unknown bits {unknown:#x}"))),
    }
}

/// A struct that starts with its size, so that it can grow.
///
/// # Safety
///
/// It is `repr(C)`, its first field is a `usize`, and any bytes are a value of it. It should have no padding at its
/// end, where an old caller's rubbish would become a new field.
pub(crate) unsafe trait Growable: Copy {
    /// The size in the first release that had it. State it when a field is added.
    const FIRST_SIZE: usize = size_of::<Self>();
}

/// Why a [`Growable`] cannot be read.
pub(crate) enum BadStruct {
    Pointer,
    Size(usize),
    /// It is from a later header, and sets a field that we do not have.
    Newer,
}

/// No struct will be this large, so a larger `size` was not initialized.
const MAX_SIZE: usize = 1024;

/// Copies a struct from an older or a newer header. Fields that the caller's lacks become zero.
/// This does not allocate, so it is safe in a signal handler.
#[inline]
pub(crate) unsafe fn checked_struct<T: Growable>(ptr: *const T) -> Result<T, BadStruct> {
    if ptr.is_null() || !ptr.is_aligned() {
        return Err(BadStruct::Pointer);
    }
    // SAFETY: every version starts with its size, and has that many bytes. Any bytes are a `T`.
    unsafe {
        let size = ptr.cast::<usize>().read();
        if size == size_of::<T>() {
            return Ok(ptr.read());
        }
        if !(T::FIRST_SIZE..=MAX_SIZE).contains(&size) {
            return Err(BadStruct::Size(size));
        }
        let shared = size.min(size_of::<T>());
        if std::slice::from_raw_parts(ptr.cast::<u8>().add(shared), size - shared).iter().any(|&byte| byte != 0) {
            return Err(BadStruct::Newer);
        }
        let mut value = MaybeUninit::<T>::zeroed();
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(ptr.cast(), shared);
        Ok(value.assume_init())
    }
}

/// Copies a struct that may not be NULL.
#[inline]
pub(crate) unsafe fn read_struct<T: Growable>(ptr: *const T, name: &str) -> Result<T> {
    required((!ptr.is_null()).then_some(()), name)?;
    // SAFETY: the caller's contract.
    unsafe { checked_struct(ptr) }.map_err(|fault| match fault {
        BadStruct::Pointer => invalid(format!("`{name}` at {ptr:p} is not aligned")),
        BadStruct::Size(size) => invalid(format!("`{name}` has size {size}; set it to the struct's sizeof")),
        BadStruct::Newer => {
            Error::new(ErrorKind::Unsupported, format!("`{name}` sets a field that this version does not have"))
        }
    })
}

/// Copies a struct of options. NULL is all zeros.
pub(crate) unsafe fn read_options<T: Growable>(ptr: *const T) -> Result<T> {
    // SAFETY: any bytes are a `T`, and the caller's contract.
    unsafe { if ptr.is_null() { Ok(std::mem::zeroed()) } else { read_struct(ptr, "options") } }
}

/// Copies each struct of an array. The size of one says where the next is.
#[inline]
pub(crate) unsafe fn read_structs<T: Growable>(
    mut ptr: *const T,
    len: usize,
    name: &str,
) -> impl Iterator<Item = Result<T>> {
    (0..len).map(move |_| {
        // SAFETY: the caller's contract. Once the struct is read, its size is known to be there.
        unsafe {
            let value = read_struct(ptr, name)?;
            ptr = ptr.byte_add(ptr.cast::<usize>().read());
            Ok(value)
        }
    })
}

/// Applies a limit, unless it is 0, which means the default.
pub(crate) fn with_limit<T>(settings: T, with: impl FnOnce(T, usize) -> T, limit: usize) -> T {
    if limit == 0 { settings } else { with(settings, limit) }
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    use super::Growable;
    use crate::*;

    /// A struct that gets a field must state its `FIRST_SIZE`, or programs built before that are refused.
    #[test]
    fn sizes_of_the_first_release_stay_valid() {
        assert_eq!(pprof_deck_budget::FIRST_SIZE, 32);
        assert_eq!(pprof_deck_builder_options::FIRST_SIZE, 96);
        assert_eq!(pprof_deck_frame::FIRST_SIZE, 80);
        assert_eq!(pprof_deck_heap_tracker_options::FIRST_SIZE, 24);
        assert_eq!(pprof_deck_mapping::FIRST_SIZE, 80);
        assert_eq!(pprof_deck_native_options::FIRST_SIZE, 72);
        assert_eq!(pprof_deck_object_graph_options::FIRST_SIZE, 16);
        assert_eq!(pprof_deck_queue_options::FIRST_SIZE, 40);
        assert_eq!(pprof_deck_queued_sample::FIRST_SIZE, 80);
        assert_eq!(pprof_deck_recorder_options::FIRST_SIZE, 40);
        assert_eq!(pprof_deck_sample::FIRST_SIZE, 56);
        assert_eq!(pprof_deck_segment::FIRST_SIZE, 64);
        assert_eq!(pprof_deck_thread::FIRST_SIZE, 72);
        assert_eq!(pprof_deck_thread_dump_options::FIRST_SIZE, 8);
        assert_eq!(pprof_deck_trace_options::FIRST_SIZE, 48);
        assert_eq!(pprof_deck_write_options::FIRST_SIZE, 24);
    }
}
