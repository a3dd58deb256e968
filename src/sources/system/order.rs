//! Holds events for the length of the window, and hands them on by time.

use super::event::{EventKind, MachineChange};
use super::image_cost::mapping_bytes;
use super::sample::{GivenStack, NamedFrames, PartContent, StackPart, ThreadSample};
use crate::Labels;
use crate::builder::OwnedFrame;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// What an event costs beside its lists: its place in the tree, which is half full at worst, and their headers.
const EVENT_BYTES: usize = 2 * size_of::<EventKind<'_>>() + 96;

#[derive(Default)]
pub(super) struct EventWindow {
    pub window: u64,
    pub max_bytes: usize,
    pub bytes: usize,
    /// By time and order of arrival.
    events: BTreeMap<(u64, u64), EventKind<'static>>,
    arrivals: u64,
    /// The latest time that the host has given.
    pub newest: u64,
}

impl EventWindow {
    #[inline]
    pub fn is_needless(&self) -> bool {
        self.window == 0 && self.events.is_empty()
    }

    pub fn push(&mut self, time: u64, event: EventKind<'_>) {
        let event = owned(event);
        self.bytes += bytes(&event);
        self.arrivals += 1;
        self.events.insert((time, self.arrivals), event);
    }

    /// The oldest event, if none can come before it any more or there is no room for it.
    pub fn pop(&mut self, now: u64) -> Option<(u64, EventKind<'static>)> {
        self.newest = self.newest.max(now);
        let oldest = self.events.first_entry()?;
        let time = oldest.key().0;
        if self.newest - time.min(self.newest) < self.window && self.bytes <= self.max_bytes {
            return None;
        }
        let event = oldest.remove();
        self.bytes -= bytes(&event);
        Some((time, event))
    }
}

fn bytes(event: &EventKind<'static>) -> usize {
    EVENT_BYTES
        + match event {
            EventKind::Sample(sample) => {
                let labels = sample.head.labels.as_ref().map_or(0, Labels::bytes);
                8 * sample.values.len() + labels + sample.stack.as_ref().map_or(0, stack_bytes)
            }
            EventKind::Stack(StackPart { content: PartContent::Pcs(pcs), .. }) | EventKind::Key(_, pcs) => {
                8 * pcs.len()
            }
            EventKind::LostSamples(values) => 8 * values.len(),
            EventKind::MachineChange(MachineChange::Image { mapping, .. }) => mapping_bytes(mapping),
            EventKind::MachineChange(
                MachineChange::ProcessStart { name, .. }
                | MachineChange::ProcessName { name, .. }
                | MachineChange::Exec { name, .. }
                | MachineChange::ThreadName { name, .. },
            ) => name.len(),
            EventKind::MachineChange(_) | EventKind::Stack(_) | EventKind::LostEvents(_) => 0,
        }
}

fn owned(event: EventKind<'_>) -> EventKind<'static> {
    match event {
        EventKind::MachineChange(change) => EventKind::MachineChange(change),
        EventKind::Sample(ThreadSample { head, values, stack }) => {
            EventKind::Sample(ThreadSample { head, values: own(values), stack: stack.map(owned_stack) })
        }
        EventKind::Stack(StackPart { pid, tid, cpu, sample_time, content }) => {
            let content = match content {
                PartContent::Pcs(pcs) => PartContent::Pcs(own(pcs)),
                PartContent::Key { kernel, key } => PartContent::Key { kernel, key },
            };
            EventKind::Stack(StackPart { pid, tid, cpu, sample_time, content })
        }
        EventKind::Key(key, pcs) => EventKind::Key(key, own(pcs)),
        EventKind::LostSamples(values) => EventKind::LostSamples(own(values)),
        EventKind::LostEvents(count) => EventKind::LostEvents(count),
    }
}

fn stack_bytes(stack: &GivenStack<'static>) -> usize {
    let frames = stack.frames.as_ref().map_or(0, |frames| frames.shared().iter().map(OwnedFrame::bytes).sum());
    let bytes = 8 * (stack.kernel.len() + stack.user.len()) + frames;
    #[cfg(feature = "unwind")]
    let bytes = bytes + stack.copy.as_ref().map_or(0, |copy| size_of_val(&**copy) + copy.bytes.len());
    bytes
}

fn owned_stack(stack: GivenStack<'_>) -> GivenStack<'static> {
    let frames = stack.frames.map(|frames| NamedFrames::Owned(frames.shared()));
    GivenStack {
        kernel: own(stack.kernel),
        user: own(stack.user),
        #[cfg(feature = "unwind")]
        copy: stack
            .copy
            .map(|copy| Box::new(super::sample::StackCopy { registers: copy.registers, bytes: own(copy.bytes) })),
        frames,
    }
}

fn own<T: Clone>(list: Cow<'_, [T]>) -> Cow<'static, [T]> {
    Cow::Owned(list.into_owned())
}
