//! The fastest pipeline that we could put together from published crates: foldhash, blazesym, prost and zlib-rs.

mod encode;
pub mod inferno;
pub mod named;
mod symbols;

use crate::input::{self, Map, Samples};
use anyhow::Result;
use foldhash::HashMap;
use std::hash::Hash;
use std::io::Write;
use symbols::Symbols;

pub type Counts<T = u64> = HashMap<Vec<T>, i64>;

#[inline]
pub fn count<T: Copy + Eq + Hash>(counts: &mut Counts<T>, stack: &[T], value: i64) {
    match counts.get_mut(stack) {
        Some(total) => *total = total.saturating_add(value),
        None => drop(counts.insert(stack.to_vec(), value)),
    }
}

/// Keeps each PC's frames from one profile to the next.
#[derive(Default)]
pub struct Pipeline {
    numbers: HashMap<u64, u32>,
    pcs: Vec<u64>,
    symbols: Symbols,
}

impl Pipeline {
    /// The gzipped profile.
    pub fn finish(&mut self, maps: &[Map], counts: Counts) -> Result<Vec<u8>> {
        let mut samples = Samples::default();
        for (stack, &value) in &counts {
            let numbers = stack.iter().map(|&pc| {
                *self.numbers.entry(pc).or_insert_with(|| {
                    self.pcs.push(pc);
                    self.pcs.len() as u32 - 1
                })
            });
            samples.push(numbers, value);
        }
        drop(counts);
        self.symbols.extend(maps, &self.pcs)?;
        gzip(&encode::encode(maps, &self.pcs, &self.symbols, &samples))
    }
}

/// At level 1, the fastest.
fn gzip(plain: &[u8]) -> Result<Vec<u8>> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain)?;
    Ok(gzip.finish()?)
}

pub fn convert(stacks: &str, out: &str) -> Result<()> {
    let (mut counts, mut pipeline) = (Counts::default(), Pipeline::default());
    let maps = input::read(stacks.as_ref(), |stack, value| count(&mut counts, stack, value))?;
    std::fs::write(out, pipeline.finish(&maps, counts)?)?;
    // Skips the destructors, as our command does.
    std::process::exit(0)
}
