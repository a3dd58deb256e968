//! Debug info in further files: split units in `.dwo` and `.dwp` files, and the file that dwz shares between binaries.

use super::super::elf;
use super::super::locate::check_build_id;
use super::super::mapped::MappedFile;
use super::super::search::{Search, under};
use super::cursor::{Cursor, Fault, Parsed};
use super::lines::join;
use super::sections::Sections;
use super::unit::{Data, Tables, Unit};
use crate::Result;
use crate::files::open::open_regular;
use crate::util::text::{hex, path_from_bytes};
use gimli::{IndexSectionId, SectionId};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A split unit that is in no file, and the paths that were tried.
pub(super) struct Missing {
    pub id: u64,
    pub paths: Vec<PathBuf>,
}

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
        let paths = self.dwo_paths(skeleton)?;
        let found = paths.iter().find_map(|path| {
            let file = Arc::new(open_regular(path).and_then(|file| MappedFile::new(file, path)).ok()?);
            search_in(load_split(&file, 1).ok()?.data())
        });
        Ok(found.transpose()?.ok_or(Missing { id, paths }))
    }

    fn dwo_paths(&self, skeleton: &Unit<'_>) -> Parsed<Vec<PathBuf>> {
        let text = |value: Option<_>| value.map_or(Ok(&[][..]), |value| skeleton.string(value));
        let (mut recorded, name) = (text(skeleton.folder)?.to_vec(), text(skeleton.dwo_name)?);
        join(&mut recorded, name);
        let (mut paths, name) = (self.search.rooted(&path_from_bytes(&recorded)), path_from_bytes(name));
        for folder in self.search.beside(self.main).iter().chain(self.search.debug_dirs()) {
            paths.extend([under(folder, &name), folder.join(name.file_name().unwrap_or_default())]);
        }
        paths.dedup();
        Ok(paths)
    }
}

fn load_split(file: &Arc<MappedFile>, threads: usize) -> Result<Sections> {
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
    let packaged = |path: &Path| PathBuf::from_iter([[path.as_os_str(), ".dwp".as_ref()].join("".as_ref())]);
    let recorded = packaged(search.module.path());
    let mut paths = vec![packaged(main)];
    paths.extend(search.rooted(&recorded));
    paths.extend(search.debug_dirs().iter().filter_map(|folder| Some(folder.join(recorded.file_name()?))));
    paths.dedup();
    let threads = search.threads();
    let package = search.find(paths, |file| load_split(&file, threads).map_err(|error| error.to_string()))?;
    search.note(format!("split DWARF from {}", package.file.path().display()));
    Some(package)
}

/// The path and id in `.gnu_debugaltlink`, or in DWARF 5's `.debug_sup`.
fn shared_link<'a>(object: &object::File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    object.gnu_debugaltlink().ok().flatten().or_else(|| {
        // A version and a flag come first.
        let section = object.section_by_name(".debug_sup")?.data().ok()?;
        let mut input = Cursor::new(section, 3, false);
        let (path, len) = (input.string().ok()?, input.unsigned().ok()?);
        Some((path, section.get(input.at..)?.get(..len.try_into().ok()?)?))
    })
}

/// The file that dwz moved `main`'s common entries and strings to; `None` if it did not.
pub(super) fn find_shared(
    main: &MappedFile,
    object: &object::File<'_>,
    search: &mut Search<'_>,
) -> Result<Option<Sections>> {
    let Some((path, id)) = shared_link(object).filter(|(path, _)| !path.is_empty()) else { return Ok(None) };
    let (path, id) = (path_from_bytes(path), hex(id));
    // A relative path starts from the real file, and `.build-id` is full of links.
    let real = main.path().canonicalize().unwrap_or_else(|_| main.path().to_owned());
    let beside = search.beside(&real);
    let mut paths =
        if path.has_root() { search.rooted(&path) } else { beside.iter().map(|at| at.join(&path)).collect() };
    paths.extend(elf::paths_by_id(&id, elf::Kind::Debug, search));
    let inside = path.strip_prefix(elf::SYSTEM_DIR).unwrap_or(&path);
    for folder in search.debug_dirs().iter().chain(&beside) {
        paths.extend([under(folder, inside), folder.join(path.file_name().unwrap_or_default())]);
    }
    let found = search.find(paths, |file| {
        let object = object::File::parse(&**file).map_err(|error| error.to_string())?;
        let mut ids = elf::build_ids(&file);
        ids.extend(shared_link(&object).filter(|(path, _)| path.is_empty()).map(|(_, id)| hex(id)));
        check_build_id(&ids, &id)?;
        Sections::new(&file, 0, &object, false).map_err(|error| error.to_string())
    });
    found
        .map(Some)
        .ok_or_else(|| search.failure("dwz file, without which its DWARF has no names").at(main.path().display()))
}
