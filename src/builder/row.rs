//! How a distinct sample is laid out in a table's words.
//!
//! A row is the values, a head, and for each segment a head and its entries. An entry is a raw PC, or the number of
//! a named frame.

use super::counts::{KeyHasher, for_each_four};
use super::sample::{Sample, Segment, SegmentEntries};
use crate::placeholder::Placeholder;
use crate::{AddressSpace, Epoch, Frame, StackKind};
use std::hash::Hasher;

/// The most entries that a head can count.
pub(super) const MAX_LEN: usize = (1 << 29) - 1;

/// A number (32 bits), a tag (3) and a length (29).
///
/// | Head of | Number | Tag | Length |
/// |---|---|---|---|
/// | a row | its label set, from 1 | its root placeholder | segments |
/// | a segment | its pin | its kind | entries |
#[derive(Clone, Copy)]
pub(super) struct Head(pub u64);

impl Head {
    #[inline]
    pub fn new(number: u32, tag: u8, len: usize) -> Self {
        Self(u64::from(number) << 32 | u64::from(tag) << 29 | len as u64)
    }

    #[inline]
    pub fn number(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0 as usize & MAX_LEN
    }

    pub fn without_number(self) -> Self {
        Self(self.0 & u64::from(u32::MAX))
    }

    #[inline]
    fn is(self, tag: u8, len: usize) -> bool {
        self.0 as u32 == Self::new(0, tag, len).0 as u32
    }

    pub fn placeholder(self) -> Option<Placeholder> {
        use Placeholder::{Lost, NoStack, OverBudget, Truncated};
        [NoStack, Truncated, Lost, OverBudget].into_iter().find(|&root| self.is(root as u8, self.len()))
    }

    /// `None` for named frames.
    #[inline]
    pub fn kind(self) -> Option<StackKind> {
        use StackKind::{Adjusted, ExactLeaf, Logical, ReturnAddresses};
        [ExactLeaf, ReturnAddresses, Adjusted, Logical].into_iter().find(|&kind| self.is(kind as u8, self.len()))
    }
}

const NAMED: u8 = 7;

/// Hashes a segment, and gives its `entries` to `copy` in the same loop. That gets a few at a time, with their offset,
/// and may get some twice.
#[inline(always)]
pub(super) fn hash_segment(
    head: u64,
    entries: &[u64],
    hasher: &mut KeyHasher<'_>,
    mut copy: impl FnMut(usize, &[u64]),
) {
    let pair = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
    // Two hashers, so that their multiplications overlap.
    let mut second = hasher.clone();
    let is_long = for_each_four(entries, |at, four| {
        hasher.write_u128(pair(four[0], four[1]));
        second.write_u128(pair(four[2], four[3]));
        copy(at, four);
    });
    for (at, &entry) in entries.iter().enumerate().take_while(|_| !is_long) {
        hasher.write_u128(entry.into());
        copy(at, &[entry]);
    }
    hasher.write_u128(pair(head, second.finish()));
}

/// Hashes a stored row's head and segments, as adding a sample does while it writes them.
pub(super) fn hash_key(mut key: &[u64], hasher: &mut KeyHasher<'_>) {
    key.split_off_first().into_iter().for_each(|&head| hasher.write_u128(head.into()));
    while let Some(&head) = key.split_off_first() {
        hash_segment(head, key.split_off(..Head(head).len()).unwrap_or_default(), hasher, |_, _| {});
    }
}

/// A segment with the sample's defaults filled in, cut to the depth limit, and not empty.
#[derive(Clone, Copy)]
pub(super) enum SegmentRef<'a> {
    Pcs { space: &'a AddressSpace, epoch: Epoch, kind: StackKind, pcs: &'a [u64] },
    Named(&'a [Frame<'a>]),
}

impl<'a> SegmentRef<'a> {
    /// The segments that hold the `depth` entries nearest the leaf.
    pub fn all(sample: Sample<'a>, segments: &'a [Segment<'a>], depth: usize) -> impl Iterator<Item = Self> + Clone {
        let kept = segments.iter().scan(depth, move |room, segment| {
            let cut = match segment.entries {
                SegmentEntries::Named(frames) => Self::Named(&frames[..frames.len().min(*room)]),
                SegmentEntries::Pcs(space, pcs) => Self::Pcs {
                    space,
                    epoch: segment.epoch.or(sample.epoch).unwrap_or_else(|| space.epoch()),
                    kind: segment.kind.unwrap_or(sample.kind),
                    pcs: &pcs[..pcs.len().min(*room)],
                },
            };
            *room -= cut.len();
            Some(cut)
        });
        kept.filter(|cut| cut.len() > 0)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Pcs { pcs, .. } => pcs.len(),
            Self::Named(frames) => frames.len(),
        }
    }

    #[inline]
    pub fn tag(&self) -> u8 {
        match self {
            Self::Pcs { kind, .. } => *kind as u8,
            Self::Named(_) => NAMED,
        }
    }
}

/// A distinct sample in a [`SampleTable`](super::SampleTable).
#[derive(Clone, Copy)]
pub(crate) struct StoredRow<'a> {
    head: Head,
    values: &'a [u64],
    segments: &'a [u64],
}

/// A stored segment.
#[derive(Clone, Copy)]
pub(crate) enum StoredSegment<'a> {
    /// `pin` is an index into [`SampleTable::pins`](super::SampleTable::pins).
    Pcs { pin: usize, kind: StackKind, pcs: &'a [u64] },
    /// Numbers for [`SampleTable::frame`](super::SampleTable::frame).
    Named(&'a [u64]),
}

impl<'a> StoredRow<'a> {
    /// Takes the first row off `words`.
    #[inline]
    pub(super) fn split_off(words: &mut &'a [u64], columns: usize) -> Option<Self> {
        let (values, head) = (words.split_off(..columns)?, Head(*words.split_off_first()?));
        let len = (0..head.len()).fold(0, |at, _| at + 1 + Head(words[at]).len());
        Some(Self { head, values, segments: words.split_off(..len)? })
    }

    /// An index into [`SampleTable::label_sets`](super::SampleTable::label_sets).
    pub fn labels(self) -> Option<usize> {
        self.head.number().checked_sub(1)
    }

    /// Its length in the table.
    pub(super) fn words(self) -> usize {
        self.values.len() + 1 + self.segments.len()
    }

    /// What is equal for rows that differ only in their labels.
    pub(super) fn stack_words(self) -> (u64, &'a [u64]) {
        (self.head.without_number().0, self.segments)
    }

    pub fn root(self) -> Option<Placeholder> {
        self.head.placeholder()
    }

    pub fn values(self) -> impl Iterator<Item = i64> {
        self.values.iter().map(|&word| word as i64)
    }

    pub fn segments(self) -> impl Iterator<Item = StoredSegment<'a>> {
        let mut rest = self.segments;
        std::iter::from_fn(move || {
            let head = Head(*rest.split_off_first()?);
            let entries = rest.split_off(..head.len())?;
            Some(head.kind().map_or(StoredSegment::Named(entries), |kind| StoredSegment::Pcs {
                pin: head.number(),
                kind,
                pcs: entries,
            }))
        })
    }
}
