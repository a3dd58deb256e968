//! The source files of a unit, and their paths.

use super::fault::Parsed;
use super::reader::FileReader;
use super::texts::{BatchTexts, Text, TextPlace, TextSection};
use super::unit::Unit;
use super::window::DwarfBytes;
use gimli::AttributeValue;

const NO_FILE: u32 = u32::MAX;

/// The lists in the header of a line program.
#[derive(Default)]
pub(super) struct SourceFiles {
    /// By their numbers in the table. Before DWARF 5, there is none with number 0.
    folders: Vec<TextPlace>,
    names: Vec<TextPlace>,
    /// For each name, the number of its folder; [`NO_FILE`] if there is no such file.
    folder_numbers: Vec<u32>,
    /// The strings in [`TextSection::LineHeader`], each with a NUL after it. The first is empty.
    text: Vec<u8>,
}

impl SourceFiles {
    pub fn new(header: &gimli::LineProgramHeader<DwarfBytes<'_>>) -> Self {
        let mut text = vec![0];
        let mut place = |value: Option<AttributeValue<DwarfBytes<'_>>>| match value {
            Some(AttributeValue::String(bytes)) => {
                let place = TextPlace::new(TextSection::LineHeader, text.len() as u64);
                text.extend_from_slice(&bytes);
                text.push(0);
                place
            }
            _ => value.and_then(|value| Text::of(value)?.place()).unwrap_or(TextPlace::new(TextSection::LineHeader, 0)),
        };
        let folders = 0..header.include_directories().len() + 1;
        let folders = folders.map(|number| place(header.directory(number as u64))).collect();
        let files = (0..(header.file_names().len() + 1).min(u16::MAX.into())).map(|number| {
            let file = header.file(number as u64);
            let folder = file.map_or(NO_FILE, |file| file.directory_index().min((NO_FILE - 1).into()) as u32);
            (place(file.map(|file| file.path_name())), folder)
        });
        let (names, folder_numbers) = files.unzip();
        text.shrink_to_fit();
        Self { folders, names, folder_numbers, text }
    }

    /// `None` if there is no such file.
    pub fn path(&self, number: u16, reader: &mut FileReader<'_>, unit: &Unit) -> Parsed<Option<SourcePath>> {
        let folder_number = self.folder_numbers.get(usize::from(number)).copied().unwrap_or(NO_FILE);
        if folder_number == NO_FILE {
            return Ok(None);
        }
        let mut locate = |&place: &TextPlace| match place.section() {
            TextSection::LineHeader => {
                let mut strings = self.text[place.offset() as usize..].split(|&byte| byte == 0);
                Ok(Text::Inline(strings.next().unwrap_or_default().into()))
            }
            _ => reader.locate(unit, Text::Stored(place)),
        };
        let folder = self.folders.get(folder_number as usize).map(&mut locate).transpose()?.unwrap_or_default();
        let name = locate(&self.names[usize::from(number)])?;
        Ok(Some(SourcePath {
            parts: [reader.locate(unit, unit.root.folder.clone())?, folder, name],
            is_in_unit_folder: folder_number == 0,
            is_go: unit.root.language == Some(gimli::DW_LANG_Go),
        }))
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.folders) + size_of_val(&*self.names) + size_of_val(&*self.folder_numbers) + self.text.len()
    }
}

/// A path whose strings are still to be read.
pub(super) struct SourcePath {
    /// The unit's folder, the file's folder, and its name.
    pub parts: [Text; 3],
    /// Whether the file's folder only repeats the unit's.
    is_in_unit_folder: bool,
    is_go: bool,
}

impl SourcePath {
    pub fn joined(&self, texts: BatchTexts<'_>) -> Vec<u8> {
        let [unit_folder, folder, name] = self.parts.each_ref().map(|part| texts.get(part));
        let mut path = Vec::with_capacity(unit_folder.len() + folder.len() + name.len() + 2);
        path.extend_from_slice(unit_folder);
        if !self.is_in_unit_folder || path.is_empty() {
            join(&mut path, folder);
        }
        join(&mut path, name);
        if self.is_go && path.starts_with(b"./") {
            // Go gives every unit the folder `.`, and its runtime shows the paths without it.
            path.drain(..2);
        }
        path
    }
}

/// Joins paths of the compiler's host, which may be Windows or not, whatever ours is.
pub(super) fn join(path: &mut Vec<u8>, part: &[u8]) {
    if matches!(part, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
        path.clear();
    }
    match path[..] {
        [] | [.., b'/' | b'\\'] => {}
        [b'\\', ..] | [_, b':', b'\\', ..] => path.push(b'\\'),
        _ => path.push(b'/'),
    }
    path.extend_from_slice(part);
}
