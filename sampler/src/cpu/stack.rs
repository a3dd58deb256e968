//! What the handler saw of a thread.

use super::time::ThreadId;
use crate::Scope;
use pprof_deck::{Epoch, Labels};

pub(super) struct SampledStack {
    /// Leaf first.
    pub addresses: Vec<u64>,
    /// Whether it ends at the thread's outermost frame.
    pub is_whole: bool,
    pub epoch: Epoch,
    /// In nanoseconds since the Unix epoch.
    pub time: u64,
    pub scope: Scope,
    /// The scope's and the thread's.
    pub labels: Labels,
}

/// Whether the thread was in the same place.
impl PartialEq for SampledStack {
    fn eq(&self, other: &Self) -> bool {
        self.addresses == other.addresses && self.scope.is_same(&other.scope)
    }
}

/// Adds the labels `thread` and `tid`, where `labels` has none with that key.
pub(super) fn with_thread_labels(mut labels: Labels, id: ThreadId, name: Option<&[u8]>) -> Labels {
    if let Some(name) = name.filter(|_| labels.get("thread").is_none()) {
        labels = labels.with_text("thread", name);
    }
    if labels.get("tid").is_none() { labels.with_number("tid", id.into(), "") } else { labels }
}
