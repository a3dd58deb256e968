//! A sample once its owner and its images are known.

use super::owner::SampleOwner;
use crate::builder::OwnedFrame;
use crate::space::Pin;
use crate::{AddressSpace, Segment, TraceLink};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

/// Where a sample was taken. It stays true whatever happens on the machine afterwards.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SamplePlace {
    pub owner: SampleOwner,
    pub images: SampleImages,
}

/// The images of the kernel and of the process at a sample's time, where they are known.
#[derive(Clone)]
pub(super) struct SampleImages {
    pub kernel: Option<Pin>,
    pub user: Option<Pin>,
}

impl SampleImages {
    fn key(&self) -> [Option<(usize, crate::Epoch)>; 2] {
        [&self.kernel, &self.user].map(|pin| pin.as_ref().map(|pin| (pin.space.id(), pin.epoch)))
    }

    pub fn segment<'a>(&'a self, kernel: bool, pcs: &'a [u64], nowhere: &'a AddressSpace) -> Segment<'a> {
        match if kernel { &self.kernel } else { &self.user } {
            Some(pin) => Segment::new(&pin.space, pcs).epoch(pin.epoch),
            None => Segment::new(nowhere, pcs),
        }
    }
}

impl PartialEq for SampleImages {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for SampleImages {}

impl Hash for SampleImages {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// A sample without its time and values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PlacedSample {
    pub place: SamplePlace,
    pub ip: u64,
    /// Leaf first.
    pub parts: SmallVec<[StackPiece; 2]>,
    pub link: TraceLink,
    /// Whether no part is missing.
    pub whole: bool,
    /// Whether the parts came with the sample. Then the host has said which addresses are the kernel's.
    pub given: bool,
    pub truncated: bool,
}

/// A part of a stack, in memory of our own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum StackPiece {
    Pcs { kernel: bool, pcs: Arc<[u64]> },
    Key(Arc<StackKeyUse>),
    Named(Arc<[OwnedFrame]>),
}

impl StackPiece {
    pub fn bytes(&self) -> usize {
        64 + match self {
            Self::Pcs { pcs, .. } => 8 * pcs.len(),
            Self::Key(key) => key.pcs.get().map_or(0, |pcs| 8 * pcs.len()),
            Self::Named(frames) => frames.iter().map(OwnedFrame::bytes).sum(),
        }
    }

    /// The serial of its key, if it waits for that key's definition.
    pub fn undefined_key(&self) -> Option<u64> {
        match self {
            Self::Key(key) if key.pcs.get().is_none() => Some(key.serial),
            _ => None,
        }
    }
}

/// A stack key from its first use to its definition. After that, its number starts another `StackKeyUse`.
pub(super) struct StackKeyUse {
    /// Tells apart all uses, and is higher for later ones.
    pub serial: u64,
    pub kernel: bool,
    pub pcs: OnceLock<Box<[u64]>>,
}

impl PartialEq for StackKeyUse {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for StackKeyUse {}

impl Hash for StackKeyUse {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.serial);
    }
}
