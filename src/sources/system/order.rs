//! Holds events for the length of the window, and hands them on by time.

use super::event::{Change, Content, Kind, StackPart, ThreadSample};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// What an event costs beside its lists: its place in the tree, which is half full at worst, and their headers.
const EVENT_BYTES: usize = 2 * size_of::<Kind<'_>>() + 96;

#[derive(Default)]
pub(super) struct Queue {
    pub window: u64,
    pub max_bytes: usize,
    pub bytes: usize,
    /// By time and order of arrival.
    events: BTreeMap<(u64, u64), Kind<'static>>,
    arrivals: u64,
    newest: u64,
}

impl Queue {
    #[inline]
    pub fn is_needless(&self) -> bool {
        self.window == 0 && self.events.is_empty()
    }

    pub fn push(&mut self, time: u64, event: Kind<'_>) {
        self.bytes += bytes(&event);
        self.arrivals += 1;
        self.events.insert((time, self.arrivals), owned(event));
    }

    /// The oldest event, if none can come before it any more or there is no room for it.
    pub fn pop(&mut self, now: u64) -> Option<(u64, Kind<'static>)> {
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

fn bytes(event: &Kind<'_>) -> usize {
    EVENT_BYTES
        + match event {
            Kind::Sample(sample) => {
                8 * (sample.values.len() + sample.stack.iter().flatten().map(|pcs| pcs.len()).sum::<usize>())
            }
            Kind::Stack(StackPart { content: Content::Pcs(pcs), .. }) | Kind::Key(_, pcs) => 8 * pcs.len(),
            Kind::LostSamples(values) => 8 * values.len(),
            Kind::Change(Change::Image { mapping, .. }) => 256 + mapping.path().as_os_str().len(),
            Kind::Change(
                Change::ProcessStart { name, .. }
                | Change::ProcessName { name, .. }
                | Change::Exec { name, .. }
                | Change::ThreadName { name, .. },
            ) => name.len(),
            Kind::Change(_) | Kind::Stack(_) | Kind::LostEvents(_) => 0,
        }
}

fn owned(event: Kind<'_>) -> Kind<'static> {
    fn own<T: Clone>(list: Cow<'_, [T]>) -> Cow<'static, [T]> {
        Cow::Owned(list.into_owned())
    }
    match event {
        Kind::Change(change) => Kind::Change(change),
        Kind::Sample(ThreadSample { head, values, stack }) => {
            Kind::Sample(ThreadSample { head, values: own(values), stack: stack.map(|parts| parts.map(own)) })
        }
        Kind::Stack(StackPart { pid, tid, cpu, sample_time, content }) => {
            let content = match content {
                Content::Pcs(pcs) => Content::Pcs(own(pcs)),
                Content::Key { kernel, key } => Content::Key { kernel, key },
            };
            Kind::Stack(StackPart { pid, tid, cpu, sample_time, content })
        }
        Kind::Key(key, pcs) => Kind::Key(key, own(pcs)),
        Kind::LostSamples(values) => Kind::LostSamples(own(values)),
        Kind::LostEvents(count) => Kind::LostEvents(count),
    }
}
