//! A sample as a handler describes it, and as the queue stores it.
//!
//! A record is a head word, the epoch, the labels' id, the time and the link if it has them, the values, the numbers
//! and the addresses. The head has the number of addresses (32 bits), and a byte each for the number of numbers, the
//! kind and the flags.

use super::blocks::Reservation;
use super::registry::LabelsId;
use crate::builder::{link_from_words, link_to_words};
use crate::{AddressSpace, Epoch, Sample, StackKind, TraceLink};

pub(super) const HEAD_WORDS: usize = 3;
/// The most that a time and a link take.
pub(super) const TIME_AND_LINK_WORDS: usize = 4;

const TRUNCATED: u8 = 1;
const HAS_TIME: u8 = 2;
const HAS_LINK: u8 = 4;

/// A stack, its values and its labels, for [`SampleQueue::push`](super::SampleQueue::push). Everything in it is
/// borrowed or `Copy`, so making one is safe in a signal handler.
#[derive(Clone, Copy, Debug)]
pub struct QueuedSample<'a> {
    pcs: &'a [u64],
    pub(super) values: &'a [i64],
    pub(super) numbers: &'a [i64],
    pub(super) labels: LabelsId,
    epoch: Option<Epoch>,
    kind: StackKind,
    truncated: bool,
    time: u64,
    link: TraceLink,
}

impl<'a> QueuedSample<'a> {
    /// A stack of addresses, leaf first, with one value for each sample type.
    #[inline]
    pub fn new(pcs: &'a [u64], values: &'a [i64]) -> Self {
        let (labels, kind, link) = (LabelsId::NONE, StackKind::ExactLeaf, TraceLink::default());
        Self { pcs, values, numbers: &[], labels, epoch: None, kind, truncated: false, time: 0, link }
    }

    /// Labels the sample with a [registered](super::SampleQueue::register_labels) set.
    #[inline]
    #[must_use]
    pub fn labels(mut self, labels: LabelsId) -> Self {
        self.labels = labels;
        self
    }

    /// Gives the numeric labels that the queue's [options](super::QueueOptions::with_number) name, or the first few of
    /// them. A number wins over a registered label with its key.
    #[inline]
    #[must_use]
    pub fn numbers(mut self, numbers: &'a [i64]) -> Self {
        self.numbers = numbers;
        self
    }

    /// Says when the sample was taken, as [`Sample::time`] does. It takes 8 bytes of the queue.
    #[inline]
    #[must_use]
    pub fn time(mut self, nanoseconds: u64) -> Self {
        self.time = nanoseconds;
        self
    }

    /// Says in which span the sample was taken, as [`Sample::link`] does. It needs no registration, and takes 24 bytes
    /// of the queue.
    #[inline]
    #[must_use]
    pub fn link(mut self, link: TraceLink) -> Self {
        self.link = link;
        self
    }

    /// Says what the addresses are. The default is [`StackKind::ExactLeaf`].
    #[inline]
    #[must_use]
    pub fn kind(mut self, kind: StackKind) -> Self {
        self.kind = kind;
        self
    }

    /// Says when the addresses were taken. The default is the moment of the push.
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

    #[inline]
    pub(super) fn has_shape(&self, values: usize, max_numbers: usize) -> bool {
        self.values.len() == values && self.numbers.len() <= max_numbers
    }

    #[inline]
    pub(super) fn cut_to(self, depth: usize) -> Self {
        if self.pcs.len() > depth { Self { pcs: &self.pcs[..depth], truncated: true, ..self } } else { self }
    }

    /// The length of its record.
    #[inline]
    pub(super) fn words(&self) -> usize {
        let time_and_link = usize::from(self.time != 0) + if self.link.is_none() { 0 } else { 3 };
        HEAD_WORDS + time_and_link + self.values.len() + self.numbers.len() + self.pcs.len()
    }

    #[inline]
    pub(super) fn write(&self, space: &AddressSpace, writer: &mut Reservation<'_>) {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags =
            flag(TRUNCATED, self.truncated) | flag(HAS_TIME, self.time != 0) | flag(HAS_LINK, !self.link.is_none());
        let small = u32::from_le_bytes([self.numbers.len() as u8, code_of(self.kind), flags, 0]);
        let epoch = self.epoch.unwrap_or_else(|| space.epoch());
        writer.write(&[u64::from(small) << 32 | self.pcs.len() as u64, epoch.to_bits(), self.labels.to_bits()]);
        if flags & HAS_TIME != 0 {
            writer.write(&[self.time]);
        }
        if flags & HAS_LINK != 0 {
            writer.write(&link_to_words(self.link));
        }
        writer.write(unsigned(self.values));
        writer.write(unsigned(self.numbers));
        writer.write(self.pcs);
    }

    /// Takes the first record off `words`.
    #[inline]
    pub(super) fn read(words: &mut &'a [u64], values: usize) -> Option<Self> {
        let &[head, epoch, labels] = words.split_off(..HEAD_WORDS)? else { return None };
        let [numbers, kind, flags, _] = ((head >> 32) as u32).to_le_bytes();
        Some(Self {
            time: if flags & HAS_TIME == 0 { 0 } else { *words.split_off_first()? },
            link: link_from_words(if flags & HAS_LINK == 0 {
                [0; 3]
            } else {
                words.split_off(..3)?.try_into().ok()?
            }),
            values: signed(words.split_off(..values)?),
            numbers: signed(words.split_off(..numbers.into())?),
            pcs: words.split_off(..head as u32 as usize)?,
            labels: LabelsId::from_bits(labels),
            epoch: Some(Epoch::from_bits(epoch)),
            kind: KINDS[usize::from(kind)],
            truncated: flags & TRUNCATED != 0,
        })
    }

    /// All but the labels and numbers.
    #[inline]
    pub(super) fn to_sample(self, space: &'a AddressSpace) -> Sample<'a> {
        let sample = Sample::new(space, self.pcs, self.values).kind(self.kind).time(self.time).link(self.link);
        let sample = self.epoch.map_or(sample, |epoch| sample.epoch(epoch));
        if self.truncated { sample.truncated() } else { sample }
    }
}

const KINDS: [StackKind; 4] =
    [StackKind::ExactLeaf, StackKind::ReturnAddresses, StackKind::Adjusted, StackKind::Logical];

/// The place in [`KINDS`]. It is a `match` so that a new kind cannot be forgotten here.
#[inline]
fn code_of(kind: StackKind) -> u8 {
    match kind {
        StackKind::ExactLeaf => 0,
        StackKind::ReturnAddresses => 1,
        StackKind::Adjusted => 2,
        StackKind::Logical => 3,
    }
}

#[inline]
fn unsigned(words: &[i64]) -> &[u64] {
    // SAFETY: the two types have one layout, and any bits are a value of both.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), words.len()) }
}

#[inline]
fn signed(words: &[u64]) -> &[i64] {
    // SAFETY: as in `unsigned`.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), words.len()) }
}
