//! Finds the tables through the runtime's own record of them, `runtime.moduledata`.
//!
//! Nothing else leads to all of them. A stripped binary has no symbols, the tables have no section of their own in PE
//! or in some position-independent ELF, and only the record says where the inline trees are. It also tells the
//! program's tables from those of a Go binary that it embeds.

use super::image::LoadedImage;
use super::table::FunctionTable;
use crate::files::id::file::BinaryFormat;
use crate::files::{OpenFile, Outline};
use crate::{Error, ErrorKind, Result};
use std::ops::Range;

const MAGIC_SINCE_1_20: u32 = 0xffff_fff1;

// Words of the record. It starts with a pointer to the tables' header, and then a slice for each table.
const NAMES: usize = 1;
const UNITS: usize = 4;
const FILES: usize = 7;
const PC_VALUES: usize = 10;
const FUNCTIONS: usize = 13;
const INDEX: usize = 16;
const TEXT: usize = 22;
/// The slice of text sections is this word up to Go 1.25, and the next in 1.26.
const TEXT_SECTIONS: usize = 41;

/// Go splits its text every 30 MiB or more.
const MAX_TEXT_SECTIONS: u64 = 256;
/// Real data has few runs of words that look like the record, and each costs a search of the sections.
const MAX_CANDIDATES: usize = 10_000;
/// The sections in which Go's linker puts the record. After them, this many other writable ones are searched.
const RECORD_SECTIONS: [&str; 4] = [".go.module", "__go_module", ".noptrdata", "__noptrdata"];
const MAX_OTHER_SECTIONS: usize = 16;
const SEARCH_STEP: u64 = 32 << 10;
/// In PE, Go's mark is at the start of its data, which an external linker puts after that of the C runtime.
const MAX_MARK_OFFSET: u64 = 1 << 20;

/// Whether Go's linker had a part in this file. It reads little, since it is asked of every file.
pub(super) fn is_go(file: &OpenFile, outline: &Outline) -> bool {
    // A separate debug file has the headers alone.
    let stored = |name| outline.section(name)?.stored.clone().filter(|stored| !stored.is_empty());
    if BinaryFormat::of(file) == Some(BinaryFormat::Pe) {
        let start = stored(".data").and_then(|at| file.read(at.start..at.end.min(at.start + MAX_MARK_OFFSET)).ok());
        return start.is_some_and(|start| memchr::memmem::find(&start, b"\xff Go buildinf:").is_some());
    }
    [".go.buildinfo", ".gopclntab", "__go_buildinfo", "__gopclntab"].into_iter().any(|name| stored(name).is_some())
}

/// The addresses in a section that may be the record's. The lengths need no relocation, so the search goes by them: six
/// slices, each as long as its capacity.
fn candidates<'a>(image: &'a LoadedImage<'_>, address: u64, stored: Range<u64>) -> impl Iterator<Item = u64> + 'a {
    let (words, record_len) = (image.words, ((INDEX + 3) * image.words.size) as u64);
    let parts = stored.clone().step_by(SEARCH_STEP as usize).map_while(move |start| {
        let bytes = image.file().read(start..stored.end.min(start.saturating_add(SEARCH_STEP + record_len))).ok()?;
        Some((address.wrapping_add(start - stored.start), bytes))
    });
    parts.flat_map(move |(address, bytes)| {
        let looks_right = move |&at: &usize| {
            let len = |field| words.get(&bytes, at + field + 1);
            let is_slice = |field| len(field).is_some_and(|own| own != 0 && Some(own) == len(field + 1));
            [INDEX, FUNCTIONS, PC_VALUES, FILES, UNITS, NAMES].into_iter().all(is_slice) && len(INDEX) < len(FUNCTIONS)
        };
        let places = (0..SEARCH_STEP as usize / words.size).filter(looks_right);
        places.map(move |at| address.wrapping_add((at * words.size) as u64))
    })
}

pub(super) fn table(image: &LoadedImage<'_>) -> Result<FunctionTable> {
    let usual = RECORD_SECTIONS.into_iter().filter_map(|name| image.outline.section(name));
    let others = image.outline.sections.iter().filter(|at| at.is_writable && !RECORD_SECTIONS.contains(&&*at.name));
    let sections = usual.chain(others.take(MAX_OTHER_SECTIONS)).filter_map(|at| Some((at.address, at.stored.clone()?)));
    for record in sections.flat_map(|(address, stored)| candidates(image, address, stored)).take(MAX_CANDIDATES) {
        match header(image, record) {
            Some((MAGIC_SINCE_1_20, instruction_unit)) => {
                return read(image, record, instruction_unit)
                    .ok_or_else(|| Error::malformed("Go's function table is damaged, or of an unknown Go version"));
            }
            Some((magic @ 0xffff_ff00.., _)) => {
                let message = format!("Go's function table is of a version ({magic:#x}) before 1.20, or unknown");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => {}
        }
    }
    Err(Error::malformed("Go's function table was not found: it is damaged, or from before Go 1.20"))
}

/// The magic number and the instruction unit, if `record` points to a header that agrees with it.
fn header(image: &LoadedImage<'_>, record: u64) -> Option<(u32, u8)> {
    let header = image.pages.within(&image.range_from(image.pointer(record, 0)?)?, 0);
    let &[0, 0, instruction_unit @ (1 | 2 | 4), size] = header.get(4..8)? else { return None };
    let functions = image.words.get(&header[8..], 0)?;
    let agrees =
        usize::from(size) == image.words.size && functions == image.number(record, INDEX + 1)?.checked_sub(1)?;
    agrees.then_some((image.words.u32(header, 0)?, instruction_unit))
}

fn read(image: &LoadedImage<'_>, record: u64, instruction_unit: u8) -> Option<FunctionTable> {
    let slice = |field: usize, item_size: u64| {
        let rest = image.range_from(image.pointer(record, field)?)?;
        let len = image.number(record, field + 1)?.checked_mul(item_size)?;
        let room = rest.end - rest.start;
        // Up to Go 1.25 the length of `UNITS` is in bytes, not items, and so may reach past the section.
        (len <= room || field == UNITS).then(|| rest.start..rest.start + len.min(room))
    };
    let text = image.pointer(record, TEXT)?;
    // Later versions may add words too, so look for the slice. The functions' data is named just before it, or, since
    // the end of the tables came between them, one word earlier.
    let (field, text_sections) = (TEXT_SECTIONS..TEXT_SECTIONS + 8)
        .find_map(|field| Some((field, text_sections(image, record, field, text)?)))?;
    let function_data = match field {
        TEXT_SECTIONS => image.pointer(record, field - 1)?,
        _ => {
            let tables = image.pointer(record, 0)?..=image.pointer(record, field - 1)?;
            image.pointer(record, field - 2).filter(|data| tables.contains(data))?
        }
    };
    Some(FunctionTable {
        words: image.words,
        instruction_unit,
        names: slice(NAMES, 1)?,
        units: slice(UNITS, 4)?,
        files: slice(FILES, 1)?,
        pc_values: slice(PC_VALUES, 1)?,
        functions: slice(FUNCTIONS, 1)?,
        index: slice(INDEX, 8)?,
        function_data: image.range_from(function_data)?,
        text_sections,
        wrapper_id: None,
    })
}

/// The slice at `field`, if it is one of `(start offset, end offset, address)` that starts at `text`.
fn text_sections(image: &LoadedImage<'_>, record: u64, field: usize, text: u64) -> Option<Vec<(u64, Range<u32>)>> {
    let count = image.number(record, field + 1).filter(|count| (1..=MAX_TEXT_SECTIONS).contains(count))?;
    let list = image.pointer(record, field).filter(|_| image.number(record, field + 2) == Some(count))?;
    let offset = |word| u32::try_from(image.number(list, word)?).ok();
    let sections =
        (0..count as usize).map(|n| Some((image.pointer(list, 3 * n + 2)?, offset(3 * n)?..offset(3 * n + 1)?)));
    sections.collect::<Option<Vec<_>>>().filter(|sections| sections[0].0 == text)
}
