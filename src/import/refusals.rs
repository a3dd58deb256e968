//! Files that people take for profiles, by how they start, each with what to do instead.

use crate::{Error, ErrorKind, Result};

/// The ways in which a kind of file can start, and what to say of it.
type KnownFile = (&'static [&'static [u8]], &'static str);

const BINARY_FILES: &[KnownFile] = &[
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
const TEXT_FILES: &[KnownFile] = &[
    (&[b"{\"resourceProfiles", b"{\"dictionary"], "OTLP as JSON; give the file exporter `format: proto`"),
    (&[b"{", b"[{", b"[\n", b"[\r"], "JSON, as from speedscope or a browser; export folded stacks or pprof"),
    (&[b"<?xml", b"<svg"], "XML or SVG; give the profile that a flame graph was drawn from"),
    (&[b"<!DOCTYPE", b"<!doctype", b"<html"], "a web page; check the URL that it came from"),
    (&[b"# callgrind", b"version: 1"], "callgrind's output, which has calls but no whole stacks"),
    (&[b"# To display the perf.data"], "the output of perf report; give perf.data, or the output of perf script"),
    (&[b"goroutine "], "Go's debug=2 text or a crash, which has no addresses; ask for debug=1"),
    (&[b"%PDF"], "a PDF; give the profile that it was drawn from"),
];

/// Fails if `head` starts a binary file of a known kind that we do not read.
pub(super) fn check_binary(head: &[u8]) -> Result<()> {
    check(head, BINARY_FILES)?;
    // A tar header has the file's name in 100 bytes, and its signature further on.
    if head.get(257..262) == Some(b"ustar") && head[99] == 0 {
        return Err(refusal("a tar file; unpack it first"));
    }
    if head.starts_with(b"go 1.") && head.get(..16).is_some_and(|magic| magic.ends_with(b"\0")) {
        return Err(refusal("a Go execution trace; go tool trace -pprof=sched makes a profile of it"));
    }
    Ok(())
}

/// The same for text. Ask this last, since a title or a function's name can start in any way.
pub(super) fn check_text(head: &[u8]) -> Result<()> {
    check(head.trim_ascii_start(), TEXT_FILES)
}

fn check(head: &[u8], kinds: &[KnownFile]) -> Result<()> {
    let known = kinds.iter().find(|(starts, _)| starts.iter().any(|start| head.starts_with(start)));
    known.map_or(Ok(()), |(_, what)| Err(refusal(what)))
}

pub(super) fn refusal(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this is {what}"))
}
