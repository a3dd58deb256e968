//! Debug info in further files: split units in `.dwo` and `.dwp` files, and the file that dwz shares between binaries.

use super::super::budget::CallMemory;
use super::debug_file::DebugFile;
use super::fault::Parsed;
use super::paths::join;
use super::reader::{FileReader, FileRole};
use super::unit::{Bases, Unit};
use super::window::{DwarfBytes, SectionWindow};
use crate::Result;
use crate::files::find::split::{self, DwoLink};
use crate::files::{OpenFile, Outline, Search, Trail};
use crate::util::text::path_from_bytes;
use gimli::{IndexSectionId, SectionId};
use std::sync::{Arc, OnceLock};

/// A `.dwp` file. It has no id of its own; each of its units does.
pub(super) struct Package {
    pub file: DebugFile,
    /// `.debug_cu_index`.
    index: Vec<u8>,
}

impl Package {
    fn open(file: &Arc<OpenFile>, budget: &CallMemory) -> Result<Self, String> {
        let file = open_split(file)?;
        let mut section = SectionWindow::new(file.section(SectionId::DebugCuIndex), budget);
        let index = section.read(0..section.section.size).map_err(|fault| fault.to_string())?.to_vec();
        Ok(Self { file, index })
    }

    /// Where a unit's parts start in the package's sections.
    fn parts_of(&self, id: u64) -> Option<Bases> {
        let endian = self.file.section(SectionId::DebugCuIndex).endian;
        let index = gimli::DebugCuIndex::from(DwarfBytes::new(&self.index, endian)).index().ok()?;
        let mut bases = Bases::default();
        for part in index.sections(index.find(id)?).ok()? {
            match part.section {
                IndexSectionId::DebugInfo => bases.info = part.offset.into(),
                IndexSectionId::DebugAbbrev => bases.abbrev = part.offset.into(),
                IndexSectionId::DebugStrOffsets => bases.str_offsets = part.offset.into(),
                IndexSectionId::DebugRngLists => bases.rnglists = part.offset.into(),
                _ => {}
            }
        }
        Some(bases)
    }

    pub fn index_memory(&self) -> usize {
        self.index.capacity()
    }
}

/// Where split units are looked for. Any threads may use it at once.
pub(super) struct SplitFiles<'s> {
    /// It is looked for when the first split unit is met.
    pub package: &'s OnceLock<Option<Package>>,
    pub search: &'s Search<'s>,
}

impl SplitFiles<'_> {
    /// Has `work` read the other half of `skeleton`; `None` if that is in no file. A `.dwo` is open only meanwhile,
    /// since a program may have thousands. The searches are added to `trail`.
    pub fn with_unit<T>(
        &self,
        main: &mut FileReader<'_>,
        skeleton: &Unit,
        trail: &mut Trail,
        mut work: impl FnMut(&mut FileReader<'_>, Arc<Unit>) -> T,
    ) -> Parsed<Option<T>> {
        let Some(unit_id) = skeleton.root.dwo_id else { return Ok(None) };
        let main_path = main.file.file.path();
        let package = self.package.get_or_init(|| {
            let mut search = self.search.beside_on(trail);
            let package = split::package(main_path, &mut search, |file| Package::open(&file, main.info.budget))?;
            search.note(format!("split DWARF from {}", package.file.file.path().display()));
            Some(package)
        });
        if let Some((package, parts)) = package.as_ref().and_then(|package| Some((package, package.parts_of(unit_id)?)))
        {
            let mut reader = main.for_split(&package.file, FileRole::Package, skeleton, parts);
            let unit = reader.unit(parts.info)?;
            if unit.root.dwo_id == Some(unit_id) {
                return Ok(Some(work(&mut reader, unit)));
            }
        }

        let (mut recorded, name) =
            (main.text(skeleton, &skeleton.root.folder)?, main.text(skeleton, &skeleton.root.dwo_name)?);
        join(&mut recorded, &name);
        let (recorded, name) = (&path_from_bytes(&recorded), &path_from_bytes(&name));
        let link = DwoLink { main: main_path, recorded, name, unit_id, has_package: package.is_some() };
        Ok(split::with_dwo(&link, self.search, trail, |file| {
            let file = open_split(&file)?;
            let mut reader = main.for_split(&file, FileRole::Dwo, skeleton, Bases::default());
            let unit = find_unit(&mut reader, unit_id);
            let unit = unit.ok_or_else(|| format!("damaged, or without the unit {unit_id:016x}"))?;
            Ok(work(&mut reader, unit))
        }))
    }
}

fn find_unit(reader: &mut FileReader<'_>, id: u64) -> Option<Arc<Unit>> {
    let mut start = 0;
    loop {
        if let Some(unit) = reader.unit(start).ok().filter(|unit| unit.root.dwo_id == Some(id)) {
            return Some(unit);
        }
        start = reader.bounds_around(start).ok()?.1;
    }
}

fn open_split(file: &Arc<OpenFile>) -> Result<DebugFile, String> {
    file.outline().and_then(|outline| DebugFile::new(file, &outline, true)).map_err(|error| error.to_string())
}

/// The file that dwz moved `main`'s common entries and strings to; `None` if it did not.
pub(super) fn find_dwz_file(main: &OpenFile, outline: &Outline, search: &mut Search<'_>) -> Result<Option<DebugFile>> {
    split::dwz_file(main, outline, search)?.map(|file| DebugFile::new(&file, &file.outline()?, false)).transpose()
}
