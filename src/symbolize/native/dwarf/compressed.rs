//! Reads any part of a compressed section, without ever holding all of it.
//!
//! Reading forwards just goes on with the decoder. A short step back finds its bytes among the last few blocks. Any
//! other jump starts a decoder at the nearest of the restart points that were noted on the first pass.

use super::super::budget::CallMemory;
use super::decoder::{Decoder, HISTORY_BYTES, RestartPoint};
use crate::files::OpenFile;
use crate::files::section::{Compression, Stored};
use std::collections::VecDeque;
use std::sync::Arc;

const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct CompressedSection {
    file: Arc<OpenFile>,
    stored: Stored,
    /// Sorted. The first is the start of the section.
    restart_points: Vec<RestartPoint>,
    decoder: Option<Decoder>,
    /// Decompressed blocks with their offsets, the one used longest ago first.
    blocks: VecDeque<(u64, Vec<u8>)>,
    /// Whether the decoder had to go back since the buffers were last freed.
    has_gone_back: bool,
    /// The offset from which nothing can be decompressed, and why.
    damage: Option<(u64, String)>,
}

impl CompressedSection {
    pub fn new(file: &Arc<OpenFile>, stored: Stored) -> Self {
        let restart_points = vec![RestartPoint { offset: 0, input: stored.range.start, history: Box::default() }];
        Self {
            file: file.clone(),
            stored,
            restart_points,
            decoder: None,
            blocks: VecDeque::new(),
            has_gone_back: false,
            damage: None,
        }
    }

    /// The range must be inside the section.
    pub fn read_into(&mut self, mut at: u64, mut buffer: &mut [u8], budget: &CallMemory) -> Result<(), String> {
        while !buffer.is_empty() {
            let skipped = at as usize % BLOCK_BYTES;
            let (start, part);
            (part, buffer) = buffer.split_at_mut(buffer.len().min(BLOCK_BYTES - skipped));
            (start, at) = (at - skipped as u64, at + part.len() as u64);

            let known = self.blocks.iter().rposition(|&(offset, _)| offset == start);
            if let Some(block) = known.and_then(|index| self.blocks.remove(index)) {
                self.blocks.push_back(block);
            } else {
                self.seek(start, budget)?;
                if part.len() == BLOCK_BYTES {
                    self.decode(part, budget)?;
                    continue;
                }
                self.decode_block(budget)?;
            }
            self.blocks.back().inspect(|(_, block)| part.copy_from_slice(&block[skipped..][..part.len()]));
        }
        Ok(())
    }

    /// Brings the decoder to the block at `start`.
    fn seek(&mut self, start: u64, budget: &CallMemory) -> Result<(), String> {
        if let Some((_, why)) = self.damage.as_ref().filter(|&&(offset, _)| offset <= start) {
            return Err(why.clone());
        }
        let point = &self.restart_points[self.restart_points.partition_point(|point| point.offset <= start) - 1];
        self.has_gone_back |= start < self.position();
        self.decoder.take_if(|decoder| !(point.offset..=start).contains(&decoder.position));
        if self.decoder.is_none() {
            let up_to_block = point.offset.next_multiple_of(BLOCK_BYTES as u64) - point.offset;
            self.decoder = Some(Decoder::new(&self.file, &self.stored, point));
            self.decode(&mut vec![0; up_to_block as usize], budget)?;
        }
        while self.position() < start {
            self.decode_block(budget)?;
        }
        Ok(())
    }

    fn position(&self) -> u64 {
        self.decoder.as_ref().map_or(0, |decoder| decoder.position)
    }

    /// Adds the decoder's next block to `blocks`.
    fn decode_block(&mut self, budget: &CallMemory) -> Result<(), String> {
        // A small section is decompressed only once for a caller who asks about one address after another, and twice if
        // it is read at random, as the one table of string offsets is that units share after link-time optimization.
        let is_small = self.stored.size as usize <= budget.unit_buffers() / 2;
        let keeps_all = (budget.is_small_call || self.has_gone_back) && is_small && budget.room() > 0;
        budget.spend(if keeps_all { BLOCK_BYTES } else { 0 });
        let is_full = !keeps_all && self.blocks.len() * BLOCK_BYTES >= budget.small_cache();
        let (_, mut block) = is_full.then(|| self.blocks.pop_front()).flatten().unwrap_or_default();
        let start = self.position();
        block.resize((self.stored.size - start).min(BLOCK_BYTES as u64) as usize, 0);
        self.decode(&mut block, budget)?;
        self.blocks.push_back((start, block));
        Ok(())
    }

    fn decode(&mut self, output: &mut [u8], budget: &CallMemory) -> Result<(), String> {
        let (start, last_point) = (self.position(), self.restart_points.last().map_or(0, |point| point.offset));
        let wants_restart = start >= last_point + self.restart_interval(budget);
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        let filled = decoder.fill(output, wants_restart);
        if let Err(why) = &filled {
            (self.decoder, self.damage) = (None, Some((start, why.clone())));
        }
        self.restart_points.extend(filled?);
        Ok(())
    }

    /// In zlib, more points cost memory and fewer cost time. They are spaced so that all of them together are as large
    /// as one interval: 3.4 MiB for a section of 363 MiB.
    fn restart_interval(&self, budget: &CallMemory) -> u64 {
        if self.stored.compression == Compression::Zstd {
            return BLOCK_BYTES as u64;
        }
        let product = self.stored.size * HISTORY_BYTES as u64;
        product.isqrt().max(product / budget.restart_points() as u64).max(4 * BLOCK_BYTES as u64)
    }

    /// About how many bytes a pass over the whole section takes, besides its blocks.
    pub fn cost_of_pass(&self, budget: &CallMemory) -> usize {
        let history = if self.stored.compression == Compression::Zstd { 0 } else { HISTORY_BYTES };
        Decoder::memory(&self.stored) + (self.stored.size / self.restart_interval(budget)) as usize * history
    }

    /// Frees its buffers after a batch, unless they have room for the whole section.
    pub fn end_batch(&mut self, budget: &CallMemory) {
        if self.stored.size > budget.small_cache().min(budget.room()) as u64 {
            self.drop_buffers();
        }
        budget.spend(self.blocks.iter().map(|(_, block)| block.len()).sum());
    }

    /// Frees all but the restart points.
    pub fn drop_buffers(&mut self) {
        (self.decoder, self.blocks, self.has_gone_back) = (None, VecDeque::new(), false);
    }

    pub fn memory(&self) -> usize {
        let history = self.restart_points.last().map_or(0, |point| point.history.len());
        size_of::<Self>()
            + self.restart_points.capacity() * size_of::<RestartPoint>()
            + (self.restart_points.len() - 1) * history
            + self.blocks.iter().map(|(_, block)| block.capacity()).sum::<usize>()
            + self.decoder.as_ref().map_or(0, |_| Decoder::memory(&self.stored))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    /// Few distinct bytes make blocks of Huffman codes, and all 256 make stored ones.
    fn noise(len: usize) -> Vec<u8> {
        let mut state = 1u32;
        let byte = |at: usize| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> if at >> 18 == 5 { 24 } else { 27 }) as u8
        };
        (0..len).map(byte).collect()
    }

    #[test]
    fn any_part_is_read_again_from_a_restart_point_near_it() {
        let (plain, budget) = (noise(3 << 20), CallMemory::new(0, 0, usize::MAX));
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(2));
        zlib.write_all(&plain).unwrap();
        let frame = |part| ruzstd::encoding::compress_to_vec(part, ruzstd::encoding::CompressionLevel::Uncompressed);
        let zstd = plain.chunks(300_001).flat_map(frame).collect();

        for (compression, bytes) in [(Compression::Zlib, zlib.finish().unwrap()), (Compression::Zstd, zstd)] {
            let file = OpenFile::from_bytes(bytes, "section");
            let stored = Stored { range: 0..file.len(), compression, size: plain.len() as u64 };
            let (mut section, mut all) = (CompressedSection::new(&file, stored), vec![0; plain.len()]);
            section.read_into(0, &mut all, &budget).unwrap();
            assert!(all == plain);
            section.drop_buffers();
            assert!(section.restart_points.len() > 3 && section.memory() < plain.len() / 6);
            for at in (0..plain.len() - 100_000).step_by(250_003).rev() {
                section.read_into(at as u64, &mut all[..100_000], &budget).unwrap();
                assert!(all[..100_000] == plain[at..][..100_000], "at {at}");
            }
        }
    }
}
