//! A sample's stack and labels, kept to be added to a builder later.

use super::row::{self, Part};
use super::sample::Stack;
use super::{Labels, ProfileBuilder, Sample, Segment, StackKind};
use crate::space::Pin;
use crate::{AddressSpace, Counter, Frame};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};

/// All of a sample but its values. Its epochs do not expire while it lives.
pub(crate) struct OwnedStack {
    parts: Box<[OwnedPart]>,
    labels: Option<Labels>,
    truncated: bool,
    lost: Option<u64>,
}

enum OwnedPart {
    Pcs { pin: Pin, kind: StackKind, pcs: Box<[u64]> },
    Named(Box<[OwnedFrame]>),
}

struct OwnedFrame {
    /// Name, system name and file.
    text: [Box<str>; 3],
    /// The frame without its text.
    rest: Frame<'static>,
}

impl OwnedFrame {
    fn new(frame: &Frame<'_>) -> Self {
        let rest = Frame::default().with_line(frame.line()).with_column(frame.column());
        let rest = rest.with_start_line(frame.start_line()).with_inlined(frame.is_inlined());
        Self { text: [frame.name(), frame.system_name(), frame.file()].map(Into::into), rest }
    }

    fn get(&self) -> Frame<'_> {
        let frame = Frame::new(&self.text[0]).with_system_name(&self.text[1]).with_file(&self.text[2]);
        let frame = frame.with_line(self.rest.line()).with_column(self.rest.column());
        frame.with_start_line(self.rest.start_line()).with_inlined(self.rest.is_inlined())
    }
}

/// The frame without what a profile does not store of it.
fn stored<'a>(frame: &Frame<'a>) -> Frame<'a> {
    frame.with_entry(0).with_wrapper(false).with_folded(false)
}

/// A sample's stack and labels, with its epochs read once. It is borrowed, to look for an [`OwnedStack`].
pub(crate) struct StackKey<'a> {
    parts: SmallVec<[Part<'a>; 4]>,
    labels: Option<&'a Labels>,
    truncated: bool,
    lost: Option<u64>,
}

impl<'a> StackKey<'a> {
    #[inline]
    pub fn new(sample: Sample<'a>) -> Self {
        let mut key = Self { parts: SmallVec::new(), labels: sample.labels, truncated: sample.truncated, lost: None };
        match sample.stack {
            Stack::Pcs(_, []) => {}
            Stack::Pcs(space, pcs) => {
                let epoch = sample.epoch.unwrap_or_else(|| space.epoch());
                key.parts.push(Part::Pcs { space, epoch, kind: sample.kind, pcs });
            }
            Stack::Segments(segments) => key.parts.extend(Part::all(sample, segments, row::MAX_LEN)),
            Stack::Lost(count) => key.lost = Some(count),
        }
        key
    }

    #[inline]
    pub fn matches(&self, owned: &OwnedStack) -> bool {
        let same = |pair: (&Part<'_>, &OwnedPart)| match pair {
            (Part::Pcs { space, epoch, kind, pcs }, OwnedPart::Pcs { pin, kind: own_kind, pcs: own_pcs }) => {
                (space.id(), epoch, kind, *pcs) == (pin.space.id(), &pin.epoch, own_kind, own_pcs)
            }
            (Part::Named(frames), OwnedPart::Named(own)) => {
                frames.iter().map(stored).eq(own.iter().map(OwnedFrame::get))
            }
            _ => false,
        };
        (self.parts.len(), self.truncated, self.lost) == (owned.parts.len(), owned.truncated, owned.lost)
            && self.labels == owned.labels.as_ref()
            && self.parts.iter().zip(&owned.parts).all(same)
    }

    /// About how much memory the owned copy takes, beyond its own size.
    pub fn bytes(&self) -> usize {
        let text = |frame: &Frame<'_>| frame.name().len() + frame.system_name().len() + frame.file().len();
        let entries = self.parts.iter().map(|part| match part {
            Part::Pcs { pcs, .. } => size_of_val(*pcs),
            Part::Named(frames) => frames.iter().map(|frame| size_of::<OwnedFrame>() + text(frame)).sum(),
        });
        self.parts.len() * size_of::<OwnedPart>() + entries.sum::<usize>() + self.labels.map_or(0, Labels::bytes)
    }

    /// This takes the lock of each address space.
    pub fn to_owned(&self) -> OwnedStack {
        let parts = self.parts.iter().map(|part| match *part {
            Part::Pcs { space, epoch, kind, pcs } => OwnedPart::Pcs { pin: space.pin(epoch), kind, pcs: pcs.into() },
            Part::Named(frames) => OwnedPart::Named(frames.iter().map(OwnedFrame::new).collect()),
        });
        OwnedStack { parts: parts.collect(), labels: self.labels.cloned(), truncated: self.truncated, lost: self.lost }
    }
}

impl Hash for StackKey<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.labels.hash(hasher);
        for part in &self.parts {
            match part {
                Part::Pcs { epoch, pcs, .. } => (epoch, pcs).hash(hasher),
                Part::Named(frames) => frames.iter().for_each(|frame| stored(frame).hash(hasher)),
            }
        }
    }
}

impl OwnedStack {
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    /// Calls `visit` for each PC that is in no mapping of its epoch, if that epoch is still going on.
    pub fn for_each_unmapped(&self, mut visit: impl FnMut(&AddressSpace, u64)) {
        for part in &self.parts {
            if let OwnedPart::Pcs { pin, pcs, .. } = part
                && pin.epoch == pin.space.epoch()
            {
                let mut tree = pin.tree();
                for &pc in pcs {
                    if tree.find(pc).is_none() {
                        visit(&pin.space, pc);
                        tree = pin.tree();
                    }
                }
            }
        }
    }
}

impl ProfileBuilder {
    /// Adds `stack` with `labels` in place of its own. `values`, one for each sample type, are the sums of `samples`
    /// samples, and the diagnostics count as many.
    pub(crate) fn add_owned(&mut self, stack: &OwnedStack, labels: Option<&Labels>, values: &[i64], samples: u64) {
        let named = stack.parts.iter().map(|part| match part {
            OwnedPart::Pcs { .. } => Vec::new(),
            OwnedPart::Named(frames) => frames.iter().map(OwnedFrame::get).collect(),
        });
        let named: SmallVec<[Vec<Frame<'_>>; 4]> = named.collect();
        let segments = stack.parts.iter().zip(&named).map(|(part, frames)| match part {
            OwnedPart::Pcs { pin, kind, pcs } => Segment::new(&pin.space, pcs).kind(*kind).epoch(pin.epoch),
            OwnedPart::Named(_) => Segment::named(frames),
        });
        let segments: SmallVec<[Segment<'_>; 4]> = segments.collect();
        let sample = stack.lost.map_or(Sample::from_segments(&segments, values), |count| Sample::lost(count, values));

        let counters = [Counter::EmptyStack, Counter::Truncated, Counter::Lost, Counter::ExpiredEpoch];
        let before = counters.map(|counter| self.diagnostics.count(counter));
        let added = self.add(Sample { labels, truncated: stack.truncated, ..sample });
        debug_assert!(added.is_ok());
        for (counter, before) in counters.into_iter().zip(before) {
            let each = self.diagnostics.count(counter) - before;
            self.diagnostics.set(counter, before.saturating_add(each.saturating_mul(samples)));
        }
    }

    /// Adds the sums of `samples` samples whose stacks a source had no room for.
    pub(crate) fn add_without_room(&mut self, values: &[i64], samples: u64) {
        let before = self.diagnostics.count(Counter::OverBudget);
        self.count_over_budget(None, values);
        self.diagnostics.set(Counter::OverBudget, before.saturating_add(samples));
    }
}
