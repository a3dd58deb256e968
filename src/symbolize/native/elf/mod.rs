//! ELF: a runtime's own tables, then DWARF, then symbol tables.

mod debug_file;
mod plt;
mod segments;
pub(super) mod vdso;

pub(super) use debug_file::{Kind, SYSTEM_DIR, by_link, paths_by_id};

use super::Inspection;
use super::backend::{Backend, Layers};
use super::dwarf::Dwarf;
use super::formats::{Format, Opened, add_runtime_tables};
use super::mapped::MappedFile;
use super::search::Search;
use super::symbols::{SymbolTable, is_code};
use super::table::Batch;
use crate::files::id;
use crate::{Error, ErrorKind, Mapping, Result};
use object::{Object, ObjectSection};
use segments::Segments;
use std::path::Path;
use std::sync::Arc;

pub(super) const FORMAT: Format = Format { recognizes, build_ids, open, open_by_id };

fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF")
}

/// A debug file's note is sure to be found only by its section, and a binary's only by its segment.
pub(super) fn build_ids(bytes: &[u8]) -> Vec<String> {
    let by_segment = id::elf::build_id(|buffer, at| {
        buffer.copy_from_slice(bytes.get(usize::try_from(at).ok()?..)?.get(..buffer.len())?);
        Some(())
    });
    let by_section = || Some(crate::util::text::hex(object::File::parse(bytes).ok()?.build_id().ok()??));
    by_segment.or_else(by_section).into_iter().collect()
}

struct Elf {
    segments: Segments,
    layers: Layers,
}

/// `image` may itself be a debug file.
fn open(image: Arc<MappedFile>, search: &mut Search<'_>) -> Opened {
    let object = image.object()?;
    if object.kind() == object::ObjectKind::Relocatable {
        let error = Error::new(ErrorKind::Unsupported, "an object file or kernel module, which has no load addresses");
        return Err(error.at(image.path().display()));
    }
    let detached = object.sections().filter(is_code).any(|section| section.file_range().is_none());
    let (mut layers, mut symbols) = (Layers::default(), SymbolTable::default());
    if !detached {
        add_runtime_tables(&mut layers, &image, &object, search);
        layers.add(plt::Plt::new(&image, &object));
    }
    let mut add_symbols = |file: &Arc<MappedFile>, object: &object::File<'_>, search: &mut Search<'_>| {
        if symbols.add(file, object) > 0 {
            let which = if object.symbol_table().is_some() { "symbols" } else { "exported symbols only" };
            search.note(format!("{which} from {}", file.path().display()));
        }
    };

    let mut dwarf = Dwarf::new(&image, 0, &object, search);
    let debug = if dwarf.is_none() { debug_file::find(&image, &object, search) } else { None };
    let mut has_symtab = object.symbol_table().is_some();
    if let Some(file) = &debug {
        let object = file.object()?;
        dwarf = Dwarf::new(file, 0, &object, search);
        if !has_symtab && object.symbol_table().is_some() {
            add_symbols(file, &object, search);
            has_symtab = true;
        }
    }
    if !has_symtab && let Some(mini) = debug_file::mini_debug_info(&image, &object) {
        let added = mini.map(Arc::new).and_then(|file| file.object().map(|object| add_symbols(&file, &object, search)));
        added.unwrap_or_else(|error| search.note(error.to_string()));
    }
    if !has_symtab || object.symbol_table().is_some() {
        add_symbols(&image, &object, search);
    }
    layers.add(dwarf);
    layers.add(Some(symbols));
    Ok(Box::new(Elf { segments: Segments::new(&object, detached), layers }))
}

fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Opened> {
    debug_file::by_id(id, search).map(|file| open(file, search))
}

impl Backend for Elf {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let points = batch.points(self.segments.translator(search.module));
        self.layers.resolve(&points, batch, search);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.layers.memory()
    }
}

pub(super) fn inspect(image: &MappedFile, path: &Path) -> Result<Inspection> {
    if !recognizes(image) {
        return Err(Error::new(ErrorKind::Unsupported, "not an ELF file"));
    }
    let object = object::File::parse(&**image).map_err(|error| Error::malformed(error.to_string()))?;
    let build_id = build_ids(image).pop();
    let code = Segments::new(&object, false).list.into_iter().filter(|segment| segment.executable && segment.size > 0);
    let segments = code.map(|segment| {
        Mapping::new(segment.address..segment.address.saturating_add(segment.size), segment.offset, path)
            .with_build_id(build_id.clone().unwrap_or_default())
    });
    let marks = [".go.buildinfo", ".note.go.buildid", ".gopclntab"];
    let is_go = marks.iter().any(|name| object.section_by_name(name).is_some());
    Ok(Inspection { is_go, segments: segments.collect(), build_id })
}
