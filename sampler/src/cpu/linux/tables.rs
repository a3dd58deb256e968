//! Keeps the handler's unwind table up to date as libraries come and go.
//!
//! A table has the rules of all that was mapped at one time: a *layout*. The handler walks by the latest. A stack that
//! it could not finish is walked again from a copy, by the recent layouts too, since its library may be gone by then.

use super::entry::is_any_handler_running;
use super::handler::{Shared, StackCopy};
use super::libraries::Library;
use crate::linux::fork::NoFork;
use crate::linux::unload::{Part, on_unload};
use pprof_deck::unwind::{StackEnd, UnwindTable, Unwinder};
use pprof_deck::{AddressSpace, Epoch, Mapping};
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const RECENT_LAYOUTS: usize = 16;
/// How often a table is made again for the same mappings. A file that could not be read before may be readable now.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Call it with a [`NoFork`].
fn table_of(space: &AddressSpace) -> Arc<UnwindTable> {
    /// One for the process, so that starting again compiles nothing.
    static UNWINDER: Mutex<Option<Unwinder>> = Mutex::new(None);
    on_unload(Part::UnwindRules, || drop(UNWINDER.try_lock().map(|mut unwinder| unwinder.take())));
    let mut unwinder = UNWINDER.lock().unwrap_or_else(PoisonError::into_inner);
    Arc::new(unwinder.get_or_insert_with(Unwinder::new).table(space))
}

struct Layout {
    /// A hash of the ranges and their files.
    fingerprint: u64,
    table: Arc<UnwindTable>,
    made: Instant,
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
    /// Looks at what is loaded. A new library is compiled only once a stack `wants_new_rules`, or an old one has gone.
    pub fn refresh(&mut self, shared: &Shared, wants_new_rules: bool) {
        let _no_fork = NoFork::new();
        // It fails when descriptors have run out. The mappings then stay as they were, until the next time.
        _ = shared.space.refresh();
        let epoch = Some(shared.space.epoch());
        if std::mem::replace(&mut self.epoch, epoch) != epoch || wants_new_rules {
            self.add_current_layout(shared);
        }
        if !is_any_handler_running() {
            self.retired.clear();
        }
    }

    fn add_current_layout(&mut self, shared: &Shared) {
        let mappings = shared.space.mappings();
        let fingerprint = hash_of(mappings.iter().map(|one| (one.range(), one.path(), one.build_id())));
        let same = self.recent.iter().position(|layout| layout.fingerprint == fingerprint);
        if same == Some(0) && self.recent[0].made.elapsed() < RETRY_AFTER {
            return;
        }
        let table = table_of(&shared.space);
        shared.table.store(Arc::as_ptr(&table).cast_mut(), Ordering::SeqCst);
        self.retired.extend(self.recent.remove(same.unwrap_or(RECENT_LAYOUTS - 1)));
        self.recent.push_front(Layout { fingerprint, table, made: Instant::now() });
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

    /// Adds the layout of now, with these libraries in place of what is at their addresses. `None` if that has been
    /// tried already.
    fn add_layout_with(&mut self, space: &AddressSpace, libraries: &[Library]) -> Option<&Layout> {
        let places: Vec<_> = libraries.iter().map(|library| (library.bias, library.path())).collect();
        let fingerprint = hash_of([(self.recent.front()?.fingerprint, places)].into_iter());
        if self.recent.iter().any(|layout| layout.fingerprint == fingerprint) {
            return None;
        }
        let _no_fork = NoFork::new();
        let (mapped_now, space_then) = (space.mappings(), AddressSpace::new());
        let is_gone = |old: &Mapping| {
            !mapped_now.iter().any(|new| new.path() == old.path() && new.range().contains(&old.range().start))
        };
        let gone = libraries.iter().filter_map(Library::mappings).flatten().filter(is_gone);
        mapped_now.iter().cloned().chain(gone).for_each(|mapping| _ = space_then.map(mapping));
        self.retired.extend(self.recent.remove(RECENT_LAYOUTS - 1));
        self.recent.insert(1, Layout { fingerprint, table: table_of(&space_then), made: Instant::now() });
        self.recent.get(1)
    }
}

fn hash_of(items: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}
