//! Collects a symbolizer's answers.

use super::answers::{Answers, ChainFacts};
use crate::profile::{LineRow, Symbols};
use crate::util::intern::Lists;
use crate::{Frame, Result};

/// The symbolizers' notes on one module.
#[derive(Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    /// Whether names came from a file that nothing shows to be the right one.
    pub unverified: bool,
}

/// Takes a [`Symbolizer`](crate::Symbolizer)'s frames for one module. It copies what it keeps.
pub struct FrameSink<'a> {
    symbols: &'a mut Symbols,
    lines: &'a mut Lists<LineRow>,
    answers: &'a mut Answers,
    /// The location of each address that was asked about.
    locations: &'a [u32],
    remarks: &'a mut Remarks,
}

impl<'a> FrameSink<'a> {
    pub(crate) fn new(
        (symbols, lines): (&'a mut Symbols, &'a mut Lists<LineRow>),
        answers: &'a mut Answers,
        locations: &'a [u32],
        remarks: &'a mut Remarks,
    ) -> Self {
        Self { symbols, lines, answers, locations, remarks }
    }

    /// Adds the next frame, going outwards, of `addresses[index]`. An index past the end is ignored.
    ///
    /// An address keeps its 9,999 innermost frames and its outermost. Its entry is that of its last frame, and it is
    /// folded if any frame is. Finish one address before the next: coming back to one copies its frames.
    pub fn push(&mut self, index: usize, frame: &Frame<'_>) {
        let facts = ChainFacts { entry: frame.entry(), is_cut: frame.is_inlined(), folded: frame.is_folded() };
        if let Some(&location) = self.locations.get(index) {
            self.answers.push(location, (self.symbols.line(frame), frame.is_wrapper()), facts, self.lines);
        }
    }

    /// Adds a line to this module's diagnostics: what was used, or where you looked and why nothing matched.
    pub fn note(&mut self, text: impl Into<String>) {
        self.remarks.notes.push(text.into());
    }

    /// The profile's strings and functions. With [`set_chain`](Self::set_chain), a backend hashes each text once, not
    /// once for each frame.
    #[cfg(feature = "native")]
    pub(crate) fn symbols(&mut self) -> &mut Symbols {
        self.symbols
    }

    /// Gives `addresses[index]` all its frames at once, innermost first, each with whether it is a wrapper.
    #[cfg(feature = "native")]
    #[inline]
    pub(crate) fn set_chain(&mut self, index: usize, frames: impl Iterator<Item = (LineRow, bool)>, facts: ChainFacts) {
        self.answers.extend(self.locations[index], frames, facts, self.lines);
    }

    /// Whether no profile is being made, so that [`set_reference`](Self::set_reference) will do.
    #[cfg(feature = "native")]
    pub(crate) fn takes_references(&self) -> bool {
        !self.answers.references.is_empty()
    }

    /// Says that the frames of `addresses[index]` are in `table`, under `key`.
    #[cfg(feature = "native")]
    pub(crate) fn set_reference(
        &mut self,
        index: usize,
        table: std::sync::Arc<dyn super::answers::FrameTable>,
        key: usize,
    ) {
        self.answers.references[self.locations[index] as usize] = Some((table, key));
    }

    #[cfg(feature = "native")]
    pub(crate) fn set_unverified(&mut self) {
        self.remarks.unverified = true;
    }

    /// Those of `addresses` that have no frames yet, and their locations.
    pub(super) fn gaps(&self, addresses: &[u64]) -> (Vec<u64>, Vec<u32>) {
        addresses.iter().zip(self.locations).filter(|&(_, &id)| !self.answers.has_frames(id)).unzip()
    }

    /// Asks `answer` about those of `addresses` that have no frames yet. Its error becomes a note.
    pub(super) fn fill_gaps(
        &mut self,
        addresses: &[u64],
        answer: impl FnOnce(&[u64], &mut FrameSink<'_>) -> Result<()>,
    ) {
        let (addresses, locations) = self.gaps(addresses);
        if !addresses.is_empty()
            && let Err(error) = answer(
                &addresses,
                &mut FrameSink::new((self.symbols, self.lines), self.answers, &locations, self.remarks),
            )
        {
            self.note(error.to_string());
        }
    }
}

impl std::fmt::Debug for FrameSink<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FrameSink").field("addresses", &self.locations.len()).finish_non_exhaustive()
    }
}
