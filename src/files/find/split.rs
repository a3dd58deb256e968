//! Finds the further files of a module's DWARF: `.dwp` and `.dwo` files, and the file that dwz shares between binaries.

use super::by_id::{self, SYSTEM_DIR};
use super::debug_file::MAX_LINK_BYTES;
use crate::Result;
use crate::files::bytes::OpenFile;
use crate::files::id::file::{build_ids, check_build_id};
use crate::files::locator::FileKind;
use crate::files::outline::Outline;
use crate::files::paths::{distinct, under};
use crate::files::search::{Refusal, Search};
use crate::files::section;
use crate::files::trail::Trail;
use crate::util::fields::Fields;
use crate::util::text::{hex, path_from_bytes, path_text};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `PATH.dwp`.
fn package_of(path: &Path) -> PathBuf {
    [path.as_os_str(), ".dwp".as_ref()].join("".as_ref()).into()
}

fn package_paths(main: &Path, search: &Search<'_>) -> Vec<PathBuf> {
    let (mut paths, recorded) = (vec![package_of(main)], package_of(search.module.file_path()));
    paths.extend(search.rooted(&recorded));
    paths.extend(search.debug_dirs().iter().filter_map(|folder| Some(folder.join(recorded.file_name()?))));
    paths
}

/// `NAME.dwp`, if `load` accepts it. It has no id of its own; each of its units does. `main` has the skeletons.
pub(crate) fn package<T>(
    main: &Path,
    search: &mut Search<'_>,
    mut load: impl FnMut(Arc<OpenFile>) -> Result<T, Refusal>,
) -> Option<T> {
    let found = search.find(distinct(package_paths(main, search)), &mut load);
    found.or_else(|| {
        search.ask_locator((FileKind::SplitDwarf, None, &path_text(&package_of(search.module.file_path()))), load)
    })
}

/// What a skeleton unit says of its `.dwo` file.
pub(crate) struct DwoLink<'a> {
    /// The file with the skeleton.
    pub main: &'a Path,
    /// The unit's folder joined with `name`.
    pub recorded: &'a Path,
    pub name: &'a Path,
    pub unit_id: u64,
    /// Whether [`package`] found a file.
    pub has_package: bool,
}

/// Has `work` read the `.dwo` file, which is open only meanwhile, since a program may have thousands. `work` refuses a
/// file without the unit. This runs on any thread. If it fails, `trail` says why and has the paths to watch: hand that
/// to [`Search::absorb`].
pub(crate) fn with_dwo<T>(
    link: &DwoLink<'_>,
    search: &Search<'_>,
    trail: &mut Trail,
    mut work: impl FnMut(Arc<OpenFile>) -> Result<T, Refusal>,
) -> Option<T> {
    let mut paths = search.rooted(link.recorded);
    for folder in search.beside(link.main).iter().chain(search.debug_dirs()) {
        paths.extend([under(folder, link.name), folder.join(link.name.file_name().unwrap_or_default())]);
    }
    let mut own_trail = Trail::default();
    let mut own = search.beside_on(&mut own_trail);
    let found = own.find(distinct(paths), &mut work);
    let found = found.or_else(|| own.ask_locator((FileKind::SplitDwarf, None, &path_text(link.name)), work));
    if found.is_none() {
        if !link.has_package {
            // This only puts their paths into the note.
            own.find(package_paths(link.main, search).into_iter().filter(|path| !path.exists()), |_| Ok(()));
        }
        own.miss(&format!("split DWARF unit {:016x}", link.unit_id));
    }
    let found = found.filter(|_| own_trail.settle());
    if found.is_none() {
        trail.absorb(own_trail);
    }
    found
}

/// The path and id in `.gnu_debugaltlink`, or in DWARF 5's `.debug_sup`.
fn dwz_link(file: &OpenFile, outline: &Outline) -> Option<(PathBuf, String)> {
    let read = |name| section::read(file, outline, name, MAX_LINK_BYTES).ok()?;
    if let Some(link) = read(".gnu_debugaltlink") {
        let path = link.text_at(0)?;
        return Some((path_from_bytes(path), hex(link.get(path.len() + 1..)?)));
    }
    // A version and a flag come first, and the id has its length in front.
    let link = read(".debug_sup")?;
    let path = link.text_at(3)?;
    let (&len, id) = link.get(3 + path.len() + 1..)?.split_first()?;
    Some((path_from_bytes(path), hex(id.get(..len.into())?)))
}

/// The file that dwz moved `main`'s common entries and strings to; `None` if it did not.
pub(crate) fn dwz_file(main: &OpenFile, outline: &Outline, search: &mut Search<'_>) -> Result<Option<Arc<OpenFile>>> {
    let Some((path, id)) = dwz_link(main, outline).filter(|(path, _)| !path.as_os_str().is_empty()) else {
        return Ok(None);
    };
    // A relative path starts from the real file, and `.build-id` is full of links.
    let real = main.path().canonicalize().unwrap_or_else(|_| main.path().to_owned());
    let beside = search.beside(&real);
    let mut paths =
        if path.has_root() { search.rooted(&path) } else { beside.iter().map(|at| at.join(&path)).collect() };
    paths.extend(by_id::paths(&id, FileKind::Dwarf, search));
    let inside = path.strip_prefix(SYSTEM_DIR).unwrap_or(&path);
    for folder in search.debug_dirs().iter().chain(&beside) {
        paths.extend([under(folder, inside), folder.join(path.file_name().unwrap_or_default())]);
    }
    let check = |file: Arc<OpenFile>| {
        let (mut ids, outline) = (build_ids(&file), file.outline().map_err(|_| "damaged or cut short")?);
        ids.extend(dwz_link(&file, &outline).filter(|(path, _)| path.as_os_str().is_empty()).map(|(_, id)| id));
        check_build_id(&ids, &id).map(|()| file)
    };
    let found = search.find(distinct(paths), check).or_else(|| {
        let copies = search.renamed_copies(&id);
        search.find(copies, check)
    });
    let found = found.or_else(|| search.ask_locator((FileKind::Dwarf, Some(&id), &path_text(&path)), check));
    found.map(Some).ok_or_else(|| search.failure("dwz file, which has a part of its DWARF").at(main.path().display()))
}
