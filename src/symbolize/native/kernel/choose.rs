//! Decides which kallsyms file names a mapping.

use super::list::PAGE;
use super::part::{KernelPart, is_generated_code};
use crate::files::FileStamp;
use crate::files::Module;
use crate::files::Search;
use crate::files::find::vdso::is_running;
use crate::files::id::file::check_build_id;
use crate::space::kallsyms;
use crate::util::text::path_text;
use crate::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(super) enum KallsymsFile {
    /// With the root of its `/proc` and `/sys`.
    Running(PathBuf),
    Saved(PathBuf, FileStamp),
}

impl KallsymsFile {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Running(root) => root.join("proc/kallsyms"),
            Self::Saved(path, _) => path.clone(),
        }
    }

    pub fn running(&self) -> Option<&Path> {
        if let Self::Running(root) = self { Some(root) } else { None }
    }

    pub fn key(&self) -> String {
        match self {
            Self::Running(_) => "kallsyms".into(),
            Self::Saved(path, id) => format!("kallsyms {id:?} {}", path_text(path)),
        }
    }
}

/// The recording's own list, or the first with the right build id; otherwise the first that no evidence rules out.
pub(super) fn kallsyms_file(
    part: &KernelPart,
    running: Option<&Path>,
    search: &mut Search<'_>,
) -> Result<KallsymsFile> {
    let module = search.module;
    if let Some((stamp, path)) =
        module.evidence().kallsyms.as_deref().and_then(|path| Some((FileStamp::at(path)?, path)))
    {
        return Ok(KallsymsFile::Saved(path.to_owned(), stamp));
    }
    let name = if let KernelPart::Module(name) = part { name.as_str() } else { "" };
    let is_hex = |id: &&str| id.bytes().all(|digit| digit.is_ascii_hexdigit());
    // Each saved list's path, and the build id that it is known to be of.
    let mut saved = Vec::new();
    let id = module.build_id().filter(is_hex).filter(|_| name.is_empty());
    for folder in search.debug_dirs() {
        saved.extend(id.into_iter().flat_map(|id| filed_by_perf(folder, id)));
        saved.push((folder.join("kallsyms"), None));
    }
    let cached: Vec<_> = search.perf_cache().zip(id).into_iter().flat_map(|(at, id)| filed_by_perf(at, id)).collect();
    // A sysroot such as `/proc/1/root`, or a container's `/host`, shows the running kernel, and not a saved copy.
    let is_live = |root: &&Path| std::fs::metadata(root.join("proc/kallsyms")).is_ok_and(|file| file.len() == 0);
    let live_root = search.sysroot().filter(is_live);
    let sysroot = search.sysroot().filter(|_| live_root.is_none());
    saved.extend(sysroot.map(|root| (root.join("proc/kallsyms"), kallsyms::build_id(root, name))));

    let (mut unverified, mut missing) = (None, Vec::new());
    for (path, id) in saved {
        let Ok(metadata) = std::fs::metadata(&path) else {
            missing.push(path.display().to_string());
            continue;
        };
        let source = KallsymsFile::Saved(path.clone(), FileStamp::new(&metadata, &path));
        match is_same_build(id, module) {
            Ok(true) => return Ok(source),
            Ok(false) => unverified = unverified.or(Some(source)),
            Err(why) => search.note(format!("{}: {why}", path.display())),
        }
    }
    if let Some(root) = live_root.or(running) {
        match check_running(root, name, module) {
            Ok(true) => return Ok(KallsymsFile::Running(root.to_owned())),
            // With a sysroot, the profile is of another system unless a build id says otherwise.
            Ok(false) => unverified = unverified.or(sysroot.is_none().then(|| KallsymsFile::Running(root.to_owned()))),
            Err(why) => search.note(format!("the running kernel: {why}")),
        }
    }
    // perf's copy lacks the modules that were loaded later, so the running kernel goes first.
    if let Some((stamp, path)) = cached.into_iter().find_map(|(path, _)| Some((FileStamp::at(&path)?, path))) {
        return Ok(KallsymsFile::Saved(path, stamp));
    }
    if unverified.is_some() && name.is_empty() {
        search.note("no build id shows that the symbols are of this kernel");
        if !(matches!(unverified, Some(KallsymsFile::Running(_))) && module.evidence().kernel_release.is_some()) {
            search.set_unverified();
        }
    }
    unverified.ok_or_else(|| {
        let looked = if missing.is_empty() { String::new() } else { format!("; looked for {}", missing.join(", ")) };
        let advice = "save the profiled system's /proc/kallsyms as \"kallsyms\" in a debug dir";
        Error::new(ErrorKind::NotFound, format!("found no kallsyms{looked}; {advice}"))
    })
}

/// Where perf's build-id cache and `perf archive` have the list of a kernel.
fn filed_by_perf(folder: &Path, id: &str) -> Vec<(PathBuf, Option<String>)> {
    let lower = id.to_ascii_lowercase();
    let linked = lower.split_at_checked(2).map(|(head, tail)| folder.join(".build-id").join(head).join(tail));
    let folders = [folder.join("[kernel.kallsyms]").join(&lower)].into_iter().chain(linked);
    folders.map(|folder| (folder.join("kallsyms"), Some(id.to_owned()))).collect()
}

/// False if either id is unknown, and an error if they differ.
fn is_same_build(id: Option<String>, module: &Module) -> Result<bool, String> {
    let Some((id, wanted)) = id.zip(module.build_id()) else { return Ok(false) };
    check_build_id(&[id], wanted).map(|()| true)
}

/// Whether a build id confirms that the module is the running kernel's, or an error if anything rules that out.
fn check_running(root: &Path, name: &str, module: &Module) -> Result<bool, String> {
    let start = module.range.start;
    if !name.is_empty() && !is_generated_code(name) {
        let loaded = kallsyms::modules(root).iter().any(|own| own.0 == name && own.1.start / PAGE == start / PAGE);
        if !loaded {
            return Err(format!("it shows no module {name} at {start:#x}"));
        }
    }
    let confirmed = is_same_build(kallsyms::build_id(root, name), module)?;
    if let Some(release) =
        module.evidence().kernel_release.as_deref().filter(|&release| !confirmed && !is_running(release))
    {
        return Err(format!("its release is not the profile's {release}"));
    }
    if !confirmed && module.build_id().is_some() {
        return Err("it does not tell its build id, so the profile's cannot be checked".into());
    }
    Ok(confirmed)
}
