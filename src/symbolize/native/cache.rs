//! Keeps each module's answers and backend between calls, within limits.

use super::backend::{Backend, Key, Open};
use super::search::{Options, Search, Trail};
use super::table::{Batch, Table};
use crate::space::FileOffset;
use crate::util::lock;
use crate::{FrameSink, Mapping, Result};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// The bytes that an entry or a backend takes however small its module is: keys, paths and headers.
const OVERHEAD: usize = 4 << 10;

/// Limits, or the use of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub answers: usize,
    pub debug_data: usize,
    pub files: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { answers: 64 << 20, debug_data: 256 << 20, files: 64 }
    }
}

/// One module.
#[derive(Default)]
pub(super) struct Entry {
    table: Table,
    backend: Option<Box<dyn Backend>>,
    trail: Trail,
    /// What the backend held, if it was closed for being over the limit all by itself.
    outgrew: Option<usize>,
}

impl Entry {
    pub fn symbolize(
        &mut self,
        open: Open,
        options: &Options,
        module: &Mapping,
        addresses: &[u64],
        sink: &mut FrameSink<'_>,
    ) -> Result<()> {
        if !self.trail.is_current() {
            *self = Self::default();
        }
        let offsets: Vec<FileOffset> = addresses.iter().map(|&address| module.offset_of(address)).collect();
        let unknown = self.table.unknown(&offsets);
        if let Some(bytes) = self.outgrew.take_if(|_| !unknown.is_empty()) {
            let size = bytes.div_ceil(1 << 20);
            sink.note(format!("its debug data was read again; raise max_debug_memory above {size} MiB to keep it"));
        }
        let result = self.learn(unknown, open, options, module);
        self.table.replay(&offsets, addresses, sink);
        self.trail.notes.iter().for_each(|note| sink.note(note));
        if result.is_err() {
            *self = Self::default();
        } else if self.backend.as_ref().is_some_and(|backend| !backend.keeps_answers()) {
            self.table = Table::default();
            self.trail.notes.clear();
        }
        result
    }

    fn learn(&mut self, offsets: Vec<FileOffset>, open: Open, options: &Options, module: &Mapping) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut search = Search::new(module, options, &mut self.trail);
        let backend = match &mut self.backend {
            Some(backend) => backend,
            closed => closed.insert(open(&mut search)?),
        };
        let mut batch = Batch::new(&mut self.table, offsets);
        if let Err(error) = backend.lookup(&mut batch, &mut search) {
            search.note(error.to_string());
        }
        batch.finish();
        self.trail.files().for_each(|file| file.release(&file));
        Ok(())
    }

    /// Drops what would not fit even in an empty cache. It would push out every other module, and then go too.
    fn shed(&mut self, limits: &Limits) {
        let usage = self.usage();
        if usage.answers > limits.answers {
            *self = Self::default();
        } else if usage.debug_data > limits.debug_data || usage.files > limits.files {
            self.backend = None;
            self.outgrew = Some(usage.debug_data).filter(|&bytes| bytes > limits.debug_data);
        }
    }

    fn usage(&self) -> Limits {
        Limits {
            answers: OVERHEAD + self.table.memory() + self.trail.memory(),
            debug_data: self.backend.as_ref().map_or(0, |backend| OVERHEAD + backend.memory()),
            files: self.trail.files().filter(|file| file.id().is_some()).count(),
        }
    }
}

/// Each entry has a lock of its own, so threads wait for each other only on the same module.
#[derive(Default)]
pub(super) struct Cache(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    by_key: HashMap<Key, Slot>,
    /// All slots, and those with a backend, by the time of their last use.
    by_age: BTreeMap<u64, Key>,
    open_by_age: BTreeMap<u64, Key>,
    clock: u64,
    answers: usize,
    debug_data: usize,
    files: usize,
}

struct Slot {
    entry: Arc<Mutex<Entry>>,
    used: u64,
    usage: Limits,
}

impl Cache {
    pub fn with<T>(&self, key: Key, limits: &Limits, work: impl FnOnce(&mut Entry) -> T) -> T {
        let shared = lock(&self.0).entry(&key);
        let mut entry = lock(&shared);
        let result = work(&mut entry);
        entry.shed(limits);
        let usage = entry.usage();
        let mut slots = lock(&self.0);
        slots.put(key, shared.clone(), usage);
        drop(entry);
        slots.trim(limits);
        result
    }
}

impl Slots {
    fn entry(&mut self, key: &Key) -> Arc<Mutex<Entry>> {
        self.by_key.get(key).map(|slot| slot.entry.clone()).unwrap_or_else(|| {
            let entry = Arc::<Mutex<Entry>>::default();
            self.put(key.clone(), entry.clone(), Limits { answers: 0, debug_data: 0, files: 0 });
            entry
        })
    }

    fn put(&mut self, key: Key, entry: Arc<Mutex<Entry>>, usage: Limits) {
        self.remove(&key);
        self.clock += 1;
        self.insert(key, Slot { entry, used: self.clock, usage });
    }

    fn insert(&mut self, key: Key, slot: Slot) {
        self.answers += slot.usage.answers;
        self.debug_data += slot.usage.debug_data;
        self.files += slot.usage.files;
        if slot.usage.debug_data > 0 {
            self.open_by_age.insert(slot.used, key.clone());
        }
        self.by_age.insert(slot.used, key.clone());
        self.by_key.insert(key, slot);
    }

    fn remove(&mut self, key: &Key) -> Option<Slot> {
        let slot = self.by_key.remove(key)?;
        self.answers -= slot.usage.answers;
        self.debug_data -= slot.usage.debug_data;
        self.files -= slot.usage.files;
        self.by_age.remove(&slot.used);
        self.open_by_age.remove(&slot.used);
        Some(slot)
    }

    fn trim(&mut self, limits: &Limits) {
        while self.answers > limits.answers
            && let Some((_, key)) = self.by_age.pop_first()
        {
            self.remove(&key);
        }
        while (self.debug_data > limits.debug_data || self.files > limits.files)
            && let Some((_, key)) = self.open_by_age.pop_first()
            && let Some(mut slot) = self.remove(&key)
        {
            // An entry that is in use is counted again when its thread is done with it.
            match slot.entry.try_lock() {
                Ok(mut entry) => entry.backend = None,
                Err(std::sync::TryLockError::WouldBlock) => {}
                Err(std::sync::TryLockError::Poisoned(_)) => continue,
            }
            slot.usage = Limits { debug_data: 0, files: 0, ..slot.usage };
            self.insert(key, slot);
        }
    }
}
