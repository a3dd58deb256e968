//! What is known of a thread, apart from its stack.

use crate::escape_bytes;
use crate::util::text::Printable;
use std::time::Duration;

/// A thread, for [`ThreadDump::add`](super::ThreadDump::add). All but its id may be unknown.
#[derive(Clone, Debug)]
pub struct Thread {
    pub(super) id: u64,
    name: Vec<u8>,
    pub(super) state: Vec<u8>,
    pub(super) waited: Duration,
    pub(super) waits_for: Option<u64>,
}

impl Thread {
    /// The thread with this id: the OS's, or the runtime's own.
    pub fn new(id: u64) -> Self {
        Self { id, name: Vec::new(), state: Vec::new(), waited: Duration::ZERO, waits_for: None }
    }

    /// Names the thread.
    #[must_use]
    pub fn with_name(mut self, name: impl AsRef<[u8]>) -> Self {
        self.name = name.as_ref().into();
        self
    }

    /// Says what it is doing, in the runtime's own words: `running`, `blocked`, `chan receive`.
    #[must_use]
    pub fn with_state(mut self, state: impl AsRef<[u8]>) -> Self {
        self.state = state.as_ref().into();
        self
    }

    /// Says how long its present wait has lasted.
    #[must_use]
    pub fn with_waited(mut self, waited: Duration) -> Self {
        self.waited = waited;
        self
    }

    /// Says which thread it waits for: the owner of the lock, or the thread that it joins. That one need not be in the
    /// dump.
    #[must_use]
    pub fn with_waits_for(mut self, id: u64) -> Self {
        self.waits_for = Some(id);
        self
    }

    /// `thread 7 "worker" (blocked, 1.5s)`, without the parts that are unknown.
    pub(super) fn describe(&self) -> String {
        let printable = |bytes| Printable(&escape_bytes(bytes)).to_string();
        let mut text = format!("thread {}", self.id);
        if !self.name.is_empty() {
            text += &format!(" \"{}\"", printable(&self.name));
        }
        let waited = if self.waited.is_zero() { String::new() } else { format!("{:.1?}", self.waited) };
        let details: Vec<_> = [printable(&self.state), waited].into_iter().filter(|text| !text.is_empty()).collect();
        if !details.is_empty() {
            text += &format!(" ({})", details.join(", "));
        }
        text
    }
}

/// `1 thread`, `2 threads`
pub(super) fn thread_count(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}
