//! The input formats: how each is recognized, which options it takes, and who reads it. A new format is added here.

use super::imported::Imported;
use super::input::{Input, Metered};
use super::refusals::{self, refusal};
use crate::codec::gunzip::Gunzip;
use crate::codec::stored;
use crate::sources::import::lines::Lines;
use crate::sources::import::perf_script::{SampleMark, are_bare_frames};
use crate::sources::import::{bind, cpu, folded, perf_script, read_cpu_profile, read_raw_text, symbol_list, text};
use crate::sources::shared::options::ImportOptions;
use crate::{Error, ErrorKind, Profile, Result, escape_bytes};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::Read;
use std::path::Path;

#[cfg(any(feature = "perf", feature = "etl"))]
use super::input::with_seeking;

/// A binary format has a control byte among its first bytes, of which this many are looked at.
const PROBE_BYTES: usize = 64;
/// The probe stops at a line feed after this many bytes, so that damage under a header is reported with its line.
const MIN_FIRST_LINE: usize = 16;

enum InputFormat {
    PerfData,
    Etl,
    /// profile.proto, OTLP, or a binary format that we do not know.
    Protobuf,
    CpuProfile(cpu::Word),
    /// Raw stacks, or a text that we do not know.
    RawText,
    SymbolList,
    Folded,
    PerfScript(SampleMark),
}

impl InputFormat {
    /// `head` is the start of the input, with text as UTF-8.
    fn of(head: &[u8]) -> Result<Self> {
        if head.is_empty() {
            return Err(Error::malformed("the input is empty"));
        }
        if head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP") {
            return Ok(Self::PerfData);
        }
        // It has no magic number. These are the high byte of its first buffer's size, and the head of its first record.
        if matches!((head.get(3), head.get(72..80)), (Some(0), Some([_, 0, 1 | 2, 0xc0, _, _, 0, 0]))) {
            return Ok(Self::Etl);
        }
        refusals::check_binary(head)?;
        if let Some(word) = cpu::Word::of(head) {
            return Ok(Self::CpuProfile(word));
        }
        if is_binary(head) || stored::is_otlp(head) { Ok(Self::Protobuf) } else { Self::of_text(head) }
    }

    fn of_text(head: &[u8]) -> Result<Self> {
        let lines = head.split(|byte| b"\n\r".contains(byte)).map(<[u8]>::trim_ascii);
        let (comments, lines): (Vec<_>, Vec<_>) =
            lines.filter(|line| !line.is_empty()).partition(|line| folded::is_comment(line));
        let by_one_line = lines.iter().find_map(|line| match line {
            line if symbol_list::is_title(line) => Some(Self::SymbolList),
            line if text::is_header_or_record(line) => Some(Self::RawText),
            line => SampleMark::of(&escape_bytes(line)).map(Self::PerfScript),
        });
        let as_folded = || folded::fits(&lines, (head.len() as u64) < text::MAX_TITLE_BYTES).then_some(Self::Folded);
        // A thread's name may start as a comment does.
        let by_comment = || comments.iter().find_map(|line| SampleMark::of(&escape_bytes(line))).map(Self::PerfScript);
        match by_one_line.or_else(as_folded).or_else(by_comment) {
            Some(format) => Ok(format),
            None if are_bare_frames(&lines) => Err(refusal(
                "the output of perf script with no times or events; run it without -F, or add time to that",
            )),
            None => refusals::check_text(head).map(|()| Self::RawText),
        }
    }

    /// Fails if an option is set that would change nothing, where the user must have meant it to.
    fn check(&self, options: &ImportOptions) -> Result<()> {
        let is_recording = matches!(self, Self::PerfData | Self::Etl);
        Err(Error::invalid(match self {
            _ if is_recording && options.logical.is_some() => {
                "--stacks is not for a recording, whose stacks are physical"
            }
            Self::Etl if options.binary.is_some() => {
                "--binary is not for .etl files; pass --debug-dir or --sysroot for files that moved"
            }
            _ if !is_recording && options.pids.is_some() => {
                "--pid is for perf.data and .etl files, and this is neither"
            }
            _ if !is_recording && options.max_memory.is_some() => {
                "a memory limit is for perf.data and .etl files, and this is neither"
            }
            _ => return Ok(()),
        }))
    }
}

fn is_binary(head: &[u8]) -> bool {
    const ESCAPE: u8 = 0x1b; // As in a coloured title.
    let probe = head.iter().take(PROBE_BYTES).enumerate();
    let mut first_line = probe.take_while(|&(at, &byte)| at < MIN_FIRST_LINE || byte != b'\n');
    first_line.any(|(_, byte)| !matches!(byte, b'\t'..=b'\r' | &ESCAPE | b' '..))
}

/// Whether the input starts as our own pprof, OTLP or folded stacks do.
pub(super) fn is_export(input: &mut dyn Read) -> Result<bool> {
    let mut head = Vec::new();
    Gunzip::new(input)?.take(text::MAX_TITLE_BYTES).read_to_end(&mut head)?;
    Ok(match InputFormat::of(&head)? {
        InputFormat::Protobuf => starts_with_sample(&head) == Some(true) || stored::is_otlp(&head),
        format => matches!(format, InputFormat::Folded),
    })
}

/// Our pprof starts with a sample (field 2), which has its locations (field 1) and then its values (field 2).
fn starts_with_sample(head: &[u8]) -> Option<bool> {
    let mut rest = head.strip_prefix(&[0x12])?;
    let sample_len = prost::decode_length_delimiter(&mut rest).ok()?;
    rest = rest.strip_prefix(&[0x0a])?;
    let locations_len = prost::decode_length_delimiter(&mut rest).ok()?;
    Some(locations_len < sample_len && *rest.get(locations_len)? == 0x12)
}

/// Sets `bad_line` if the error is in a line of text.
pub(super) fn read(input: Input<'_>, options: &ImportOptions, bad_line: &mut Option<u64>) -> Result<Imported> {
    let (file, stream): (_, Box<dyn Read>) = match input {
        Input::File { file, len } => (Some((file, len)), Box::new(file)),
        Input::Stream(stream) => (None, Box::new(stream)),
    };
    let unzipped = Gunzip::new(Metered::new(stream, file.map(|(_, len)| len), options))?;
    let source_bytes = unzipped.source_bytes();
    #[cfg(any(feature = "perf", feature = "etl"))]
    let file = file.filter(|_| matches!(unzipped, Gunzip::Plain(_)));
    // A byte order mark says that the input is text, and in which encoding. Anything else passes unchanged.
    let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unzipped);
    let mut head = Vec::new();
    decoded.by_ref().take(text::MAX_TITLE_BYTES).read_to_end(&mut head)?;
    let format = InputFormat::of(&head)?;
    format.check(options)?;

    let input = &mut head.as_slice().chain(decoded);
    let with_names = |profile| with_names(profile, options);
    match format {
        #[cfg(feature = "perf")]
        InputFormat::PerfData => {
            use crate::system::perf;
            let read = match file.is_none() && perf::is_pipe_format(&head) {
                true => perf::read_pipe(input, options),
                false => with_seeking(file, input, options, |input| perf::read_file(input, options)),
            };
            recording(read?, options)
        }
        #[cfg(not(feature = "perf"))]
        InputFormat::PerfData => Err(refusal("perf.data, which needs the feature `perf`")),
        #[cfg(feature = "etl")]
        InputFormat::Etl => {
            recording(with_seeking(file, input, options, |input| crate::system::etl::read(input, options))?, options)
        }
        #[cfg(not(feature = "etl"))]
        InputFormat::Etl => Err(refusal("a Windows .etl trace, which needs the feature `etl`")),
        InputFormat::Protobuf => {
            let mut profile = stored::read(&head, input, source_bytes).map_err(|error| match error.kind() {
                ErrorKind::Malformed => error.at("neither raw stacks nor sound profile.proto"),
                _ => error,
            })?;
            let binary = options.open_binary()?;
            binary.iter().try_for_each(|binary| bind::stored_profile(&mut profile, binary))?;
            bind::set_missing_time(&mut profile.header, options);
            Ok(Imported::finished(profile, binary))
        }
        InputFormat::CpuProfile(word) => read_cpu_profile(input, word, options).map(Imported::raw),
        InputFormat::RawText => read_raw_text(input, options, bad_line).map(Imported::raw),
        InputFormat::SymbolList => {
            Lines::new(input).parse(bad_line, |lines| symbol_list::read(lines, options)).map(with_names)
        }
        InputFormat::Folded => Lines::new(input).parse(bad_line, folded::read).map(with_names),
        InputFormat::PerfScript(mark) => {
            Lines::new(input).parse(bad_line, |lines| perf_script::read(lines, mark, options)).map(with_names)
        }
    }
}

/// Only `perf record --threads` and `--kcore` write a folder.
pub(super) fn read_folder(folder: &Path, options: &ImportOptions) -> Result<Imported> {
    InputFormat::PerfData.check(options)?;
    #[cfg(feature = "perf")]
    return recording(crate::system::perf::read_folder(folder, options)?, options);
    #[cfg(not(feature = "perf"))]
    return Err(refusal(&format!("a folder; to read {} needs the feature `perf`", folder.join("data").display())));
}

/// For a text that has names of its own.
fn with_names(mut profile: Profile, options: &ImportOptions) -> Imported {
    bind::set_missing_time(&mut profile.header, options);
    let unused = options.binary.as_ref().map(|path| format!("{} was not used: the input has names", path.display()));
    profile.diagnostics.notes.extend(unused);
    Imported::finished(profile, None)
}

/// Fails if none of the chosen processes has a sample, since a mistyped pid would give an empty profile.
#[cfg(any(feature = "perf", feature = "etl"))]
fn recording((raw, summary): (crate::RawProfile, crate::system::Summary), options: &ImportOptions) -> Result<Imported> {
    match &options.pids {
        Some(pids) if !summary.processes().iter().any(|process| process.is_selected()) => {
            let pids = Vec::from_iter(pids.iter().map(u32::to_string)).join(",");
            let message = format!("no sample is of --pid {pids}; without it, --verbose lists every process");
            Err(Error::new(ErrorKind::NotFound, message))
        }
        _ => Ok(Imported::recording(raw, summary)),
    }
}
