//! The places where GDB, debuginfod and perf keep an ELF file under its build id.

use crate::files::id::file::canonical;
use crate::files::locator::FileKind;
use crate::files::search::Search;
use std::path::{Path, PathBuf};

pub(super) const SYSTEM_DIR: &str = "/usr/lib/debug";

/// None if `id` is not a build id in hex.
pub(super) fn paths(id: &str, kind: FileKind, search: &Search<'_>) -> Vec<PathBuf> {
    if id.len() < 4 || !id.len().is_multiple_of(2) || !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Vec::new();
    }
    let (gdb_ending, debuginfod_name, perf_names) = match kind {
        FileKind::Binary => ("", "executable", &["elf", "vdso"][..]),
        _ => (".debug", "debuginfo", &["debug", "elf"][..]),
    };
    let (mut spellings, mut paths) = (vec![canonical(id), id.to_ascii_lowercase()], Vec::new());
    spellings.dedup();
    for id in spellings {
        let filed = |root: &Path, ending| root.join(".build-id").join(&id[..2]).join(format!("{}{ending}", &id[2..]));
        let debuginfod = |root: &Path| root.join(&id).join(debuginfod_name);
        // Where GDB has a link to the binary, perf has a folder. Its older versions had a link too.
        let gdb_or_perf = |root: &Path| match Some(filed(root, "")).filter(|folder| folder.is_dir()) {
            Some(folder) => {
                let gdb = Some(filed(root, gdb_ending)).filter(|path| *path != folder);
                gdb.into_iter().chain(perf_names.iter().map(|name| folder.join(name))).collect()
            }
            None => vec![filed(root, gdb_ending)],
        };
        for folder in search.debug_dirs() {
            paths.extend(gdb_or_perf(folder));
            paths.push(debuginfod(folder));
        }
        paths.extend(search.rooted(&filed(Path::new(SYSTEM_DIR), gdb_ending)));
        paths.extend(search.options().debuginfod_caches.iter().map(|cache| debuginfod(cache)));
        paths.extend(search.options().perf_cache.iter().flat_map(|cache| gdb_or_perf(cache)));
    }
    paths
}
