//! The calling process on Linux, where the dynamic loader tells what `/proc` cannot: whether anything has happened.

use super::elf_loader::{LoadedObject, LoadedObjects, load_counts, permanent_objects};
use super::procfs::{ProcFolder, may_be_elf_file};
use crate::space::live::{Lister, LoadCounts, Loader, MappingList};
use crate::util::lock;
use crate::{Mapping, Result};
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const OPEN_FILES: usize = 128;
/// The cheap signs miss a few changes, such as an `mprotect` that makes data executable. They are trusted for so long.
const MAX_QUIET: Duration = Duration::from_secs(1);
/// Code that the kernel maps into a process, and that the loader does not list.
const KERNEL_PAGES: [&str; 4] = ["[vsyscall]", "[uprobes]", "[vectors]", "[sigpage]"];

pub(in crate::space) fn current_process() -> Result<Box<dyn Lister>> {
    let loaded = Arc::new(LoadedObjects::now());
    Ok(Box::new(OwnProcess {
        folder: ProcFolder::own(OPEN_FILES),
        loader: Arc::new(OwnLoader { pid: std::process::id(), latest: Mutex::new(loaded.clone()) }),
        permanent: permanent_objects(),
        loaded,
        quiet_since: None,
    }))
}

pub(in crate::space) fn other_process(pid: u32, max_open_files: usize) -> Result<Box<dyn Lister>> {
    Ok(Box::new(ProcFolder::other(pid, max_open_files)?))
}

struct OwnLoader {
    pid: u32,
    latest: Mutex<Arc<LoadedObjects>>,
}

impl OwnLoader {
    /// A child of a `fork` may have inherited the loader's lock held, so it must not ask the loader.
    fn is_forked(&self) -> bool {
        self.pid != std::process::id()
    }
}

impl Loader for OwnLoader {
    fn counts(&self) -> Option<LoadCounts> {
        (!self.is_forked()).then(load_counts)
    }

    fn look(&self) {
        if self.is_forked() {
            return;
        }
        let mut now = Arc::new(LoadedObjects::now());
        let mut latest = lock(&self.latest);
        // Another thread may have looked later, and been quicker.
        if now.counts > latest.counts {
            std::mem::swap(&mut *latest, &mut now);
        }
    }
}

struct OwnProcess {
    folder: ProcFolder,
    loader: Arc<OwnLoader>,
    /// The number of objects that cannot be unloaded.
    permanent: usize,
    /// As it was just before the last listing.
    loaded: Arc<LoadedObjects>,
    /// When the last listing began, and [`memory_sizes`] then; `None` if it had code that is not the loader's.
    quiet_since: Option<(Instant, [u64; 2])>,
}

impl Lister for OwnProcess {
    fn list(&mut self) -> Result<MappingList> {
        if self.loader.is_forked() {
            return self.folder.list();
        }
        let loaded = lock(&self.loader.latest).clone();
        let (began, sizes) = (Instant::now(), memory_sizes());
        let has_unloaded = loaded.counts.unloads != self.loaded.counts.unloads;
        let permanent = &loaded.objects[..self.permanent.min(loaded.objects.len())];
        let mappings = self.folder.mappings(|mapping| has_unloaded && !is_in(mapping, permanent))?;

        let (hidden_loads, steady) = loaded.since(&self.loaded, self.permanent);
        let unsteady = mappings.iter().filter(|mapping| !is_in(mapping, steady.iter().copied()) && may_be_elf(mapping));
        let unsteady = unsteady.cloned().collect();

        let is_kernels = |mapping: &Mapping| KERNEL_PAGES.iter().any(|name| mapping.path().as_os_str() == *name);
        let is_all_loaded = mappings.iter().all(|mapping| is_in(mapping, &loaded.objects) || is_kernels(mapping));
        self.quiet_since = sizes.filter(|_| is_all_loaded).map(|sizes| (began, sizes));
        let counts = Some(loaded.counts);
        self.loaded = loaded;
        Ok(MappingList { mappings, missed_a_library: hidden_loads > 0, unsteady, counts })
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(self.loader.clone())
    }

    fn is_quiet(&self, now: LoadCounts) -> bool {
        self.quiet_since.is_some_and(|(since, sizes)| {
            now == self.loaded.counts && since.elapsed() < MAX_QUIET && memory_sizes() == Some(sizes)
        })
    }

    fn can_unload(&self) -> bool {
        self.loaded.objects.len() > self.permanent
    }
}

/// A library is mapped a moment before the loader lists it, so the lists do not say which mappings are the loader's.
/// But other kinds of file, such as .NET's assemblies, never are.
fn may_be_elf(mapping: &Mapping) -> bool {
    match mapping.file() {
        Some(file) => may_be_elf_file(file),
        None => mapping.build_id().is_some() || mapping.module().evidence().stamp.is_some(),
    }
}

fn is_in<'a>(mapping: &Mapping, objects: impl IntoIterator<Item = &'a LoadedObject>) -> bool {
    let range = mapping.range();
    objects.into_iter().any(|object| object.range.start < range.end && range.start < object.range.end)
}

/// The pages of all mappings, and of the writable ones. They change when the host maps code without the loader.
fn memory_sizes() -> Option<[u64; 2]> {
    let mut text = [0; 160];
    let len = std::fs::File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
    let mut fields = std::str::from_utf8(&text[..len]).ok()?.split(' ');
    Some([fields.next()?.parse().ok()?, fields.nth(4)?.parse().ok()?])
}
