//! A queue that takes samples from signal handlers, for a thread of the host's to drain into a builder.
//!
//! ```
//! use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};
//! use pprof_deck::{AddressSpace, LabelValue, Labels, ProfileBuilder};
//! use std::time::Duration;
//!
//! let space = AddressSpace::new();
//! let queue = SampleQueue::new(&space, 2, &QueueOptions::new().with_number("tid", ""))?;
//! let checkout = queue.register_labels(&Labels::new([("endpoint", "/checkout")]));
//!
//! // In a signal handler, on any thread:
//! queue.push(QueuedSample::new(&[0x1040, 0x2080], &[1, 10_000_000]).labels(checkout).numbers(&[7]));
//!
//! // On an ordinary thread, now and then:
//! let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));
//! queue.drain(&mut builder)?;
//!
//! let profile = builder.take().resolve(&());
//! let sample = profile.samples().next().unwrap();
//! assert_eq!(sample.label("endpoint"), Some(LabelValue::Text("/checkout")));
//! assert_eq!(sample.label("tid"), Some(LabelValue::Number(7, "count")));
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod blocks;
mod label_sets;
mod loss;
mod record;
mod registry;
mod sync;

pub use record::QueuedSample;
pub use registry::LabelsId;

use crate::util::reentry::OwnerAwareMutex;
use crate::{AddressSpace, Counter, Error, Labels, ProfileBuilder, Result, Sample};
use blocks::Blocks;
use foldhash::HashSet;
use label_sets::DrainedLabels;
use loss::Loss;
use registry::LabelRegistry;

const MIN_MEMORY: usize = 4 << 10;
const MAX_MEMORY: usize = 1 << 30;
const MAX_VALUES: usize = 32;
const MAX_NUMBERS: usize = 16;
/// The released label sets that queued samples still have may take so many times the queue's memory. That is enough
/// for a queue full of the smallest samples, each with a set of its own.
const RELEASED_LABELS_FACTOR: usize = 8;

/// The settings of a [`SampleQueue`].
#[derive(Clone, Debug)]
pub struct QueueOptions {
    max_memory: usize,
    /// The key and unit of each number.
    numbers: Vec<(Vec<u8>, String)>,
}

impl QueueOptions {
    /// 4 MiB, and no numbers.
    pub fn new() -> Self {
        Self { max_memory: 4 << 20, numbers: Vec::new() }
    }

    /// Sets the room for samples, from 4 KiB to 1 GiB. It is allocated and touched at once. A sample takes 24 bytes,
    /// and 8 for each address, value and number.
    #[must_use]
    pub fn with_max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = bytes;
        self
    }

    /// Names the next of a sample's [`numbers`](QueuedSample::numbers), as in [`Labels::with_number`]. There may be 16.
    #[must_use]
    pub fn with_number(mut self, key: impl AsRef<[u8]>, unit: &str) -> Self {
        self.numbers.push((key.as_ref().into(), unit.into()));
        self
    }
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// What became of a pushed sample. The queue counts each case, so a handler may ignore this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pushed {
    /// The next drain adds it.
    Kept,
    /// There was no room. Its values go under `[lost samples]`.
    Lost,
    /// It has the wrong number of values, or too many numbers. It counts as [`Counter::RefusedSample`].
    Refused,
}

/// Holds the samples of one address space until they are drained.
///
/// Any threads may call anything at once. [`push`](Self::push) and [`push_lost`](Self::push_lost) are
/// async-signal-safe: they take no lock, allocate nothing and make no system call. A push that is interrupted, or
/// stalls for good, holds up neither other pushes nor the drain. Samples do not keep their order.
pub struct SampleQueue {
    space: AddressSpace,
    values: usize,
    numbers: usize,
    max_depth: usize,
    blocks: Blocks,
    loss: Loss,
    max_memory: usize,
    registry: LabelRegistry,
    /// Locked for the whole of a drain.
    label_sets: OwnerAwareMutex<DrainedLabels>,
}

impl SampleQueue {
    /// A queue for stacks in `space`, each with so many `values`: one for each of the builder's sample types.
    ///
    /// # Errors
    ///
    /// If `values` is not from 1 to 32, or an option is out of its range.
    pub fn new(space: &AddressSpace, values: usize, options: &QueueOptions) -> Result<Self> {
        let numbers = options.numbers.len();
        for (what, given, range) in [
            ("values for each sample", values, 1..=MAX_VALUES),
            ("numbers for each sample", numbers, 0..=MAX_NUMBERS),
            ("bytes", options.max_memory, MIN_MEMORY..=MAX_MEMORY),
        ] {
            if !range.contains(&given) {
                let (least, most) = range.into_inner();
                return Err(Error::invalid(format!("a queue has {least} to {most} {what}, not {given}")));
            }
        }
        // More blocks let more pushes overlap; fewer take deeper stacks, and are searched sooner when all are full.
        let count = (options.max_memory / (16 << 10)).clamp(4, 64);
        let block_words = options.max_memory / 8 / count;
        Ok(Self {
            space: space.clone(),
            values,
            numbers,
            max_depth: block_words - record::HEAD_WORDS - record::TIME_AND_LINK_WORDS - values - numbers,
            blocks: Blocks::new(count, block_words),
            loss: Loss::new(values),
            max_memory: options.max_memory,
            registry: LabelRegistry::new(),
            label_sets: OwnerAwareMutex::new(DrainedLabels::new(options.numbers.clone())),
        })
    }

    /// The most addresses that a stack keeps: about 8,000 by default, and 1,990 or more in a queue of at least 64 KiB.
    /// A deeper one keeps those nearest its leaf, under `[truncated]`.
    pub fn max_depth(&self) -> usize {
        self.max_depth
    }

    /// Gives a set of labels an id for samples to carry. The queue holds the set until it is
    /// [released](Self::release_labels).
    pub fn register_labels(&self, labels: &Labels) -> LabelsId {
        self.registry.register(labels)
    }

    /// Frees a set, by the end of the next drain. The samples that were pushed before this call keep their labels,
    /// unless the released sets of the samples in the queue take more than 8 times the queue's own memory.
    ///
    /// An id is never used again. A sample with one that is freed, or is another queue's, keeps its stack, values and
    /// numbers, and counts as [`Counter::ExpiredLabels`]. Releasing such an id does nothing.
    pub fn release_labels(&self, id: LabelsId) {
        if self.registry.release(id) > self.max_memory {
            self.free_unused_labels();
        }
    }

    /// Keeps released sets from piling up while nobody drains. It never waits: a drain that is running frees them.
    #[cold]
    fn free_unused_labels(&self) {
        let Some(mut label_sets) = self.label_sets.try_lock() else { return };
        label_sets.sweep(&self.registry, self.max_memory.saturating_mul(RELEASED_LABELS_FACTOR), || {
            let mut ids = HashSet::default();
            let collect = |mut words: &[u64]| {
                ids.extend(
                    std::iter::from_fn(|| QueuedSample::read(&mut words, self.values)).map(|sample| sample.labels),
                );
            };
            // SAFETY: the lock on `label_sets` keeps drains out.
            unsafe { self.blocks.peek(collect) };
            ids
        });
    }

    /// Copies a sample in. Safe in a signal handler.
    #[inline]
    pub fn push(&self, sample: QueuedSample<'_>) -> Pushed {
        if !sample.has_shape(self.values, self.numbers) {
            self.loss.refuse();
            return Pushed::Refused;
        }
        let sample = sample.cut_to(self.max_depth);
        let Some(mut writer) = self.blocks.reserve(lane(), sample.words()) else {
            return self.push_lost(1, sample.values);
        };
        sample.write(&self.space, &mut writer);
        writer.commit();
        Pushed::Kept
    }

    /// Stands for `count` samples that the host lost, whose values add up to `values`: a timer's overruns, say. It
    /// needs no room. Safe in a signal handler.
    pub fn push_lost(&self, count: u64, values: &[i64]) -> Pushed {
        if values.len() != self.values || count == 0 && values.iter().any(|&value| value != 0) {
            self.loss.refuse();
            return Pushed::Refused;
        }
        self.loss.add(count, values);
        Pushed::Lost
    }

    /// Adds every sample whose push has returned, and the losses, to `builder`. Returns the number of kept samples.
    ///
    /// It ends however fast others push. A sample that the builder has seen costs no allocation, as long as there are
    /// no more than 8,192 combinations of labels and numbers in use. An allocator hook that calls it from inside a
    /// drain gets 0.
    ///
    /// # Errors
    ///
    /// If the builder has another number of sample types. The samples stay in the queue.
    pub fn drain(&self, builder: &mut ProfileBuilder) -> Result<usize> {
        let types = builder.sample_types().len();
        if types != self.values {
            let values = self.values;
            return Err(Error::invalid(format!("the queue has {values} values, but the builder {types} sample types")));
        }
        if self.label_sets.is_held_by_this_thread() {
            return Ok(0);
        }
        let mut label_sets = self.label_sets.lock();
        label_sets.begin_drain(&self.registry);
        let mut kept = 0;
        let add = |mut words: &[u64]| {
            while let Some(queued) = QueuedSample::read(&mut words, self.values) {
                let (labels, expired) = label_sets.get(queued.labels, queued.numbers, &self.registry);
                builder.diagnostics_mut().add(Counter::ExpiredLabels, expired.into());
                let sample = queued.to_sample(&self.space);
                // The number of values is right, so this cannot fail.
                _ = builder.add(labels.map_or(sample, |labels| sample.labels(labels)));
                kept += 1;
            }
        };
        // SAFETY: the lock on `label_sets` keeps other drains out.
        unsafe { self.blocks.drain(add) };
        label_sets.end_drain();

        let mut values = [0; MAX_VALUES];
        let values = &mut values[..self.values];
        let taken = self.loss.take(values);
        builder.diagnostics_mut().add(Counter::RefusedSample, taken.refused);
        builder.diagnostics_mut().add(Counter::Saturated, taken.saturated);
        if taken.lost > 0 {
            builder.add(Sample::lost(taken.lost, values))?;
        }
        Ok(kept)
    }
}

/// A number that tends to differ between threads. It comes from the stack's address, since the first use of a
/// thread-local in a shared library may allocate.
#[inline]
fn lane() -> usize {
    let marker = 0u8;
    ((&raw const marker as usize as u64 >> 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

impl std::fmt::Debug for SampleQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SampleQueue").field("values", &self.values).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalled_push_holds_up_neither_pushes_nor_drains() {
        let space = AddressSpace::new();
        let queue = SampleQueue::new(&space, 1, &QueueOptions::new().with_max_memory(MIN_MEMORY)).unwrap();
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        let (sample, slow) = (QueuedSample::new(&[1, 2], &[1]), QueuedSample::new(&[3], &[1_000_000]));

        // The stalled push shares its block with one that is complete.
        let mut first = queue.blocks.reserve(0, sample.words()).unwrap();
        sample.write(&space, &mut first);
        first.commit();
        let mut stalled = queue.blocks.reserve(0, slow.words()).unwrap();
        slow.write(&space, &mut stalled);
        assert_eq!(queue.drain(&mut builder).unwrap(), 1);

        for _ in 0..100 {
            (0..50).for_each(|_| assert_eq!(queue.push(sample), Pushed::Kept));
            assert_eq!(queue.drain(&mut builder).unwrap(), 50);
        }
        stalled.commit();
        assert_eq!(queue.drain(&mut builder).unwrap(), 1);
        assert_eq!(builder.take().resolve(&()).totals(), [1_005_001]);
    }
}
