//! Gathers the rules of an ELF file from its sections and its debug file.

use super::cfi::{CfiCompiler, CfiSection, drop_aarch64_marks};
use super::code::{FileRules, FramePointers};
use super::go::go_code;
use super::infer::inferred_rules;
use super::registers::Cpu;
use super::rules::{Cfa, FrameRule, Recovery, RuleSet, RuleSetBuilder};
use super::stubs::{STUB_SECTIONS, add_stubs};
use crate::files::find::{binary, debug_file};
use crate::files::id::file::BinaryFormat;
use crate::files::{Layout, OpenFile, Outline, Search, section};
use crate::util::fields::Fields;
use crate::{Error, ErrorKind, Result};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Architecture, LittleEndian, elf};
use std::ops::Range;
use std::sync::Arc;

/// Chromium's `.eh_frame` has about 20 MiB.
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// Covers the calls that the entry code of glibc's and musl's loaders makes.
const ENTRY_CODE_BYTES: u64 = 80;
/// Where the ELF header has the entry point.
const ENTRY_FIELD: usize = 24;

/// Finds the module's binary and compiles its rules.
pub(super) fn load(search: &mut Search<'_>, max_bytes: usize) -> Result<(FileRules, Layout)> {
    let (image, format) = binary::find(search).ok_or_else(|| search.failure("binary"))?;
    let outline = image.outline()?;
    let cpu = match (format, outline.architecture, outline.wide && !outline.big_endian) {
        (BinaryFormat::Elf, Architecture::X86_64, true) => Cpu::X86_64,
        (BinaryFormat::Elf, Architecture::Aarch64, true) => Cpu::Aarch64,
        _ => return Err(Error::new(ErrorKind::Unsupported, "only x86-64 and AArch64 ELF files are unwound")),
    };
    let mut rules = FileRules::new(cpu, Vec::new());
    let (eh_frame, debug_frame) = (eh_frame(&image, &outline), debug_frame(&image, &outline, search));
    let mut add_section = |rules: &mut FileRules, name: &str, section: Result<Option<(CfiSection, Vec<u8>)>>| {
        let Some((kind, mut bytes)) = section.map_err(|error| search.lack(error)).ok().flatten() else { return Ok(()) };
        if cpu == Cpu::Aarch64 && matches!(kind, CfiSection::EhFrame(_)) {
            drop_aarch64_marks(&mut bytes);
        }
        let mut compiler = CfiCompiler::new(cpu, max_bytes.saturating_sub(rules.memory()));
        compiler.go_code = rules.go_code.clone();
        compiler.add(kind, &bytes, |function| is_code(&outline, &function).then_some(function))?;
        if let Some(damage) = compiler.damage {
            search.lack(image.damaged(format_args!("{name}: {damage}")));
        }
        rules.sets.extend(compiler.rules.finish());
        Ok::<(), Error>(())
    };
    add_section(&mut rules, ".eh_frame", eh_frame)?;
    rules.go_code = go_code(&image, &outline, rules.sets.first());
    let eh_frame_sets = rules.sets.len();
    add_section(&mut rules, ".debug_frame", debug_frame)?;
    if rules.sets.get(eh_frame_sets).is_some_and(|set| set.largest_gap(rules.go_code.clone()) != rules.go_code) {
        rules.frame_pointers = FramePointers::GoWithRules;
    }
    rules.sets.extend(stub_rules(cpu, &image, &outline));
    if rules.go_code.is_empty() {
        if cpu == Cpu::X86_64 {
            rules.sets.extend(inferred_rules(&image, &outline, &rules.sets, max_bytes.saturating_sub(rules.memory())));
        }
        rules.sets.extend(entry_rule(&image, &rules.sets));
    }
    Ok((rules, Layout::of_elf(&image, &outline)))
}

/// A linker leaves the entries of discarded functions in `.debug_frame`, at address 0.
fn is_code(outline: &Outline, function: &Range<u64>) -> bool {
    let mut code = outline.segments.iter().filter(|segment| segment.executable);
    let holds = |start: u64, size: u64| start <= function.start && function.end <= start.saturating_add(size);
    let is_loaded = outline.segments.is_empty() || code.any(|segment| holds(segment.address, segment.memory_size));
    function.start != 0 && !function.is_empty() && is_loaded
}

fn eh_frame(image: &OpenFile, outline: &Outline) -> Result<Option<(CfiSection, Vec<u8>)>> {
    let Some(header) = outline.section(".eh_frame") else { return Ok(eh_frame_by_segments(image, outline)) };
    let bytes = section::read(image, outline, ".eh_frame", MAX_SECTION_BYTES)?;
    Ok(bytes.map(|bytes| (CfiSection::EhFrame(header.address), bytes)))
}

/// For a file whose section table was stripped. The bytes run on to the segment's end; the entries have an end mark.
fn eh_frame_by_segments(image: &OpenFile, outline: &Outline) -> Option<(CfiSection, Vec<u8>)> {
    let data = &image.for_object();
    let headers = elf::FileHeader64::<LittleEndian>::parse(data).ok()?.program_headers(LittleEndian, data).ok()?;
    let index = headers.iter().find(|header| header.p_type(LittleEndian) == elf::PT_GNU_EH_FRAME)?;
    let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index.p_vaddr(LittleEndian));
    let index = gimli::EhFrameHdr::new(index.data(LittleEndian, data).ok()?, gimli::LittleEndian);
    let address = index.parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
    let segment = outline.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
    let into = address.wrapping_sub(segment.address);
    let start = segment.offset.checked_add(into)?;
    let bytes = image.read(start..start.checked_add((segment.file_size - into).min(MAX_SECTION_BYTES))?).ok()?;
    Some((CfiSection::EhFrame(address), bytes))
}

fn debug_frame(
    image: &Arc<OpenFile>,
    outline: &Outline,
    search: &mut Search<'_>,
) -> Result<Option<(CfiSection, Vec<u8>)>> {
    let read = |file: &OpenFile, outline: &Outline| {
        let mut names = [".debug_frame", ".zdebug_frame"].into_iter();
        names.find_map(|name| section::read(file, outline, name, MAX_SECTION_BYTES).transpose()).transpose()
    };
    let mut bytes = read(image, outline)?;
    if bytes.is_none() && !outline.has_dwarf() {
        // Few files need a debug file to be unwound, so its absence is not worth a note.
        let mut discarded_trail = crate::files::Trail::default();
        let file = debug_file::of_elf(image, outline, &mut search.beside_on(&mut discarded_trail));
        bytes = file.map(|file| read(&file, &file.outline()?)).transpose()?.flatten();
    }
    Ok(bytes.map(|bytes| (CfiSection::DebugFrame, bytes)))
}

/// Marks the code at the entry point as the outermost frame, up to the next function that has rules. The entry code
/// of the dynamic loader, and all of musl's, has no rule of its own.
fn entry_rule(image: &OpenFile, known: &[RuleSet]) -> Option<RuleSet> {
    let entry = image.head().u64_at(ENTRY_FIELD).filter(|&entry| entry != 0 && !known.is_empty())?;
    let has_rule = |&address: &u64| known.iter().any(|set| set.find(address).is_some());
    // A library may name the start of its code as its entry point, and that has no rules either.
    let limit = entry.checked_add(ENTRY_CODE_BYTES)?;
    let end = (entry..=limit).find(has_rule)?;
    let mut rules = RuleSetBuilder::default();
    rules.add(entry..end, &FrameRule::new(Cfa::Outermost, Recovery::Lost));
    rules.finish()
}

fn stub_rules(cpu: Cpu, image: &OpenFile, outline: &Outline) -> Option<RuleSet> {
    let mut sections: Vec<_> = STUB_SECTIONS.iter().filter_map(|name| outline.section(name)).collect();
    sections.sort_by_key(|section| section.address);
    let mut rules = RuleSetBuilder::default();
    for stubs in sections {
        if let Ok(Some(code)) = section::read(image, outline, &stubs.name, MAX_SECTION_BYTES >> 6) {
            add_stubs(cpu, stubs.address, &code, &mut rules);
        }
    }
    rules.finish()
}
