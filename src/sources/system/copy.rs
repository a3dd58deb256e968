//! Unwinds the samples that come with registers and a copy of their stack.

use super::placed::SamplePlace;
use super::sample::StackCopy;
use crate::Diagnostics;
use crate::unwind::{StackEnd, Unwinder};

impl StackCopy<'_> {
    /// Appends the stack's addresses, by the images that its process had at `place`.
    #[inline]
    pub fn unwind(&self, unwinder: &Unwinder, place: &SamplePlace, addresses: &mut Vec<u64>) -> StackEnd {
        let tree = place.images.user.as_ref().map(|pin| pin.tree()).unwrap_or_default();
        unwinder.unwind_in(&tree, &self.registers, &self.bytes, addresses)
    }
}

/// Counts `samples` samples under the reason why their stack was cut, and says whether it was.
#[inline]
pub(super) fn count_cut(end: StackEnd, samples: u64, diagnostics: &mut Diagnostics) -> bool {
    if let Some(counter) = end.counter() {
        diagnostics.add(counter, samples);
    }
    end != StackEnd::Whole
}
