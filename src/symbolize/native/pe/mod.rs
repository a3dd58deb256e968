//! Windows images. An address is named by the first that knows it: Go's table, DWARF, the PDB, COFF symbols, exports.

mod exports;
mod image;
mod instructions;
mod pdb;
pub(crate) mod undecorate;

use super::backend::Backend;
use super::dwarf::Dwarf;
use super::go::Go;
use super::symbols::SymbolTable;
use crate::files::id::file::code_view;
use crate::files::{Layout, OpenFile, Outline, Search, find};
use crate::{Result, escape_bytes};
use exports::Exports;
use image::PeImage;
use pdb::Pdb;
use std::path::Path;
use std::sync::Arc;

/// Whether a build id is a PDB's: 32 digits of a GUID, and then an age. An id of 40 digits is an ELF file's.
pub(super) fn is_pdb_id(id: &str) -> bool {
    (33..40).contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Its resolvers' addresses are RVAs plus the preferred base, wherever the image was loaded.
pub(super) fn open(file: &Arc<OpenFile>, search: &mut Search<'_>) -> Result<Backend> {
    let image = PeImage::new(file).ok_or_else(|| file.damaged("the PE headers"))?;
    let (mut backend, mut symbols, mut dwarf) = (Backend::new(Layout::Image, image.preferred_base), None, None);
    match file.outline() {
        Ok(outline) => {
            backend.add_debug_info(Go::new(file, &outline, search));
            dwarf = Dwarf::new(file, &outline, search);
            symbols = coff_symbols(file, &outline, &image, search);
            if dwarf.is_none()
                && let Some(debug) = find::debug_file::of_pe(file, &outline, search)
            {
                let outline = debug.outline()?;
                dwarf = Dwarf::new(&debug, &outline, search);
                symbols = symbols.or_else(|| coff_symbols(&debug, &outline, &image, search));
            }
        }
        Err(error) => search.lack(error),
    }
    let pdb = pdb_of_image(file, dwarf.is_some(), search);
    backend.add_debug_info(dwarf);
    backend.add_debug_info(pdb);
    backend.add(symbols);
    backend.add(Exports::new(image));
    Ok(backend)
}

/// A backend of the PDB alone, for an image that was not found. Its addresses are RVAs.
pub(super) fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Result<Backend>> {
    let mut backend = Backend::new(Layout::Image, 0);
    backend.add_debug_info(Some(find_pdb(id, None, None, search)?));
    Some(Ok(backend))
}

fn coff_symbols(
    file: &Arc<OpenFile>,
    outline: &Outline,
    image: &PeImage,
    search: &mut Search<'_>,
) -> Option<SymbolTable> {
    let mut symbols = SymbolTable::default();
    symbols.add(file, outline).map_err(|error| search.lack(error)).ok().filter(|&added| added > 0)?;
    search.note(format!("symbols from {}", file.path().display()));
    let functions = image.functions();
    symbols.drop_labels_inside(&functions);
    symbols.end_at(&functions.iter().map(|function| function.start).collect::<Vec<_>>());
    Some(symbols)
}

fn pdb_of_image(file: &Arc<OpenFile>, has_dwarf: bool, search: &mut Search<'_>) -> Option<Pdb> {
    // MinGW writes a CodeView record only to give the image an id, and leaves the path empty.
    let Some(record) = code_view(file).filter(|record| !record.pdb_path.is_empty()) else {
        if !has_dwarf {
            search.miss("DWARF, and the image names no PDB");
        }
        return None;
    };
    let pdb = find_pdb(&record.build_id, Some((file.path(), &escape_bytes(&record.pdb_path))), Some(file), search);
    if pdb.is_none() {
        search.miss(&format!("PDB with build id {}", record.build_id));
    }
    pdb
}

fn find_pdb(
    id: &str,
    paths: Option<(&Path, &str)>,
    image: Option<&Arc<OpenFile>>,
    search: &mut Search<'_>,
) -> Option<Pdb> {
    let pdb =
        find::pdb::find(id, paths, search, |file, streams| Pdb::open(file, streams, image.and_then(PeImage::new)))?;
    search.note(format!("PDB from {}", pdb.path().display()));
    Some(pdb)
}
