//! Statuses, the error object, and the guard that every fallible call runs in.

use pprof_deck::{Error, ErrorKind, Result};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

/// `PPROF_DECK_OK`, or why a call failed. Later versions may add reasons.
pub type pprof_deck_status = i32;

/// Success.
pub const PPROF_DECK_OK: pprof_deck_status = 0;
/// Misuse: a NULL, a wrong size, an unknown flag, an object that another call is using.
pub const PPROF_DECK_INVALID_ARGUMENT: pprof_deck_status = 1;
/// A file or stream is damaged, or not in the format that it claims.
pub const PPROF_DECK_MALFORMED: pprof_deck_status = 2;
/// This version, build or platform cannot do it.
pub const PPROF_DECK_UNSUPPORTED: pprof_deck_status = 3;
/// Two things that must agree do not, such as the sample types of two profiles.
pub const PPROF_DECK_MISMATCH: pprof_deck_status = 4;
/// A limit is reached.
pub const PPROF_DECK_LIMIT_EXCEEDED: pprof_deck_status = 5;
/// A file or process does not exist.
pub const PPROF_DECK_NOT_FOUND: pprof_deck_status = 6;
/// Reading or writing failed.
pub const PPROF_DECK_IO: pprof_deck_status = 7;
/// A bug in the library. The objects of the call can still be freed.
pub const PPROF_DECK_INTERNAL: pprof_deck_status = 8;

/// What went wrong, and where. It never changes, so any threads may read it at once.
#[derive(Debug)]
pub struct pprof_deck_error {
    status: pprof_deck_status,
    message: CString,
}

/// The status that the failed call returned; `PPROF_DECK_OK` for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_error_status(error: Option<&pprof_deck_error>) -> pprof_deck_status {
    error.map_or(PPROF_DECK_OK, |error| error.status)
}

/// One line of UTF-8 with a NUL at its end, which lives as long as the error; "" for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_error_message(error: Option<&pprof_deck_error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_error_free(error: Option<Box<pprof_deck_error>>) {
    free(error);
}

/// Runs the body of a fallible call, and turns its error or panic into a status.
#[inline]
pub(crate) fn guard(error: Option<&mut *mut pprof_deck_error>, body: impl FnOnce() -> Result<()>) -> pprof_deck_status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => (PPROF_DECK_OK, None),
        Ok(Err(failure)) => (status_of(&failure), Some(failure)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let message = format!("a bug in pprof-deck: {}", text.unwrap_or("a panic"));
            (PPROF_DECK_INTERNAL, Some(invalid(message)))
        }
    };
    if let Some(error) = error {
        *error = message.map_or(null_mut(), |message| {
            // An `Error` shows control characters escaped, so there is no NUL in it.
            let message = CString::new(message.to_string()).unwrap_or_default();
            Box::into_raw(Box::new(pprof_deck_error { status, message }))
        });
    }
    status
}

/// Like [`guard`], for a call that makes an object. Without a place for it, `body` does not run.
pub(crate) fn create<T>(
    out: Option<&mut *mut T>,
    error: Option<&mut *mut pprof_deck_error>,
    body: impl FnOnce() -> Result<T>,
) -> pprof_deck_status {
    guard(error, || {
        let out = required(out, "out")?;
        *out = null_mut();
        *out = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

/// Implements every `_free`.
pub(crate) fn free<T>(object: Option<Box<T>>) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(object)));
}

/// An argument that may not be NULL.
#[inline]
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| invalid(format!("`{name}` is NULL")))
}

#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn status_of(error: &Error) -> pprof_deck_status {
    match error.kind() {
        ErrorKind::InvalidArgument => PPROF_DECK_INVALID_ARGUMENT,
        ErrorKind::Malformed => PPROF_DECK_MALFORMED,
        ErrorKind::Unsupported => PPROF_DECK_UNSUPPORTED,
        ErrorKind::Mismatch => PPROF_DECK_MISMATCH,
        ErrorKind::LimitExceeded => PPROF_DECK_LIMIT_EXCEEDED,
        ErrorKind::NotFound => PPROF_DECK_NOT_FOUND,
        ErrorKind::Io => PPROF_DECK_IO,
        _ => PPROF_DECK_INTERNAL,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_becomes_a_status_with_its_text() {
        let mut error = null_mut();
        assert_eq!(guard(Some(&mut error), || panic!("two\0lines\n")), PPROF_DECK_INTERNAL);
        // SAFETY: `guard` has just boxed it.
        let error = unsafe { Box::from_raw(error) };
        assert_eq!(error.message.to_str(), Ok(r"a bug in pprof-deck: two\u{0}lines\n"));
    }
}
