//! Opens the candidates for one module's files, and records what came of each.

use super::bytes::OpenFile;
use super::held::HeldFile;
use super::locator::{FileKind, WantedFile};
use super::module::Module;
use super::open::open_regular;
use super::paths::under;
use super::session::{SearchOptions, Session};
use super::stamp::FileStamp;
use super::sysroot;
use super::trail::Trail;
use super::windows_path;
use crate::util::parallel::ThreadPermits;
use crate::util::text::file_name;
use crate::{Error, ErrorKind};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why a file is not the wanted one. It becomes a note, after the file's path.
pub(crate) type Refusal = String;

/// The search for one module's files. Backends open files only through this, which records each try in a [`Trail`].
pub(crate) struct Search<'a> {
    pub module: &'a Module,
    session: &'a Session<'a>,
    trail: &'a mut Trail,
    /// The paths that had no file, since the last [`failure`](Self::failure) or [`found`](Self::found).
    missing: Vec<PathBuf>,
    /// Whether a copy of the binary has been opened from another place. Only debug info can then add anything.
    pub has_opened_copy: bool,
}

impl<'a> Search<'a> {
    pub fn new(module: &'a Module, session: &'a Session<'a>, trail: &'a mut Trail) -> Self {
        Self { module, session, trail, missing: Vec::new(), has_opened_copy: false }
    }

    /// A search for the same module on another thread. Hand its trail to [`absorb`](Self::absorb) afterwards.
    pub fn beside_on<'b>(&'b self, trail: &'b mut Trail) -> Search<'b> {
        Search::new(self.module, self.session, trail)
    }

    pub fn absorb(&mut self, trail: Trail) {
        self.trail.absorb(trail);
    }

    pub fn options(&self) -> &'a SearchOptions {
        self.session.options
    }

    /// The host's own folders, in order.
    pub fn debug_dirs(&self) -> &'a [PathBuf] {
        &self.options().debug_dirs
    }

    pub fn sysroot(&self) -> Option<&'a Path> {
        self.options().sysroot.as_deref()
    }

    /// Where `perf record` keeps a copy of each binary.
    pub fn perf_cache(&self) -> Option<&'a Path> {
        self.options().perf_cache.as_deref()
    }

    /// The threads that all the work on this profile shares.
    pub fn permits(&self) -> &'a ThreadPermits {
        &self.session.permits
    }

    /// The root of the module's process, if that may be in another mount namespace.
    pub fn process_root(&self) -> Option<PathBuf> {
        if let Some(root) = &self.module.evidence().process_root {
            return Some(root.to_path_buf());
        }
        let checkable = self.module.is_live() || self.module.build_id().is_some();
        let pid = self.module.pid.filter(|&pid| cfg!(target_os = "linux") && checkable && pid != std::process::id())?;
        Some(super::process::folder(pid).join("root"))
    }

    /// Where a path of the profiled system may be on this host: in the process's root, in the sysroot, or as it is.
    /// Check what you find there by an id. A network path is never taken as it is.
    pub fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        let process = self.process_root().filter(|_| path.has_root()).map(|root| under(root, path));
        process
            .into_iter()
            .chain(self.sysroot().map(|root| under(root, path)))
            .chain(windows_path::local(path))
            .collect()
    }

    /// Where a path in the process's root or in the sysroot leads, as the profiled system would follow its links. Where
    /// that is nowhere, a link may still lead to a file of this host's, which only a build id can confirm.
    pub fn follow_links(&self, path: &Path) -> PathBuf {
        let process = path.starts_with("/proc").then(|| self.process_root()).flatten();
        let root = process.as_deref().into_iter().chain(self.sysroot()).find(|root| path.starts_with(root));
        let inside = root.map(|root| sysroot::follow_links(root, path));
        inside.filter(|inside| self.module.build_id().is_none() || inside.exists()).unwrap_or_else(|| path.to_owned())
    }

    /// The folder of one of the module's files, and the module's own. A file that was opened when it was mapped, or
    /// through `map_files`, has a path that does not lead to its neighbours in another mount namespace.
    pub fn beside(&self, file: &Path) -> Vec<PathBuf> {
        let own = file.parent().map(Path::to_owned);
        let recorded = self.module.path.parent().map(|folder| self.rooted(folder)).unwrap_or_default();
        own.iter().chain(recorded.iter().filter(|&folder| Some(folder) != own.as_ref())).cloned().collect()
    }

    /// Adds a line to the module's diagnostics, once. It is repeated in each profile that uses the cached answers.
    pub fn note(&mut self, text: impl Into<String>) {
        self.trail.note(text.into());
    }

    /// Notes that a file is missing or damaged. The answers are renewed if a file appears or changes at a path that
    /// was tried.
    pub fn lack(&mut self, error: Error) {
        self.trail.lacking = true;
        self.note(error.to_string());
    }

    /// Says that the names come from a file that nothing shows to be the right one.
    pub fn set_unverified(&mut self) {
        self.trail.unverified = true;
    }

    /// If there is no file, the path is kept for [`failure`](Self::failure); any other error is noted.
    fn open(&mut self, path: &Path) -> Option<Arc<OpenFile>> {
        let path = &self.follow_links(path);
        let opened = open_regular(path).and_then(|file| OpenFile::held(HeldFile::opened(file), path));
        let stamp = match &opened {
            Ok(file) => file.stamp().cloned(),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                if !self.missing.iter().any(|known| known == path) {
                    self.missing.push(path.to_owned());
                }
                None
            }
            Err(error) => {
                // Running out of descriptors passes, so it must not be remembered as the state of the file.
                let stamp = FileStamp::at(path);
                self.trail.failed |= stamp.is_some() && error.kind() != io::ErrorKind::PermissionDenied;
                self.note(format!("{}: {error}", path.display()));
                stamp
            }
        };
        self.trail.paths.insert(path.to_owned(), stamp);
        opened.ok()
    }

    /// Has `check` look at a file. One that it accepts is counted, and checked for changes at the end of the call.
    pub(super) fn offer<T>(
        &mut self,
        file: io::Result<Arc<OpenFile>>,
        name: &dyn std::fmt::Display,
        check: impl FnOnce(Arc<OpenFile>) -> Result<T, Refusal>,
    ) -> Option<T> {
        let outcome = file.as_ref().map_err(ToString::to_string).and_then(|file| check(file.clone()));
        match (&outcome, &file) {
            (Ok(_), Ok(file)) => self.trail.take(file),
            (_, Ok(file)) => self.trail.failed |= file.descriptor().is_some_and(|disk| !disk.is_intact()),
            (_, Err(error)) => self.trail.failed |= error.kind() != io::ErrorKind::InvalidInput,
        }
        outcome.map_err(|why| self.note(format!("{name}: {why}"))).ok()
    }

    /// The first of `paths` that `check` accepts.
    pub fn find<T>(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
        mut check: impl FnMut(Arc<OpenFile>) -> Result<T, Refusal>,
    ) -> Option<T> {
        let found = paths.into_iter().find_map(|path| {
            let file = self.open(&path)?;
            self.offer(Ok(file), &path.display(), &mut check)
        })?;
        self.found();
        Some(found)
    }

    /// The files directly in the debug dirs that have this id, whatever their names.
    pub(super) fn renamed_copies(&mut self, id: &str) -> Vec<PathBuf> {
        if self.debug_dirs().is_empty() {
            return Vec::new();
        }
        let paths = self.session.files_with_id(id);
        self.trail.ids.retain(|(known, _)| known != id);
        self.trail.ids.push((id.to_owned(), paths.to_vec()));
        paths.to_vec()
    }

    /// Asks the host for what no path had. `name` may be a path.
    pub(super) fn ask_locator<T>(
        &mut self,
        (kind, id, name): (FileKind, Option<&str>, &str),
        check: impl FnOnce(Arc<OpenFile>) -> Result<T, Refusal>,
    ) -> Option<T> {
        if !self.session.has_locator() {
            return None;
        }
        let image_key = self.module.evidence().image_key.filter(|_| kind == FileKind::Binary);
        let wanted =
            WantedFile { kind, build_id: id.unwrap_or_default().into(), name: file_name(name).into(), image_key };
        let file = self.session.ask_locator(&wanted).unwrap_or_else(|error| {
            self.note(format!("{}: {error}", wanted.name));
            None
        });
        let found = file.as_ref().and_then(|file| self.offer(Ok(file.clone()), &file.path().display(), check));
        match found {
            Some(_) => self.found(),
            None => self.trail.requests.push((wanted, file.and_then(|file| file.stamp().cloned()))),
        }
        found
    }

    /// Forgets the paths that had no file.
    pub fn found(&mut self) {
        self.missing.clear();
    }

    /// `found no WHAT; looked for A, B`, with the paths that had no file. Return it, or pass it to [`lack`](Self::lack).
    pub fn failure(&mut self, what: &str) -> Error {
        let paths: Vec<_> = self.missing.drain(..).map(|path| path.display().to_string()).collect();
        let looked = if paths.is_empty() { String::new() } else { format!("; looked for {}", paths.join(", ")) };
        Error::new(ErrorKind::NotFound, format!("found no {what}{looked}"))
    }

    /// Notes that no file of this kind was found, with the paths that were tried.
    pub fn miss(&mut self, what: &str) {
        let failure = self.failure(what);
        self.lack(failure);
    }
}
