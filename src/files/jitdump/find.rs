//! Finds the dump that a mapping is named for.

use super::dump::JitDump;
use super::header::DumpHeader;
use super::index::JitIndex;
use crate::files::paths::distinct;
use crate::files::search::Search;
use crate::util::text::{file_name, path_from_text, path_text};

/// The dump with the module's file name and id: in a debug dir, or at the module's path. A miss is noted.
pub(crate) fn find(search: &mut Search<'_>) -> Option<JitDump> {
    find_with(search, JitIndex::default())
}

/// Like [`find`]. If `index` is of that dump, only its new records are read.
pub(crate) fn find_with(search: &mut Search<'_>, mut index: JitIndex) -> Option<JitDump> {
    let module = search.module;
    let name = path_from_text(file_name(&path_text(module.file_path())));
    let saved = search.debug_dirs().iter().map(|folder| folder.join(&name));
    let paths = distinct(saved.chain(search.rooted(module.file_path())).collect());
    let found = search.find(paths, |file| {
        let id = DumpHeader::parse(file.head()).map_err(|error| error.to_string())?.id();
        match module.build_id().filter(|&wanted| wanted != id) {
            Some(_) => Err("written by another process than the one that was profiled".into()),
            None => JitDump::resume(file.path(), std::mem::take(&mut index)).map_err(|error| error.to_string()),
        }
    });
    if found.is_none() {
        search.miss("jitdump");
    }
    found
}
