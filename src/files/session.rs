//! Where files are looked for, and what the searches for one profile share.

use super::bytes::OpenFile;
use super::folders::KnownIds;
use super::id::file::canonical;
use super::locator::WantedFile;
use crate::Result;
use crate::util::parallel::ThreadPermits;
use foldhash::HashMap;
use std::fs::File;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

type Locate = dyn Fn(&WantedFile) -> Result<Option<File>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct SearchOptions {
    pub debug_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub threads: usize,
    /// False where only names are wanted.
    pub reads_dwarf: bool,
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
        let running_kernel = cfg!(any(target_os = "linux", target_os = "android")).then(|| "/".into());
        Self {
            debug_dirs: Vec::new(),
            sysroot: None,
            threads: 1,
            reads_dwarf: true,
            running_kernel,
            debuginfod_caches,
            perf_cache,
            locator: None,
            known_ids: Arc::default(),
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
    pub permits: ThreadPermits,
    by_id: OnceLock<HashMap<String, Vec<PathBuf>>>,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a SearchOptions) -> Self {
        Self { options, permits: ThreadPermits::new(options.threads), by_id: OnceLock::new() }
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
