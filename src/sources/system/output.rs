//! Puts finished samples into the builder, with their labels and marks, and counts them by process.

use super::event::{NO_ID, Name};
use super::keys::Part;
use super::machine::Identity;
use super::{ProcessSummary, Summary};
use crate::space::Pin;
use crate::{
    AddressSpace, Counter, Diagnostics, Frame, Labels, ProfileBuilder, RawProfile, Sample, Segment, StackKind,
};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// How many label sets are kept for reuse.
const MAX_LABEL_SETS: usize = 1 << 14;

/// All that a sample's labels are made from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub process: Option<Arc<Identity>>,
    pub tid: u32,
    pub thread_name: Option<Name>,
    pub interrupt: Option<&'static str>,
    pub labels: Option<Labels>,
}

impl Owner {
    pub fn is_unnamed(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.name.get().is_none())
    }

    fn labels(&self) -> Labels {
        let mut labels = self.labels.clone().unwrap_or_default();
        labels = match self.process.as_deref().map(|process| (process.pid, process.name.get())) {
            Some((pid, Some(name))) => labels.with_number("pid", pid.into(), "").with_text("process", name),
            Some((pid, None)) => labels.with_number("pid", pid.into(), "").with_text("process", format!("[pid {pid}]")),
            None => labels.with_text("process", "[unknown]"),
        };
        if self.tid != NO_ID {
            labels = labels.with_number("tid", self.tid.into(), "");
        }
        let texts = [("thread", self.thread_name.as_deref()), ("interrupt", self.interrupt.map(str::as_bytes))];
        texts.into_iter().filter_map(|(key, text)| Some((key, text?))).fold(labels, |all, (k, v)| all.with_text(k, v))
    }
}

/// The images of the kernel and of the process at a sample's time, where they are known.
#[derive(Clone)]
pub(super) struct Images {
    pub kernel: Option<Pin>,
    pub user: Option<Pin>,
}

impl Images {
    fn key(&self) -> [Option<(usize, crate::Epoch)>; 2] {
        [&self.kernel, &self.user].map(|pin| pin.as_ref().map(|pin| (pin.space.id(), pin.epoch)))
    }

    fn segment<'a>(&'a self, kernel: bool, pcs: &'a [u64], nowhere: &'a AddressSpace) -> Segment<'a> {
        match if kernel { &self.kernel } else { &self.user } {
            Some(pin) => Segment::new(&pin.space, pcs).epoch(pin.epoch),
            None => Segment::new(nowhere, pcs),
        }
    }
}

impl PartialEq for Images {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Images {}

impl Hash for Images {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// A sample that no longer depends on the machine's state.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub owner: Owner,
    pub images: Images,
    pub ip: u64,
    pub parts: SmallVec<[Part; 2]>,
    /// Whether no part is missing.
    pub whole: bool,
    /// Whether the parts came with the sample. Then the host has said which addresses are the kernel's.
    pub given: bool,
    pub truncated: bool,
}

pub(super) struct Output {
    pub builder: ProfileBuilder,
    pub selected: Option<HashSet<u32>>,
    pub kernel_start: u64,
    pub diagnostics: Diagnostics,
    /// This interval's, without its processes.
    pub summary: Summary,
    /// By process: its last identity that had a sample, and the number of samples.
    processes: HashMap<u64, (Arc<Identity>, u64)>,
    label_sets: HashMap<Owner, Labels>,
    nowhere: AddressSpace,
}

impl Output {
    pub fn new(builder: ProfileBuilder) -> Self {
        let (diagnostics, summary, processes, label_sets, nowhere) = Default::default();
        Self { builder, selected: None, kernel_start: 1 << 63, diagnostics, summary, processes, label_sets, nowhere }
    }

    fn selects(&self, pid: Option<u32>) -> bool {
        self.selected.as_ref().is_none_or(|pids| pid.is_some_and(|pid| pids.contains(&pid)))
    }

    pub fn wants(&self, owner: &Owner) -> bool {
        self.selects(owner.process.as_ref().map(|process| process.pid))
    }

    /// The number of kernel addresses that `pcs` starts with.
    pub fn kernel_depth(&self, pcs: &[u64]) -> usize {
        pcs.iter().take_while(|&&pc| pc >= self.kernel_start).count()
    }

    /// Adds a sample that came with its whole stack.
    pub fn add_whole(&mut self, owner: &Owner, images: &Images, stack: [&[u64]; 2], truncated: bool, values: &[i64]) {
        let Some(labels) = self.count(owner, values) else { return };
        let segments = [images.segment(true, stack[0], &self.nowhere), images.segment(false, stack[1], &self.nowhere)];
        add(&mut self.builder, &segments[usize::from(stack[0].is_empty())..], &labels, truncated, values);
    }

    /// Adds a sample as it is. A frame stands for each part that it lacks.
    pub fn add_row(&mut self, row: &Row, values: &[i64]) {
        let Some(labels) = self.count(&row.owner, values) else { return };
        // Each is the kernel's or not, and is known or not.
        let mut pieces = SmallVec::<[(bool, Option<&[u64]>); 4]>::new();
        for part in &row.parts {
            match part {
                Part::Pcs { kernel, pcs } => pieces.push((*kernel, Some(pcs))),
                Part::Key(key) => match key.pcs.get() {
                    Some(pcs) => {
                        let (kernel, user) = pcs.split_at(if key.kernel { pcs.len() } else { self.kernel_depth(pcs) });
                        pieces.extend([(true, Some(kernel)), (false, Some(user))]);
                    }
                    None => pieces.push((key.kernel, None)),
                },
            }
        }
        pieces.retain(|(_, pcs)| pcs.is_none_or(|pcs| !pcs.is_empty()));
        let (ip, in_kernel) = ([row.ip], row.ip >= self.kernel_start);
        if in_kernel && !row.given && matches!(pieces.first(), Some((false, _))) {
            pieces.insert(0, (true, None));
        }
        if !row.whole {
            pieces.push((false, None));
        }

        let marks = ["[no stack]", "[no kernel stack]", "[no user stack]"].map(|name| [Frame::new(name)]);
        let mut segments = SmallVec::<[Segment<'_>; 4]>::new();
        if pieces.first().is_none_or(|(_, pcs)| pcs.is_none()) && row.ip != 0 {
            segments.push(row.images.segment(in_kernel, &ip, &self.nowhere));
        }
        if pieces.iter().all(|(_, pcs)| pcs.is_none()) {
            self.diagnostics.add(Counter::MissingStack, samples(values));
            segments.push(Segment::named(&marks[0]));
        } else {
            if pieces.iter().any(|(_, pcs)| pcs.is_none()) {
                self.diagnostics.add(Counter::PartialStack, samples(values));
            }
            for &(kernel, pcs) in &pieces {
                match pcs {
                    None => segments.push(Segment::named(&marks[if kernel { 1 } else { 2 }])),
                    Some(pcs) if kernel || row.given => segments.push(row.images.segment(kernel, pcs, &self.nowhere)),
                    // Windows calls back from the kernel into user mode, so a user part may have kernel frames.
                    Some(pcs) => {
                        let is_kernel = |pc: u64| pc >= self.kernel_start;
                        let runs = pcs.chunk_by(|&a, &b| is_kernel(a) == is_kernel(b)).enumerate();
                        segments.extend(runs.map(|(index, run)| {
                            let kind = if index == 0 { StackKind::ExactLeaf } else { StackKind::ReturnAddresses };
                            row.images.segment(is_kernel(run[0]), run, &self.nowhere).kind(kind)
                        }));
                    }
                }
            }
        }
        add(&mut self.builder, &segments, &labels, row.truncated, values);
    }

    pub fn add_lost(&mut self, values: &[i64]) {
        self.summary.lost = self.summary.lost.saturating_add(samples(values));
        match self.selects(None) {
            true => _ = self.builder.add(Sample::lost(samples(values), values)),
            false => self.diagnostics.add(Counter::Lost, samples(values)),
        }
    }

    /// Counts a sample in the summary, and returns its labels if it is for the profile.
    fn count(&mut self, owner: &Owner, values: &[i64]) -> Option<Labels> {
        let sum = match &owner.process {
            Some(process) => {
                let (last, sum) = self.processes.entry(process.process).or_insert_with(|| (process.clone(), 0));
                if last.number < process.number {
                    *last = process.clone();
                }
                sum
            }
            None => &mut self.summary.unowned,
        };
        *sum = sum.saturating_add(samples(values));
        if !self.wants(owner) {
            return None;
        }
        if let Some(labels) = self.label_sets.get(owner) {
            return Some(labels.clone());
        }
        if self.label_sets.len() >= MAX_LABEL_SETS {
            self.label_sets.clear();
        }
        let labels = owner.labels();
        if !owner.is_unnamed() {
            self.label_sets.insert(owner.clone(), labels.clone());
        }
        Some(labels)
    }

    pub fn take(&mut self) -> (RawProfile, Summary) {
        self.label_sets.clear();
        let mut processes: Vec<_> = std::mem::take(&mut self.processes).into_values().collect();
        processes.sort_unstable_by_key(|(last, samples)| (std::cmp::Reverse(*samples), last.pid, last.process));
        let processes = processes.into_iter().map(|(last, samples)| ProcessSummary {
            pid: last.pid,
            name: last.name.get().map(|name| crate::escape_bytes(name).into_owned()),
            samples,
            selected: self.selects(Some(last.pid)),
        });
        let summary = Summary { processes: processes.collect(), ..std::mem::take(&mut self.summary) };

        let mut raw = self.builder.take();
        raw.share_files = true;
        self.diagnostics.add(Counter::UnknownOwner, summary.unowned);
        raw.diagnostics.absorb(&std::mem::take(&mut self.diagnostics));
        (raw, summary)
    }
}

/// The number of samples that `values` stand for.
pub(super) fn samples(values: &[i64]) -> u64 {
    values.first().map_or(0, |count| count.unsigned_abs())
}

fn add(builder: &mut ProfileBuilder, segments: &[Segment<'_>], labels: &Labels, truncated: bool, values: &[i64]) {
    let sample = Sample::from_segments(segments, values).labels(labels);
    // The builder counts these once for each call, and a call here may stand for many samples.
    let counters = [Counter::Truncated, Counter::OverBudget];
    let before = counters.map(|counter| builder.diagnostics_mut().count(counter));
    // The number of values was checked when the event came.
    _ = builder.add(if truncated { sample.truncated() } else { sample });
    let diagnostics = builder.diagnostics_mut();
    for (counter, before) in counters.into_iter().zip(before) {
        if diagnostics.count(counter) > before {
            diagnostics.set(counter, before.saturating_add(samples(values)));
        }
    }
}
