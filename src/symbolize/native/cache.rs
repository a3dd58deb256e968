//! Keeps each file's answers and backend, and each listing, between calls and within limits.
//!
//! After the work on a file, whatever is over a limit gives way, in the order of what it costs to get back:
//!
//! 1. Backends drop the data that they can read again in parts.
//! 2. Backends are closed. Their answers stay.
//! 3. Answers are forgotten, but only when they pass their own limit.
//!
//! At each step, the file that was used longest ago goes first.

use super::budget::{CallMemory, kept_between_calls};
use super::file_entry::FileEntry;
use super::listing::Listing;
use crate::files::FileKey;
use crate::util::lock;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

/// The bytes that an entry or a backend takes however small its module is: slots, paths and headers.
const OVERHEAD: usize = 4 << 10;
/// How many paths are remembered for one file without a build id.
const MAX_PATHS: usize = 4;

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

    /// Brings it within the limits that it would have in an empty cache, and returns its size. Otherwise it would push
    /// out all others, and then go too.
    fn fit(&mut self, key: &CacheKey, limits: &CacheSize) -> CacheSize {
        let mut size = self.size(key);
        if size.debug_data > kept_between_calls(limits.debug_data) {
            self.file.shrink_to(kept_between_calls(limits.debug_data).saturating_sub(OVERHEAD));
            size = self.size(key);
        }
        if size.debug_data > limits.debug_data || size.files > limits.files || size.answers > limits.answers {
            self.close();
            self.file.size_over_limit = Some(size.debug_data).filter(|&bytes| bytes > limits.debug_data);
            size = self.size(key);
        }
        size
    }
}

/// Each entry has a lock of its own, so threads wait for each other only on the same file.
#[derive(Default)]
pub(super) struct Cache(Mutex<CacheSlots>);

#[derive(Default)]
struct CacheSlots {
    by_key: HashMap<Arc<CacheKey>, CacheSlot>,
    /// All slots, and those with a backend or listing, by the time of their last use.
    by_age: BTreeMap<u64, Arc<CacheKey>>,
    open_by_age: BTreeMap<u64, Arc<CacheKey>>,
    /// The last key of each path whose file has no build id.
    by_path: HashMap<PathBuf, Arc<CacheKey>>,
    clock: u64,
    total: CacheSize,
    /// The listings' part of `total.debug_data`.
    listing_bytes: usize,
}

#[derive(Default)]
struct CacheSlot {
    entry: Arc<Mutex<CacheEntry>>,
    last_used: u64,
    size: CacheSize,
    /// Its entries in [`CacheSlots::by_path`].
    paths: Vec<PathBuf>,
}

impl Cache {
    /// The memory for a call about this many addresses.
    pub fn budget(&self, limits: &CacheSize, addresses: usize) -> CallMemory {
        // Where no file may stay open, nothing that is read from one can be kept.
        let held = if limits.files == 0 { usize::MAX } else { lock(&self.0).held(limits) };
        CallMemory::new(limits.debug_data, held, addresses)
    }

    /// Has `work` use an entry, and then brings the cache back within its limits. `path` is remembered for
    /// [`last_key`](Self::last_key).
    pub fn with<T>(
        &self,
        key: &Arc<CacheKey>,
        path: &Path,
        limits: &CacheSize,
        work: impl FnOnce(&mut CacheEntry) -> T,
    ) -> T {
        let shared = lock(&self.0).by_key.entry(key.clone()).or_default().entry.clone();
        let mut entry = lock(&shared);
        let result = work(&mut entry);
        let (size, mut slots) = (entry.fit(key, limits), lock(&self.0));
        let mut paths = slots.remove(key).map(|slot| slot.paths).unwrap_or_default();
        if matches!(&**key, CacheKey::File(key) if key.needs_file()) {
            paths.retain(|known| known != path);
            paths.insert(0, path.to_owned());
            paths.truncate(MAX_PATHS);
        }
        if size.answers <= limits.answers {
            slots.clock += 1;
            let last_used = slots.clock;
            slots.insert(key.clone(), CacheSlot { entry: shared.clone(), last_used, size, paths });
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
    /// The debug data that counts against [`kept_between_calls`]. A listing cannot drop a part of itself, so listings may
    /// fill the rest of the limit without pushing out what files keep.
    fn held(&self, limits: &CacheSize) -> usize {
        self.total.debug_data - self.listing_bytes.min(limits.debug_data - kept_between_calls(limits.debug_data))
    }

    fn insert(&mut self, key: Arc<CacheKey>, slot: CacheSlot) {
        self.total.answers += slot.size.answers;
        self.total.debug_data += slot.size.debug_data;
        self.total.files += slot.size.files;
        self.listing_bytes += if let CacheKey::Listing(_) = *key { slot.size.debug_data } else { 0 };
        if slot.size.debug_data > 0 {
            self.open_by_age.insert(slot.last_used, key.clone());
        }
        self.by_path.extend(slot.paths.iter().map(|path| (path.clone(), key.clone())));
        self.by_age.insert(slot.last_used, key.clone());
        self.by_key.insert(key, slot);
    }

    fn remove(&mut self, key: &CacheKey) -> Option<CacheSlot> {
        let mut slot = self.by_key.remove(key)?;
        self.total.answers -= slot.size.answers;
        self.total.debug_data -= slot.size.debug_data;
        self.total.files -= slot.size.files;
        self.listing_bytes -= if let CacheKey::Listing(_) = key { slot.size.debug_data } else { 0 };
        self.by_age.remove(&slot.last_used);
        self.open_by_age.remove(&slot.last_used);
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
        let mut next = 0;
        while let excess @ 1.. = self.held(limits).saturating_sub(kept_between_calls(limits.debug_data))
            && let Some((&last_used, key)) = self.open_by_age.range(next..).next()
            && let Some(slot) = self.by_key.get_mut(key)
        {
            next = last_used + 1;
            if let Some(mut entry) = try_lock(&slot.entry).filter(|_| !matches!(**key, CacheKey::Listing(_))) {
                entry.file.shrink_to(slot.size.debug_data.saturating_sub(OVERHEAD + excess));
                // A size above 0 marks the slot as open.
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

/// `None` if the entry is in use. It is counted again when its thread is done with it.
fn try_lock(entry: &Mutex<CacheEntry>) -> Option<MutexGuard<'_, CacheEntry>> {
    match entry.try_lock() {
        Ok(entry) => Some(entry),
        Err(TryLockError::Poisoned(entry)) => Some(entry.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}
