//! All that a profile asks of a symbolizer.

use super::answers::Answers;
use super::sink::{FrameSink, Remarks};
use crate::profile::{LineRow, Symbols};
use crate::util::intern::Lists;
use crate::{Mapping, Result};
use std::sync::Arc;

/// Of all modules together. A stored profile can give one long path to any number of mappings.
const MAX_NOTE_BYTES: usize = 16 << 20;

/// The modules of a profile that have addresses without frames, for
/// [`Symbolizer::symbolize_all`](crate::Symbolizer::symbolize_all).
pub struct Lookups<'a> {
    symbols: &'a mut Symbols,
    lines: &'a mut Lists<LineRow>,
    answers: &'a mut Answers,
    modules: &'a mut [Lookup],
    note_bytes: &'a mut usize,
}

/// The addresses of one module.
pub(crate) struct Lookup {
    module: Arc<Mapping>,
    /// Those that have no frames yet, and the location of each.
    addresses: Vec<u64>,
    locations: Vec<u32>,
    pub remarks: Remarks,
}

impl Lookup {
    /// `points` are the sorted, distinct addresses, each with its location.
    pub fn new(module: Arc<Mapping>, points: impl Iterator<Item = (u64, u32)>) -> Self {
        let (addresses, locations) = points.unzip();
        Self { module, addresses, locations, remarks: Remarks::default() }
    }

    /// Adds an address that is above all the others.
    pub fn push(&mut self, address: u64, location: u32) {
        self.addresses.push(address);
        self.locations.push(location);
    }

    pub fn module(&self) -> &Arc<Mapping> {
        &self.module
    }

    /// How many of its addresses have no frames yet.
    pub fn unanswered(&self) -> usize {
        self.addresses.len()
    }
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(
        (symbols, lines): (&'a mut Symbols, &'a mut Lists<LineRow>),
        answers: &'a mut Answers,
        modules: &'a mut [Lookup],
        note_bytes: &'a mut usize,
    ) -> Self {
        Self { symbols, lines, answers, modules, note_bytes }
    }

    #[cfg(feature = "import")]
    pub(crate) fn modules_mut(&mut self) -> impl Iterator<Item = &mut Arc<Mapping>> {
        self.modules.iter_mut().map(|lookup| &mut lookup.module)
    }

    /// Each module with its addresses, as [`Symbolizer::symbolize`](crate::Symbolizer::symbolize) would get them.
    pub fn iter(&self) -> impl Iterator<Item = (&Mapping, &[u64])> {
        let open = self.modules.iter().filter(|lookup| !lookup.addresses.is_empty());
        open.map(|lookup| (&*lookup.module, &lookup.addresses[..]))
    }

    /// Calls `answer` for each item of [`iter`](Self::iter), in that order, with a sink for its frames. An error goes
    /// into that module's diagnostics. Afterwards, only the addresses that got no frames are left.
    pub fn answer_each(&mut self, mut answer: impl FnMut(&Mapping, &[u64], &mut FrameSink<'_>) -> Result<()>) {
        for lookup in self.modules.iter_mut().filter(|lookup| !lookup.addresses.is_empty()) {
            let Lookup { module, addresses, locations, remarks } = lookup;
            let earlier = remarks.notes.len();
            let mut sink = FrameSink::new((self.symbols, self.lines), self.answers, locations, remarks);
            if let Err(error) = answer(module, addresses, &mut sink) {
                sink.note(error.to_string());
            }
            (*addresses, *locations) = sink.gaps(addresses);
            let new = remarks.notes[earlier..].iter().map(String::len);
            *self.note_bytes = new.fold(*self.note_bytes, usize::saturating_add);
            if *self.note_bytes > MAX_NOTE_BYTES && remarks.notes.len() > earlier {
                remarks.notes = vec![format!("left out: the notes are over {} MiB", MAX_NOTE_BYTES >> 20)];
            }
        }
    }
}

impl std::fmt::Debug for Lookups<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lookups").field("modules", &self.iter().count()).finish_non_exhaustive()
    }
}
