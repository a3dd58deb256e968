//! A sample's stack and labels, kept to be added to a builder later.

use super::row::{self, SegmentRef};
use super::sample::SampleStack;
use super::{ProfileBuilder, Sample, Segment, StackKind};
use crate::space::Pin;
use crate::{AddressSpace, Frame, Labels};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};

/// All of a sample but its values. Its epochs do not expire while it lives.
pub(crate) struct OwnedStack {
    segments: Box<[OwnedSegment]>,
    labels: Option<Labels>,
    truncated: bool,
    lost: Option<u64>,
}

enum OwnedSegment {
    Pcs { pin: Pin, kind: StackKind, pcs: Box<[u64]> },
    Named(Box<[OwnedFrame]>),
}

/// A named frame that owns its text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct OwnedFrame {
    /// Name, system name and file.
    text: [Box<str>; 3],
    /// The frame without its text.
    rest: Frame<'static>,
}

impl OwnedFrame {
    pub fn new(frame: &Frame<'_>) -> Self {
        let rest = Frame::default().with_line(frame.line()).with_column(frame.column());
        let rest = rest.with_start_line(frame.start_line()).with_inlined(frame.is_inlined());
        Self { text: [frame.name(), frame.system_name(), frame.file()].map(Into::into), rest }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.iter().map(|text| text.len()).sum::<usize>()
    }

    pub fn get(&self) -> Frame<'_> {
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
    segments: SmallVec<[SegmentRef<'a>; 4]>,
    labels: Option<&'a Labels>,
    truncated: bool,
    lost: Option<u64>,
}

impl<'a> StackKey<'a> {
    #[inline]
    pub fn new(sample: Sample<'a>) -> Self {
        let mut key =
            Self { segments: SmallVec::new(), labels: sample.labels, truncated: sample.truncated, lost: None };
        match sample.stack {
            SampleStack::Pcs(_, []) => {}
            SampleStack::Pcs(space, pcs) => {
                let epoch = sample.epoch.unwrap_or_else(|| space.epoch());
                key.segments.push(SegmentRef::Pcs { space, epoch, kind: sample.kind, pcs });
            }
            SampleStack::Segments(segments) => key.segments.extend(SegmentRef::all(sample, segments, row::MAX_LEN)),
            SampleStack::Lost(count) => key.lost = Some(count),
        }
        key
    }

    #[inline]
    pub fn matches(&self, owned: &OwnedStack) -> bool {
        let same = |pair: (&SegmentRef<'_>, &OwnedSegment)| match pair {
            (SegmentRef::Pcs { space, epoch, kind, pcs }, OwnedSegment::Pcs { pin, kind: own_kind, pcs: own_pcs }) => {
                (space.id(), epoch, kind, *pcs) == (pin.space.id(), &pin.epoch, own_kind, own_pcs)
            }
            (SegmentRef::Named(frames), OwnedSegment::Named(own)) => {
                frames.iter().map(stored).eq(own.iter().map(OwnedFrame::get))
            }
            _ => false,
        };
        (self.segments.len(), self.truncated, self.lost) == (owned.segments.len(), owned.truncated, owned.lost)
            && self.labels == owned.labels.as_ref()
            && self.segments.iter().zip(&owned.segments).all(same)
    }

    /// About how much memory the owned copy takes, beyond its own size.
    pub fn bytes(&self) -> usize {
        let text = |frame: &Frame<'_>| frame.name().len() + frame.system_name().len() + frame.file().len();
        let entries = self.segments.iter().map(|segment| match segment {
            SegmentRef::Pcs { pcs, .. } => size_of_val(*pcs),
            SegmentRef::Named(frames) => frames.iter().map(|frame| size_of::<OwnedFrame>() + text(frame)).sum(),
        });
        self.segments.len() * size_of::<OwnedSegment>() + entries.sum::<usize>() + self.labels.map_or(0, Labels::bytes)
    }

    /// This takes the lock of each address space.
    pub fn to_owned(&self) -> OwnedStack {
        let segments = self.segments.iter().map(|segment| match *segment {
            SegmentRef::Pcs { space, epoch, kind, pcs } => {
                OwnedSegment::Pcs { pin: space.pin(epoch), kind, pcs: pcs.into() }
            }
            SegmentRef::Named(frames) => OwnedSegment::Named(frames.iter().map(OwnedFrame::new).collect()),
        });
        OwnedStack {
            segments: segments.collect(),
            labels: self.labels.cloned(),
            truncated: self.truncated,
            lost: self.lost,
        }
    }
}

impl Hash for StackKey<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.labels.hash(hasher);
        for segment in &self.segments {
            match segment {
                SegmentRef::Pcs { epoch, pcs, .. } => (epoch, pcs).hash(hasher),
                SegmentRef::Named(frames) => frames.iter().for_each(|frame| stored(frame).hash(hasher)),
            }
        }
    }
}

impl OwnedStack {
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    pub fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.segments
            .iter()
            .filter_map(|segment| if let OwnedSegment::Pcs { pin, .. } = segment { Some(pin) } else { None })
    }

    /// Calls `visit` for each PC that is in no mapping of its epoch, if that epoch is still going on.
    pub fn for_each_unmapped(&self, mut visit: impl FnMut(&AddressSpace, u64)) {
        for segment in &self.segments {
            if let OwnedSegment::Pcs { pin, pcs, .. } = segment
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
        let named = stack.segments.iter().map(|segment| match segment {
            OwnedSegment::Pcs { .. } => Vec::new(),
            OwnedSegment::Named(frames) => frames.iter().map(OwnedFrame::get).collect(),
        });
        let named: SmallVec<[Vec<Frame<'_>>; 4]> = named.collect();
        let segments = stack.segments.iter().zip(&named).map(|(segment, frames)| match segment {
            OwnedSegment::Pcs { pin, kind, pcs } => Segment::new(&pin.space, pcs).kind(*kind).epoch(pin.epoch),
            OwnedSegment::Named(_) => Segment::named(frames),
        });
        let segments: SmallVec<[Segment<'_>; 4]> = segments.collect();
        let sample = stack.lost.map_or(Sample::from_segments(&segments, values), |count| Sample::lost(count, values));
        let added = self.add_many(Sample { labels, truncated: stack.truncated, ..sample }, samples);
        debug_assert!(added.is_ok());
    }
}
