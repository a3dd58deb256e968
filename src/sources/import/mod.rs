//! Reads the profiles that other tools write: raw stacks from gperftools, jemalloc and Go, folded stacks, the text of
//! `perf script`, profile.proto and OTLP.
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
mod bind;
mod contention;
mod count;
mod cpu;
mod folded;
mod format;
mod go;
mod heap;
mod jemalloc;
#[cfg(feature = "native")]
mod layout;
mod lines;
mod local_file;
mod map;
mod named;
mod options;
mod perf_script;
mod records;
mod scanner;
mod script_junk;
mod script_line;
mod sniff;
mod symbol_list;
mod text;
mod threads;

pub use options::ImportOptions;

use crate::codec::gunzip::Gunzip;
use crate::codec::stored;
use crate::{ErrorKind, Profile, RawProfile, Result, Symbolizer};
use lines::Lines;
use sniff::InputKind;
use std::io::Read;

/// What [`read`] found.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "dropping it loses its samples"]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Imported {
    /// Raw stacks of addresses.
    Raw(RawProfile),
    /// profile.proto or OTLP, with or without names, or a text that has names.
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
pub fn read(input: impl Read, options: &ImportOptions) -> Result<Imported> {
    #[cfg(feature = "native")]
    let symbolizer = crate::NativeSymbolizer::new();
    #[cfg(not(feature = "native"))]
    let symbolizer = ();
    read_with(input, options, &symbolizer)
}

/// Like [`read`], with the symbolizer that will resolve the profile, so that the program is parsed only once.
///
/// It is needed only for Go's text, which has no memory map: the names in its comments show where the
/// [binary](ImportOptions::with_binary) was loaded.
///
/// # Errors
///
/// As for [`read`].
pub fn read_with(
    mut input: impl Read,
    options: &ImportOptions,
    symbolizer: &(impl Symbolizer + ?Sized),
) -> Result<Imported> {
    let mut line = None;
    let result = read_any(&mut input, options, &symbolizer, &mut line);
    result.map_err(|error| match (&options.name, line) {
        (Some(name), Some(line)) => error.at(format_args!("{name}:{line}")),
        (Some(name), None) => error.at(name),
        (None, Some(line)) => error.at(format_args!("line {line}")),
        (None, None) => error,
    })
}

/// Sets `bad_line` if the error is in a line of text.
fn read_any(
    input: &mut dyn Read,
    options: &ImportOptions,
    symbolizer: &dyn Symbolizer,
    bad_line: &mut Option<u64>,
) -> Result<Imported> {
    let input = Gunzip::new(input)?;
    let source = input.source_bytes();
    let (kind, mut input) = sniff::open(input)?;
    let mut profile = match kind {
        InputKind::Cpu(word) => {
            let stacks = cpu::read(&mut input, word, cpu::CpuProducer::Profiler)?;
            return bind::raw_stacks(stacks, options, symbolizer).map(Imported::Raw);
        }
        InputKind::RawText => {
            let stacks = Lines::new(&mut input).parse(bad_line, |lines| text::read(lines, options.threads))?;
            return bind::raw_stacks(stacks, options, symbolizer).map(Imported::Raw);
        }
        InputKind::SymbolList => Lines::new(&mut input).parse(bad_line, |lines| symbol_list::read(lines, options))?,
        InputKind::Folded => Lines::new(&mut input).parse(bad_line, folded::read)?,
        InputKind::PerfScript(mark) => {
            Lines::new(&mut input).parse(bad_line, |lines| perf_script::read(lines, mark, options))?
        }
        InputKind::Protobuf(head) => {
            let mut profile = stored::read(&head, &mut input, source).map_err(|error| match error.kind() {
                ErrorKind::Malformed => error.at("neither raw stacks nor sound profile.proto"),
                _ => error,
            })?;
            bind::rename_main(&mut profile, options)?;
            profile
        }
    };
    bind::set_missing_time(&mut profile.header, options);
    Ok(Imported::Pprof(profile))
}
