//! The recording path: it matches each exit with its call, and fills in the exits that never came.

use super::block::{BlockHeader, BlockPosition, Encoder, EnteredCall, Exit, MAX_RECORD_BITS, PAYLOAD_BITS, Record};
use super::event::Event;
use super::shared::{RecorderState, RegisteredThread};
use super::stack::{CallStack, OpenCall};
use crate::util::lock;
use std::sync::Arc;

/// Records the calls of one thread, or of one fiber. It can move between threads, but is not for signal handlers.
///
/// Dropping it ends the thread. Calls that are still open end at the time of its last event, and count as
/// [`Counter::MissingLeave`](crate::Counter::MissingLeave).
pub struct ThreadRecorder {
    shared: Arc<RecorderState>,
    /// `None` if there was no slot.
    writer: Option<Writer>,
}

/// Aligned, so that the writers of two threads never share a cache line.
#[repr(align(64))]
struct Writer {
    slot: usize,
    serial: u64,
    encoder: Encoder,
    stack: CallStack,
    /// The calls up to this depth began before the block did.
    inherited: usize,
    /// The open calls that found no room on the stack.
    too_deep: u64,
    epoch: u64,
    calls: u64,
}

impl ThreadRecorder {
    pub(super) fn new(shared: Arc<RecorderState>, id: u64, name: Arc<[u8]>) -> Self {
        let writer = Writer::join(&shared, id, name);
        Self { shared, writer }
    }

    /// Records an event, with no lock, allocation or wait. An end that does not match the innermost call searches the
    /// stack.
    #[inline]
    pub fn record(&mut self, event: Event) {
        let shared = &*self.shared;
        let Some(writer) = &mut self.writer else {
            if event.exit.is_none() {
                shared.count_unrecorded_call(event.time);
            }
            return;
        };
        let mut time = event.time.unwrap_or_else(|| shared.clock.now());
        if time < writer.encoder.time {
            time = writer.encoder.time;
            writer.write_rare(shared, time, Record::BackwardTime);
        }
        match event.exit {
            None => writer.enter(
                shared,
                OpenCall { call: EnteredCall { function: event.function, entered: time }, token: event.token },
            ),
            Some(exit) => writer.exit(shared, time, exit, event.function, event.token),
        }
    }

    /// How many calls are open. It is always 0 for a thread that found no room.
    pub fn depth(&self) -> u64 {
        self.writer.as_ref().map_or(0, |writer| writer.stack.depth as u64 + writer.too_deep)
    }
}

impl Writer {
    fn join(shared: &RecorderState, id: u64, name: Arc<[u8]>) -> Option<Self> {
        let mut registry = lock(&shared.registry);
        let slot = match registry.vacant.pop() {
            Some(slot) => slot,
            None if registry.by_slot.len() < shared.slots.len() => {
                registry.by_slot.push(None);
                registry.by_slot.len() - 1
            }
            None => {
                registry.refused_threads += 1;
                return None;
            }
        };
        let (serial, epoch) = (registry.next_serial, shared.epoch());
        registry.next_serial += 1;
        registry.by_slot[slot] = Some(RegisteredThread { serial, id, name });
        shared.slots.get(slot).start(BlockPosition::default(), BlockHeader { epoch, ..BlockHeader::default() });
        let (encoder, stack) = (Encoder::default(), CallStack::new(slot));
        Some(Self { slot, serial, encoder, stack, inherited: 0, too_deep: 0, epoch, calls: 0 })
    }

    #[inline(always)]
    fn enter(&mut self, shared: &RecorderState, open: OpenCall) {
        let epoch = shared.epoch();
        if epoch != self.epoch {
            self.epoch = epoch;
            self.flush(shared);
        }
        if self.too_deep == 0 && self.stack.reserve(&shared.pages) {
            self.make_room(shared, MAX_RECORD_BITS);
            self.write(shared, open.call.entered, Record::Enter(open.call.function));
            self.stack.push(&shared.pages, open);
        } else {
            self.write_rare(shared, open.call.entered, Record::DeepEnter);
            self.too_deep += 1;
        }
        self.calls += 1;
    }

    #[inline(always)]
    fn exit(&mut self, shared: &RecorderState, time: u64, exit: Exit, function: u64, token: u64) {
        match self.stack.top(&shared.pages) {
            Some(top) if self.too_deep == 0 && top.matches(function, token) => self.pop(shared, time, exit, top.call),
            _ => self.mend(shared, time, exit, function, token),
        }
    }

    #[inline(always)]
    fn pop(&mut self, shared: &RecorderState, time: u64, exit: Exit, call: EnteredCall) {
        self.make_room(shared, MAX_RECORD_BITS);
        if self.stack.depth > self.inherited {
            self.write(shared, time, Record::Exit(exit, None));
        } else {
            self.write_rare(shared, time, Record::Exit(exit, Some(call)));
            self.inherited -= 1;
        }
        self.stack.pop(&shared.pages);
    }

    /// Handles an exit that is not the innermost call's.
    #[cold]
    fn mend(&mut self, shared: &RecorderState, time: u64, exit: Exit, function: u64, token: u64) {
        // Nothing is known of the calls that are too deep, so each end is taken to be the innermost one's.
        if self.too_deep > 0 {
            if self.too_deep == 1 {
                self.write_rare(shared, time, Record::DeepExit);
            }
            self.too_deep -= 1;
        } else if let Some(inside) = self.stack.find(&shared.pages, function, token) {
            self.pop_many(shared, time, Exit::Mended, inside);
            self.pop_many(shared, time, exit, 1);
        } else {
            self.write_rare(shared, time, Record::Unmatched);
        }
    }

    #[inline(never)]
    fn pop_many(&mut self, shared: &RecorderState, time: u64, exit: Exit, count: usize) {
        for _ in 0..count {
            let Some(top) = self.stack.top(&shared.pages) else { return };
            self.pop(shared, time, exit, top.call);
        }
    }

    #[inline(always)]
    fn make_room(&mut self, shared: &RecorderState, bits: usize) {
        if self.encoder.position.bits() + bits > PAYLOAD_BITS {
            self.flush(shared);
        }
    }

    #[inline(always)]
    fn write(&mut self, shared: &RecorderState, time: u64, record: Record) {
        let slot = shared.slots.get(self.slot);
        self.encoder.record(slot.payload(), time, record);
        slot.publish(self.encoder.position);
    }

    #[cold]
    fn write_rare(&mut self, shared: &RecorderState, time: u64, record: Record) {
        self.make_room(shared, MAX_RECORD_BITS);
        self.write(shared, time, record);
    }

    /// Moves the block to the ring, and starts the next.
    #[cold]
    fn flush(&mut self, shared: &RecorderState) {
        let (slot, Encoder { position, time, .. }) = (shared.slots.get(self.slot), &self.encoder);
        let (position, time) = (*position, *time);
        shared.ring.push(self.serial, position, time, slot.header(position), slot.payload());
        self.encoder.start_next_block();
        let (depth, too_deep) = (self.stack.depth, self.too_deep > 0);
        slot.start(self.encoder.position, BlockHeader { time, depth, too_deep, epoch: self.epoch, calls: self.calls });
        self.inherited = depth;
    }

    fn end(&mut self, shared: &RecorderState) {
        let time = self.encoder.time;
        if self.too_deep > 0 {
            self.write_rare(shared, time, Record::DeepExit);
            self.too_deep = 0;
        }
        self.pop_many(shared, time, Exit::Mended, self.stack.depth);

        // Under the lock, so that a snapshot finds the thread either in its slot or whole in the ring.
        let mut registry = lock(&shared.registry);
        let Some(RegisteredThread { id, name, .. }) = registry.by_slot[self.slot].take() else { return };
        if self.encoder.position.0 != 0 {
            self.make_room(shared, MAX_RECORD_BITS + 8 * name.len());
            let payload = shared.slots.get(self.slot).payload();
            self.encoder.record(payload, time, Record::End { id, name_len: name.len() });
            self.encoder.bytes(payload, &name);
            self.flush(shared);
        }
        registry.ended_calls += self.calls;
        registry.vacant.push(self.slot);
        // Before `name` is freed.
        drop(registry);
    }
}

impl Drop for ThreadRecorder {
    fn drop(&mut self) {
        if let Some(writer) = &mut self.writer {
            writer.end(&self.shared);
        }
    }
}

impl std::fmt::Debug for ThreadRecorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let recorded = self.writer.is_some();
        f.debug_struct("ThreadRecorder").field("recorded", &recorded).field("depth", &self.depth()).finish()
    }
}
