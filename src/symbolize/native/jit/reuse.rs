//! The addresses that a JIT has used for more than one function.
//!
//! A perf map has no times, and neither have the samples that a jitdump names by address. Such an address gets no name,
//! unless its last function was there before the profile began. The file only grows, so that is known if the function
//! was already in it when it was read, and it had not been written since before the profile.

use super::pieces::LiveCode;
use crate::files::Search;
use crate::files::process::TIME_STEP;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::SystemTime;

/// A profile needs the last read or two before it. More serve profiles that overlap.
const MAX_READS: usize = 16;

/// A *position* is any count that grows with the file, such as that of its lines.
#[derive(Default)]
pub(super) struct ReusedAddresses {
    /// The position of the last entry that replaced another function.
    replaced_at: LiveCode<u64>,
    /// For the last reads, the file's time of modification and the position of its end.
    reads: VecDeque<(SystemTime, u64)>,
}

impl ReusedAddresses {
    pub fn add(&mut self, range: Range<u64>, position: u64) {
        self.replaced_at.cover(range, position, 0, |_, _| {});
    }

    pub fn note_read(&mut self, modified: Option<SystemTime>, end: u64) {
        if self.reads.back().is_none_or(|&(_, before)| before != end) {
            self.reads.extend(modified.map(|time| (time, end)));
            self.reads.drain(..self.reads.len().saturating_sub(MAX_READS));
        }
    }

    /// Whether the module's samples at this address may be of several functions. If so, that is noted.
    pub fn is_ambiguous(&self, address: u64, search: &mut Search<'_>) -> bool {
        let Some(replaced) = self.replaced_at.find(address) else { return false };
        let evidence = search.module.evidence();
        // Without the time of day of the process's start, that of the profile's is only an estimate.
        let began = evidence.process_started.and(evidence.sampled_from).and_then(|time| time.checked_sub(TIME_STEP));
        let is_older = self.reads.iter().any(|&(modified, end)| Some(modified) <= began && replaced.value <= end);
        if !is_older {
            search.note("addresses that the JIT used for several functions have no names; a jitdump and `perf record -k mono` tell those apart");
        }
        !is_older
    }

    pub fn memory(&self) -> usize {
        self.replaced_at.memory()
    }
}
