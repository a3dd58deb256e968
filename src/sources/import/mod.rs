//! Reads the profiles that other tools write: raw stacks from gperftools, jemalloc and Go, and profile.proto.
//!
//! [`read`] tells the formats apart by their content, gzipped or not. `docs/import.md` describes each of them.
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

mod addresses;
mod contention;
mod count;
mod cpu;
mod encoding;
mod go;
mod heap;
mod jemalloc;
#[cfg(feature = "native")]
mod layout;
mod lines;
mod map;
mod program;
mod samples;
mod scanner;
mod text;
mod threads;

use crate::codec::gunzip::Gunzip;
use crate::{Error, ErrorKind, Profile, RawProfile, Result, Symbolizer};
use std::io::Read;
use std::path::PathBuf;

/// How much of the input decides its format. A text format's header must be in it.
const HEAD_BYTES: u64 = 64 << 10;

/// How [`read`] reads.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    name: Option<String>,
    binary: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    logical: Option<bool>,
    threads: usize,
}

impl ImportOptions {
    /// Trusts the input's memory map, and reads on the calling thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the input in errors: `stacks.txt:14: …`.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Names the program that was profiled. It takes the place of the main file in the input's memory map.
    ///
    /// An input with no map, such as Go's `debug=1` text, gets the program's own layout, which needs the feature
    /// `native`.
    #[must_use]
    pub fn with_binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    /// Reads the build ids of the memory map's files from under this folder. Give the symbolizer the same one.
    #[must_use]
    pub fn with_sysroot(mut self, path: impl Into<PathBuf>) -> Self {
        self.sysroot = Some(path.into());
        self
    }

    /// Says whether raw stacks are [logical](crate::StackKind::Logical) or physical. Without it, text from a Go
    /// program is logical.
    #[must_use]
    pub fn with_logical_stacks(mut self, logical: bool) -> Self {
        self.logical = Some(logical);
        self
    }

    /// Lets the read use this many threads, the caller's included. They end before it returns, and the result is the
    /// same for any number.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }
}

/// What [`read`] found.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "dropping it loses its samples"]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Imported {
    /// Stacks of addresses.
    Raw(RawProfile),
    /// profile.proto, with or without names.
    Pprof(Profile),
}

impl Imported {
    /// Names the addresses. A pprof profile that has a name for each of them stays as it is.
    pub fn resolve(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Profile {
        match self {
            Self::Raw(raw) => raw.resolve(symbolizer),
            Self::Pprof(profile) if profile.locations.iter().all(|row| !profile.lines[row.lines].is_empty()) => profile,
            Self::Pprof(profile) => profile.symbolize(symbolizer),
        }
    }
}

/// Reads a profile in any of the formats. `input` needs no buffer, and may be a pipe.
///
/// The files that a memory map names are opened for their build ids, so that the profile can be symbolized on
/// another machine. The clock is not read. What looks odd but can be read is in the profile's
/// [notes](crate::Diagnostics::notes).
///
/// # Errors
///
/// If the input is empty, cut short, in no known format or past a limit, or has a line that cannot be read; the
/// message gives the line or byte. If the [binary](ImportOptions::with_binary) cannot be read or does not fit.
pub fn read(mut input: impl Read, options: &ImportOptions) -> Result<Imported> {
    let mut line = None;
    let result = read_any(&mut input, options, &mut line);
    result.map_err(|error| match (&options.name, line) {
        (Some(name), Some(line)) => error.at(format_args!("{name}:{line}")),
        (Some(name), None) => error.at(name),
        (None, Some(line)) => error.at(format_args!("line {line}")),
        (None, None) => error,
    })
}

/// Sets `bad_line` if the error is in a line of text.
fn read_any(input: &mut dyn Read, options: &ImportOptions, bad_line: &mut Option<u64>) -> Result<Imported> {
    let mut input = Gunzip::new(input)?;
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let mut whole = head.as_slice().chain(input);

    let stacks = if head.is_empty() {
        return Err(Error::malformed("the input is empty"));
    } else if head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP") {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "this is perf.data; it has a reader of its own, and must not be gzipped",
        ));
    } else if let Some(word) = cpu::Word::of(&head) {
        cpu::read(&mut whole, word)?
    } else if let Some(encoding) = encoding::Encoding::of(&head) {
        text::read(&mut encoding.decode(&mut whole), options.threads, bad_line)?
    } else {
        let mut profile = Profile::read(whole).map_err(|error| match error.kind() {
            ErrorKind::Malformed => error.at("neither raw stacks nor sound profile.proto"),
            _ => error,
        })?;
        program::rename_main(&mut profile, options)?;
        return Ok(Imported::Pprof(profile));
    };
    program::bind(stacks, options).map(Imported::Raw)
}
