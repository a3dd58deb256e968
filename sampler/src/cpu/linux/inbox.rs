//! The collector's end of the signal handler: installs it, and takes the stacks that it has walked.

use super::action::Action;
use super::doorbell::Doorbell;
use super::entry::{self, FIRST_STACK, STACK_BYTES, STACKS};
use super::handler::{MAX_DEPTH, SHARED, Shared, Walk};
use super::slots::Memory;
use super::system::tick_nanos;
use super::tables::Tables;
use crate::cpu::stack::{SampledStack, with_thread_labels};
use crate::cpu::time::{Signal, ThreadId};
use crate::linux::fork::{NoFork, own_space};
use crate::linux::stack_reader;
use pprof_deck::{AddressSpace, Error, ErrorKind, Result};
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::Duration;

/// After so many cut stacks in a row that a second walk does not mend, only one in each review gets a second walk.
const MAX_FUTILE_WALKS: u32 = 8;

/// A process has one at a time.
pub(crate) struct Inbox {
    shared: Arc<Shared>,
    tables: Tables,
    _handler_stacks: Memory,
    action: Option<Action>,
    futile_walks: u32,
}

fn signal_is_taken() -> Error {
    let message = "something else in this process handles SIGPROF, probably another profiler; stop it first";
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Inbox {
    pub fn open(signal: c_int) -> Result<Self> {
        entry::forget_handlers_of_parent();
        let action = Action::install(signal).ok_or_else(signal_is_taken)?;
        stack_reader::prepare();
        let space = {
            let _no_fork = NoFork::new();
            own_space()?
        };
        let (shared, mut tables) = (Arc::new(Shared::new(space, tick_nanos())?), Tables::default());
        tables.refresh(&shared, true);
        let handler_stacks = Memory::new(STACKS * STACK_BYTES)?;
        SHARED.store(Arc::as_ptr(&shared).cast_mut(), SeqCst);
        FIRST_STACK.store(handler_stacks.start(), SeqCst);
        Ok(Self { shared, tables, _handler_stacks: handler_stacks, action: Some(action), futile_walks: 0 })
    }

    pub fn space(&self) -> &AddressSpace {
        &self.shared.space
    }

    /// Whether the thread is at work on an answer to the wall clock, which a later call will receive.
    pub fn is_answering(&self, thread: ThreadId) -> bool {
        self.shared.is_answering(thread)
    }

    /// It rings when [`drain`](Self::drain) is due.
    pub fn doorbell(&self) -> Arc<Doorbell> {
        self.shared.doorbell.clone()
    }

    /// Fails if the host has replaced our handler.
    pub fn check_signal(&self) -> Result<()> {
        if self.action.as_ref().is_some_and(Action::is_in_place) { Ok(()) } else { Err(signal_is_taken()) }
    }

    /// Whether signals have been dropped since the last call.
    pub fn take_overflow(&self) -> bool {
        self.shared.has_overflowed.swap(false, Acquire)
    }

    /// Looks for libraries that have come or gone.
    pub fn review_libraries(&mut self) {
        self.tables.refresh(&self.shared, false);
        self.shared.wants_cut_stacks.store(true, Release);
    }

    /// The samples that are waiting, each thread's in their order.
    pub fn drain(&mut self) -> Vec<(Signal, SampledStack)> {
        let slots = &self.shared.slots;
        let take_out = |index| {
            // SAFETY: a published slot is filled, and ours until it is released. Its walk is moved out once.
            let taken = unsafe {
                let slot = &*slots.at(index);
                (std::ptr::read(&slot.walk), slot.addresses[..slot.walk.depth].to_vec())
            };
            slots.release(index);
            taken
        };
        let mut walks: Vec<_> = slots.published().map(take_out).collect();
        slots.rewind();
        walks.sort_by_key(|(walk, _)| walk.signal.cpu);

        let has_cut_stacks = walks.iter().any(|(walk, _)| walk.wants_new_rules);
        if has_cut_stacks {
            self.tables.refresh(&self.shared, true);
        }
        let samples = walks.into_iter().map(|(walk, addresses)| (walk.signal, self.finish(walk, addresses))).collect();
        if has_cut_stacks {
            self.shared.copies.rewind();
            self.shared.wants_cut_stacks.store(self.futile_walks < MAX_FUTILE_WALKS, Release);
        }
        samples
    }

    fn finish(&mut self, walk: Walk, addresses: Vec<u64>) -> SampledStack {
        let mended = walk.copy.and_then(|index| self.walk_again(index));
        if walk.wants_new_rules {
            self.futile_walks = if mended.is_some() { 0 } else { self.futile_walks.saturating_add(1) };
        }
        let Walk { signal, thread_name, scope, epoch, time, is_whole, .. } = walk;
        let name = thread_name.split(|&byte| byte == 0).next();
        let labels = with_thread_labels(scope.labels().cloned().unwrap_or_default(), signal.thread, name);
        let is_whole = is_whole || mended.is_some();
        SampledStack { addresses: mended.unwrap_or(addresses), is_whole, epoch, time, scope, labels }
    }

    /// The whole stack of a copy, if the rules that we now have lead to its end.
    fn walk_again(&mut self, copy_index: usize) -> Option<Vec<u64>> {
        // SAFETY: the handler has filled this slot, and handed it over with the sample.
        let copy = unsafe { &*self.shared.copies.at(copy_index) };
        let mut addresses = vec![0; MAX_DEPTH];
        let depth = self.tables.walk_whole(&self.shared.space, copy, &mut addresses);
        self.shared.copies.release(copy_index);
        Some(addresses[..depth?].to_vec())
    }
}

/// The timers must be gone by now.
impl Drop for Inbox {
    fn drop(&mut self) {
        FIRST_STACK.store(std::ptr::null_mut(), SeqCst);
        SHARED.store(std::ptr::null_mut(), SeqCst);
        self.action = None;
        while entry::is_any_handler_running() {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
