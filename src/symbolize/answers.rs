//! The frames that the symbolizers gave for each location.
//!
//! Their lines go straight into the profile's own lists. Only what the deck needs besides is kept here.

use crate::Frame;
use crate::profile::{LineRow, Symbols};
use crate::util::intern::Lists;
use std::sync::Arc;

/// The most frames that one address can have. Compilers reach a few hundred.
pub(super) const MAX_CHAIN: usize = 10_000;

/// What is known of an address's frames as a whole.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChainFacts {
    /// The address of the machine function, or 0.
    pub entry: u64,
    /// Whether the outermost frame is inlined, so that the chain stops short of its machine function.
    pub is_cut: bool,
    /// Whether the code stands for several functions.
    pub folded: bool,
}

/// A symbolizer's own store of frames. Where no profile is made, they need not be copied out of it.
pub(crate) trait FrameTable: Send + Sync {
    /// Calls `visit` with the frames that it has under `key`, innermost first. They are at `address` at run time.
    fn visit(&self, key: usize, address: u64, visit: &mut dyn FnMut(&Frame<'_>));
}

pub(crate) struct Answers {
    /// For each location, its list among the profile's lines. That is 0, the empty list, if nobody knew the address.
    lists: Vec<u32>,
    facts: Vec<ChainFacts>,
    /// Where the lines of compiler wrappers are among all the lists' items, in ascending order.
    wrappers: Vec<usize>,
    /// Empty when a profile is made. Otherwise, for each location, the table and the key of frames that were not copied.
    pub(super) references: Vec<Option<(Arc<dyn FrameTable>, usize)>>,
}

impl Answers {
    pub fn new(locations: usize) -> Self {
        let (lists, facts) = (vec![0; locations], vec![ChainFacts::default(); locations]);
        Self { lists, facts, wrappers: Vec::new(), references: Vec::new() }
    }

    /// For frames that are only to be [visited](Self::visit).
    pub fn by_reference(locations: usize) -> Self {
        Self { references: vec![None; locations], ..Self::new(locations) }
    }

    #[inline]
    pub fn has_frames(&self, location: u32) -> bool {
        self.list(location) != 0 || matches!(self.references.get(location as usize), Some(Some(_)))
    }

    /// Calls `visit` with the frames of a location that is at `address`, innermost first.
    pub fn visit(
        &self,
        location: u32,
        address: u64,
        (symbols, lines): (&Symbols, &Lists<LineRow>),
        visit: &mut dyn FnMut(&Frame<'_>),
    ) {
        if let Some(Some((table, key))) = self.references.get(location as usize) {
            return table.visit(*key, address, visit);
        }
        let (frames, facts) = (self.frames(location, lines), self.facts(location));
        let depth = frames.len();
        for (count, (row, is_wrapper)) in (1..).zip(frames) {
            let (function, strings) = (&symbols.functions[row.function as usize], &symbols.strings);
            let frame = Frame::new(&strings[function.name])
                .with_system_name(&strings[function.system_name])
                .with_file(&strings[function.file])
                .with_start_line(function.start_line)
                .with_line(row.line)
                .with_column(row.column)
                .with_entry(facts.entry)
                .with_inlined(facts.is_cut || count < depth)
                .with_wrapper(is_wrapper)
                .with_folded(facts.folded);
            visit(&frame);
        }
    }

    pub fn len(&self) -> usize {
        self.lists.len()
    }

    /// The list of its frames, innermost first; 0 if it has none.
    #[inline]
    pub fn list(&self, location: u32) -> u32 {
        self.lists[location as usize]
    }

    #[inline]
    pub fn facts(&self, location: u32) -> ChainFacts {
        self.facts[location as usize]
    }

    /// The location's frames, each with whether it is a wrapper.
    pub fn frames(&self, location: u32, lines: &Lists<LineRow>) -> impl ExactSizeIterator<Item = (LineRow, bool)> {
        lines.range(self.list(location)).map(|at| (lines.items()[at], self.wrappers.binary_search(&at).is_ok()))
    }

    /// Gives `to` the chain of `from`.
    pub fn share(&mut self, from: u32, to: u32) {
        (self.lists[to as usize], self.facts[to as usize]) = (self.list(from), self.facts(from));
    }

    /// Adds the next frame of a location, going outwards. `facts` are those of the frame by itself.
    pub fn push(&mut self, location: u32, frame: (LineRow, bool), facts: ChainFacts, lines: &mut Lists<LineRow>) {
        let list = self.list(location);
        let (known, is_last) = (lines.range(list), list != 0 && list as usize + 1 == lines.len());
        let facts = ChainFacts { folded: facts.folded || self.facts(location).folded, ..facts };
        if known.len() == MAX_CHAIN {
            self.facts[location as usize] = facts;
            return self.replace(known.end - 1, frame, lines);
        } else if is_last {
            lines.reopen();
        } else {
            // A list must be contiguous, and another has been started since.
            let [first, end] = [known.start, known.end].map(|at| self.wrappers.partition_point(|&place| place < at));
            let shift = lines.items().len() - known.start;
            (first..end).for_each(|wrapper| self.wrappers.push(self.wrappers[wrapper] + shift));
            lines.items_mut().extend_from_within(known);
        }
        self.extend(location, [frame].into_iter(), facts, lines);
    }

    /// Overwrites the outermost frame of a full chain. The machine function comes last, and matters most.
    #[cold]
    fn replace(&mut self, at: usize, (line, is_wrapper): (LineRow, bool), lines: &mut Lists<LineRow>) {
        lines.items_mut()[at] = line;
        match self.wrappers.binary_search(&at) {
            Ok(place) if !is_wrapper => _ = self.wrappers.remove(place),
            Err(place) if is_wrapper => self.wrappers.insert(place, at),
            _ => {}
        }
    }

    /// Appends `frames` to the list that is open, and makes that the location's chain.
    #[inline]
    pub fn extend(
        &mut self,
        location: u32,
        frames: impl Iterator<Item = (LineRow, bool)>,
        facts: ChainFacts,
        lines: &mut Lists<LineRow>,
    ) {
        let limit = lines.open_start() + MAX_CHAIN;
        for (line, is_wrapper) in frames {
            let at = lines.items().len();
            if at == limit {
                self.replace(at - 1, (line, is_wrapper), lines);
                continue;
            }
            self.wrappers.extend(is_wrapper.then_some(at));
            lines.items_mut().push(line);
        }
        (self.lists[location as usize], self.facts[location as usize]) = (lines.close(), facts);
    }
}
