//! Collects a symbolizer's answers.

use crate::profile::Symbols;
use crate::{Frame, Result};

/// The most frames that one address can have. Compilers reach a few hundred.
const MAX_CHAIN: u32 = 10_000;

/// A [`Frame`] whose function is interned.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Answer {
    /// In the profile's [`Symbols`].
    pub function: u32,
    pub line: i64,
    pub column: i64,
    pub entry: u64,
    pub inlined: bool,
    pub wrapper: bool,
    pub folded: bool,
}

/// The frames of each location, as the symbolizers gave them.
pub(crate) struct Answers {
    frames: Vec<Answer>,
    /// The start in `frames` and the length of each location's chain.
    chains: Vec<(u32, u32)>,
}

impl Answers {
    pub fn new(locations: usize, expected_frames: usize) -> Self {
        Self { frames: Vec::with_capacity(expected_frames), chains: vec![(0, 0); locations] }
    }

    /// Innermost first; empty if nobody knew the address.
    #[inline]
    pub fn chain(&self, location: u32) -> &[Answer] {
        let (start, len) = self.chains[location as usize];
        &self.frames[start as usize..][..len as usize]
    }

    pub fn chains(&self) -> impl Iterator<Item = &[Answer]> {
        (0..self.chains.len() as u32).map(|location| self.chain(location))
    }

    /// Gives `to` the chain of `from`.
    pub fn share(&mut self, from: u32, to: u32) {
        self.chains[to as usize] = self.chains[from as usize];
    }

    #[inline]
    pub fn push(&mut self, location: u32, answer: Answer) {
        let (start, len) = &mut self.chains[location as usize];
        if *len == MAX_CHAIN {
            // The machine function comes last, and matters more than the frames inside it.
            self.frames[(*start + *len - 1) as usize] = answer;
            return;
        }
        if (*start + *len) as usize != self.frames.len() {
            // A chain must be contiguous, and another has been started since.
            let earlier = *start as usize..(*start + *len) as usize;
            *start = self.frames.len() as u32;
            self.frames.extend_from_within(earlier);
        }
        self.frames.push(answer);
        *len += 1;
    }
}

/// What the symbolizers had to say of one module.
#[derive(Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    /// Whether names came from a file that nothing shows to be the right one.
    pub unverified: bool,
}

/// Takes a [`Symbolizer`](crate::Symbolizer)'s frames for one module. It copies what it keeps.
pub struct FrameSink<'a> {
    symbols: &'a mut Symbols,
    answers: &'a mut Answers,
    /// The location of each address that was asked about.
    locations: &'a [u32],
    remarks: &'a mut Remarks,
}

impl<'a> FrameSink<'a> {
    pub(crate) fn new(
        symbols: &'a mut Symbols,
        answers: &'a mut Answers,
        locations: &'a [u32],
        remarks: &'a mut Remarks,
    ) -> Self {
        Self { symbols, answers, locations, remarks }
    }

    /// Adds the next frame, going outwards, of `addresses[index]`. An index past the end is ignored.
    ///
    /// An address keeps its 9,999 innermost frames and its outermost.
    pub fn push(&mut self, index: usize, frame: &Frame<'_>) {
        let answer = Answer {
            function: self.symbols.function(frame),
            line: frame.line(),
            column: frame.column(),
            entry: frame.entry(),
            inlined: frame.is_inlined(),
            wrapper: frame.is_wrapper(),
            folded: frame.is_folded(),
        };
        if let Some(&location) = self.locations.get(index) {
            self.answers.push(location, answer);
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

    /// Gives `addresses[index]` all its frames at once, innermost first.
    #[cfg(feature = "native")]
    #[inline]
    pub(crate) fn set_chain(&mut self, index: usize, chain: impl Iterator<Item = Answer>) {
        let Some(&location) = self.locations.get(index) else { return };
        let (start, frames) = (self.answers.frames.len(), &mut self.answers.frames);
        frames.extend(chain);
        if frames.len() - start > MAX_CHAIN as usize {
            frames.drain(start + MAX_CHAIN as usize - 1..frames.len() - 1);
        }
        self.answers.chains[location as usize] = (start as u32, (frames.len() - start) as u32);
    }

    #[cfg(feature = "native")]
    pub(crate) fn set_unverified(&mut self) {
        self.remarks.unverified = true;
    }

    /// Those of `addresses` that have no frames yet, and their locations.
    pub(super) fn gaps(&self, addresses: &[u64]) -> (Vec<u64>, Vec<u32>) {
        addresses.iter().zip(self.locations).filter(|&(_, &id)| self.answers.chain(id).is_empty()).unzip()
    }

    /// Asks `answer` about those of `addresses` that have no frames yet. Its error becomes a note.
    pub(super) fn fill_gaps(
        &mut self,
        addresses: &[u64],
        answer: impl FnOnce(&[u64], &mut FrameSink<'_>) -> Result<()>,
    ) {
        let (addresses, locations) = self.gaps(addresses);
        if !addresses.is_empty()
            && let Err(error) =
                answer(&addresses, &mut FrameSink::new(self.symbols, self.answers, &locations, self.remarks))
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
