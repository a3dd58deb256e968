//! Copies a recorder while its threads write, and works out the stack that each thread's kept history starts with.

use super::block::{EnteredCall, EventBlock, Record};
use super::shared::{RecorderState, RegisteredThread, Unrecorded};
use super::sync::{MODEL_CHECKING, Ordering};
use crate::space::Pin;
use crate::util::lock;
use crate::{AddressSpace, Epoch};
use foldhash::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// A try fails only if a thread overwrites the whole ring while its stack is being copied.
const MAX_TRIES: usize = if MODEL_CHECKING { 1 } else { 8 };

/// Everything that a recorder held at one moment.
pub(super) struct Capture {
    blocks: Vec<EventBlock>,
    /// In the order in which they started.
    pub threads: Vec<ThreadHistory>,
    pub names: HashMap<u64, Arc<str>>,
    pub space: Option<AddressSpace>,
    /// Keeps the blocks' epochs from expiring.
    _pins: Vec<Pin>,
    /// The time of the latest record that is gone.
    pub lost_until: u64,
    pub overwritten_calls: u64,
    pub unrecorded_calls: u64,
    /// The unrecorded calls that the ring still has a time for, in batches: the time of the last call, and the number of calls.
    pub unrecorded: Vec<(u64, u64)>,
    pub refused_threads: u64,
}

/// What is kept of one thread: blocks with no gap between them.
pub(super) struct ThreadHistory {
    pub id: u64,
    pub name: Box<[u8]>,
    blocks: Vec<usize>,
    pub start: u64,
    /// The calls that were open at `start`, outermost first.
    pub base: Vec<EnteredCall>,
    /// Whether a call that found no room on the stack was open then.
    pub too_deep: bool,
    /// Whether there were more calls outside `base`, which could not be read.
    pub truncated: bool,
}

/// A thread that had not ended.
struct RunningThread {
    registered: RegisteredThread,
    /// Its open calls, in [`RunningThreads::calls`].
    stack: Range<usize>,
    /// The stack was copied while the thread wrote the blocks from this number to `newest`.
    stack_since: u64,
    newest: EventBlock,
}

/// A copy of the registry, with the stack and the newest block of each thread on it.
struct RunningThreads {
    threads: Vec<RunningThread>,
    calls: Vec<EnteredCall>,
    /// The number of threads that have started.
    serials: u64,
    ended_calls: u64,
    refused_threads: u64,
}

impl RunningThreads {
    /// Nothing may be allocated under the registry's lock, so this starts again with more room until all fits.
    fn new(shared: &RecorderState) -> Self {
        let (mut thread_room, mut call_room) = (16, 1024);
        loop {
            let (mut threads, mut calls) = (Vec::with_capacity(thread_room), Vec::with_capacity(call_room));
            let (registry, mut thread_count, mut call_count) = (lock(&shared.registry), 0, 0);
            for (index, registered) in registry.by_slot.iter().enumerate() {
                let Some(registered) = registered else { continue };
                let slot = shared.slots.get(index);
                let (before, start) = (slot.read(registered.serial), calls.len());
                (thread_count, call_count) = (thread_count + 1, call_count + before.header.depth);
                if thread_count <= thread_room && call_count <= call_room {
                    shared.pages.copy(index, before.header.depth, &mut calls);
                    let (stack, stack_since) = (start..calls.len(), before.position.number());
                    threads.push(RunningThread {
                        registered: registered.clone(),
                        stack,
                        stack_since,
                        newest: slot.read(registered.serial),
                    });
                }
            }
            if threads.len() == thread_count {
                let (serials, ended_calls) = (registry.next_serial, registry.ended_calls);
                return Self { threads, calls, serials, ended_calls, refused_threads: registry.refused_threads };
            }
            (thread_room, call_room) = (thread_room.max(thread_count + 16), call_room.max(2 * call_count));
        }
    }
}

impl Capture {
    pub fn new(shared: &RecorderState) -> Self {
        let mut tries = 1;
        loop {
            let capture = Self::try_once(shared);
            if tries == MAX_TRIES || !capture.threads.iter().any(|thread| thread.truncated) {
                return capture;
            }
            tries += 1;
        }
    }

    fn try_once(shared: &RecorderState) -> Self {
        let RunningThreads { threads: running, calls, serials, ended_calls: mut overwritten_calls, refused_threads } =
            RunningThreads::new(shared);
        let running: HashMap<u64, RunningThread> =
            running.into_iter().map(|thread| (thread.registered.serial, thread)).collect();

        let mut blocks = Vec::with_capacity(shared.ring.filled_cells() + running.len());
        shared.ring.copy_into(&mut blocks);
        let lost_until = shared.ring.lost_until();
        let batches = blocks.iter().filter(|block| block.serial == Unrecorded::SERIAL);
        let mut unrecorded: Vec<_> = batches.map(|block| (block.header.time, Unrecorded::BATCH)).collect();
        let unrecorded_calls = shared.unrecorded.0.calls.load(Ordering::Acquire);
        let rest = (shared.unrecorded.0.latest_time.load(Ordering::Relaxed), unrecorded_calls % Unrecorded::BATCH);
        unrecorded.extend((rest.1 > 0 && rest.0 >= lost_until).then_some(rest));
        // What was flushed after the slots were read has no stack to go with it.
        blocks.retain(|block| match running.get(&block.serial) {
            Some(thread) => block.position.number() < thread.newest.position.number(),
            None => block.serial < serials,
        });
        blocks.extend(running.values().map(|thread| thread.newest.clone()));
        let epochs: HashSet<u64> = blocks.iter().map(|block| block.header.epoch).collect();
        let pins = shared.space.iter().flat_map(|space| epochs.iter().map(|&bits| space.pin(Epoch::from_bits(bits))));
        let _pins = pins.collect();

        let mut order: Vec<_> =
            blocks.iter().zip(0..).map(|(b, index)| (b.serial, b.position.number(), index)).collect();
        order.sort_unstable();
        let mut threads = Vec::new();
        for own in order.chunk_by(|a, b| a.0 == b.0) {
            let unbroken = own.chunk_by(|a, b| a.1 + 1 == b.1).next_back().unwrap_or(own);
            let indexes: Vec<usize> = unbroken.iter().map(|&(.., index)| index).collect();
            let (first, running) = (&blocks[indexes[0]], running.get(&own[0].0));
            let Some((history, begun)) = ThreadHistory::new(&blocks, indexes, running, &calls) else { continue };
            match running {
                Some(_) => overwritten_calls += first.header.calls,
                None => overwritten_calls -= begun,
            }
            threads.push(history);
        }
        let (names, space) = (shared.names.copy(), shared.space.clone());
        Self {
            blocks,
            threads,
            names,
            space,
            _pins,
            lost_until,
            overwritten_calls,
            unrecorded_calls,
            unrecorded,
            refused_threads,
        }
    }

    pub fn blocks<'a>(&'a self, thread: &'a ThreadHistory) -> impl Iterator<Item = &'a EventBlock> {
        thread.blocks.iter().map(|&index| &self.blocks[index])
    }
}

impl ThreadHistory {
    /// Also returns the number of calls that begin in it. There is none for a thread without events, or for one that
    /// has ended and whose last block is gone.
    fn new(
        all: &[EventBlock],
        blocks: Vec<usize>,
        running: Option<&RunningThread>,
        stacks: &[EnteredCall],
    ) -> Option<(Self, u64)> {
        let (first, last) = (&all[*blocks.first()?], &all[*blocks.last()?]);
        let (id, name) = match running {
            Some(thread) => (thread.registered.id, (*thread.registered.name).into()),
            None => last.ended_thread()?,
        };
        let name = if name.is_empty() { id.to_string().into_bytes().into() } else { name };
        let records = || blocks.iter().flat_map(|&index| all[index].records());
        let start = if first.header.calls == 0 { records().next()?.0 } else { first.header.time };

        // The calls of the first stack that have ended since, innermost first.
        let (mut ended, mut depth, mut calls) = (Vec::new(), 0usize, 0);
        records().for_each(|(_, record)| match record {
            Record::Enter(_) => (depth, calls) = (depth + 1, calls + 1),
            Record::DeepEnter => calls += 1,
            Record::Exit(_, call) if depth == 0 => ended.extend(call),
            Record::Exit(..) => depth -= 1,
            _ => {}
        });
        // The others were on the stack all the while, so a copy made at any time within the history has them right.
        let copy = running.filter(|thread| thread.stack_since >= first.position.number());
        let still_open = first.header.depth - ended.len();
        let outer = copy.and_then(|thread| stacks[thread.stack.clone()].get(..still_open)).unwrap_or_default();
        let base = outer.iter().chain(ended.iter().rev()).copied().collect();
        let (too_deep, truncated) = (first.header.too_deep, outer.len() < still_open);
        Some((Self { id, name, blocks, start, base, too_deep, truncated }, calls))
    }
}
