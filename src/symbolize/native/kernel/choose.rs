//! Decides which kallsyms file names a mapping.

use super::list::PAGE;
use super::{Part, is_pool};
use crate::space::kallsyms;
use crate::symbolize::native::locate::check_build_id;
use crate::symbolize::native::mapped::FileId;
use crate::symbolize::native::search::Search;
use crate::util::text::path_text;
use crate::{Error, ErrorKind, Mapping, Result};
use std::path::{Path, PathBuf};

pub(super) enum Origin {
    /// With the root of its `/proc` and `/sys`.
    Running(PathBuf),
    Saved(PathBuf, FileId),
}

impl Origin {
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

/// The first list that a build id vouches for; otherwise the first that nothing speaks against.
pub(super) fn origin(part: &Part, running: Option<&Path>, search: &mut Search<'_>) -> Result<Origin> {
    let module = search.module;
    let name = if let Part::Module(name) = part { name.as_str() } else { "" };
    let is_hex = |id: &&str| id.bytes().all(|digit| digit.is_ascii_hexdigit());
    // Each saved list's path, and the build id that it is known to be of.
    let mut saved = Vec::new();
    for folder in search.debug_dirs() {
        if let Some(id) = module.build_id().filter(is_hex).filter(|_| name.is_empty()) {
            let path = folder.join("[kernel.kallsyms]").join(id.to_ascii_lowercase()).join("kallsyms");
            saved.push((path, Some(id.to_owned())));
        }
        saved.push((folder.join("kallsyms"), None));
    }
    // A sysroot such as `/proc/1/root`, or a container's `/host`, shows the running kernel, and not a saved copy.
    let is_live = |root: &&Path| std::fs::metadata(root.join("proc/kallsyms")).is_ok_and(|file| file.len() == 0);
    let live_root = search.sysroot().filter(is_live);
    let sysroot = search.sysroot().filter(|_| live_root.is_none());
    saved.extend(sysroot.map(|root| (root.join("proc/kallsyms"), kallsyms::build_id(root, name))));

    let (mut unproven, mut missing) = (None, Vec::new());
    for (path, id) in saved {
        let Ok(metadata) = std::fs::metadata(&path) else {
            missing.push(path.display().to_string());
            continue;
        };
        let origin = Origin::Saved(path.clone(), FileId::new(&metadata, &path));
        match is_same_build(id, module) {
            Ok(true) => return Ok(origin),
            Ok(false) => unproven = unproven.or(Some(origin)),
            Err(why) => search.note(format!("{}: {why}", path.display())),
        }
    }
    if let Some(root) = live_root.or(running) {
        match suits_running(root, name, module) {
            Ok(true) => return Ok(Origin::Running(root.to_owned())),
            // With a sysroot, the profile is of another system unless a build id says otherwise.
            Ok(false) => unproven = unproven.or(sysroot.is_none().then(|| Origin::Running(root.to_owned()))),
            Err(why) => search.note(format!("the running kernel: {why}")),
        }
    }
    if unproven.is_some() && name.is_empty() {
        search.note("no build id shows that the symbols are of this kernel");
    }
    unproven.ok_or_else(|| {
        let looked = if missing.is_empty() { String::new() } else { format!("; looked for {}", missing.join(", ")) };
        let advice = "save the profiled system's /proc/kallsyms as \"kallsyms\" in a debug dir";
        Error::new(ErrorKind::NotFound, format!("found no kallsyms{looked}; {advice}"))
    })
}

/// False if either id is unknown, and an error if they differ.
fn is_same_build(id: Option<String>, module: &Mapping) -> Result<bool, String> {
    let Some((id, wanted)) = id.zip(module.build_id()) else { return Ok(false) };
    check_build_id(&[id], wanted).map(|()| true)
}

fn suits_running(root: &Path, name: &str, module: &Mapping) -> Result<bool, String> {
    let start = module.range().start;
    if !name.is_empty() && !is_pool(name) {
        let loaded = kallsyms::modules(root).iter().any(|own| own.0 == name && own.1.start / PAGE == start / PAGE);
        if !loaded {
            return Err(format!("it shows no module {name} at {start:#x}"));
        }
    }
    let proven = is_same_build(kallsyms::build_id(root, name), module)?;
    if !proven && module.build_id().is_some() {
        return Err("it does not tell its build id, so the profile's cannot be checked".into());
    }
    Ok(proven)
}
