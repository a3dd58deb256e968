//! What a recording's user should know of it.

use super::abi::flag;
use super::header::RecordingHeader;
use crate::sources::shared::perf_chains::{
    BUILD_WITH_FRAME_POINTERS, CALLERS_CHECKED_FOR_JUNK, ChainNotes, short_copy_note,
};
use crate::system::placed::SamplePlace;

/// Of the first 256 chains, each is checked for junk. After those, one in this many is.
const CHAINS_PER_CHECK: u64 = 16;

#[derive(Default)]
pub(super) struct RecordingNotes {
    pub samples: u64,
    /// Records that found a buffer full, as the kernel told when there was room again.
    pub overruns: u64,
    /// The same by perf's count at the end, which also has the last ones.
    pub overruns_in_all: u64,
    pub samples_of_unknown_events: u64,
    pub throttles: u64,
    pub foreign: u64,
    pub without_stacks: bool,
    pub has_branch_stacks: bool,
    /// Stack copies that were unwound; those that were too small; and the largest size among the latter.
    pub copies: u64,
    pub short_copies: u64,
    pub copy_size: u64,
    /// The short copies that have less than their size.
    pub stopped_copies: u64,
    /// Stack copies of a processor that the unwinder does not know.
    pub other_processor: u64,
    /// Samples whose deferred user part never came.
    pub unjoined: u64,
    pub has_switch_samples: bool,
    pub has_off_cpu_time: bool,
    pub waits_without_stack: u64,
    pub unmeasured_waits: u64,
    /// User chains that the kernel made from frame pointers.
    chains: u64,
}

impl RecordingNotes {
    /// Tells `notes` whether a chain looks as if it was walked without frame pointers.
    #[inline]
    pub fn check_frame_pointers(&mut self, user: &[u64], place: &SamplePlace, notes: &mut ChainNotes) {
        let Some(((&leaf, callers), images)) = user.split_first().zip(place.images.user.as_ref()) else { return };
        self.chains += 1;
        let weight = if self.chains <= CHAINS_PER_CHECK * CHAINS_PER_CHECK { 1 } else { CHAINS_PER_CHECK };
        if !self.chains.is_multiple_of(weight) {
            return;
        }
        let tree = images.tree();
        if tree.find(leaf).is_some() {
            let is_junk = |&address: &u64| tree.find(address.saturating_sub(1)).is_none();
            notes.add_checked(weight, callers.is_empty() || callers.iter().take(CALLERS_CHECKED_FOR_JUNK).any(is_junk));
        }
    }

    /// What everyone who opens the profile should know.
    pub fn warning(&self) -> Option<String> {
        self.has_branch_stacks.then(|| {
            format!(
                "user stacks are missing: this recording has branch records (--call-graph lbr), which are not unwound; \
                 record with `perf record --call-graph dwarf`, or {BUILD_WITH_FRAME_POINTERS} and record with `--call-graph fp`"
            )
        })
    }

    fn short_copy_note(&self) -> Option<String> {
        let note = short_copy_note(self.short_copies, self.copies, Some(self.copy_size))?;
        let stopped = match 100 * self.stopped_copies / self.copies.max(1) {
            0 => String::new(),
            share => {
                format!("; but {share}% end at a page that the program had never touched, and need frame pointers")
            }
        };
        Some(note + &stopped)
    }

    pub fn notes(&self, header: &RecordingHeader) -> impl Iterator<Item = String> {
        let lost = self.overruns.max(self.overruns_in_all);
        let has_switch_records = header.events.iter().any(|event| event.is(flag::CONTEXT_SWITCH));
        let count = |count: u64, text: &str| (count > 0).then(|| text.replace("{}", &count.to_string()));
        let when = |condition: bool, text: &str| condition.then(|| text.to_owned());
        let notes = [
            self.warning(),
            self.short_copy_note(),
            when(self.samples == 0 && !self.has_off_cpu_time, "the recording has no samples"),
            when(self.without_stacks, "samples have no callers; record with `perf record -g` for them"),
            count(
                self.other_processor,
                "stack copies that are not of 64-bit x86 or Arm code, and were not unwound: {}",
            ),
            count(self.unjoined, "samples whose deferred user call chain never came: {}"),
            when(self.has_off_cpu_time, "the time that threads were blocked is in the sample type off_cpu"),
            when(self.has_switch_samples && !has_switch_records, "for off-CPU time, also record with --switch-events"),
            count(
                self.waits_without_stack,
                "times that a thread blocked without a sample of its stack: {}; also record `-g -e context-switches/period=1/`",
            ),
            count(self.unmeasured_waits, "times that a thread blocked and found no room in memory: {}"),
            count(lost, "records that perf lost: {}; give it more room (--mmap-pages) or a lower rate (-F)"),
            count(self.samples_of_unknown_events, "samples whose id no event has, which count as lost: {}"),
            count(self.throttles, "times that the kernel paused sampling: {}; record at a lower rate (-F)"),
            count(self.foreign, "samples whose frames in a virtual machine or hypervisor were left out: {}"),
            header.ambiguous_path.as_ref().map(|path| {
                format!(
                    "{path} was several builds in turn, so no build id confirms its names; record with --buildid-mmap"
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}
