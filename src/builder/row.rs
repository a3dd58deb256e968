//! How a distinct sample is laid out in a table's words, and how a new sample is compared with it.
//!
//! A row is a head, the values, and for each segment a head and its entries. An entry is a raw PC, or the number of
//! a named frame.

use super::sample::{Entries, Sample, Segment};
use crate::{AddressSpace, Epoch, Frame, StackKind};

/// The frame that stands for what a stack lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    NoStack = 1,
    Truncated,
    Lost,
    OverBudget,
}

impl Placeholder {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoStack => "[no stack]",
            Self::Truncated => "[truncated]",
            Self::Lost => "[lost samples]",
            Self::OverBudget => "[over budget]",
        }
    }
}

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

    #[inline]
    pub fn is(self, tag: u8, len: usize) -> bool {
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

pub(super) const NAMED: u8 = 7;

/// A segment with the sample's defaults filled in, cut to the depth limit, and not empty.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Pcs { space: &'a AddressSpace, epoch: Epoch, kind: StackKind, pcs: &'a [u64] },
    Named(&'a [Frame<'a>]),
}

impl<'a> Part<'a> {
    /// The parts that hold the `depth` entries nearest the leaf.
    pub fn all(sample: Sample<'a>, segments: &'a [Segment<'a>], depth: usize) -> impl Iterator<Item = Self> + Clone {
        let parts = segments.iter().scan(depth, move |room, segment| {
            let part = match segment.entries {
                Entries::Named(frames) => Self::Named(&frames[..frames.len().min(*room)]),
                Entries::Pcs(space, pcs) => Self::Pcs {
                    space,
                    epoch: segment.epoch.or(sample.epoch).unwrap_or_else(|| space.epoch()),
                    kind: segment.kind.unwrap_or(sample.kind),
                    pcs: &pcs[..pcs.len().min(*room)],
                },
            };
            *room -= part.len();
            Some(part)
        });
        parts.filter(|part| part.len() > 0)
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
