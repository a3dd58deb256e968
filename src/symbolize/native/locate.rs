//! Decides which file a module is. A wrong name is worse than none, so every candidate is checked.

use super::backend::{Key, Source};
use super::elf;
use super::formats::{FORMATS, Format, PSEUDO_MODULES};
use super::mapped::MappedFile;
use super::search::{Search, under};
use crate::util::text::{file_name, path_from_text, path_text};
use crate::{Mapping, Result};
use std::path::PathBuf;
use std::sync::Arc;

/// `None` for anonymous code that nobody claims.
pub(super) fn source(search: &mut Search<'_>) -> Result<Option<Source>> {
    if let Some(source) = PSEUDO_MODULES.iter().find_map(|claim| claim(search)) {
        return Ok(Some(source));
    }
    if let Some((file, format)) = image(search)
        && let Some(id) = file.id()
    {
        let key = super::macho::key_of_slice(&file, search.module).unwrap_or_else(|| Key::File(id.clone()));
        return Ok(Some(Source { key, open: Box::new(move |search| (format.open)(search.hold(file), search)) }));
    }
    let (module, no_image) = (search.module, search.failure("matching binary"));
    let Some(id) = module.build_id().map(str::to_owned) else {
        return if has_path(module) || module.file().is_some() { Err(no_image) } else { Ok(None) };
    };
    search.note(no_image.to_string());
    Ok(Some(Source {
        key: Key::Named(format!("id {id} {}", path_text(module.path()))),
        open: Box::new(move |search| {
            let opened = FORMATS.iter().find_map(|format| (format.open_by_id)(&id, search));
            opened.unwrap_or_else(|| Err(search.failure(&format!("debug file with build id {id}"))))
        }),
    }))
}

pub(super) fn image(search: &mut Search<'_>) -> Option<(Arc<MappedFile>, &'static Format)> {
    let module = search.module;
    if let Some(file) = module.file() {
        let file = file.try_clone().and_then(|file| MappedFile::new(file, module.path()));
        match file.map_err(|error| error.to_string()).and_then(|file| check(Arc::new(file), module, None)) {
            Ok(found) => return Some(found),
            Err(why) => search.note(format!("{}, as opened when it was mapped: {why}", module.path().display())),
        }
    }
    search.find(candidates(search), |file| check(file, module, module.live_inode()))
}

/// Whether the path is more than a word for anonymous memory.
fn has_path(module: &Mapping) -> bool {
    let path = path_text(module.path());
    !(path.is_empty() || path.starts_with('[') && path.ends_with(']') || path == "//anon")
}

fn candidates(search: &Search<'_>) -> Vec<PathBuf> {
    let (module, mut paths) = (search.module, Vec::new());
    if has_path(module) {
        paths = match search.sysroot().filter(|_| module.build_id().is_none() && module.live_inode().is_none()) {
            // Nothing could show that this host's file of that name is another one.
            Some(root) => vec![under(root, module.path())],
            None => search.rooted(module.path()),
        };
        if let Some(pid) = module.pid().filter(|_| module.live_inode().is_some()) {
            // The mapped file itself, even if it is deleted. Only a privileged process may open it.
            let mapped = format!("/proc/{pid}/map_files/{:x}-{:x}", module.range().start, module.range().end);
            paths.extend(Some(PathBuf::from(mapped)).filter(|path| path.exists()));
        }
        paths.extend(super::pe::paths::images(search));
        let name = path_from_text(file_name(&path_text(module.path())));
        for folder in search.debug_dirs() {
            paths.extend([under(folder, module.path()), under(folder, &name)]);
        }
    }
    paths.extend(module.build_id().map(|id| elf::paths_by_id(id, elf::Kind::Binary, search)).unwrap_or_default());
    paths.dedup();
    paths
}

fn check(
    file: Arc<MappedFile>,
    module: &Mapping,
    inode: Option<(u64, u64)>,
) -> Result<(Arc<MappedFile>, &'static Format), String> {
    let format = FORMATS.iter().find(|format| (format.recognizes)(&file)).ok_or("not a binary of a known format")?;
    if let Some(wanted) = module.build_id() {
        check_build_id(&(format.build_ids)(&file), wanted)?;
    } else if inode.is_some_and(|inode| file.id().is_none_or(|id| id.inode != inode)) {
        return Err("not the file that the process has mapped; it was replaced, or is in another namespace".into());
    }
    Ok((file, format))
}

/// The error is for [`Search::find`].
pub(super) fn check_build_id(ids: &[String], wanted: &str) -> Result<(), String> {
    /// perf pads or cuts every id to 20 bytes.
    const PERF_DIGITS: usize = 40;
    let as_perf = |id: &str| id.bytes().chain([b'0'; PERF_DIGITS]).take(PERF_DIGITS).collect::<Vec<_>>();
    if ids.iter().any(|id| id.eq_ignore_ascii_case(wanted) || as_perf(id).eq_ignore_ascii_case(wanted.as_bytes())) {
        return Ok(());
    }
    let own = if ids.is_empty() { "(none)".to_owned() } else { ids.join(", ") };
    Err(format!("build id {own} is not the profile's {wanted}; add a debug dir that has the matching file"))
}
