//! Symbolizers: the native one, a callback, and chains of them.

use crate::input::{objects, pprof_deck_str, read_options, read_struct};
pub(crate) use crate::locator::pprof_deck_native_options;
use crate::space::{pprof_deck_mapping, pprof_deck_space};
use crate::stack::{
    EscapedNames, PPROF_DECK_FRAME_FOLDED, PPROF_DECK_FRAME_INLINED, PPROF_DECK_FRAME_WRAPPER, pprof_deck_frame,
};
use crate::status::{PPROF_DECK_OK, create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{Error, ErrorKind, Frame, FrameSink, Mapping, Result, Symbolizer};
use std::ffi::c_void;
use std::sync::Arc;

type SharedSymbolizer = Arc<dyn Symbolizer + Send + Sync>;

/// Names addresses. Keep it: the native one caches across profiles. Any threads may use it at once, if its callbacks
/// allow that.
pub struct pprof_deck_symbolizer(pub(crate) SharedSymbolizer);

impl std::fmt::Debug for pprof_deck_symbolizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("pprof_deck_symbolizer").finish_non_exhaustive()
    }
}

/// The symbolizer of an argument. For NULL it is one that names nothing.
pub(crate) fn or_none(symbolizer: Option<&pprof_deck_symbolizer>) -> &dyn Symbolizer {
    symbolizer.map_or(&(), |symbolizer| &symbolizer.0)
}

#[cfg(feature = "native")]
unsafe fn native(options: pprof_deck_native_options) -> Result<SharedSymbolizer> {
    // SAFETY: the caller's contract.
    Ok(Arc::new(unsafe { crate::locator::native_symbolizer(options) }?))
}

#[cfg(not(feature = "native"))]
unsafe fn native(_: pprof_deck_native_options) -> Result<SharedSymbolizer> {
    Err(Error::new(ErrorKind::Unsupported, "this library was built without the feature `native`"))
}

/// Makes the symbolizer that reads object files and their debug info.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_symbolizer_new_native(
    options: *const pprof_deck_native_options,
    out: Option<&mut *mut pprof_deck_symbolizer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || unsafe { native(read_options(options)?) }.map(pprof_deck_symbolizer))
}

/// Takes a callback's frames. It is for that thread, until the callback returns.
#[derive(Debug)]
pub struct pprof_deck_sink<'a, 'b> {
    frames: &'a mut FrameSink<'b>,
    addresses: usize,
}

/// Pushes the frames of each address that it knows into `sink`, innermost first.
///
/// It is called for each module of a profile, on the thread that resolves. `addresses` are run-time addresses, sorted
/// and distinct, and already inside their instruction. A NUL follows each string of `module`. Anything but
/// `PPROF_DECK_OK` goes into the diagnostics, and the frames pushed before it stay.
pub type pprof_deck_symbolize_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        module: *const pprof_deck_mapping,
        addresses: *const u64,
        addresses_len: usize,
        sink: *mut pprof_deck_sink,
    ) -> pprof_deck_status,
>;

/// Frees a callback's context.
pub type pprof_deck_release_fn = Option<unsafe extern "C" fn(context: *mut c_void)>;

struct SymbolizerCallback {
    symbolize: pprof_deck_symbolize_fn,
    release: pprof_deck_release_fn,
    context: *mut c_void,
}

// SAFETY: the host chooses the threads that use its callbacks.
unsafe impl Send for SymbolizerCallback {}
// SAFETY: as above.
unsafe impl Sync for SymbolizerCallback {}

impl Symbolizer for SymbolizerCallback {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], frames: &mut FrameSink<'_>) -> Result<()> {
        let symbolize = required(self.symbolize, "symbolize")?;
        let mut sink = pprof_deck_sink { frames, addresses: addresses.len() };
        // SAFETY: all that we pass lives until it returns.
        let call =
            |module: &_| unsafe { symbolize(self.context, module, addresses.as_ptr(), addresses.len(), &mut sink) };
        match pprof_deck_mapping::lend(module, call) {
            PPROF_DECK_OK => Ok(()),
            status => Err(Error::new(ErrorKind::Io, format!("the symbolizer callback returned {status}"))),
        }
    }
}

impl Drop for SymbolizerCallback {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the host gave it for this context, which is not used again.
            unsafe { release(self.context) };
        }
    }
}

/// Makes a symbolizer of your own. `release` may be NULL. It is called once, when this symbolizer and all chains that
/// have it are freed; not if this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_symbolizer_new_callback(
    symbolize: pprof_deck_symbolize_fn,
    release: pprof_deck_release_fn,
    context: *mut c_void,
    out: Option<&mut *mut pprof_deck_symbolizer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        required(symbolize, "symbolize")?;
        Ok(pprof_deck_symbolizer(Arc::new(SymbolizerCallback { symbolize, release, context })))
    })
}

/// Makes a symbolizer that gives each address to the first of `links` that answers it. It shares their caches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_symbolizer_new_chain(
    links: *const *const pprof_deck_symbolizer,
    links_len: usize,
    out: Option<&mut *mut pprof_deck_symbolizer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || unsafe {
        let links: Box<[SharedSymbolizer]> =
            objects(links, links_len, "links")?.iter().map(|link| link.0.clone()).collect();
        Ok(pprof_deck_symbolizer(Arc::new(links)))
    })
}

/// Frees a symbolizer.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_symbolizer_free(symbolizer: Option<Box<pprof_deck_symbolizer>>) {
    free(symbolizer);
}

/// Adds the next frame, going outwards, of `addresses[index]`. The frame is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_sink_push(
    sink: Option<&mut pprof_deck_sink>,
    index: usize,
    frame: *const pprof_deck_frame,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (sink, mut escaped) = (required(sink, "sink")?, EscapedNames::default());
        if index >= sink.addresses {
            return Err(invalid(format!("`index` is {index}, but there are {} addresses", sink.addresses)));
        }
        // SAFETY: the caller's contract, and `escaped` outlives the frame.
        sink.frames.push(index, &unsafe { escaped.frame(&read_struct(frame, "frame")?) }?);
        Ok(())
    })
}

/// Adds a line to this module's diagnostics: what was used, or where you looked and why nothing matched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_sink_note(
    sink: Option<&mut pprof_deck_sink>,
    text: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        required(sink, "sink")?.frames.note(unsafe { text.text("text") }?);
        Ok(())
    })
}

/// A frame in the form for C. The result borrows the frame's strings.
impl From<&Frame<'_>> for pprof_deck_frame {
    fn from(frame: &Frame<'_>) -> Self {
        let [name, system_name, file] =
            [frame.name(), frame.system_name(), frame.file()].map(|text| pprof_deck_str::of(text.as_bytes()));
        let [line, column, start_line] =
            [frame.line(), frame.column(), frame.start_line()].map(|number| number.try_into().unwrap_or(0));
        let flags = (u32::from(frame.is_inlined()) * PPROF_DECK_FRAME_INLINED)
            | (u32::from(frame.is_wrapper()) * PPROF_DECK_FRAME_WRAPPER)
            | (u32::from(frame.is_folded()) * PPROF_DECK_FRAME_FOLDED);
        Self { size: size_of::<Self>(), name, system_name, file, line, column, start_line, flags, entry: frame.entry() }
    }
}

/// Takes one frame. It and its strings live until the callback returns; no NUL follows them.
pub type pprof_deck_visit_fn = Option<unsafe extern "C" fn(context: *mut c_void, frame: *const pprof_deck_frame)>;

/// Calls `visit` with each frame of the code that is at `address` now, innermost first. Subtract 1 from a return
/// address. `PPROF_DECK_NOT_FOUND` says that it is in no mapping or has no name, and the error says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_space_frames_at(
    space: Option<&pprof_deck_space>,
    address: u64,
    symbolizer: Option<&pprof_deck_symbolizer>,
    visit: pprof_deck_visit_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (space, symbolizer) = (required(space, "space")?, required(symbolizer, "symbolizer")?);
        let visit = required(visit, "visit")?;
        // SAFETY: the frame lives until the callback returns.
        space.0.frames_at(address, &symbolizer.0, |frame: &Frame<'_>| unsafe { visit(context, &frame.into()) })
    })
}
