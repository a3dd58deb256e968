//! Inline frames through the real readers: random programs are written as real files, and random stacks of them must
//! get the frames that the generator put there. `docs/testing.md` says how to run this for longer.
//!
//! ```text
//! program --code--> write --> binary --stacks--> laws, with addr2line as a second oracle
//! ```
#![cfg(feature = "native")]

mod binary;
mod code;
mod laws;
mod oracle;
mod program;
mod runner;
mod stacks;
mod write;

use laws::usages;
use program::{Program, programs};
use proptest::prelude::*;
use runner::{Verdict, check};
use write::{Compression, Container, Format, formats};

fn laws_hold(files: &[(Program, Format)], usage: &laws::Usage) -> Verdict {
    let folder = tempfile::tempdir().unwrap();
    let written = files.iter().zip(0..).map(|((program, format), n)| write::write(program, format, folder.path(), n));
    laws::hold(&written.collect::<Vec<_>>(), usage)
}

fn check_small_files(containers: &'static [Container]) {
    let files = prop::collection::vec((programs(), formats(containers)), 1..3);
    check(48, (files, usages()), |(files, usage)| laws_hold(&files, &usage));
}

/// About 50 units, in sections of about a megabyte: too large to be read or decompressed in one piece.
fn check_large_files(containers: &'static [Container], compression: Compression) {
    check(2, (programs(), formats(containers), usages()), |(program, format, usage)| {
        let program = program.repeated(16);
        let format = Format { compression, filler: 1_000_000 / program.0.len(), ..format };
        laws_hold(&[(program, format)], &usage)
    });
}

#[test]
fn elf_files_give_the_generated_frames() {
    check_small_files(&[Container::Elf, Container::Elf, Container::BigEndianElf]);
}

#[test]
fn pe_files_with_dwarf_give_the_generated_frames() {
    check_small_files(&[Container::Pe]);
}

#[test]
fn large_plain_files_give_the_generated_frames() {
    check_large_files(&[Container::Elf, Container::Pe], Compression::None);
}

#[test]
fn large_zlib_files_give_the_generated_frames() {
    check_large_files(&[Container::Elf, Container::Pe], Compression::Zlib);
}

#[test]
fn large_zstd_files_give_the_generated_frames() {
    check_large_files(&[Container::Elf], Compression::Zstd);
}
