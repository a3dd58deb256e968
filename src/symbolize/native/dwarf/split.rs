//! Debug info in further files: split units in `.dwo` and `.dwp` files, and the file that dwz shares between binaries.

use super::cursor::{Fault, Parsed};
use super::lines::join;
use super::sections::Sections;
use super::unit::{Data, Tables, Unit};
use crate::Result;
use crate::files::find::split::{self, DwoLink};
use crate::files::{OpenFile, Outline, Search, Trail};
use crate::util::parallel::Crew;
use crate::util::text::path_from_bytes;
use gimli::{IndexSectionId, SectionId};
use std::path::Path;
use std::sync::Arc;

/// The search for a split unit that is in no file.
pub(super) type Missing = Box<Trail>;

/// Where split units are looked for.
pub(super) struct SplitFiles<'s> {
    /// `None` until it has been looked for.
    pub package: Option<Option<&'s Sections>>,
    /// The file with the skeletons.
    pub main: &'s Path,
    pub search: &'s Search<'s>,
}

impl SplitFiles<'_> {
    /// Finds the split unit with this id. A `.dwo` is open only meanwhile, since a program may have thousands.
    pub fn with_unit<T>(
        &self,
        skeleton: &Unit<'_>,
        id: u64,
        work: impl Fn(&Unit<'_>) -> Parsed<T>,
    ) -> Parsed<Result<T, Missing>> {
        let search_in = |own: Data<'_>| {
            let (data, mut tables) =
                (Data { addr: skeleton.data.addr, ranges: skeleton.data.ranges, ..own }, Tables::default());
            let units =
                data.unit_starts().into_iter().map(|start| Unit::parse(data, start, &mut tables, Some(skeleton)));
            units.flatten().find(|unit| unit.dwo_id == Some(id)).map(|unit| work(&unit))
        };
        let package = self.package.ok_or(Fault::NeedsPackage)?;
        if let Some(found) = package.and_then(|package| search_in(part_of_package(package, id)?)) {
            return found.map(Ok);
        }
        let text = |value: Option<_>| value.map_or(Ok(&[][..]), |value| skeleton.string(value));
        let (mut recorded, name) = (text(skeleton.folder)?.to_vec(), text(skeleton.dwo_name)?);
        join(&mut recorded, name);
        let (recorded, name) = (&path_from_bytes(&recorded), &path_from_bytes(name));
        let found = split::with_dwo(&DwoLink { main: self.main, recorded, name, unit_id: id }, self.search, |file| {
            let sections = load_split(&file, &Crew::new(1)).map_err(|error| error.to_string())?;
            search_in(sections.data()).ok_or_else(|| format!("damaged, or without the unit {id:016x}"))
        });
        found.map_or_else(|missing| Ok(Err(missing)), |found| found.map(Ok))
    }
}

fn load_split(file: &Arc<OpenFile>, threads: &Crew) -> Result<Sections> {
    let mut sections = Sections::new(file, 0, &file.object()?, true)?;
    sections.load(threads, |id| if id == SectionId::DebugLine { 0 } else { u64::MAX })?;
    Ok(sections)
}

fn part_of_package(package: &Sections, id: u64) -> Option<Data<'_>> {
    let index = gimli::DebugCuIndex::from(package.get(SectionId::DebugCuIndex)).index().ok()?;
    let mut data = package.data();
    for part in index.sections(index.find(id)?).ok()? {
        let section = match part.section {
            IndexSectionId::DebugInfo => &mut data.info,
            IndexSectionId::DebugAbbrev => &mut data.abbrev,
            IndexSectionId::DebugStrOffsets => &mut data.str_offsets,
            IndexSectionId::DebugRngLists => &mut data.rnglists,
            _ => continue,
        };
        *section = section.get(part.offset as usize..)?.get(..part.size as usize)?;
    }
    Some(data)
}

/// `NAME.dwp`. It has no id of its own; each of its units does.
pub(super) fn find_package(main: &Path, search: &mut Search<'_>) -> Option<Sections> {
    let crew = search.crew();
    let package = split::package(main, search, |file| load_split(&file, crew).map_err(|error| error.to_string()))?;
    search.note(format!("split DWARF from {}", package.file.path().display()));
    Some(package)
}

/// The file that dwz moved `main`'s common entries and strings to; `None` if it did not.
pub(super) fn find_shared(main: &OpenFile, outline: &Outline, search: &mut Search<'_>) -> Result<Option<Sections>> {
    split::dwz_file(main, outline, search)?.map(|file| Sections::new(&file, 0, &file.object()?, false)).transpose()
}
