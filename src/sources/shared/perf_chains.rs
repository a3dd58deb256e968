//! What the call chains of a perf recording show of how they were made, whether they come from perf.data or from
//! `perf script`: that they were cut at a limit, or walked without frame pointers.
//!
//! The kernel stops a chain at a number of addresses, and sets no flag. The event states that number only if perf was
//! given one. Otherwise it was `kernel.perf_event_max_stack`, which is not recorded. No chain is longer than the limit,
//! so it is the length of the longest chain, if that is a length that the setting is likely to have.

use std::collections::BTreeMap;

/// The default of `kernel.perf_event_max_stack`. People raise it, and do not lower it.
const DEFAULT_LIMIT: usize = 127;
/// The BPF program of `perf record --off-cpu` has room for this many addresses.
pub(crate) const OFF_CPU_LIMIT: usize = 32;
/// Without frame pointers, a chain stops at its leaf, or one of the first callers is in no mapping. Junk further out
/// says little, since the C library starts every thread and seldom has them.
pub(crate) const CALLERS_CHECKED_FOR_JUNK: usize = 2;
/// The most of a stack that perf can copy. A record's size has 16 bits.
const LARGEST_COPY: u64 = 65_528;
/// The kernel takes a sample's other fields off the copy, so a larger size does not help from here on.
const NEARLY_LARGEST_COPY: u64 = 60_000;

pub(crate) const BUILD_WITH_FRAME_POINTERS: &str =
    "build with frame pointers (-fno-omit-frame-pointer, -Cforce-frame-pointers=yes)";

/// Whether a recording's longest chain, which has this many addresses, has met a limit that no event states.
pub(crate) fn is_likely_limit(addresses: usize) -> bool {
    let is_round = addresses.is_multiple_of(100) || addresses.is_multiple_of(128) || (addresses + 1).is_power_of_two();
    addresses >= DEFAULT_LIMIT && is_round
}

/// The advice if `short` of `all` stacks go on past perf's copy of `size` bytes. `None` if they are under 1%.
pub(crate) fn short_copy_note(short: u64, all: u64, size: Option<u64>) -> Option<String> {
    let advice = match size {
        Some(NEARLY_LARGEST_COPY..) => {
            format!("it can copy no more, so {BUILD_WITH_FRAME_POINTERS} and record with `--call-graph fp`")
        }
        _ => format!("record with `perf record --call-graph dwarf,{LARGEST_COPY}`"),
    };
    let (share, size) = (100 * short / all.max(1), size.map_or(String::new(), |size| format!(" of {size} bytes")));
    (share >= 1).then(|| format!("{share}% of the stacks go on past perf's copy{size}; {advice}"))
}

/// What set the limit that a chain has met.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ChainLimit {
    /// The kernel's setting.
    Kernel,
    /// The event's `sample_max_stack`.
    Event,
    OffCpu,
}

/// Counts the chains that were cut or are junk, for the profile's notes.
#[derive(Default)]
pub(crate) struct ChainNotes {
    /// The number of samples, by the kind and the length of their limit.
    cut: BTreeMap<(ChainLimit, usize), u64>,
    checked: u64,
    junk: u64,
}

impl ChainNotes {
    pub fn add_cut(&mut self, limit: ChainLimit, addresses: usize, samples: u64) {
        *self.cut.entry((limit, addresses)).or_default() += samples;
    }

    /// Counts user chains that were checked for junk.
    #[inline]
    pub fn add_checked(&mut self, chains: u64, are_junk: bool) {
        self.checked += chains;
        self.junk += if are_junk { chains } else { 0 };
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        const MIN_CHECKED: u64 = 5;
        const MAX_LIMITS_NOTED: usize = 4;
        let junk = (self.checked >= MIN_CHECKED && 2 * self.junk > self.checked).then(|| {
            format!(
                "frame pointers are missing: {}% of the call chains stop at once or run into junk; record with \
                 `perf record --call-graph dwarf`, or {BUILD_WITH_FRAME_POINTERS}",
                100 * self.junk / self.checked
            )
        });
        let cut = self.cut.iter().take(MAX_LIMITS_NOTED).map(|(&(limit, addresses), samples)| {
            let advice = match limit {
                ChainLimit::Kernel => {
                    let more = (4 * addresses).next_power_of_two().max(1024);
                    format!("for deeper ones, run `sysctl kernel.perf_event_max_stack={more}` before perf")
                }
                ChainLimit::Event => "for deeper ones, give `perf record --call-graph fp,N` a larger N".into(),
                ChainLimit::OffCpu => "--off-cpu keeps no more; for deeper ones, record with \
                    `-g --switch-events -e context-switches/period=1/`"
                    .into(),
            };
            format!("call chains that end at the limit of {addresses} frames, under [truncated]: {samples}; {advice}")
        });
        junk.into_iter().chain(cut)
    }
}
