//! Where the native symbolizer looks for files, and the callback by which a host supplies them.

use crate::input::{Growable, pprof_deck_str};
use crate::status::{guard, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::Error;
#[cfg(feature = "native")]
use pprof_deck::Result;
use std::ffi::c_void;
use std::fs::File;

/// The part that a file plays for a module. Later versions may add kinds.
pub type pprof_deck_file_kind = u32;

/// The program or library itself.
pub const PPROF_DECK_FILE_BINARY: pprof_deck_file_kind = 0;
/// The DWARF that was taken out of it: an ELF debug file, a dwz file, vmlinux, or the file in a dSYM.
pub const PPROF_DECK_FILE_DWARF: pprof_deck_file_kind = 1;
/// A `.dwp` or `.dwo` file.
pub const PPROF_DECK_FILE_SPLIT_DWARF: pprof_deck_file_kind = 2;
/// A PDB.
pub const PPROF_DECK_FILE_PDB: pprof_deck_file_kind = 3;

/// A file that a locator is asked for. A NUL follows each string. They come from a profile or a binary: check them
/// before you put them into a path or a URL.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_wanted_file {
    /// The sizeof this struct.
    pub size: usize,
    /// The id that it must have; empty if that is not known.
    pub build_id: pprof_deck_str,
    /// The last part of its path.
    pub name: pprof_deck_str,
    /// The part that it plays.
    pub kind: pprof_deck_file_kind,
    /// A PE binary's time stamp, under which symbol stores file it.
    pub time_stamp: u32,
    /// Its `SizeOfImage`; 0 if the two are not known.
    pub image_size: u32,
    /// Always 0. A later field comes after it, and so makes `size` larger.
    pub reserved: u32,
}

/// Takes a locator's answer. It is for that thread, until the callback returns.
#[derive(Debug)]
pub struct pprof_deck_located(Option<File>);

/// Looks for `wanted`, and if it has the file, passes its path to `pprof_deck_located_open`. The file is checked
/// against the id. Return `PPROF_DECK_OK` whether or not you have it; anything else goes into the diagnostics.
///
/// It is asked again in each profile until it has the file. With `threads` above 1, it may run on any of those at
/// once. It must not use the symbolizer that asks, which would wait for itself.
pub type pprof_deck_locate_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        wanted: *const pprof_deck_wanted_file,
        located: *mut pprof_deck_located,
    ) -> pprof_deck_status,
>;

/// Opens the file at `path` as a locator's answer. Except on Windows, you may delete it afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_located_open(
    located: Option<&mut pprof_deck_located>,
    path: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        let (located, path) = (required(located, "located")?, unsafe { path.path("path") }?);
        let named = |error| {
            let error = Error::from(error);
            Error::new(error.kind(), format!("{}: {error}", path.display()))
        };
        located.0 = Some(File::open(&path).map_err(named)?);
        Ok(())
    })
}

#[cfg(feature = "native")]
struct Locator {
    locate:
        unsafe extern "C" fn(*mut c_void, *const pprof_deck_wanted_file, *mut pprof_deck_located) -> pprof_deck_status,
    context: *mut c_void,
}

#[cfg(feature = "native")]
// SAFETY: the host chooses the threads that use its callback.
unsafe impl Send for Locator {}
#[cfg(feature = "native")]
// SAFETY: as above.
unsafe impl Sync for Locator {}

#[cfg(feature = "native")]
impl Locator {
    fn ask(&self, wanted: &pprof_deck::WantedFile) -> Result<Option<File>> {
        use pprof_deck::{ErrorKind, FileKind};

        let kind = match wanted.kind() {
            FileKind::Binary => PPROF_DECK_FILE_BINARY,
            FileKind::Dwarf => PPROF_DECK_FILE_DWARF,
            FileKind::SplitDwarf => PPROF_DECK_FILE_SPLIT_DWARF,
            FileKind::Pdb => PPROF_DECK_FILE_PDB,
            _ => return Ok(None),
        };
        let texts = [wanted.build_id().unwrap_or_default(), wanted.name()].map(|text| format!("{text}\0"));
        let [build_id, name] = texts.each_ref().map(|text| pprof_deck_str::of(&text.as_bytes()[..text.len() - 1]));
        let (time_stamp, image_size) = wanted.image_key().unwrap_or_default();
        let size = size_of::<pprof_deck_wanted_file>();
        let wanted = pprof_deck_wanted_file { size, build_id, name, kind, time_stamp, image_size, reserved: 0 };
        let mut located = pprof_deck_located(None);
        // SAFETY: all that we pass lives until it returns.
        match unsafe { (self.locate)(self.context, &wanted, &mut located) } {
            crate::status::PPROF_DECK_OK => Ok(located.0),
            status => Err(Error::new(ErrorKind::Io, format!("the locator callback returned {status}"))),
        }
    }
}

/// The settings of the native symbolizer.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_native_options {
    /// The sizeof this struct.
    pub size: usize,
    /// More folders to look in for binaries and debug files.
    pub debug_dirs: *const pprof_deck_str,
    /// Their number.
    pub debug_dirs_len: usize,
    /// The folder that stands for the profiled machine's `/`.
    pub sysroot: pprof_deck_str,
    /// How many threads a lookup may use, the caller's included. The default is 1.
    pub threads: usize,
    /// The bytes of answers that are kept between profiles. The default is 64 MiB.
    pub max_answer_memory: usize,
    /// The bytes of debug data, during a call too. The default is 80 MiB.
    pub max_debug_memory: usize,
    /// The files that stay open between profiles. The default is 64.
    pub max_open_files: usize,
    /// Is asked for each file that is in none of the places that we search. It may be NULL.
    pub locate: pprof_deck_locate_fn,
    /// For `locate`. It must stay valid for as long as anything that was made with these options.
    pub locate_context: *mut c_void,
    /// If it is not 0, no DWARF is read. Names then come from symbol tables, without lines or inlined calls.
    pub names_only: usize,
}

// SAFETY: it starts with its size, and holds only numbers and pointers that may be NULL.
unsafe impl Growable for pprof_deck_native_options {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, locate);
}

#[cfg(feature = "native")]
pub(crate) unsafe fn native_symbolizer(options: pprof_deck_native_options) -> Result<pprof_deck::NativeSymbolizer> {
    use crate::input::{slice, with_limit};
    use pprof_deck::NativeSymbolizer;

    let mut native = with_limit(NativeSymbolizer::new(), NativeSymbolizer::with_threads, options.threads);
    native = with_limit(native, NativeSymbolizer::with_max_answer_memory, options.max_answer_memory);
    native = with_limit(native, NativeSymbolizer::with_max_debug_memory, options.max_debug_memory);
    native = with_limit(native, NativeSymbolizer::with_max_open_files, options.max_open_files);
    native = native.with_debug_info(options.names_only == 0);
    // SAFETY: the caller's contract.
    unsafe {
        for folder in slice(options.debug_dirs, options.debug_dirs_len, "options.debug_dirs")? {
            native = native.with_debug_dir(folder.path("options.debug_dirs[i]")?);
        }
        if options.sysroot.len != 0 {
            native = native.with_sysroot(options.sysroot.path("options.sysroot")?);
        }
    }
    if let Some(locate) = options.locate {
        let locator = Locator { locate, context: options.locate_context };
        native = native.with_locator(move |wanted| locator.ask(wanted));
    }
    Ok(native)
}
