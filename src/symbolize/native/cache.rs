//! Keeps each file's answers and backend, and each listing, between calls and within limits.

use super::file_entry::FileEntry;
use super::listing::Listing;
use crate::files::FileKey;
use crate::util::lock;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// The bytes that an entry or a backend takes however small its module is: slots, paths and headers.
const OVERHEAD: usize = 4 << 10;
/// How many paths are remembered for one file without a build id.
const MAX_PATHS: usize = 4;
/// With a locator, a call waits about this long for a file that another is reading, and then reads it by itself.
const MAX_WAIT_MILLISECONDS: usize = 2000;

/// Limits, or the use of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CacheSize {
    pub answers: usize,
    pub debug_data: usize,
    pub files: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum CacheKey {
    File(FileKey),
    /// A kernel is translated in its own way, so its entry is not that of the same file mapped by a process.
    Vmlinux(FileKey),
    Listing(String),
}

/// Its key decides which part is used.
#[derive(Default)]
pub(super) struct CacheEntry {
    pub file: FileEntry,
    pub listing: Option<Box<dyn Listing>>,
}

impl CacheEntry {
    fn close(&mut self) {
        self.file.close();
        self.listing = None;
    }

    fn size(&self, key: &CacheKey) -> CacheSize {
        let key_bytes = match key {
            CacheKey::File(key) | CacheKey::Vmlinux(key) => key.memory(),
            CacheKey::Listing(text) => text.len(),
        };
        let open = self.file.debug_memory().or(self.listing.as_ref().map(|listing| listing.memory()));
        CacheSize {
            answers: OVERHEAD + key_bytes + self.file.answer_memory(),
            debug_data: open.map_or(0, |bytes| OVERHEAD + bytes),
            files: self.file.trail.open_files(),
        }
    }
}

type SharedEntry = Arc<Mutex<CacheEntry>>;

#[derive(Clone, Copy)]
pub(super) struct EntryRequest<'a> {
    pub key: &'a CacheKey,
    /// It is remembered for [`Cache::last_key`].
    pub path: &'a Path,
    /// Whether the entry's holder may be in the host's locator, which may in turn be waiting for us.
    pub has_locator: bool,
}

/// Each entry has a lock of its own, so threads wait for each other only on the same file.
#[derive(Default)]
pub(super) struct Cache(Mutex<CacheSlots>);

#[derive(Default)]
struct CacheSlots {
    by_key: HashMap<Arc<CacheKey>, CacheSlot>,
    /// All slots, and those with a backend, by the time of their last use.
    by_age: BTreeMap<u64, Arc<CacheKey>>,
    open_by_age: BTreeMap<u64, Arc<CacheKey>>,
    /// The last key of each path whose file has no build id.
    by_path: HashMap<PathBuf, Arc<CacheKey>>,
    clock: u64,
    total: CacheSize,
}

#[derive(Default)]
struct CacheSlot {
    entry: SharedEntry,
    used: u64,
    size: CacheSize,
    /// Its entries in [`CacheSlots::by_path`].
    paths: Vec<PathBuf>,
}

impl Cache {
    /// Has `work` use an entry, and then brings the cache back within its limits.
    pub fn with<T>(
        &self,
        EntryRequest { key, path, has_locator }: EntryRequest<'_>,
        limits: &CacheSize,
        work: impl FnOnce(&mut CacheEntry) -> T,
    ) -> T {
        let key = Arc::new(key.clone());
        let shared = lock(&self.0).by_key.entry(key.clone()).or_default().entry.clone();
        let Some(mut entry) = (if has_locator { lock_patiently(&shared) } else { Some(lock(&shared)) }) else {
            return work(&mut CacheEntry::default());
        };
        let result = work(&mut entry);
        entry.file.shrink_to(limits.debug_data.saturating_sub(OVERHEAD));
        // What would not fit even in an empty cache gives way alone. It would push out all others, and then go too.
        let size = entry.size(&key);
        if size.debug_data > limits.debug_data || size.files > limits.files || size.answers > limits.answers {
            entry.close();
            entry.file.outgrew = Some(size.debug_data).filter(|&bytes| bytes > limits.debug_data);
        }
        let (size, mut slots) = (entry.size(&key), lock(&self.0));
        let mut paths = slots.remove(&key).map(|slot| slot.paths).unwrap_or_default();
        if matches!(&*key, CacheKey::File(key) if key.needs_file()) {
            paths.retain(|known| known != path);
            paths.insert(0, path.to_owned());
            paths.truncate(MAX_PATHS);
        }
        if size.answers <= limits.answers {
            slots.clock += 1;
            let used = slots.clock;
            slots.insert(key, CacheSlot { entry: shared.clone(), used, size, paths });
        }
        drop(entry);
        slots.trim(limits);
        result
    }

    /// The key of the file that was last found for a module with this path and no build id.
    pub fn last_key(&self, path: &Path) -> Option<FileKey> {
        if let CacheKey::File(key) = &**lock(&self.0).by_path.get(path)? { Some(key.clone()) } else { None }
    }
}

impl CacheSlots {
    fn insert(&mut self, key: Arc<CacheKey>, slot: CacheSlot) {
        self.total.answers += slot.size.answers;
        self.total.debug_data += slot.size.debug_data;
        self.total.files += slot.size.files;
        if slot.size.debug_data > 0 {
            self.open_by_age.insert(slot.used, key.clone());
        }
        self.by_path.extend(slot.paths.iter().map(|path| (path.clone(), key.clone())));
        self.by_age.insert(slot.used, key.clone());
        self.by_key.insert(key, slot);
    }

    fn remove(&mut self, key: &CacheKey) -> Option<CacheSlot> {
        let mut slot = self.by_key.remove(key)?;
        self.total.answers -= slot.size.answers;
        self.total.debug_data -= slot.size.debug_data;
        self.total.files -= slot.size.files;
        self.by_age.remove(&slot.used);
        self.open_by_age.remove(&slot.used);
        // A newer file may have taken a path over.
        slot.paths.retain(|path| self.by_path.get(path).is_some_and(|owner| **owner == *key));
        slot.paths.iter().for_each(|path| _ = self.by_path.remove(path));
        Some(slot)
    }

    fn trim(&mut self, limits: &CacheSize) {
        while self.total.answers > limits.answers
            && let Some((_, key)) = self.by_age.pop_first()
        {
            self.remove(&key).iter().for_each(CacheSlot::close);
        }
        // Shrinking costs a module far less than closing, so all shrink before any is closed.
        let mut next = 0;
        while let excess @ 1.. = self.total.debug_data.saturating_sub(limits.debug_data)
            && let Some((&used, key)) = self.open_by_age.range(next..).next()
            && let Some(slot) = self.by_key.get_mut(key)
        {
            next = used + 1;
            if let Some(mut entry) = try_lock(&slot.entry) {
                entry.file.shrink_to(slot.size.debug_data.saturating_sub(OVERHEAD + excess));
                let left = entry.size(key).debug_data.clamp(1, slot.size.debug_data);
                self.total.debug_data -= std::mem::replace(&mut slot.size.debug_data, left) - left;
            }
        }
        while (self.total.debug_data > limits.debug_data || self.total.files > limits.files)
            && let Some((_, key)) = self.open_by_age.pop_first()
            && let Some(mut slot) = self.remove(&key)
        {
            slot.close();
            slot.size = CacheSize { debug_data: 0, files: 0, ..slot.size };
            self.insert(key, slot);
        }
    }
}

impl CacheSlot {
    fn close(&self) {
        try_lock(&self.entry).iter_mut().for_each(|entry| entry.close());
    }
}

/// `None` if the entry stays in use for too long.
fn lock_patiently(entry: &SharedEntry) -> Option<MutexGuard<'_, CacheEntry>> {
    (0..MAX_WAIT_MILLISECONDS).find_map(|_| {
        try_lock(entry).or_else(|| {
            std::thread::sleep(Duration::from_millis(1));
            None
        })
    })
}

/// `None` if the entry is in use. It is counted again when its thread is done with it.
fn try_lock(entry: &SharedEntry) -> Option<MutexGuard<'_, CacheEntry>> {
    match entry.try_lock() {
        Ok(entry) => Some(entry),
        Err(TryLockError::Poisoned(entry)) => Some(entry.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}
