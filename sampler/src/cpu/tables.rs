//! Keeps the handler's unwind table up to date as libraries come and go.

use super::fork::NoFork;
use super::handler::{self, Shared};
use pprof_deck::unwind::{Registers, StackEnd, UnwindTable, Unwinder};
use pprof_deck::{Epoch, Mapping};
use std::collections::VecDeque;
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
            let fingerprint = fingerprint(&shared.space.mappings());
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

    /// Walks a stack copy by each recent layout, until one leads to the outermost frame. Returns the depth.
    pub fn walk_whole(&self, registers: &Registers, stack: &[u8], addresses: &mut [u64]) -> Option<usize> {
        let read = |address: u64| {
            let bytes = stack.get(address.checked_sub(registers.sp())? as usize..)?;
            bytes.first_chunk().copied().map(u64::from_ne_bytes)
        };
        let mut walks = self.recent.iter().map(|layout| layout.table.walk(registers, read, addresses));
        walks.find(|&(_, end)| end == StackEnd::Whole).map(|(depth, _)| depth)
    }
}

fn fingerprint(mappings: &[Mapping]) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    mappings.iter().for_each(|mapping| (mapping.range(), mapping.path(), mapping.build_id()).hash(&mut hasher));
    hasher.finish()
}
