//! PE: a runtime's own tables, then DWARF, the PDB, COFF symbols and exports.

mod exports;
mod image;
pub(super) mod paths;
mod pdb;
mod undecorate;

use super::backend::{Backend, Layers};
use super::dwarf::Dwarf;
use super::formats::{Format, Opened, add_runtime_tables};
use super::mapped::MappedFile;
use super::search::Search;
use super::symbols::SymbolTable;
use super::table::Batch;
use crate::{Result, escape_bytes};
use exports::Exports;
use image::Image;
use pdb::Pdb;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) const FORMAT: Format = Format { recognizes, build_ids, open, open_by_id };

fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"MZ")
}

fn build_ids(bytes: &[u8]) -> Vec<String> {
    image::code_view(bytes).map(|record| record.build_id).into_iter().collect()
}

/// Its points are RVAs plus `base`, whatever the address at which the image was loaded.
struct Pe {
    base: u64,
    layers: Layers,
}

fn open(file: Arc<MappedFile>, search: &mut Search<'_>) -> Opened {
    let image = Arc::new(Image::new(file.clone()).ok_or_else(|| file.damaged("the PE headers"))?);
    let (mut layers, mut symbols, mut dwarf) = (Layers::default(), None, None);
    match file.object() {
        Ok(object) => {
            add_runtime_tables(&mut layers, &file, &object, search);
            dwarf = Dwarf::new(&file, 0, &object, search);
            symbols = coff_symbols(&file, &object, &image, search);
            if dwarf.is_none()
                && let Some(debug) = super::elf::by_link(&file, &object, search)
            {
                let object = debug.object()?;
                dwarf = Dwarf::new(&debug, 0, &object, search);
                symbols = symbols.or_else(|| coff_symbols(&debug, &object, &image, search));
            }
        }
        Err(error) => search.note(error.to_string()),
    }
    let pdb = find_pdb(&image, dwarf.is_some(), search);
    layers.add(dwarf);
    layers.add(pdb);
    layers.add(symbols);
    layers.add(Exports::new(&image));
    Ok(Box::new(Pe { base: image.preferred_base, layers }))
}

fn coff_symbols(
    file: &Arc<MappedFile>,
    object: &object::File<'_>,
    image: &Image,
    search: &mut Search<'_>,
) -> Option<SymbolTable> {
    let mut symbols = SymbolTable::default();
    if symbols.add(file, object) == 0 {
        return None;
    }
    search.note(format!("symbols from {}", file.path().display()));
    symbols.end_at(&image.function_starts());
    Some(symbols)
}

fn find_pdb(image: &Arc<Image>, has_dwarf: bool, search: &mut Search<'_>) -> Option<Pdb> {
    // MinGW writes the record for its id alone.
    let Some(record) = image::code_view(&image.file).filter(|record| !record.pdb_path.is_empty()) else {
        if !has_dwarf {
            let failure = search.failure("DWARF, and the image names no PDB");
            search.note(failure.to_string());
        }
        return None;
    };
    let paths = paths::pdbs_of_image(search, image.file.path(), &escape_bytes(&record.pdb_path), &record.build_id);
    let pdb = first_pdb(paths, &record.build_id, Some(image), search);
    if pdb.is_none() {
        let failure = search.failure(&format!("PDB with build id {}", record.build_id));
        search.note(failure.to_string());
    }
    pdb
}

fn first_pdb(paths: Vec<PathBuf>, id: &str, image: Option<&Arc<Image>>, search: &mut Search<'_>) -> Option<Pdb> {
    let mut seen = foldhash::HashSet::default();
    let paths = paths.into_iter().filter(|path| seen.insert(path.clone()));
    let pdb = search.find(paths, |file| Pdb::open(file, id, image.cloned()))?;
    search.note(format!("PDB from {}", pdb.path().display()));
    Some(pdb)
}

fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Opened> {
    // A GUID and an age. An id of 40 digits is an ELF file's.
    if !(33..40).contains(&id.len()) || !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let pdb = first_pdb(paths::pdbs_of_module(search, id), id, None, search).or_else(|| {
        // The PDBs of other modules are not worth a note each.
        let matching = paths::pdbs_of_any_name(search, id).filter(|path| pdb::has_id(path, id));
        first_pdb(matching.collect(), id, None, search)
    })?;
    let mut layers = Layers::default();
    layers.add(Some(pdb));
    Some(Ok(Box::new(Pe { base: 0, layers })))
}

impl Backend for Pe {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let points = batch.points(|offset| self.base.checked_add(u32::try_from(offset.0).ok()?.into()));
        self.layers.resolve(&points, batch, search);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.layers.memory()
    }
}
