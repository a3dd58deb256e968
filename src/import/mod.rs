//! Reads what other tools write: perf.data, Windows' `.etl` traces, raw stacks from gperftools, jemalloc and Go, folded
//! stacks, the text of `perf script`, profile.proto and OTLP.
//!
//! [`open`] and [`read`] tell the formats apart by their content, gzipped or not. `docs/import.md` lists them.
//!
//! ```
//! use pprof_deck::import::{self, ImportOptions};
//!
//! let text = "\
//! goroutine profile: total 5
//! 3 @ 0x401234 0x402000
//! 2 @ 0x401300 0x402000
//! --- Memory map: ---
//! 00400000-00500000: /opt/server
//! ";
//! let profile = import::read(text.as_bytes(), &ImportOptions::new())?.resolve(&());
//! assert_eq!(profile.totals(), [5]);
//! assert_eq!(profile.mappings().next().unwrap().path(), "/opt/server");
//! # Ok::<(), pprof_deck::Error>(())
//! ```

#[cfg(feature = "native")]
mod demangle;
mod format;
mod imported;
mod input;
mod refusals;

pub use crate::sources::shared::options::ImportOptions;
pub use imported::Imported;

use crate::{Error, Result};
use input::Input;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads a file, a device, or a folder that `perf record` wrote, in any of the formats.
///
/// The input's [name](ImportOptions::with_name) and [time](ImportOptions::with_time) are the file's, unless `options`
/// have their own. The files that the input names are opened too: for their build ids, so that the profile can be
/// symbolized on another machine, to unwind stack copies, and to read jitdumps. The clock is not read. What looks odd
/// but can be read is in the profile's [notes](crate::Diagnostics::notes).
///
/// # Errors
///
/// If the input is empty, cut short, damaged, past a limit, in no known format, or in one whose feature is off; the
/// message gives the line or byte. If the [binary](ImportOptions::with_binary) cannot be read or does not fit.
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if an option is not for this kind of input.
pub fn open(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Imported> {
    let (path, mut options) = (path.as_ref(), options.clone());
    options.name.get_or_insert_with(|| path.to_string_lossy().into_owned());
    let is_folder = path.is_dir();
    // perf writes a folder's file `data` last. A pipe's time says nothing about what comes through it.
    let metadata = if is_folder { path.join("data").metadata() } else { path.metadata() };
    let metadata = metadata.ok().filter(|metadata| metadata.is_file());
    options.time = options.time.or_else(|| metadata.as_ref()?.modified().ok());

    with_place_in_errors(&options, |bad_line| {
        if is_folder {
            return format::read_folder(path, &options);
        }
        let mut file = File::open(path)?;
        let input = match &metadata {
            Some(metadata) => Input::File { file: &file, len: metadata.len() },
            None => Input::Stream(&mut file),
        };
        format::read(input, &options, bad_line)
    })
}

/// Like [`open`], for a stream. `input` needs no buffer.
///
/// A stream has no time, so give it [one](ImportOptions::with_time) if you can. What `perf record -o -` writes is read
/// as it comes. Any other recording cannot be read in order, so it is first copied: to a temporary file, if it is large.
///
/// # Errors
///
/// As for [`open`].
pub fn read(mut input: impl Read, options: &ImportOptions) -> Result<Imported> {
    with_place_in_errors(options, |bad_line| format::read(Input::Stream(&mut input), options, bad_line))
}

/// Whether `input` starts as the pprof, OTLP or folded stacks that this crate writes, gzipped or not. Ask this before
/// you replace a file: it is false for a recording, for an unknown format, and if `input` fails.
///
/// It looks at the first 64 KiB, so it is false for pprof that does not start with a sample, such as Go's.
pub fn is_export(mut input: impl Read) -> bool {
    format::is_export(&mut input).unwrap_or(false)
}

/// Puts the input's name in front of an error, and the number of the line that `read` blames, if it does.
fn with_place_in_errors(
    options: &ImportOptions,
    read: impl FnOnce(&mut Option<u64>) -> Result<Imported>,
) -> Result<Imported> {
    let mut bad_line = None;
    read(&mut bad_line).map_err(|error: Error| match (&options.name, bad_line) {
        (Some(name), Some(line)) => error.at(format_args!("{name}:{line}")),
        (Some(name), None) => error.at(name),
        (None, Some(line)) => error.at(format_args!("line {line}")),
        (None, None) => error,
    })
}
