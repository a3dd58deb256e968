//! Keeps the handler's unwind table up to date as libraries come and go.

use super::handler::{self, Shared, StackCopy};
use super::libraries::Library;
use crate::linux::fork::NoFork;
use pprof_deck::unwind::{StackEnd, UnwindTable, Unwinder};
use pprof_deck::{AddressSpace, Epoch, Mapping};
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

/// A library that was unloaded before the collector could look has often been at that address before.
const RECENT_LAYOUTS: usize = 16;

/// One for the process, so that starting again compiles nothing.
static UNWINDER: LazyLock<Unwinder> = LazyLock::new(Unwinder::new);

struct Layout {
    /// What was mapped: a hash of the ranges and their files.
    fingerprint: u64,
    table: Arc<UnwindTable>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// Latest first. The handler has the first.
    recent: VecDeque<Layout>,
    /// Those that a handler may still be reading.
    retired: Vec<Layout>,
    epoch: Option<Epoch>,
}

impl Tables {
    /// Looks at what is loaded. A new library is only compiled once a stack `was_cut`, or an old one has gone.
    pub fn refresh(&mut self, shared: &Shared, was_cut: bool) {
        let _no_fork = NoFork::new();
        // It fails when descriptors have run out. The mappings then stay as they were, until the next time.
        _ = shared.space.refresh();
        let epoch = Some(shared.space.epoch());
        if std::mem::replace(&mut self.epoch, epoch) != epoch || was_cut {
            let mappings = shared.space.mappings();
            let fingerprint = hash_of(mappings.iter().map(|one| (one.range(), one.path(), one.build_id())));
            let table = Arc::new(UNWINDER.table(&shared.space));
            shared.table.store(Arc::as_ptr(&table).cast_mut(), Ordering::SeqCst);
            let same = self.recent.iter().position(|layout| layout.fingerprint == fingerprint);
            self.retired.extend(self.recent.remove(same.unwrap_or(RECENT_LAYOUTS - 1)));
            self.recent.push_front(Layout { fingerprint, table });
        }
        if !handler::is_any_running() {
            self.retired.clear();
        }
    }

    /// Walks a copy by each recent layout, until one leads to the outermost frame. Returns the depth.
    pub fn walk_whole(&mut self, space: &AddressSpace, copy: &StackCopy, addresses: &mut [u64]) -> Option<usize> {
        let read = |address: u64| {
            let bytes = copy.bytes[..copy.len].get(address.checked_sub(copy.registers.sp())? as usize..)?;
            bytes.first_chunk().copied().map(u64::from_ne_bytes)
        };
        let mut walk = |layout: &Layout| {
            let (depth, end) = layout.table.walk(&copy.registers, read, addresses);
            (end == StackEnd::Whole).then_some(depth)
        };
        self.recent.iter().find_map(&mut walk).or_else(|| walk(self.add_layout_with(space, copy.libraries.list())?))
    }

    /// The mappings of now, with these libraries in place of what is there. `None` if that was tried already.
    fn add_layout_with(&mut self, space: &AddressSpace, libraries: &[Library]) -> Option<&Layout> {
        let keys: Vec<_> = libraries.iter().map(Library::key).collect();
        let fingerprint = hash_of([(self.recent.front()?.fingerprint, keys)].into_iter());
        if self.recent.iter().any(|layout| layout.fingerprint == fingerprint) {
            return None;
        }
        let (_no_fork, now, then) = (NoFork::new(), space.mappings(), AddressSpace::new());
        let is_gone =
            |old: &Mapping| !now.iter().any(|new| new.path() == old.path() && new.range().contains(&old.range().start));
        let gone = libraries.iter().filter_map(Library::mappings).flatten().filter(is_gone);
        now.iter().cloned().chain(gone).for_each(|mapping| _ = then.map(mapping));
        self.retired.extend(self.recent.remove(RECENT_LAYOUTS - 1));
        self.recent.insert(1, Layout { fingerprint, table: Arc::new(UNWINDER.table(&then)) });
        self.recent.get(1)
    }
}

fn hash_of(items: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}
