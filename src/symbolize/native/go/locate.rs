//! Finds the tables through the runtime's own record of them, `runtime.moduledata`.
//!
//! Nothing else leads to all of them. A stripped binary has no symbols, the tables have no section of their own in PE
//! or in some position-independent ELF, and only the record says where the inline trees are. It also tells the
//! program's tables from those of a Go binary that it embeds.

use super::Table;
use super::image::Image;
use crate::{Error, ErrorKind, Result};
use object::{Object, ObjectSection};

const MAGIC_SINCE_1_20: u32 = 0xffff_fff1;

// Words of the record. It starts with a pointer to the tables' header, and then a slice for each table.
const NAMES: usize = 1;
const UNITS: usize = 4;
const FILES: usize = 7;
const STEPS: usize = 10;
const FUNCTIONS: usize = 13;
const INDEX: usize = 16;
const TEXT: usize = 22;
/// The slice of text sections is this word up to Go 1.25, and the next in 1.26.
const TEXT_SECTIONS: usize = 41;

/// Go splits its text every 30 MiB or more.
const MAX_TEXT_SECTIONS: u64 = 256;
/// Real data has few runs of words that look like the record, and each costs a search of the sections.
const MAX_CANDIDATES: usize = 10_000;

/// Whether Go's linker had a part in this file. It reads little, since it is asked of every file.
pub(super) fn is_go(file: &object::File<'_>) -> bool {
    file.sections().any(|section| match section.name_bytes().unwrap_or_default() {
        // A separate debug file has the headers alone.
        b".go.buildinfo" | b".gopclntab" | b"__go_buildinfo" | b"__gopclntab" => {
            section.file_range().is_some_and(|(_, len)| len > 0)
        }
        b".data" if file.format() == object::BinaryFormat::Pe => {
            let data = section.data().unwrap_or_default();
            memchr::memmem::find(&data[..data.len().min(1 << 20)], b"\xff Go buildinf:").is_some()
        }
        _ => false,
    })
}

pub(super) fn table(image: &Image<'_>) -> Result<Table> {
    let mut sections: Vec<_> = image.sections.iter().filter(|section| section.search_order.is_some()).collect();
    sections.sort_by_key(|section| section.search_order);
    let words = image.words;
    // The lengths need no relocation, so the search goes by them: six slices, each as long as its capacity.
    let candidates = sections.into_iter().take(16).flat_map(|section| {
        let bytes = &image.data[section.bytes.clone()];
        let is_slice = move |at: usize| {
            words.get(bytes, at + 1).is_some_and(|len| len != 0 && Some(len) == words.get(bytes, at + 2))
        };
        (0..bytes.len() / words.size)
            .filter(move |at| [INDEX, FUNCTIONS, STEPS, FILES, UNITS, NAMES].iter().all(|field| is_slice(at + field)))
            .filter(move |at| words.get(bytes, at + INDEX + 1) < words.get(bytes, at + FUNCTIONS + 1))
            .map(|at| section.address.wrapping_add((at * words.size) as u64))
    });
    for record in candidates.take(MAX_CANDIDATES) {
        match header(image, record) {
            Some((MAGIC_SINCE_1_20, quantum)) => {
                return read(image, record, quantum)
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
fn header(image: &Image<'_>, record: u64) -> Option<(u32, u8)> {
    let header = &image.data[image.range_from(image.pointer(record, 0)?)?];
    let &[0, 0, quantum @ (1 | 2 | 4), size] = header.get(4..8)? else { return None };
    let functions = image.words.get(&header[8..], 0)?;
    let agrees = usize::from(size) == image.words.size && functions == image.number(record, INDEX + 1)? - 1;
    agrees.then_some((image.words.u32(header, 0)?, quantum))
}

fn read(image: &Image<'_>, record: u64, quantum: u8) -> Option<Table> {
    let slice = |field: usize, item_size: usize| {
        let rest = image.range_from(image.pointer(record, field)?)?;
        let len = usize::try_from(image.number(record, field + 1)?).ok()?.checked_mul(item_size)?;
        // Up to Go 1.25 the length of `UNITS` is in bytes, not items, and so may reach past the section.
        (len <= rest.len() || field == UNITS).then(|| rest.start..rest.start + len.min(rest.len()))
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
    Some(Table {
        words: image.words,
        quantum,
        names: slice(NAMES, 1)?,
        units: slice(UNITS, 4)?,
        files: slice(FILES, 1)?,
        steps: slice(STEPS, 1)?,
        functions: slice(FUNCTIONS, 1)?,
        index: slice(INDEX, 8)?,
        function_data: image.range_from(function_data)?,
        text_sections,
        wrapper_id: None,
    })
}

/// The slice at `field`, if it is one of `(start offset, end offset, address)` that starts at `text`.
fn text_sections(image: &Image<'_>, record: u64, field: usize, text: u64) -> Option<Vec<(u64, std::ops::Range<u32>)>> {
    let count = image.number(record, field + 1).filter(|count| (1..=MAX_TEXT_SECTIONS).contains(count))?;
    let list = image.pointer(record, field).filter(|_| image.number(record, field + 2) == Some(count))?;
    let offset = |word| u32::try_from(image.number(list, word)?).ok();
    let sections =
        (0..count as usize).map(|n| Some((image.pointer(list, 3 * n + 2)?, offset(3 * n)?..offset(3 * n + 1)?)));
    sections.collect::<Option<Vec<_>>>().filter(|sections| sections[0].0 == text)
}
