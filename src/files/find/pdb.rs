//! Finds a PDB, and the places that only Windows images have: drives in a sysroot, and symbol stores.

use crate::files::bytes::OpenFile;
use crate::files::id::file::check_build_id;
use crate::files::id::pdb::StreamDirectory;
use crate::files::locator::FileKind;
use crate::files::paths::{distinct, entries};
use crate::files::search::{Refusal, Search};
use crate::files::windows_path::{WindowsPath, descend};
use crate::util::text::{file_name, path_from_text, path_text};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// More places for a module's image, if its path is a Windows path.
pub(super) fn image_paths(search: &Search<'_>) -> Vec<PathBuf> {
    let (module, text) = (search.module, path_text(&search.module.path));
    let Some(path) = WindowsPath::parse(&text) else { return Vec::new() };
    let (name, checked) = (file_name(&text), module.build_id().is_some() || module.evidence().image_key.is_some());
    let mut paths = search.sysroot().map(|root| path.in_sysroot(root)).unwrap_or_default();
    paths.extend(path.on_this_host().filter(|_| checked || search.sysroot().is_none()));
    for folder in search.debug_dirs() {
        paths.extend(Some(descend(folder, [name])).filter(|file| !file.is_dir()));
        // A symbol store files an image under its time stamp and size, which most mappings do not have.
        let builds = if checked { entries(&in_store(folder, name)) } else { Vec::new() };
        paths.extend(builds.iter().map(|build| descend(build, [name])));
    }
    paths
}

/// The PDB with this id, if `open` accepts it. `image` is the image's own path and the PDB's path in it, if the image
/// was found.
pub(crate) fn find<T>(
    id: &str,
    image: Option<(&Path, &str)>,
    search: &mut Search<'_>,
    mut open: impl FnMut(Arc<OpenFile>, StreamDirectory) -> Result<T, Refusal>,
) -> Option<T> {
    let mut check = |file: Arc<OpenFile>| {
        let streams = StreamDirectory::read(&file).map_err(|error| error.to_string())?;
        check_build_id(&[streams.build_id(&file).ok_or("the PDB's info stream is damaged")?], id)?;
        open(file, streams)
    };
    let (module, module_path) = (search.module, path_text(&search.module.path));
    let name =
        module.evidence().pdb_name.as_deref().map_or_else(|| pdb_name(&module.path), |name| file_name(name).into());
    let beside = format!("{}{name}", module_path.strip_suffix(file_name(&module_path)).unwrap_or_default());
    let (image_path, recorded) = image.unwrap_or((Path::new(""), &beside));
    let mut paths = distinct(paths_of(search, image_path, recorded, id));
    let found = search.find(paths.clone(), &mut check).or_else(|| {
        let mut others = search.renamed_copies(id);
        // An image has its PDB's id.
        others.retain(|path| path != image_path);
        let stored = if image.is_none() { stored_under_any_name(search, id) } else { Vec::new() };
        others.extend_from_slice(&stored);
        paths.extend(stored);
        search.find(others, &mut check)
    });
    let found = found.or_else(|| search.ask_locator((FileKind::Pdb, Some(id), recorded), check));
    if found.is_none() {
        note_unfollowed(&paths, search);
    }
    found
}

/// Where the PDB may be whose path in the image at `image` is `recorded`.
fn paths_of(search: &Search<'_>, image: &Path, recorded: &str, id: &str) -> Vec<PathBuf> {
    let mut paths = match WindowsPath::parse(recorded) {
        Some(path) => {
            search.sysroot().iter().flat_map(|root| path.in_sysroot(root)).chain(path.on_this_host()).collect()
        }
        // Linked on Unix. On Windows, two slashes would start a remote path.
        None if recorded.starts_with('/') && !recorded[1..].starts_with(['/', '\\']) => {
            search.rooted(&path_from_text(recorded))
        }
        None => Vec::new(),
    };
    let own_name = pdb_name(image);
    for name in [file_name(recorded), &own_name].into_iter().filter(|name| !name.is_empty() && *name != ".pdb") {
        paths.extend(image.parent().map(|folder| descend(folder, [name])));
        for folder in search.debug_dirs() {
            paths.extend(Some(descend(folder, [name])).filter(|file| !file.is_dir()));
            paths.push(descend(&in_store(folder, name), [&*id.to_ascii_uppercase(), name]));
        }
    }
    paths
}

/// The PDBs that symbol stores have under this id: `ntoskrnl.exe` has `ntkrnlmp.pdb`.
fn stored_under_any_name(search: &Search<'_>, id: &str) -> Vec<PathBuf> {
    let all = search.debug_dirs().iter().flat_map(|folder| match is_two_tier(folder) {
        true => entries(folder).iter().flat_map(|tier| entries(tier)).collect(),
        false => entries(folder),
    });
    let folders = all.filter(|entry| entry.extension().is_some_and(|end| end.eq_ignore_ascii_case("pdb")));
    let stored = folders.filter_map(|entry| {
        let mut builds = [id.to_ascii_uppercase(), id.to_ascii_lowercase()].into_iter().map(|id| entry.join(id));
        Some(descend(&builds.find(|build| build.is_dir())?, [file_name(&path_text(&entry))]))
    });
    stored.collect()
}

/// A store may have a compressed file or a pointer in the place of a file. The user should learn that it is there.
pub(super) fn note_unfollowed(paths: &[PathBuf], search: &mut Search<'_>) {
    for (folder, name) in paths.iter().filter_map(|path| Some((path.parent()?, path.file_name()?.to_str()?))) {
        let compressed = format!("{}_", &name[..name.char_indices().last().map_or(0, |(at, _)| at)]);
        for (name, advice) in [
            (&*compressed, "it is compressed, and not used; expand it with expand.exe or cabextract"),
            ("file.ptr", "this pointer is not followed; add the folder that it names as a debug dir"),
        ] {
            let path = descend(folder, [name]);
            if path.is_file() {
                search.note(format!("{}: {advice}", path.display()));
            }
        }
    }
}

fn pdb_name(image: &Path) -> String {
    let path = path_text(image);
    let name = file_name(&path);
    format!("{}.pdb", name.rsplit_once('.').map_or(name, |(stem, _)| stem))
}

/// A store with this file has a level of folders named for the first two letters.
fn is_two_tier(store: &Path) -> bool {
    store.join("index2.txt").exists()
}

/// The folder in which a symbol store has the builds of a file.
fn in_store(store: &Path, name: &str) -> PathBuf {
    descend(store, name.get(..2).filter(|_| is_two_tier(store)).into_iter().chain([name]))
}
