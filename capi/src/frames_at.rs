//! The frames of a batch of addresses, without a profile.

use crate::input::slice;
use crate::space::pprof_deck_space;
use crate::stack::pprof_deck_frame;
use crate::status::{guard, pprof_deck_error, pprof_deck_status, required};
use crate::symbolizer::pprof_deck_symbolizer;
use pprof_deck::{Counter, Error, ErrorKind, Frame};
use std::ffi::c_void;

/// Takes one frame of `addresses[index]`. It and its strings live until the callback returns; no NUL follows them.
pub type pprof_deck_visit_each_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, index: usize, frame: *const pprof_deck_frame)>;

/// Like `pprof_deck_space_frames_at`, for addresses in any order, with any repeats. The indexes that `visit` gets
/// ascend. `PPROF_DECK_NOT_FOUND` says that some addresses have no name, and the error says why; all the others have
/// been visited.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_space_frames_at_each(
    space: Option<&pprof_deck_space>,
    addresses: *const u64,
    addresses_len: usize,
    symbolizer: Option<&pprof_deck_symbolizer>,
    visit: pprof_deck_visit_each_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (space, symbolizer) = (required(space, "space")?, required(symbolizer, "symbolizer")?);
        let visit = required(visit, "visit")?;
        // SAFETY: the caller's contract.
        let addresses = unsafe { slice(addresses, addresses_len, "addresses") }?;
        // SAFETY: the frame lives until the callback returns.
        let visit = |index, frame: &Frame<'_>| unsafe { visit(context, index, &frame.into()) };
        let diagnostics = space.0.frames_at_each(addresses, &symbolizer.0, visit);
        match diagnostics.count(Counter::UnmappedAddress) + diagnostics.count(Counter::UnresolvedAddress) {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::NotFound, diagnostics.to_string())),
        }
    })
}
