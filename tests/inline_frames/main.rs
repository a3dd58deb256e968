//! Inline frames through the real readers: random programs are written as real files, and random stacks of them must
//! get the frames that the generator put there. `docs/testing.md` says how to run this for longer.
//!
//! ```text
//! program --> code --> write -------+--> binary --> stacks --> laws, with addr2line as a second oracle
//!         `-> source --> compilers -'
//! ```
#![cfg(all(feature = "native", feature = "merge"))]

#[path = "../support/mod.rs"]
mod support;

mod binary;
mod code;
mod compilers;
mod fixtures;
mod laws;
mod oracle;
mod program;
mod runner;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod source;
mod stacks;
mod write;

use laws::usages;
use program::{Body, MachineFunction, Placement, Program, Statement, programs};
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

/// In DWARF 4, its list is only the two zeros that GCC also writes for an empty range at the unit's start.
#[test]
fn call_without_code_takes_no_ranges_from_the_next_list() {
    let statement = |len, inlined| Statement {
        other_file: None,
        lines_down: 0,
        column: 0,
        len,
        placement: Placement::InOrder,
        inlined,
    };
    let call = |len, function, statements| statement(len, Some(Body { function, statements }));
    let body = Body {
        function: 4,
        statements: vec![call(1, 0, vec![call(0, 1, vec![]), call(1, 2, vec![statement(1, None)])])],
    };
    let program = Program(vec![MachineFunction { unit: 0, padding: 0, body }]);
    check(200, (formats(&[Container::Elf]), usages()), |(format, usage)| {
        laws_hold(&[(program.clone(), Format { versions: &[4], ..format })], &usage)
    });
}

#[test]
fn pe_files_with_dwarf_give_the_generated_frames() {
    check_small_files(&[Container::Pe]);
}

#[test]
fn pdbs_give_the_generated_frames() {
    check_small_files(&[Container::PeWithPdb]);
}

/// The reader drops its pages several times on the way, and also while it makes the index of one module.
#[test]
fn large_pdbs_give_the_generated_frames() {
    check(1, (programs(), formats(&[Container::PeWithPdb]), usages()), |(program, format, usage)| {
        let mut program = program.repeated(400 / program.0.len());
        let in_one_module = program.0.iter_mut().enumerate().filter(|(number, _)| number % 4 != 0);
        in_one_module.for_each(|(_, function)| function.unit = 0);
        laws_hold(&[(program, Format { filler: 20_000, ..format })], &usage)
    });
}

#[test]
fn any_stack_in_a_committed_binary_has_the_frames_that_it_has_alone() {
    let deepest = std::cell::Cell::new(0);
    check(16, prop::collection::vec(any::<u8>(), 0..80), |bytes| {
        deepest.set(deepest.get().max(fixtures::check(&support::project("tests/fixtures"), &bytes)));
        Ok(())
    });
    assert!(deepest.get() > 1, "no stack was in inlined code");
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
