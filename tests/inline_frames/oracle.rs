//! addr2line reads the same file, so that a mistake that our writer and our reader share does not pass.

use crate::binary::Binary;
use crate::runner::Verdict;
use object::{CompressionFormat, Object, ObjectSection};
use std::io::Read;

/// Whether addr2line finds the generator's frames at the first and last byte of each instruction.
pub fn agrees(binary: &Binary) -> Verdict {
    let bytes = std::fs::read(&binary.path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let endian = if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
    let sections = gimli::DwarfSections::load(|id| Ok::<_, ()>(section(&file, id.name()))).unwrap();
    let context =
        addr2line::Context::from_dwarf(sections.borrow(|bytes| gimli::EndianSlice::new(bytes, endian))).unwrap();
    // It has no start lines, and takes no scopes from the entries around a function.
    let text = |name: &str, file: &str, line: u32, column: u32| {
        let column = if binary.knows_columns { column } else { 0 };
        format!("{} {file}:{line}:{column}", name.rsplit("::").next().unwrap())
    };
    for instruction in &binary.instructions {
        let expected: Vec<_> =
            instruction.frames.iter().map(|at| text(&at.name, &at.file, at.line, at.column)).collect();
        for address in [instruction.offsets.start, instruction.offsets.end - 1].map(|at| binary.text.address + at) {
            let (mut frames, mut found) = (context.find_frames(address).skip_all_loads().unwrap(), Vec::new());
            while let Some(addr2line::Frame { function, location, .. }) = frames.next().unwrap() {
                let symbol = function.map(|function| function.raw_name().unwrap().into_owned()).unwrap_or_default();
                let (name, at) = (format!("{:#}", rustc_demangle::demangle(&symbol)), location.unwrap());
                found.push(text(&name, at.file.unwrap_or(""), at.line.unwrap_or(0), at.column.unwrap_or(0)));
            }
            if found != expected {
                return Err(format!("at {address:#x}, addr2line finds {found:#?}\nbut the program has {expected:#?}"));
            }
        }
    }
    Ok(())
}

/// Decompressed, or empty if the file has none.
fn section(file: &object::File<'_>, name: &str) -> Vec<u8> {
    let gnu_name = name.replace(".debug_", ".zdebug_");
    let mut found = file.sections().filter(|section| [name, &gnu_name].contains(&section.name().unwrap()));
    let Some(section) = found.next() else { return Vec::new() };
    let (format, mut data) = match section.data().unwrap() {
        [b'Z', b'L', b'I', b'B', rest @ ..] => (CompressionFormat::Zlib, &rest[8..]),
        _ => section.compressed_data().map(|stored| (stored.format, stored.data)).unwrap(),
    };
    let mut bytes = Vec::new();
    match format {
        CompressionFormat::Zlib => _ = flate2::read::ZlibDecoder::new(data).read_to_end(&mut bytes).unwrap(),
        CompressionFormat::Zstandard => {
            while !data.is_empty() {
                ruzstd::decoding::StreamingDecoder::new(&mut data).unwrap().read_to_end(&mut bytes).unwrap();
            }
        }
        _ => bytes.extend(data),
    }
    bytes
}
