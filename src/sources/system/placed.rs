//! A sample once its owner and its images are known.

use super::owner::SampleOwner;
use crate::builder::OwnedFrame;
use crate::space::Pin;
use crate::{AddressSpace, Segment, TraceLink};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

/// ETW logs at most this many addresses of a stack, and does not mark one that it cuts.
pub(super) const MAX_EVENT_FRAMES: usize = 192;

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
    /// `fills_event` says that this ends a [`StackPart`](super::StackPart) that has [`MAX_EVENT_FRAMES`].
    Pcs {
        kernel: bool,
        pcs: Arc<[u64]>,
        fills_event: bool,
    },
    Key(Arc<StackKeyUse>),
    Named(Arc<[OwnedFrame]>),
}

impl StackPiece {
    pub fn bytes(&self) -> usize {
        64 + match self {
            Self::Pcs { pcs, .. } => 8 * pcs.len(),
            Self::Key(key) => key.definition.get().map_or(0, |definition| 8 * definition.pcs.len()),
            Self::Named(frames) => frames.iter().map(OwnedFrame::bytes).sum(),
        }
    }

    pub fn fills_event(&self) -> bool {
        match self {
            Self::Pcs { fills_event, .. } => *fills_event,
            Self::Key(key) => key.definition.get().is_some_and(|definition| definition.pcs.len() == MAX_EVENT_FRAMES),
            Self::Named(_) => false,
        }
    }

    /// The serial of its key, if it waits for that key's definition.
    pub fn undefined_key(&self) -> Option<u64> {
        match self {
            Self::Key(key) if key.definition.get().is_none() => Some(key.serial),
            _ => None,
        }
    }
}

/// A stack key from its first use to its definition. After that, its number starts another `StackKeyUse`.
pub(super) struct StackKeyUse {
    /// Tells apart all uses, and is higher for later ones.
    pub serial: u64,
    pub kernel: bool,
    /// How many times events had been lost when it was made. A use after another loss starts a new `StackKeyUse`.
    pub losses_before: u64,
    pub definition: OnceLock<KeyDefinition>,
}

/// The next definition of a key's number. If the right one was lost, it is that of a later use.
pub(super) struct KeyDefinition {
    pub pcs: Arc<[u64]>,
    pub loss: NearbyLoss,
}

/// Whether events were lost that may include a key's definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NearbyLoss {
    None,
    /// The trace lacks events, but none that are known to be from between the use and the definition.
    Elsewhere,
    Between,
}

impl StackKeyUse {
    /// Its addresses, unless there is reason to think that they are another stack's. `leaf` is the sampled address, if
    /// the key must start with it.
    pub fn pcs(&self, leaf: Option<u64>) -> Option<&[u64]> {
        let KeyDefinition { pcs, loss } = self.definition.get()?;
        let is_right = match (loss, leaf) {
            (NearbyLoss::None, _) => true,
            (_, Some(leaf)) => pcs.first() == Some(&leaf),
            (_, None) => *loss == NearbyLoss::Elsewhere,
        };
        is_right.then_some(pcs)
    }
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
