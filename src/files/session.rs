//! Where files are looked for, and what the searches for one profile share.

use super::bytes::OpenFile;
use super::folders::KnownIds;
use super::id::file::canonical;
use super::locator::WantedFile;
use super::module::{Evidence, Module};
use super::open::open_regular;
use crate::Result;
use crate::util::parallel::Crew;
use foldhash::HashMap;
use std::borrow::Cow;
use std::fs::File;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

type Locate = dyn Fn(&WantedFile) -> Result<Option<File>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct SearchOptions {
    pub debug_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    /// The files that the user vouches for, by their absolute paths.
    pub binaries: Vec<PathBuf>,
    pub threads: usize,
    /// The root of the running kernel's `/proc` and `/sys`; `None` where that is not Linux.
    pub running_kernel: Option<PathBuf>,
    /// The debuginfod client's caches.
    pub(super) debuginfod_caches: Vec<PathBuf>,
    /// Where `perf record` keeps a copy of each binary.
    pub(super) perf_cache: Option<PathBuf>,
    locator: Option<Arc<AssertUnwindSafe<Box<Locate>>>>,
    known_ids: Arc<KnownIds>,
}

impl SearchOptions {
    pub fn new() -> Self {
        let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let in_home = |name| Some(folder("HOME")?.join(name));
        let debuginfod_caches = match folder("DEBUGINFOD_CACHE_PATH") {
            Some(chosen) => vec![chosen],
            None => {
                let usual =
                    folder("XDG_CACHE_HOME").or_else(|| in_home(".cache")).map(|at| at.join("debuginfod_client"));
                usual.into_iter().chain(in_home(".debuginfod_client_cache").filter(|older| older.is_dir())).collect()
            }
        };
        let perf_cache = folder("PERF_BUILDID_DIR").or_else(|| in_home(".debug"));
        let (debug_dirs, sysroot, binaries, locator, known_ids) = Default::default();
        let running_kernel = cfg!(any(target_os = "linux", target_os = "android")).then(|| "/".into());
        Self {
            debug_dirs,
            sysroot,
            binaries,
            threads: 1,
            running_kernel,
            debuginfod_caches,
            perf_cache,
            locator,
            known_ids,
        }
    }

    pub fn set_locator(&mut self, locator: Box<Locate>) {
        self.locator = Some(Arc::new(AssertUnwindSafe(locator)));
    }
}

impl std::fmt::Debug for SearchOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("SearchOptions");
        fields.field("debug_dirs", &self.debug_dirs).field("sysroot", &self.sysroot).finish_non_exhaustive()
    }
}

/// The searches for one profile.
pub(crate) struct Session<'a> {
    pub options: &'a SearchOptions,
    pub crew: Crew,
    by_id: OnceLock<HashMap<String, Vec<PathBuf>>>,
    /// One for each of [`SearchOptions::binaries`], opened when it is first needed.
    binaries: Vec<OnceLock<Option<Arc<File>>>>,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a SearchOptions) -> Self {
        let binaries = vec![OnceLock::new(); options.binaries.len()];
        Self { options, crew: Crew::new(options.threads), by_id: OnceLock::new(), binaries }
    }

    /// Gives a module the file that the user has named for it, if there is one.
    pub fn vouch<'m>(&self, module: &'m Module) -> Cow<'m, Module> {
        let named = self.options.binaries.iter().zip(&self.binaries).find(|(path, _)| **path == module.path);
        let Some((path, file)) = named.filter(|_| module.file.is_none()) else { return Cow::Borrowed(module) };
        let file = file.get_or_init(|| open_regular(path).ok().map(Arc::new)).clone();
        let evidence = Some(Arc::new(Evidence { named_by_user: true, ..Evidence::NONE }));
        Cow::Owned(Module { file, evidence, ..module.clone() })
    }

    /// The files directly in the debug dirs that have this id, whatever their names.
    pub(super) fn files_with_id(&self, id: &str) -> &[PathBuf] {
        let by_id = self.by_id.get_or_init(|| self.options.known_ids.list(&self.options.debug_dirs));
        by_id.get(&canonical(id)).map_or(&[], |paths| paths)
    }

    pub fn has_locator(&self) -> bool {
        self.options.locator.is_some()
    }

    pub(super) fn ask_locator(&self, wanted: &WantedFile) -> Result<Option<Arc<OpenFile>>> {
        let Some(locator) = &self.options.locator else { return Ok(None) };
        let name = PathBuf::from(format!("{} (from the locator)", wanted.name));
        Ok((locator.0)(wanted)?.map(|file| OpenFile::new(file, &name)).transpose()?)
    }
}
