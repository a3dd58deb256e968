//! Finds the dSYM bundle with an image's debug info.

use super::Slice;
use crate::files::open::open_regular;
use crate::symbolize::native::mapped::MappedFile;
use crate::symbolize::native::search::{Search, entries, under};
use std::path::{Path, PathBuf};

/// How far up from an image its bundle can be: `A.framework/Versions/A/A`, or `A.app/Contents/MacOS/A`.
const MAX_BUNDLE_DEPTH: usize = 3;

/// The image with this UUID in a dSYM. `image` is where the binary was found, if it was.
pub(super) fn find(id: &str, image: Option<&Path>, search: &mut Search<'_>) -> Option<Slice> {
    let images = image.map_or_else(|| search.rooted(search.module.path()), |image| vec![image.to_owned()]);
    let mut paths = Vec::new();
    for image in &images {
        let Some(name) = image.file_name() else { continue };
        let bundles = image.ancestors().skip(1).take(MAX_BUNDLE_DEPTH).filter(|folder| folder.extension().is_some());
        for owner in [&**image].into_iter().chain(bundles) {
            let elsewhere = search.debug_dirs().iter().map(|folder| folder.join(owner.file_name().unwrap_or(name)));
            for bundle in [owner.to_owned()].into_iter().chain(elsewhere) {
                let mut bundle = bundle.into_os_string();
                bundle.push(".dSYM");
                // Cargo renames the bundle, but not the file in it.
                let (folder, before) = (dwarf_folder(bundle.as_ref()), paths.len());
                paths.extend(entries(&folder));
                if paths.len() == before {
                    paths.push(folder.join(name));
                }
            }
        }
    }
    paths.extend(search.debug_dirs().iter().map(|folder| in_uuid_map(folder, id)));
    let found = search.find(paths, |file| Slice::with_id(file, id));
    found.or_else(|| search.find(of_any_name(id, search), |file| Slice::with_id(file, id)))
}

fn dwarf_folder(bundle: &Path) -> PathBuf {
    bundle.join("Contents/Resources/DWARF")
}

/// LLDB's layout: five folders of four digits, then a link named for the other twelve.
fn in_uuid_map(folder: &Path, id: &str) -> PathBuf {
    let id = id.to_ascii_uppercase();
    let parts = [0..4, 4..8, 8..12, 12..16, 16..20, 20..32].map(|part| id.get(part).unwrap_or_default());
    under(folder, parts.join("/").as_ref())
}

/// The files with this UUID in all the bundles of the debug dirs. A debug dir may itself be a bundle.
fn of_any_name(id: &str, search: &Search<'_>) -> Vec<PathBuf> {
    let has_id = |path: &PathBuf| {
        let file = open_regular(path).and_then(|file| MappedFile::new(file, path));
        file.is_ok_and(|file| Slice::with_id(file.into(), id).is_ok())
    };
    let all = search.debug_dirs().iter().flat_map(|folder| [folder.clone()].into_iter().chain(entries(folder)));
    let bundles = all.filter(|entry| entry.extension().is_some_and(|end| end == "dSYM"));
    bundles.flat_map(|bundle| entries(&dwarf_folder(&bundle))).filter(has_id).collect()
}
