//! Tells the formats apart by how an input starts, and says what it is if we do not read it.

use super::script_line::{SampleMark, are_bare_frames};
use super::{cpu, folded, symbol_list, text};
use crate::codec::stored;
use crate::{Error, ErrorKind, Result, escape_bytes};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{Cursor, Read};

/// A binary format has a control byte among this many.
const PROBE_BYTES: usize = 64;
/// Or before its first line feed, if that comes after this many.
const MIN_FIRST_LINE: usize = 16;

/// Files that people take for profiles, by how they start, with what to do.
const BINARY_SIGNS: &[(&[&[u8]], &str)] = &[
    (&[b"PERFILE2", b"2ELIFREP"], "perf.data; it has a reader of its own, and must not be gzipped"),
    (
        &[b"\x7fELF", b"MZ\x90\0", b"MZx\0", b"\xcf\xfa\xed\xfe"],
        "a program or a core dump; give its profile, and the program with --binary",
    ),
    (&[b"Microsoft C/C++ MSF"], "a PDB; give the profile, and this file's folder with --debug-dir"),
    (&[b"PK\x03\x04"], "a zip file; unpack it first"),
    (&[b"\x28\xb5\x2f\xfd"], "compressed with zstd; unpack it first"),
    (&[b"\xfd7zXZ\0"], "compressed with xz; unpack it first"),
    (&[b"BZh9", b"BZh6"], "compressed with bzip2; unpack it first, and give a perf archive's folder with --debug-dir"),
    (&[b"\x1f\x8b"], "gzipped twice; gunzip it first"),
    (&[b"FLR\0"], "a Java Flight Recorder file; convert it to folded stacks or pprof, as jfrconv does"),
    (&[b"JAVA PROFILE"], "a Java heap dump, which holds objects and no samples"),
    (&[b"Nettrace"], "a .NET EventPipe trace, which is not read; record with perf or ETW"),
    (&[b"SIMPLEPERF"], "a simpleperf report; give its perf.data"),
    (&[b"DTiJ", b"JiTD"], "a jitdump file, which has names and no samples; give the perf.data that goes with it"),
    (&[b"gmon\x01\0"], "gprof's output, which has no stacks"),
];
const TEXT_SIGNS: &[(&[&[u8]], &str)] = &[
    (&[b"{", b"[{", b"[\n", b"[\r"], "JSON, as from speedscope or a browser; export folded stacks or pprof"),
    (&[b"<?xml", b"<svg"], "XML or SVG; give the profile that a flame graph was drawn from"),
    (&[b"<!DOCTYPE", b"<!doctype", b"<html"], "a web page; check the URL that it came from"),
    (&[b"# callgrind", b"version: 1"], "callgrind's output, which has calls but no whole stacks"),
    (&[b"# To display the perf.data"], "the output of perf report; give perf.data, or the output of perf script"),
    (&[b"goroutine "], "Go's debug=2 text or a crash, which has no addresses; ask for debug=1"),
    (&[b"%PDF"], "a PDF; give the profile that it was drawn from"),
];

pub(super) enum InputKind {
    /// profile.proto, OTLP, or a binary format that we do not know, with its first bytes.
    Protobuf(Vec<u8>),
    Cpu(cpu::Word),
    /// Raw stacks, or a text that we do not know.
    RawText,
    SymbolList,
    Folded,
    PerfScript(SampleMark),
}

/// Also gives the whole input back, with text as UTF-8.
pub(super) fn open(input: impl Read) -> Result<(InputKind, impl Read)> {
    let input = peek(input, 16)?;
    // A byte order mark says the encoding. Released versions also read UTF-16 without one, so that stays.
    let start = input.get_ref().0.get_ref();
    let is_utf16 = |low: usize| start.len() == 16 && start.chunks(2).all(|at| is_text(at[low]) && at[1 - low] == 0);
    let unmarked = (0..2).find(|&low| is_utf16(low)).map(|low| [encoding_rs::UTF_16LE, encoding_rs::UTF_16BE][low]);
    let decoded = DecodeReaderBytesBuilder::new().encoding(unmarked).utf8_passthru(true).strip_bom(true).build(input);
    let input = peek(decoded, text::MAX_TITLE_BYTES)?;
    Ok((kind_of(input.get_ref().0.get_ref())?, input))
}

fn peek<R: Read>(mut input: R, bytes: u64) -> Result<std::io::Chain<Cursor<Vec<u8>>, R>> {
    let mut head = Vec::new();
    input.by_ref().take(bytes).read_to_end(&mut head)?;
    Ok(Cursor::new(head).chain(input))
}

/// Tab to carriage return, the escape of a coloured title, and all that is no control byte.
fn is_text(byte: u8) -> bool {
    matches!(byte, 9..=13 | 0x1b | 0x20..)
}

fn kind_of(head: &[u8]) -> Result<InputKind> {
    if head.is_empty() {
        return Err(Error::malformed("the input is empty"));
    }
    refuse_known(head, BINARY_SIGNS)?;
    if head.get(257..262) == Some(b"ustar") && head[99] == 0 {
        return Err(refusal("a tar file; unpack it first"));
    }
    if head.starts_with(b"go 1.") && head.get(..16).is_some_and(|magic| magic.ends_with(b"\0")) {
        return Err(refusal("a Go execution trace; go tool trace -pprof=sched makes a profile of it"));
    }
    if let Some(word) = cpu::Word::of(head) {
        return Ok(InputKind::Cpu(word));
    }
    // It has no magic number. These are the high byte of its first buffer's size, and the head of its first record.
    if matches!((head.get(..4), head.get(72..80)), (Some([_, _, _, 0]), Some([_, 0, 1 | 2, 0xc0, _, _, 0, 0]))) {
        return Err(refusal("a Windows .etl trace; it has a reader of its own, and must not be gzipped"));
    }
    // Damage just under a header is then reported with its line.
    let probe = head.iter().take(PROBE_BYTES).enumerate();
    let is_binary =
        !probe.take_while(|&(at, &byte)| at < MIN_FIRST_LINE || byte != b'\n').all(|(_, &byte)| is_text(byte));
    if is_binary || stored::is_otlp(head) {
        return Ok(InputKind::Protobuf(head.into()));
    }

    let lines = head.split(|byte| b"\n\r".contains(byte)).map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !folded::is_comment(line)).collect();
    let marked = lines.iter().find_map(|line| match line {
        line if symbol_list::is_title(line) => Some(InputKind::SymbolList),
        line if text::is_header_or_record(line) => Some(InputKind::RawText),
        line => SampleMark::of(&escape_bytes(line)).map(InputKind::PerfScript),
    });
    match marked {
        Some(kind) => Ok(kind),
        None if folded::fits(&lines, (head.len() as u64) < text::MAX_TITLE_BYTES) => Ok(InputKind::Folded),
        None if are_bare_frames(&lines) => {
            Err(refusal("the output of perf script with no times or events; run it without -F, or add time to that"))
        }
        None => refuse_known(head.trim_ascii_start(), TEXT_SIGNS).map(|()| InputKind::RawText),
    }
}

fn refuse_known(head: &[u8], signs: &[(&[&[u8]], &str)]) -> Result<()> {
    let known = signs.iter().find(|(starts, _)| starts.iter().any(|start| head.starts_with(start)));
    known.map_or(Ok(()), |(_, what)| Err(refusal(what)))
}

fn refusal(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this is {what}"))
}
