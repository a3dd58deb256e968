//! A plain interner for frames that come with names: one foldhash map of frames, and one of stacks.

use super::{Counts, Symbols, count, encode, gzip};
use crate::input::Samples;
use anyhow::Result;
use foldhash::HashMap;

/// A function's name, its file and a line.
pub type NamedFrame<'a> = (&'a str, &'a str, u32);

/// Its keys borrow the caller's text, which spares it a copy that a real profiler would have to make.
#[derive(Default)]
pub struct Interner<'a> {
    numbers: HashMap<NamedFrame<'a>, u32>,
    symbols: Symbols,
    counts: Counts<u32>,
    stack: Vec<u32>,
}

impl<'a> Interner<'a> {
    pub fn add(&mut self, frames: impl Iterator<Item = NamedFrame<'a>>, value: i64) {
        let symbols = &mut self.symbols;
        let mut new_location = |(name, file, line): NamedFrame<'_>| {
            let [empty, name, file] = ["", name, file].map(|text| symbols.string(text));
            let function = symbols.function([name, empty, file]);
            symbols.frames.push(vec![(function, line)]);
            symbols.frames.len() as u32 - 1
        };
        self.stack.clear();
        self.stack.extend(frames.map(|frame| *self.numbers.entry(frame).or_insert_with(|| new_location(frame))));
        count(&mut self.counts, &self.stack, value);
    }

    /// The gzipped profile.
    pub fn finish(&self) -> Result<Vec<u8>> {
        let mut samples = Samples::default();
        self.counts.iter().for_each(|(stack, &value)| samples.push(stack.iter().copied(), value));
        gzip(&encode::encode(&[], &vec![0; self.numbers.len()], &self.symbols, &samples))
    }
}
