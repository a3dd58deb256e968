//! Joins and lists paths that come from a profile, and so may be anything.

use std::path::{Component, Path, PathBuf};

/// `path` inside `root`, even if it is absolute or starts with `..`.
pub(crate) fn under(root: impl Into<PathBuf>, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    // Twice, because one part of a `\\?\` path can hold slashes, and so a root of its own.
    for part in path.components().flat_map(|part| Path::new(part.as_os_str()).components()) {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => _ = inside.pop(),
            _ => {}
        }
    }
    root.into().join(inside)
}

/// What is in a folder, sorted, so that the file system's order decides nothing.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = std::fs::read_dir(if folder == Path::new("") { Path::new(".") } else { folder });
    let mut entries: Vec<_> = listed.into_iter().flatten().map_while(Result::ok).map(|entry| entry.path()).collect();
    entries.sort_unstable();
    entries
}

/// Keeps the first of each path.
pub(crate) fn distinct(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = foldhash::HashSet::default();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}
