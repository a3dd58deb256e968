//! Where to look for a module's files, and the record of having looked.

use super::mapped::{FileId, MappedFile};
use crate::files::open::open_regular;
use crate::{Error, ErrorKind, Mapping};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

/// A module with thousands of damaged units or missing `.dwo` files needs no note for each.
const MAX_NOTES: usize = 32;

#[derive(Debug)]
pub(super) struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub threads: usize,
    debuginfod_cache: Option<PathBuf>,
}

impl Options {
    pub fn new() -> Self {
        let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let debuginfod_cache = folder("DEBUGINFOD_CACHE_PATH").or_else(|| {
            Some(folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?.join("debuginfod_client"))
        });
        Self { debug_dirs: Vec::new(), sysroot: None, threads: 1, debuginfod_cache }
    }
}

/// What a search has said and touched.
#[derive(Default)]
pub(super) struct Trail {
    pub notes: Vec<String>,
    /// Each path that was tried, and what was there.
    tried: foldhash::HashMap<PathBuf, Option<FileId>>,
    files: Vec<Weak<MappedFile>>,
}

impl Trail {
    /// Whether searching again would find the same. A file that has gone does not count: its answers are still right.
    pub fn is_current(&self) -> bool {
        let same = |(path, id): (&PathBuf, &Option<FileId>)| identify(path).is_none_or(|now| Some(now) == *id);
        self.files().all(|file| file.is_intact()) && self.tried.iter().all(same)
    }

    /// Those that somebody still holds.
    pub fn files(&self) -> impl Iterator<Item = Arc<MappedFile>> {
        self.files.iter().filter_map(Weak::upgrade)
    }

    pub fn memory(&self) -> usize {
        let paths = self.tried.keys().map(PathBuf::capacity);
        let tables =
            self.tried.capacity() * size_of::<(PathBuf, FileId)>() + self.files.len() * size_of::<MappedFile>();
        tables + self.notes.iter().map(String::capacity).chain(paths).sum::<usize>()
    }
}

fn identify(path: &Path) -> Option<FileId> {
    std::fs::metadata(path).ok().filter(|metadata| metadata.is_file()).map(|metadata| FileId::new(&metadata, path))
}

/// A backend's view of the world.
pub(super) struct Search<'a> {
    pub module: &'a Mapping,
    options: &'a Options,
    trail: &'a mut Trail,
    /// The paths that had no file, since the last [`failure`](Self::failure) or [`found`](Self::found).
    missing: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(module: &'a Mapping, options: &'a Options, trail: &'a mut Trail) -> Self {
        Self { module, options, trail, missing: Vec::new() }
    }

    /// The host's own folders, in order.
    pub fn debug_dirs(&self) -> &'a [PathBuf] {
        &self.options.debug_dirs
    }

    pub fn sysroot(&self) -> Option<&'a Path> {
        self.options.sysroot.as_deref()
    }

    pub fn debuginfod_cache(&self) -> Option<&'a Path> {
        self.options.debuginfod_cache.as_deref()
    }

    /// For [`crate::util::parallel::map`].
    pub fn threads(&self) -> usize {
        self.options.threads
    }

    /// Where a path of the profiled system may be on this host: in the process's root, in the sysroot, or as it is.
    /// Check what you find there by an id. A network path is never taken as it is.
    pub fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        let live = self.module.live_inode().is_some() || self.module.build_id().is_some();
        let process = self.module.pid().filter(|&pid| cfg!(target_os = "linux") && live && pid != std::process::id());
        let process = process.filter(|_| path.has_root()).map(|pid| under(format!("/proc/{pid}/root"), path));
        let as_it_is = super::pe::paths::local(path);
        process.into_iter().chain(self.sysroot().map(|root| under(root, path))).chain(as_it_is).collect()
    }

    /// The folder of one of the module's files, and the module's own. A file that was opened when it was mapped, or
    /// through `map_files`, has a path that does not lead to its neighbours in another mount namespace.
    pub fn beside(&self, file: &Path) -> Vec<PathBuf> {
        let own = file.parent().map(Path::to_owned);
        let recorded = self.module.path().parent().map(|folder| self.rooted(folder)).unwrap_or_default();
        own.iter().chain(recorded.iter().filter(|&folder| Some(folder) != own.as_ref())).cloned().collect()
    }

    /// Adds a line to the module's diagnostics, once. It is repeated in each profile that uses the cached answers.
    pub fn note(&mut self, text: impl Into<String>) {
        let (text, notes) = (text.into(), &mut self.trail.notes);
        if notes.len() < MAX_NOTES && !notes.contains(&text) {
            notes.push(text);
        }
    }

    /// Maps a regular file. If there is none, the path is kept for [`failure`](Self::failure); any other error is noted.
    pub fn open(&mut self, path: &Path) -> Option<Arc<MappedFile>> {
        match open_regular(path).and_then(|file| MappedFile::new(file, path)) {
            Ok(file) => {
                self.trail.tried.insert(path.to_owned(), file.id().cloned());
                return Some(self.hold(Arc::new(file)));
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                self.trail.tried.insert(path.to_owned(), None);
                if !self.missing.iter().any(|known| known == path) {
                    self.missing.push(path.to_owned());
                }
            }
            Err(error) => {
                // Running out of descriptors passes, so it must not be remembered as the state of the file.
                let lasting = error.kind() == io::ErrorKind::PermissionDenied;
                self.trail.tried.insert(path.to_owned(), identify(path).filter(|_| lasting));
                self.note(format!("{}: {error}", path.display()));
            }
        }
        None
    }

    /// Has the cache count and watch a file that was not opened by this search.
    pub fn hold(&mut self, file: Arc<MappedFile>) -> Arc<MappedFile> {
        self.trail.files.retain(|file| file.strong_count() > 0);
        self.trail.files.push(Arc::downgrade(&file));
        file
    }

    /// The first of `paths` that `check` accepts. Its refusals are noted, after the file's path.
    pub fn find<T>(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
        mut check: impl FnMut(Arc<MappedFile>) -> Result<T, String>,
    ) -> Option<T> {
        let found = paths.into_iter().find_map(|path| {
            check(self.open(&path)?).map_err(|why| self.note(format!("{}: {why}", path.display()))).ok()
        })?;
        self.found();
        Some(found)
    }

    /// Forgets the paths that had no file.
    pub fn found(&mut self) {
        self.missing.clear();
    }

    /// `found no WHAT; looked for A, B`, with the paths that had no file. Return it, or [`note`](Self::note) its text.
    pub fn failure(&mut self, what: &str) -> Error {
        let paths: Vec<_> = self.missing.drain(..).map(|path| path.display().to_string()).collect();
        let looked = if paths.is_empty() { String::new() } else { format!("; looked for {}", paths.join(", ")) };
        Error::new(ErrorKind::NotFound, format!("found no {what}{looked}"))
    }
}

/// `path` inside `root`, even if it is absolute or starts with `..`.
pub(super) fn under(root: impl Into<PathBuf>, path: &Path) -> PathBuf {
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
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = std::fs::read_dir(if folder == Path::new("") { Path::new(".") } else { folder });
    let mut entries: Vec<_> = listed.into_iter().flatten().map_while(Result::ok).map(|entry| entry.path()).collect();
    entries.sort_unstable();
    entries
}
