//! What must be known before the first sample is counted, although a trace may tell it only later.
//!
//! Reading starts on the usual case: the timer alone, each millisecond, and threads that are named before their samples.
//! A trace that turns out otherwise is surveyed to its end, and then read again.

use super::payload::{Payload, Phase, TIMER, Utf16};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// In units of 100 ns.
const DEFAULT_TIMER_INTERVAL: u32 = 10_000;
/// A sample names its source in 16 bits.
const MAX_SOURCE: u32 = u16::MAX as u32;
const MAX_NAME_BYTES: usize = 255;
/// A 32-bit kernel starts at 2 GiB, or at 3 GiB if programs are given more room.
const KERNEL_STARTS_32: [u64; 2] = [0x8000_0000, 0xc000_0000];

/// The timer, or a hardware counter.
#[derive(Clone, Default)]
pub(super) struct SampleSource {
    /// Empty if unknown.
    pub name: String,
    /// What its first sample stands for, if the trace says.
    pub interval: Option<u32>,
    pub has_samples: bool,
}

/// The name of a thread that is told only after its samples: when the thread ends, or in the rundown that ends the trace.
#[derive(Clone)]
pub(super) struct LateThreadName {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Copy)]
enum ThreadNaming {
    Named,
    /// With the number of its first sample.
    Unnamed(u64),
}

#[derive(Clone, Default)]
pub(super) struct Survey {
    pub sources: BTreeMap<u32, SampleSource>,
    /// The lowest address of the kernel and its drivers.
    lowest_driver: Option<u64>,
    /// By the number of the thread's first sample, among all samples of the trace.
    pub late_names: BTreeMap<u64, LateThreadName>,
    /// Whether events were lost, or are in a part of the file that is damaged.
    pub lacks_events: bool,
    samples: u64,
    /// The threads that have a name or a sample, and have not ended.
    threads: HashMap<u32, ThreadNaming>,
}

impl Survey {
    /// The usual case.
    pub fn usual() -> Self {
        let timer = SampleSource { has_samples: true, ..SampleSource::default() };
        Self { sources: BTreeMap::from([(TIMER, timer)]), ..Self::default() }
    }

    /// Returns whether the payload may have changed what [`is_usual`](Self::is_usual) says.
    #[inline]
    pub fn learn(&mut self, payload: &Payload<'_>) -> bool {
        match *payload {
            Payload::Thread { phase, pid, tid, name } => self.thread(phase, pid, tid, name),
            Payload::ThreadName { tid, .. } => {
                self.threads.insert(tid, ThreadNaming::Named);
                false
            }
            Payload::Sample { source, tid, .. } => {
                self.threads.entry(tid).or_insert(ThreadNaming::Unnamed(self.samples));
                self.samples += 1;
                !std::mem::replace(&mut self.sources.entry(source).or_default().has_samples, true)
            }
            Payload::Interval { source: number @ ..=MAX_SOURCE, before, after, name } => {
                let source = self.sources.entry(number).or_default();
                let first = if source.has_samples { before } else { after };
                if first > 0 && (source.interval.is_none() || !source.has_samples) {
                    source.interval = Some(first);
                }
                if source.name.is_empty() {
                    source.name = crate::util::text::start_of(&name.decode(), MAX_NAME_BYTES).into();
                }
                true
            }
            Payload::Image { pid: 0, ref range, .. } if range.start >= KERNEL_STARTS_32[0] => {
                self.lowest_driver = Some(self.lowest_driver.map_or(range.start, |lowest| lowest.min(range.start)));
                true
            }
            _ => false,
        }
    }

    fn thread(&mut self, phase: Phase, pid: u32, tid: u32, name: Utf16<'_>) -> bool {
        if phase == Phase::Rundown && name.is_empty() {
            return false;
        }
        let before = match phase != Phase::End && !name.is_empty() {
            true => self.threads.insert(tid, ThreadNaming::Named),
            false => self.threads.remove(&tid),
        };
        let Some(ThreadNaming::Unnamed(first_sample)) = before else { return false };
        // At a start, those samples were of an earlier thread.
        let is_late = phase != Phase::Start && !name.is_empty();
        self.late_names.extend(is_late.then(|| (first_sample, LateThreadName { pid, tid, name: name.decode() })));
        is_late
    }

    /// Whether what is known so far fits the usual case.
    pub fn is_usual(&self, pointer_len: usize) -> bool {
        self.late_names.is_empty()
            && self.sampled().all(|(number, _)| number == TIMER)
            && self.interval(TIMER) == DEFAULT_TIMER_INTERVAL
            && self.kernel_start(pointer_len) == Self::default().kernel_start(pointer_len)
    }

    /// The sources that have samples.
    pub fn sampled(&self) -> impl Iterator<Item = (u32, &SampleSource)> {
        self.sources.iter().filter(|(_, source)| source.has_samples).map(|(&number, source)| (number, source))
    }

    /// What the first sample of a source stands for: units of 100 ns for the timer, else events.
    pub fn interval(&self, source: u32) -> u32 {
        let stated = self.sources.get(&source).and_then(|source| source.interval);
        stated.unwrap_or(if source == TIMER { DEFAULT_TIMER_INTERVAL } else { 1 })
    }

    pub fn kernel_start(&self, pointer_len: usize) -> u64 {
        match self.lowest_driver {
            _ if pointer_len == 8 => 1 << 63,
            Some(lowest) if lowest >= KERNEL_STARTS_32[1] => KERNEL_STARTS_32[1],
            _ => KERNEL_STARTS_32[0],
        }
    }
}
