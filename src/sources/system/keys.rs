//! Stack keys, and the samples that are parked until a key is defined or a process is named.
//!
//! That can take the whole trace, so equal samples add up here as they do in a builder.

use super::clock::TimeSpan;
use super::image_cost::ImageCost;
use super::placed::{KeyDefinition, NearbyLoss, PlacedSample, StackKeyUse, StackPiece};
use crate::util::intern::Interner;
use foldhash::HashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// The samples that wait for one key, or for their processes' names.
#[derive(Default)]
pub(super) struct ParkedGroup {
    distinct: Interner<PlacedSample>,
    /// For each of `distinct`, the index of its last entry.
    last_entry: Vec<usize>,
    /// In the order of first sight: an index into `distinct`, and the times of the samples that add up in the entry.
    entries: Vec<(u32, TimeSpan)>,
    /// One for each entry and sample type.
    values: Vec<i64>,
    bytes: usize,
}

impl ParkedGroup {
    pub fn entries(&self) -> impl Iterator<Item = (&PlacedSample, TimeSpan, &[i64])> {
        let values = self.values.chunks((self.values.len() / self.entries.len().max(1)).max(1));
        self.entries
            .iter()
            .zip(values)
            .map(|(&(sample, times), values)| (&self.distinct[sample as usize], times, values))
    }

    /// Returns the memory that it took.
    fn add(&mut self, sample: &PlacedSample, times: TimeSpan, values: &[i64], timeline: bool) -> usize {
        let (id, mut bytes) = (self.distinct.intern(sample.clone()), 0);
        if let Some(&entry) = self.last_entry.get(id as usize) {
            let sums = &mut self.values[entry * values.len()..][..values.len()];
            // A sum that would overflow starts another entry. The builder saturates, and counts that.
            if !timeline && sums.iter().zip(values).all(|(sum, &value)| sum.checked_add(value).is_some()) {
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                self.entries[entry].1 = self.entries[entry].1.join(times);
                return 0;
            }
            self.last_entry[id as usize] = self.entries.len();
        } else {
            let previous = id.checked_sub(1).map(|id| &self.distinct[id as usize].place);
            // Samples in a row mostly share their owner and their images.
            if previous != Some(&sample.place) {
                bytes += sample.place.owner.bytes() + ImageCost::EPOCH_BYTES;
            }
            bytes += 2 * size_of::<PlacedSample>() + 32 + sample.parts.iter().map(StackPiece::bytes).sum::<usize>();
            self.last_entry.push(self.entries.len());
        }
        self.entries.push((id, times));
        self.values.extend_from_slice(values);
        // Vectors may be half empty.
        bytes + 2 * (size_of::<(u32, TimeSpan)>() + size_of_val(values))
    }
}

/// The group of the samples that lack only their process's name. It is the first to go when there is no room.
const UNNAMED: u64 = 0;
/// What a group or a key costs when it is empty.
const GROUP_BYTES: usize = 512;

/// The uses of one key, oldest first. There are several only if events were lost between them.
type KeyUses = SmallVec<[Arc<StackKeyUse>; 1]>;

#[derive(Default)]
pub(super) struct StackKeys {
    /// By whether they are the kernel's, and number.
    undefined: HashMap<(bool, u64), KeyUses>,
    undefined_uses: usize,
    /// How many times events have been lost.
    losses: u64,
    /// The value of `undefined_uses` at which to drop the keys that no sample has any more.
    sweep_at: usize,
    serials: u64,
    /// By the serial of their key.
    groups: BTreeMap<u64, ParkedGroup>,
    pub bytes: usize,
}

impl StackKeys {
    pub fn part(&mut self, kernel: bool, number: u64) -> StackPiece {
        let is_used = |key: &Arc<StackKeyUse>| Arc::strong_count(key) > 1;
        if self.undefined_uses >= self.sweep_at {
            self.undefined.retain(|_, uses| {
                uses.retain(|key| is_used(key));
                !uses.is_empty()
            });
            self.undefined_uses = self.undefined.values().map(SmallVec::len).sum();
            self.sweep_at = 64 + 2 * self.undefined_uses;
        }
        let uses = self.undefined.entry((kernel, number)).or_default();
        if let Some(key) = uses.last().filter(|key| key.losses_before == self.losses) {
            return StackPiece::Key(key.clone());
        }
        self.serials += 1;
        self.undefined_uses += 1;
        let key = StackKeyUse { serial: self.serials, kernel, losses_before: self.losses, definition: OnceLock::new() };
        let key = Arc::new(key);
        uses.push(key.clone());
        StackPiece::Key(key)
    }

    /// Says that events were lost just now, or, before any key is used, that some will be.
    pub fn note_loss(&mut self) {
        self.losses += 1;
    }

    /// Returns the samples that waited for this definition.
    pub fn define(&mut self, kernel: bool, number: u64, pcs: &[u64]) -> SmallVec<[ParkedGroup; 1]> {
        let Some(uses) = self.undefined.remove(&(kernel, number)) else { return SmallVec::new() };
        self.undefined_uses -= uses.len();
        let pcs = Arc::<[u64]>::from(pcs);
        let groups = uses.into_iter().filter_map(|key| {
            let loss = match self.losses {
                0 => NearbyLoss::None,
                losses if losses == key.losses_before => NearbyLoss::Elsewhere,
                _ => NearbyLoss::Between,
            };
            key.definition.get_or_init(|| KeyDefinition { pcs: pcs.clone(), loss });
            self.remove(key.serial)
        });
        groups.collect()
    }

    /// The group that a sample has to wait in, if any.
    pub fn group_of(sample: &PlacedSample) -> Option<u64> {
        sample.parts.iter().find_map(StackPiece::undefined_key).or(sample.place.owner.is_unnamed().then_some(UNNAMED))
    }

    /// With `timeline`, each sample keeps its own time and values.
    pub fn park(&mut self, serial: u64, sample: &PlacedSample, times: TimeSpan, values: &[i64], timeline: bool) {
        let group = self.groups.entry(serial).or_default();
        let bytes = group.add(sample, times, values, timeline) + if group.bytes == 0 { GROUP_BYTES } else { 0 };
        (group.bytes, self.bytes) = (group.bytes + bytes, self.bytes + bytes);
    }

    pub fn remove_unnamed(&mut self) -> Option<ParkedGroup> {
        self.remove(UNNAMED)
    }

    /// The oldest group, if all together are over `max_bytes`.
    pub fn remove_excess(&mut self, max_bytes: usize) -> Option<ParkedGroup> {
        let oldest = *self.groups.keys().next().filter(|_| self.bytes > max_bytes)?;
        self.remove(oldest)
    }

    fn remove(&mut self, serial: u64) -> Option<ParkedGroup> {
        self.groups.remove(&serial).inspect(|group| self.bytes -= group.bytes)
    }
}
