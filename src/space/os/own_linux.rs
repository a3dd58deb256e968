//! The calling process on Linux, which can tell cheaply that nothing has changed.

use super::elf_loader::{load_counts, loaded_objects, permanent_objects};
use super::loader_memory::LoaderMemory;
use super::procfs::ProcFolder;
use crate::space::live::Lister;
use crate::space::loader::{LoadCounts, LoadedObjects, Loader};
use crate::{Mapping, Result};
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

const OPEN_FILES: usize = 128;
/// [`memory_sizes`] misses changes that cancel out, such as code that moves. So the map is read at least this often.
const MAX_LISTING_AGE: Duration = Duration::from_secs(1);

pub(in crate::space) fn current_process() -> Result<Box<dyn Lister>> {
    let loader =
        OwnLoader { pid: std::process::id(), permanent: permanent_objects(), after_fork: LoaderMemory::new(None) };
    Ok(Box::new(OwnProcess { folder: ProcFolder::own(OPEN_FILES), loader: Arc::new(loader), last_listing: None }))
}

pub(in crate::space) fn other_process(pid: u32, max_open_files: usize) -> Result<Box<dyn Lister>> {
    Ok(Box::new(ProcFolder::other(pid, max_open_files)))
}

struct OwnLoader {
    pid: u32,
    /// The number of objects that cannot be unloaded.
    permanent: usize,
    after_fork: LoaderMemory,
}

impl OwnLoader {
    /// The child of a `fork` may have inherited the loader's lock held. Only musl frees it.
    fn may_ask(&self) -> bool {
        cfg!(target_env = "musl") || self.pid == std::process::id()
    }
}

impl Loader for OwnLoader {
    fn counts(&self) -> Option<LoadCounts> {
        if self.may_ask() { Some(load_counts()) } else { self.after_fork.counts() }
    }

    fn objects(&self) -> Option<LoadedObjects> {
        match self.may_ask() {
            true => Some(loaded_objects(self.permanent)),
            false => Some(LoadedObjects { permanent: self.permanent, ..self.after_fork.objects()? }),
        }
    }
}

struct OwnProcess {
    folder: ProcFolder,
    loader: Arc<OwnLoader>,
    /// When it began, and [`memory_sizes`] then.
    last_listing: Option<(Instant, [u64; 2])>,
}

impl Lister for OwnProcess {
    fn list(&mut self, may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>> {
        self.last_listing = memory_sizes().map(|sizes| (Instant::now(), sizes));
        self.folder.list(may_be_reloaded)
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(self.loader.clone())
    }

    fn looks_unchanged(&self) -> bool {
        self.last_listing
            .is_some_and(|(began, sizes)| began.elapsed() < MAX_LISTING_AGE && memory_sizes() == Some(sizes))
    }
}

/// The pages of all mappings, and of the writable ones. They change when the host maps code without the loader, or
/// makes data executable.
fn memory_sizes() -> Option<[u64; 2]> {
    let mut text = [0; 160];
    // The main thread's file has zeros once that thread has ended.
    let len = std::fs::File::open("/proc/thread-self/statm").ok()?.read(&mut text).ok()?;
    let mut fields = std::str::from_utf8(&text[..len]).ok()?.split(' ');
    Some([fields.next()?.parse().ok()?, fields.nth(4)?.parse().ok()?])
}
