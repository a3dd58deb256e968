//! A sample as the host describes it. Everything here is borrowed.

use super::log::{TimeAndLink, link_to_words};
use crate::{AddressSpace, Epoch, Frame, Labels, TraceLink};

/// What the addresses of a stack are. They are always leaf first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackKind {
    /// The interrupted instruction, then return addresses: what a signal handler, perf or ETW gives.
    #[default]
    ExactLeaf,
    /// Only return addresses: what `backtrace()` gives in an allocator hook.
    ReturnAddresses,
    /// Addresses that are already inside their instruction.
    Adjusted,
    /// One return address for each source-level call, inlined or not: what Go's `runtime.Callers` gives. If the leaf
    /// is exact, add 1 to it, as Go does.
    Logical,
}

/// A run of a stack's entries that are of one kind: its kernel part, say, or an interpreter's frames.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub(super) entries: SegmentEntries<'a>,
    pub(super) kind: Option<StackKind>,
    pub(super) epoch: Option<Epoch>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SegmentEntries<'a> {
    Pcs(&'a AddressSpace, &'a [u64]),
    Named(&'a [Frame<'a>]),
}

impl<'a> Segment<'a> {
    /// Addresses in `space`, leaf first.
    #[inline]
    pub fn new(space: &'a AddressSpace, pcs: &'a [u64]) -> Self {
        Self { entries: SegmentEntries::Pcs(space, pcs), kind: None, epoch: None }
    }

    /// Frames that come with their names, leaf first. One that is inlined shares a location with its caller.
    #[inline]
    pub fn named(frames: &'a [Frame<'a>]) -> Self {
        Self { entries: SegmentEntries::Named(frames), kind: None, epoch: None }
    }

    /// Says what this segment's addresses are. Without it, the sample's [`kind`](Sample::kind) holds.
    #[inline]
    #[must_use]
    pub fn kind(mut self, kind: StackKind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Says when this segment's addresses were taken. Without it, the sample's [`epoch`](Sample::epoch) holds.
    #[inline]
    #[must_use]
    pub fn epoch(mut self, epoch: Epoch) -> Self {
        self.epoch = Some(epoch);
        self
    }
}

/// A stack, its values and its labels, for [`ProfileBuilder::add`](crate::ProfileBuilder::add).
///
/// ```
/// use pprof_deck::{AddressSpace, Frame, Sample, Segment, StackKind};
///
/// # let (kernel, process) = (AddressSpace::new(), AddressSpace::new());
/// let simple = Sample::new(&process, &[0x40_1234, 0x40_2000], &[1]);
///
/// let script = [Frame::new("handle").with_file("app.py").with_line(7)];
/// let segments = [
///     Segment::new(&kernel, &[0xffff_ffff_8100_0100]),
///     Segment::new(&process, &[0x40_1234]),
///     Segment::named(&script),
///     Segment::new(&process, &[0x40_2000]).kind(StackKind::ReturnAddresses),
/// ];
/// let mixed = Sample::from_segments(&segments, &[1]).truncated();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub(super) stack: SampleStack<'a>,
    pub(super) values: &'a [i64],
    pub(crate) labels: Option<&'a Labels>,
    pub(super) kind: StackKind,
    pub(super) epoch: Option<Epoch>,
    pub(super) truncated: bool,
    pub(super) time_and_link: TimeAndLink,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SampleStack<'a> {
    Pcs(&'a AddressSpace, &'a [u64]),
    Segments(&'a [Segment<'a>]),
    Lost(u64),
}

impl<'a> Sample<'a> {
    /// A stack of addresses in `space`, leaf first, with one value for each sample type.
    #[inline]
    pub fn new(space: &'a AddressSpace, pcs: &'a [u64], values: &'a [i64]) -> Self {
        Self::of(SampleStack::Pcs(space, pcs), values)
    }

    /// A stack of several segments, the leaf's first.
    #[inline]
    pub fn from_segments(segments: &'a [Segment<'a>], values: &'a [i64]) -> Self {
        Self::of(SampleStack::Segments(segments), values)
    }

    /// Stands for `count` samples that the host lost, whose values add up to `values`.
    #[inline]
    pub fn lost(count: u64, values: &'a [i64]) -> Self {
        Self::of(SampleStack::Lost(count), values)
    }

    #[inline]
    fn of(stack: SampleStack<'a>, values: &'a [i64]) -> Self {
        let (kind, time_and_link) = (StackKind::ExactLeaf, TimeAndLink::default());
        Self { stack, values, labels: None, kind, epoch: None, truncated: false, time_and_link }
    }

    /// Labels the sample.
    #[inline]
    #[must_use]
    pub fn labels(mut self, labels: &'a Labels) -> Self {
        self.labels = Some(labels);
        self
    }

    /// Says when the sample was taken, in nanoseconds since the Unix epoch; 0 is none.
    ///
    /// The sample adds up with its stack's others as before, and the profile also keeps it as an
    /// [occurrence](crate::SampleView::occurrences). pprof's format has no place for the time; OTLP has.
    #[inline]
    #[must_use]
    pub fn time(mut self, nanoseconds: u64) -> Self {
        self.time_and_link.time = nanoseconds;
        self
    }

    /// Says in which span of a distributed trace the sample was taken; all zeros is none.
    ///
    /// It is kept like a [`time`](Self::time), and costs far less than a label. In pprof's format it becomes the hex
    /// labels `trace_id` and `span_id`.
    #[inline]
    #[must_use]
    pub fn link(mut self, link: TraceLink) -> Self {
        self.time_and_link.link = link_to_words(link);
        self
    }

    /// Says what the addresses are. The default is [`StackKind::ExactLeaf`].
    #[inline]
    #[must_use]
    pub fn kind(mut self, kind: StackKind) -> Self {
        self.kind = kind;
        self
    }

    /// Says when the addresses were taken. The default is now.
    #[inline]
    #[must_use]
    pub fn epoch(mut self, epoch: Epoch) -> Self {
        self.epoch = Some(epoch);
        self
    }

    /// Says that the stack went on beyond its last entry. It gets the root `[truncated]`.
    #[inline]
    #[must_use]
    pub fn truncated(mut self) -> Self {
        self.truncated = true;
        self
    }
}
