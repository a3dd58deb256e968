//! Finds the binary that a module was loaded from. A wrong name is worse than none, so every candidate is checked.

use super::{apk, by_id, pdb, vdso};
use crate::files::bytes::OpenFile;
use crate::files::content::judge_content;
use crate::files::id::file::{BinaryFormat, build_ids, check_build_id, is_same_kind, slices};
use crate::files::locator::FileKind;
use crate::files::module::Module;
use crate::files::module_kind::ModuleKind;
use crate::files::paths::{distinct, under};
use crate::files::process;
use crate::files::search::{Refusal, Search};
use crate::files::verdict::{FileOrigin, Verdict, judge_stamp};
use crate::util::text::{file_name, path_from_text, path_text};
use std::path::PathBuf;
use std::sync::Arc;

/// One image: of a fat file the right architecture, and of an APK the right library. If there is none,
/// [`Search::failure`] has the paths.
pub(crate) fn find(search: &mut Search<'_>) -> Option<(Arc<OpenFile>, BinaryFormat)> {
    let module = search.module;
    if let Some(file) = module.file.as_ref().filter(|file| file.get().is_some()) {
        let named = module.evidence().named_by_user;
        let name = format!("{}{}", module.path.display(), if named { "" } else { ", as opened when it was mapped" });
        let file = OpenFile::held(file.clone(), &module.path);
        if let Some(found) = search.offer(file, &name, |file| check(file, module, FileOrigin::Held)) {
            if module.build_id().is_some_and(|id| named && check_build_id(&build_ids(&found.0), id).is_err()) {
                search.note(format!("{name}: it has no build id of the profile's kind, so it is taken on trust"));
                search.set_unverified();
            }
            return Some(found);
        }
    }
    if module.kind() == ModuleKind::Vdso {
        let is_right = |image: &Arc<OpenFile>| match module.build_id() {
            Some(id) => check_build_id(&build_ids(image), id).is_ok(),
            None => vdso::is_own(module),
        };
        match (vdso::own_image().filter(is_right), module.build_id()) {
            (Some(image), _) => return Some((image, BinaryFormat::Elf)),
            (None, Some(id)) => search.note(format!("the vDSO with build id {id} is not this kernel's")),
            (None, None) => search.note("without a build id, this may be another kernel's vDSO"),
        }
    }
    let check = |file| check(file, module, FileOrigin::Found);
    let found = search
        .find(candidates(search), check)
        .or_else(|| {
            let copies = search.renamed_copies(module.build_id()?);
            // A debug file or a PDB has the id too. It serves when there is no binary, but must not hide one.
            search.find(copies, |file| match file.outline() {
                Ok(outline) if !outline.is_detached() => check(file),
                _ => Err("a debug file, not the binary".into()),
            })
        })
        .or_else(|| {
            let can_be_asked_for = module.has_path() || module.build_id().is_some();
            can_be_asked_for.then(|| {
                search.ask_locator((FileKind::Binary, module.build_id(), &path_text(module.file_path())), check)
            })?
        });
    if found.is_none() {
        pdb::note_unfollowed(&pdb::image_paths(search), search);
    }
    found
}

/// The paths at which the binary may be, best first.
pub(crate) fn candidates(search: &Search<'_>) -> Vec<PathBuf> {
    let (module, mut paths) = (search.module, Vec::new());
    if module.has_path() {
        paths = match search.sysroot().filter(|_| module.build_id().is_none() && !module.is_live()) {
            // Nothing could show that this host's file of that name is another one.
            Some(root) => vec![under(root, module.file_path())],
            None => search.rooted(module.file_path()),
        };
        if let Some((pid, range)) = module.pid.zip(module.evidence().live_range.as_ref()) {
            // The mapped file itself, even if it is deleted. Only a privileged process may open it.
            let mapped = process::folder(pid).join(format!("map_files/{:x}-{:x}", range.start, range.end));
            paths.extend(Some(mapped).filter(|path| path.exists()));
        }
        paths.extend(pdb::image_paths(search));
        let name = path_from_text(file_name(&path_text(module.file_path())));
        for folder in search.debug_dirs() {
            // A symbol store has a folder of that name.
            paths.extend(
                [under(folder, module.file_path()), under(folder, &name)].into_iter().filter(|path| !path.is_dir()),
            );
        }
    }
    paths.extend(module.build_id().map(|id| by_id::paths(id, FileKind::Binary, search)).unwrap_or_default());
    distinct(paths.iter().map(|path| search.follow_links(path)).collect())
}

fn check(file: Arc<OpenFile>, module: &Module, origin: FileOrigin) -> Result<(Arc<OpenFile>, BinaryFormat), Refusal> {
    let is_zip = apk::is_archive(module.file_path()) && BinaryFormat::of(&file).is_none();
    let file = if is_zip { apk::member(&file, module.file_offset)? } else { file };
    let format = BinaryFormat::of(&file).ok_or("not a binary of a known format")?;
    let Some(wanted) = module.build_id() else {
        let by_stamp = file.stamp().map(|stamp| judge_stamp(module, stamp, origin));
        return match (judge_content(module, &file), by_stamp) {
            (Verdict::Other(why), _) | (Verdict::Unknown, Some(Verdict::Other(why))) => Err(why.into()),
            _ => Ok((only_slice(&file)?, format)),
        };
    };
    let named = matches!(origin, FileOrigin::Held) && module.evidence().named_by_user;
    match slice_with_id(&file, wanted) {
        Err(_) if named && !build_ids(&file).iter().any(|own| is_same_kind(own, wanted)) => only_slice(&file),
        outcome => outcome,
    }
    .map(|image| (image, format))
}

/// The file itself, or the one of a fat file's images that has this id.
pub(super) fn slice_with_id(file: &Arc<OpenFile>, id: &str) -> Result<Arc<OpenFile>, Refusal> {
    let matching = slices(file).into_iter().find(|slice| check_build_id(&build_ids(slice), id).is_ok());
    matching.ok_or_else(|| check_build_id(&build_ids(file), id).err().unwrap_or_default())
}

fn only_slice(file: &Arc<OpenFile>) -> Result<Arc<OpenFile>, Refusal> {
    match &slices(file)[..] {
        [only] => Ok(only.clone()),
        [] => Err("a fat file that is damaged or cut short".into()),
        _ => Err("a fat file, and the mapping has no UUID to say which architecture was loaded".into()),
    }
}
