//! Puts finished samples into the builder, with their labels and marks, and counts them by process.

use super::clock::{EventClock, TimeSpan};
use super::owner::{OwnerLabels, ProcessIdentity, SampleOwner};
use super::placed::{MAX_EVENT_FRAMES, PlacedSample, SamplePlace, StackPiece};
use super::sample::NO_ID;
use super::summary::{ProcessSummary, Summary};
use crate::builder::OwnedFrame;
use crate::{
    AddressSpace, Counter, Diagnostics, Frame, Labels, ProfileBuilder, RawProfile, Sample, Segment, StackKind,
    TraceLink,
};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::SystemTime;

/// A whole stack of addresses, borrowed. Each part is leaf first.
#[derive(Clone, Copy)]
pub(super) struct WholeStack<'a> {
    pub kernel: &'a [u64],
    pub user: &'a [u64],
    pub truncated: bool,
    pub link: TraceLink,
}

/// One side of a stack, or a part of it.
struct Side<'a> {
    kernel: bool,
    /// `None` if they never came.
    pcs: Option<&'a [u64]>,
}

/// The samples of the processes for which the summary has no room.
#[derive(Default)]
struct Unlisted {
    selected: u64,
    not_selected: u64,
}

pub(super) struct SampleTally {
    pub builder: ProfileBuilder,
    pub selected: Option<HashSet<u32>>,
    pub kernel_start: u64,
    pub diagnostics: Diagnostics,
    pub label_sets: OwnerLabels,
    pub clock: EventClock,
    pub timeline: bool,
    /// Of this interval's samples.
    pub span: Option<TimeSpan>,
    /// This interval's, without its processes.
    summary: Summary,
    /// By process: its last identity that had a sample, and the number of samples.
    processes: HashMap<u64, (Arc<ProcessIdentity>, u64)>,
    unlisted: Unlisted,
    process_bytes: usize,
    max_process_bytes: usize,
    /// This interval's samples whose stack ends at ETW's limit.
    cut_by_etw: u64,
    /// An empty address space, for the addresses of a process whose images are unknown.
    nowhere: AddressSpace,
}

impl SampleTally {
    pub fn new(builder: ProfileBuilder) -> Self {
        Self {
            builder,
            selected: None,
            kernel_start: 1 << 63,
            diagnostics: Diagnostics::default(),
            label_sets: OwnerLabels::new(),
            clock: EventClock::default(),
            timeline: false,
            span: None,
            summary: Summary::default(),
            processes: HashMap::default(),
            unlisted: Unlisted::default(),
            process_bytes: 0,
            max_process_bytes: 0,
            cut_by_etw: 0,
            nowhere: AddressSpace::new(),
        }
    }

    /// Limits the summary and the labels that are kept for reuse.
    pub fn set_max_memory(&mut self, bytes: usize) {
        (self.max_process_bytes, self.label_sets.max_bytes) = (bytes / 4 * 3, bytes / 4);
    }

    fn selects(&self, pid: Option<u32>) -> bool {
        self.selected.as_ref().is_none_or(|pids| pid.is_some_and(|pid| pids.contains(&pid)))
    }

    pub fn wants(&self, owner: &SampleOwner) -> bool {
        self.selects(owner.process.as_ref().map(|process| process.pid))
    }

    /// The number of kernel addresses that `pcs` starts with.
    pub fn kernel_depth(&self, pcs: &[u64]) -> usize {
        pcs.iter().take_while(|&&pc| pc >= self.kernel_start).count()
    }

    /// Widens the profile's span to `times`. Returns the time for the builder: 0 for none, or else the event's time
    /// plus 1, which `take` moves to the time of day.
    #[inline]
    pub fn stamp(&mut self, times: Option<TimeSpan>) -> u64 {
        let Some(times) = times else { return 0 };
        self.span = Some(self.span.map_or(times, |span| span.join(times)));
        if self.timeline { times.first.saturating_add(1) } else { 0 }
    }

    pub fn add_idle(&mut self, time: u64, values: &[i64]) {
        self.stamp(Some(TimeSpan::at(time)));
        self.summary.idle = self.summary.idle.saturating_add(samples(values));
    }

    pub fn add_lost(&mut self, time: u64, values: &[i64]) {
        let count = samples(values);
        let time = self.stamp((count > 0).then_some(TimeSpan::at(time)));
        self.summary.lost = self.summary.lost.saturating_add(count);
        match self.selects(None) {
            true => _ = self.builder.add(Sample::lost(count, values).time(time)),
            false => self.diagnostics.add(Counter::Lost, count),
        }
    }

    /// Adds a sample whose stack is whole and not empty. Nothing is copied.
    #[inline]
    pub fn add_whole(&mut self, place: &SamplePlace, stack: WholeStack<'_>, times: Option<TimeSpan>, values: &[i64]) {
        let time = self.stamp(times);
        let Some(labels) = self.count(&place.owner, values) else { return };
        let sides = [(true, stack.kernel), (false, stack.user)];
        let segments = sides.map(|(kernel, pcs)| place.images.segment(kernel, pcs, &self.nowhere));
        let sample = Sample::from_segments(&segments[usize::from(stack.kernel.is_empty())..], values);
        add(&mut self.builder, sample.labels(&labels).time(time).link(stack.link), stack.truncated, samples(values));
    }

    /// Adds a sample as it is. A frame stands for each part that it lacks.
    pub fn add_placed(&mut self, sample: &PlacedSample, times: Option<TimeSpan>, values: &[i64]) {
        let time = self.stamp(times);
        let Some(labels) = self.count(&sample.place.owner, values) else { return };
        let (sides, images) = (self.sides(sample), &sample.place.images);
        let named =
            sample.parts.iter().flat_map(|part| if let StackPiece::Named(own) = part { own.iter() } else { [].iter() });
        let named = Vec::from_iter(named.map(OwnedFrame::get));

        let ip = [sample.ip];
        let [no_stack, no_kernel_stack, no_user_stack] =
            ["[no stack]", "[no kernel stack]", "[no user stack]"].map(|name| [Frame::new(name)]);
        let mut segments = SmallVec::<[Segment<'_>; 4]>::new();
        if sides.first().is_none_or(|side| side.pcs.is_none()) && sample.ip != 0 {
            segments.push(images.segment(sample.ip >= self.kernel_start, &ip, &self.nowhere));
        }
        if sides.iter().all(|side| side.pcs.is_none()) && named.is_empty() {
            self.diagnostics.add(Counter::MissingStack, samples(values));
            segments.push(Segment::named(&no_stack));
        } else {
            if sides.iter().any(|side| side.pcs.is_none()) {
                self.diagnostics.add(Counter::PartialStack, samples(values));
            }
            for &Side { kernel, pcs } in &sides {
                match pcs {
                    None => segments.push(Segment::named(if kernel { &no_kernel_stack } else { &no_user_stack })),
                    Some(pcs) if kernel || sample.given => segments.push(images.segment(kernel, pcs, &self.nowhere)),
                    // Windows calls back from the kernel into user mode, so a user part may have kernel frames.
                    Some(pcs) => {
                        let is_kernel = |pc: u64| pc >= self.kernel_start;
                        let runs = pcs.chunk_by(|&a, &b| is_kernel(a) == is_kernel(b)).enumerate();
                        segments.extend(runs.map(|(index, run)| {
                            let kind = if index == 0 { StackKind::ExactLeaf } else { StackKind::ReturnAddresses };
                            images.segment(is_kernel(run[0]), run, &self.nowhere).kind(kind)
                        }));
                    }
                }
            }
            segments.extend((!named.is_empty()).then(|| Segment::named(&named)));
        }
        let built = Sample::from_segments(&segments, values).labels(&labels).time(time).link(sample.link);
        let is_cut = sides.last().is_some_and(|side| side.pcs.is_some())
            && sample.parts.last().is_some_and(StackPiece::fills_event);
        self.cut_by_etw = self.cut_by_etw.saturating_add(if is_cut { samples(values) } else { 0 });
        add(&mut self.builder, built, sample.truncated || is_cut, samples(values));
    }

    /// The sample's addresses, leaf first, with an entry for each part that is missing.
    fn sides<'a>(&self, sample: &'a PlacedSample) -> SmallVec<[Side<'a>; 4]> {
        let mut sides = SmallVec::<[Side<'_>; 4]>::new();
        for (index, part) in sample.parts.iter().enumerate() {
            // The stack starts with the sampled address, unless a kernel part before this one is missing.
            let leaf =
                |kernel| Some(sample.ip).filter(|&ip| index == 0 && ip != 0 && kernel == (ip >= self.kernel_start));
            match part {
                StackPiece::Pcs { kernel, pcs, .. } => sides.push(Side { kernel: *kernel, pcs: Some(pcs) }),
                StackPiece::Key(key) => match key.pcs(leaf(key.kernel)) {
                    Some(pcs) => {
                        let (kernel, user) = pcs.split_at(if key.kernel { pcs.len() } else { self.kernel_depth(pcs) });
                        sides.extend([
                            Side { kernel: true, pcs: Some(kernel) },
                            Side { kernel: false, pcs: Some(user) },
                        ]);
                    }
                    None => sides.push(Side { kernel: key.kernel, pcs: None }),
                },
                StackPiece::Named(_) => {}
            }
        }
        sides.retain(|side| side.pcs.is_none_or(|pcs| !pcs.is_empty()));
        if sample.ip >= self.kernel_start && !sample.given && sides.first().is_some_and(|side| !side.kernel) {
            sides.insert(0, Side { kernel: true, pcs: None });
        }
        if !sample.whole && (sides.is_empty() || sample.place.owner.has_user_mode()) {
            sides.push(Side { kernel: false, pcs: None });
        }
        sides
    }

    /// Counts a sample in the summary, and returns its labels if it is for the profile.
    #[inline]
    fn count(&mut self, owner: &SampleOwner, values: &[i64]) -> Option<Labels> {
        let wanted = self.wants(owner);
        let has_room = self.process_bytes < self.max_process_bytes;
        let sum = match &owner.process {
            Some(process) if has_room || self.processes.contains_key(&process.process) => {
                let (last, sum) = self.processes.entry(process.process).or_insert_with(|| {
                    self.process_bytes += process.bytes() + size_of::<ProcessSummary>();
                    (process.clone(), 0)
                });
                if last.number < process.number {
                    self.process_bytes += process.bytes().saturating_sub(last.bytes());
                    *last = process.clone();
                }
                sum
            }
            Some(_) if wanted => &mut self.unlisted.selected,
            Some(_) => &mut self.unlisted.not_selected,
            None => &mut self.summary.unowned,
        };
        *sum = sum.saturating_add(samples(values));
        wanted.then(|| self.label_sets.of(owner))
    }

    /// `newest` is the latest time that the host has given, and `done` the time up to which events have been used.
    /// Both are `None` before the first event.
    pub fn take(&mut self, newest: Option<u64>, done: Option<u64>) -> (RawProfile, Summary) {
        if let Some(newest) = newest.filter(|_| !self.clock.is_set()) {
            self.clock.set(newest, SystemTime::now());
        }
        if let Some(span) = self.span.take().or(done.map(TimeSpan::at)).filter(|_| !self.builder.time_is_stated()) {
            self.builder.set_time(self.clock.wall(span.first), span.duration());
        }
        let summary = self.take_summary();
        self.label_sets.clear();
        self.diagnostics.add(Counter::UnknownOwner, summary.unowned);

        let mut raw = self.builder.take();
        raw.shift_times(self.clock.offset().wrapping_sub(1));
        raw.share_files();
        if let count @ 1.. = std::mem::take(&mut self.cut_by_etw) {
            let what = format!("stacks that end at ETW's limit of {MAX_EVENT_FRAMES} frames, under [truncated]");
            raw.add_note(format!("{what}: {count}; Windows cannot record deeper ones"));
        }
        raw.add_diagnostics(&std::mem::take(&mut self.diagnostics));
        (raw, summary)
    }

    fn take_summary(&mut self) -> Summary {
        let mut listed: Vec<_> = std::mem::take(&mut self.processes).into_values().collect();
        self.process_bytes = 0;
        listed.sort_unstable_by_key(|(last, samples)| (std::cmp::Reverse(*samples), last.pid, last.process));
        let mut processes = Vec::from_iter(listed.into_iter().map(|(last, samples)| ProcessSummary {
            pid: last.pid,
            name: last.name.get().map(|name| crate::escape_bytes(name).into_owned()),
            samples,
            selected: self.selects(Some(last.pid)),
        }));
        let Unlisted { selected, not_selected } = std::mem::take(&mut self.unlisted);
        for (samples, selected) in [(selected, true), (not_selected, false)].into_iter().filter(|&(sum, _)| sum > 0) {
            processes.push(ProcessSummary { pid: NO_ID, name: Some("[over budget]".into()), samples, selected });
        }
        Summary { processes, ..std::mem::take(&mut self.summary) }
    }
}

/// The number of samples that `values` stand for.
pub(super) fn samples(values: &[i64]) -> u64 {
    values.first().map_or(0, |count| count.unsigned_abs())
}

#[inline]
fn add(builder: &mut ProfileBuilder, sample: Sample<'_>, truncated: bool, count: u64) {
    // The number of values was checked when the event came.
    _ = builder.add_many(if truncated { sample.truncated() } else { sample }, count);
}
