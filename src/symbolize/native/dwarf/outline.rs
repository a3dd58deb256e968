//! Where a unit's functions and line sequences start.
//!
//! A converter visits each unit once, and should pay for nothing more. A profiler comes back with a few new addresses
//! in every interval, so the second visit makes an outline, and later ones read only the parts that they need.

use std::ops::Range;

/// The code of each part, and its offset, in the order of the file.
#[derive(Default)]
pub(super) struct Parts(Vec<(Range<u64>, usize)>);

impl Parts {
    pub fn add(&mut self, code: Range<u64>, offset: usize) {
        self.0.push((code, offset));
    }

    /// The offsets of the parts that hold one of the sorted `addresses`.
    pub fn holding(&self, addresses: &[u64]) -> Vec<usize> {
        let first_from = |start: u64| addresses.get(addresses.partition_point(|&address| address < start));
        let held = self.0.iter().filter(|(code, _)| first_from(code.start).is_some_and(|&address| address < code.end));
        let mut offsets: Vec<usize> = held.map(|&(_, offset)| offset).collect();
        offsets.dedup();
        offsets
    }
}

pub(super) struct Outline {
    pub functions: Parts,
    pub sequences: Parts,
}

impl Outline {
    pub fn memory(&self) -> usize {
        (self.functions.0.capacity() + self.sequences.0.capacity()) * size_of::<(Range<u64>, usize)>()
    }
}

/// How often a unit has been read. One that never was has no entry.
pub(super) enum Visited {
    Once,
    Often(Outline),
}
