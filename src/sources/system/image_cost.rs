//! Estimates the memory that one process's images take, with their recent epochs.

use super::lives::Versions;
use crate::Mapping;
use crate::space::Pin;
use std::sync::Arc;

/// How many ended epochs an address space keeps by itself.
const KEPT_EPOCHS: usize = 1024;

/// A mapping with its text, its evidence and its node in a tree.
pub(super) fn mapping_bytes(mapping: &Mapping) -> usize {
    size_of::<Mapping>() + 256 + mapping.path().as_os_str().len() + mapping.build_id().map_or(0, str::len)
}

#[derive(Default)]
pub(super) struct ImageCost {
    /// Of the edits since the last fork. It is too high where mappings have been replaced or repeated.
    own: usize,
    /// Of the images from before that. The processes that hold this number split it evenly.
    shared: Option<Arc<usize>>,
    largest_mapping: usize,
}

impl ImageCost {
    /// An address space with nothing in it.
    pub const SPACE_BYTES: usize = 384;
    /// An epoch, with the path through the tree that its edit copied.
    pub const EPOCH_BYTES: usize = 1024;

    /// Counts an edit that adds a mapping of this size, or none. Returns the memory that it may have taken.
    pub fn add_edit(&mut self, mapping_bytes: usize) -> usize {
        self.largest_mapping = self.largest_mapping.max(mapping_bytes);
        self.own += mapping_bytes + Self::EPOCH_BYTES;
        mapping_bytes + Self::EPOCH_BYTES
    }

    pub fn added(&self) -> usize {
        self.own
    }

    /// The cost of a child's images.
    pub fn fork(&mut self) -> Self {
        if self.own > 0 {
            let before = self.shared.as_deref().copied().unwrap_or(0);
            self.shared = Some(Arc::new(before.saturating_add(std::mem::take(&mut self.own))));
        }
        Self { own: 0, shared: self.shared.clone(), largest_mapping: self.largest_mapping }
    }

    /// The memory of `images` now. Where the sum of the edits may be far too high, it looks at the mappings.
    pub fn measure(&mut self, images: &Versions<Pin>) -> usize {
        let versions = images.all().count();
        let epochs = (KEPT_EPOCHS + versions).saturating_mul(Self::EPOCH_BYTES + self.largest_mapping);
        let mut shared = self.shared.as_ref().map_or(0, |shared| **shared / Arc::strong_count(shared));
        if self.own.saturating_add(shared) > epochs {
            // An exec begins another address space. The last version of each has all that is still mapped in it.
            let next_spaces = images.all().skip(1).map(|next| Some(next.space.id())).chain([None]);
            let last = images.all().zip(next_spaces).filter(|(pin, next)| Some(pin.space.id()) != *next);
            let mappings = last.flat_map(|(pin, _)| pin.tree().mappings(&(0..u64::MAX)));
            let most = mappings.map(|mapping| mapping_bytes(&mapping)).fold(epochs, usize::saturating_add);
            if self.own.saturating_add(shared) > most {
                (self.own, self.shared, shared) = (most, None, 0);
            }
        }
        self.own + shared + versions * Self::SPACE_BYTES
    }
}
