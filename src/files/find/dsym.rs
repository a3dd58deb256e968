//! Finds the dSYM bundle with an image's debug info.

use super::binary::slice_with_id;
use crate::files::bytes::OpenFile;
use crate::files::locator::FileKind;
use crate::files::open::open_regular;
use crate::files::paths::{entries, under};
use crate::files::search::Search;
use crate::util::text::path_text;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How far up from an image its bundle can be: `A.framework/Versions/A/A`, or `A.app/Contents/MacOS/A`.
const MAX_BUNDLE_DEPTH: usize = 3;

/// The image with this UUID in a dSYM. `image` is where the binary was found, if it was.
pub(crate) fn find(id: &str, image: Option<&Path>, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    let images = image.map_or_else(|| search.rooted(search.module.file_path()), |image| vec![image.to_owned()]);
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
    let check = |file| slice_with_id(&file, id);
    let found = search.find(paths, check).or_else(|| search.find(in_any_bundle(id, search), check));
    // The binary has the UUID too.
    let has_dwarf = |file| {
        let slice = check(file)?;
        slice.outline().is_ok_and(|outline| outline.has_dwarf()).then_some(slice).ok_or("it has no DWARF".to_owned())
    };
    let found = found.or_else(|| {
        let copies = search.renamed_copies(id);
        search.find(copies, has_dwarf)
    });
    found.or_else(|| search.ask_locator((FileKind::Dwarf, Some(id), &path_text(search.module.file_path())), has_dwarf))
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
fn in_any_bundle(id: &str, search: &Search<'_>) -> Vec<PathBuf> {
    let has_id = |path: &PathBuf| {
        let file = open_regular(path).and_then(|file| OpenFile::new(file, path));
        file.is_ok_and(|file| slice_with_id(&file, id).is_ok())
    };
    let all = search.debug_dirs().iter().flat_map(|folder| [folder.clone()].into_iter().chain(entries(folder)));
    let bundles = all.filter(|entry| entry.extension().is_some_and(|end| end == "dSYM"));
    bundles.flat_map(|bundle| entries(&dwarf_folder(&bundle))).filter(has_id).collect()
}
