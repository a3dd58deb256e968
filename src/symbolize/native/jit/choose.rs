//! Decides whether a module is JIT code, and which file names it.

use super::dump::{DumpByAddress, DumpByOffset};
use super::perf_map::{MapPath, PerfMap};
use super::process;
use crate::files::paths::under;
use crate::files::{Search, jitdump, windows_path};
use crate::symbolize::native::listing::ListingChoice;
use crate::util::text::{file_name, path_text};
use std::path::{Path, PathBuf};

/// Claims anonymous code of a known process, and a mapping that is named for its perf map or its jitdump.
pub(in crate::symbolize::native) fn choose(search: &mut Search<'_>) -> Option<ListingChoice> {
    let module = search.module;
    if jitdump::pid_in_name(&module.path).is_some() {
        let key = format!("jitdump {} {}", module.build_id, path_text(&module.path));
        return Some(ListingChoice::new(key, DumpByOffset::default));
    }
    let path = path_text(&module.path);
    let in_name = file_name(&path).strip_prefix("perf-").and_then(|rest| rest.strip_suffix(".map")?.parse().ok());
    let pid: u32 = in_name.or_else(|| module.pid.filter(|_| module.may_be_jit_memory()))?;
    let usual = if in_name.is_some() { module.path.clone() } else { format!("/tmp/perf-{pid}.map").into() };
    let places = map_places(search, &usual);
    let found = places.iter().find_map(|place| match std::fs::metadata(&place.path) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            search.note(format!("{}: {error}", place.path.display()));
            None
        }
        Ok(file) if place.live && process::is_of_another_process(search.module, &file) == Some(true) => {
            let advice = "to use it anyway, add its folder as a debug dir";
            search.note(format!(
                "{}: written by an earlier or later process with this pid; {advice}",
                place.path.display()
            ));
            None
        }
        outcome => Some((place.clone(), outcome.ok()?)),
    });
    let Some((place, file)) = found else {
        let paths: Vec<_> = places.iter().map(|place| place.path.display().to_string()).collect();
        let no_map = format!("found no perf map; looked for {}", paths.join(", "));
        let dumps = saved_dumps(search, pid);
        let key = format!("jitdump of {pid} {}", module.pid.is_some());
        return Some(ListingChoice::new(key, move || DumpByAddress::new(dumps.clone(), no_map.clone())));
    };
    if !process::confirms(module, pid, &file) {
        search.set_unverified();
    }
    let key = format!("jit {}", path_text(&place.path));
    Some(ListingChoice::new(key, move || PerfMap::new(place.clone())))
}

/// Where the user may have put the process's jitdump.
fn saved_dumps(search: &Search<'_>, pid: u32) -> Vec<PathBuf> {
    let folders = search.debug_dirs().iter().cloned().chain(search.sysroot().map(|root| root.join("tmp")));
    folders.map(|folder| folder.join(format!("jit-{pid}.dump"))).collect()
}

/// Where the module's map may be, best first. `usual` is its path on the profiled system.
fn map_places(search: &Search<'_>, usual: &Path) -> Vec<MapPath> {
    let saved = search.debug_dirs().iter().map(|folder| folder.join(file_name(&path_text(usual))));
    let mut places: Vec<_> = saved.map(|path| MapPath { path, live: false }).collect();
    match search.sysroot() {
        // Nothing could show that this host's map for that pid is of another process.
        Some(root) => places.push(MapPath { path: search.follow_links(&under(root, usual)), live: false }),
        None => {
            let paths = process::map_in_own_root(search.module).into_iter().chain(windows_path::local(usual));
            places.extend(paths.map(|path| MapPath { path, live: true }));
        }
    }
    places
}
