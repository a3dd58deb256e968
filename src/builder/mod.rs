//! Counts raw stacks. Nothing is looked up here.
//!
//! ```text
//! sample       what the host passes in becomes a
//! row          of words, in which a number from the `dictionary` stands for each epoch, label set or named frame.
//! counts       adds up equal rows, and
//! log          keeps the time and trace link of each single sample.
//! table        is one interval's counts, dictionary and log; `evict` keeps them within the memory limit.
//! raw          is a table that was taken, on its way to `resolve/`.
//! ```

mod counts;
mod dictionary;
mod evict;
mod label_sets;
mod links;
mod log;
mod owned;
mod pool;
mod raw;
mod row;
mod sample;
mod table;

pub(crate) use log::{link_from_words, link_to_words};
pub(crate) use owned::{OwnedFrame, OwnedStack, StackKey};
pub(crate) use raw::RawParts;
pub use raw::RawProfile;
pub(crate) use row::StoredSegment;
pub use sample::{Sample, Segment, StackKind};
pub(crate) use table::SampleTable;

use crate::placeholder::Placeholder;
use crate::profile::{Header, ValueType};
use crate::{AddressSpace, Counter, Diagnostics, Epoch, Error, Labels, Result};
use pool::BufferPool;
use row::SegmentRef;
use sample::{SampleStack, SegmentEntries};
use std::time::{Duration, Instant, SystemTime};
use table::{RowKey, SampleValues};

const DEFAULT_MAX_DEPTH: usize = 1 << 20;
/// The index holds a row's offset, in words, in 32 bits, so a table ends at 32 GiB.
const MAX_MEMORY: usize = if usize::BITS < 64 { 1 << 30 } else { (16u64 << 30) as usize };

/// Counts samples, and hands them over as a [`RawProfile`] at the end of each interval.
///
/// A stack seen before costs one hash, one probe and one comparison: no allocation, lock or mapping search. A builder
/// is for one thread at a time, and not for signal handlers.
///
/// ```
/// use pprof_deck::{AddressSpace, ProfileBuilder, Sample};
///
/// let space = AddressSpace::new();
/// let mut builder = ProfileBuilder::new([("waits", "count"), ("delay", "nanoseconds")])?;
/// builder.add(Sample::new(&space, &[0x1040, 0x2080], &[1, 350]))?;
/// builder.add(Sample::new(&space, &[0x1040, 0x2080], &[1, 150]))?;
///
/// let profile = builder.take().resolve(&());
/// assert_eq!(profile.totals(), [2, 500]);
/// # Ok::<(), pprof_deck::Error>(())
/// ```
pub struct ProfileBuilder {
    table: SampleTable,
    pool: BufferPool,
    header: Header,
    diagnostics: Diagnostics,
    max_depth: usize,
    /// When this interval began, by both clocks.
    started: (SystemTime, Instant),
    /// What [`set_time`](Self::set_time) gave.
    stated_time: Option<(SystemTime, Duration)>,
}

impl ProfileBuilder {
    /// A builder whose samples have one value for each `(type, unit)`. The period's type is the last of them.
    ///
    /// # Errors
    ///
    /// If there are none, or one has no name.
    pub fn new<'a>(sample_types: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let sample_types: Vec<_> = sample_types.into_iter().map(ValueType::from).collect();
        if sample_types.is_empty() || sample_types.iter().any(|column| column.name.is_empty()) {
            return Err(Error::invalid("a profile needs one or more sample types, each with a name"));
        }
        Ok(Self::with_types(sample_types))
    }

    /// A builder for a CPU profile, with the values `samples/count` and `cpu/nanoseconds`.
    pub fn cpu(period: Duration) -> Self {
        let mut builder = Self::with_types(vec![("samples", "count").into(), ("cpu", "nanoseconds").into()]);
        builder.header.period = nanoseconds(period);
        builder
    }

    pub(crate) fn with_types(sample_types: Vec<ValueType>) -> Self {
        let pool = BufferPool::default();
        Self {
            table: SampleTable::new(sample_types.len(), 0, MAX_MEMORY, &pool),
            pool,
            header: Header { period_type: sample_types.last().cloned(), period: 1, sample_types, ..Header::default() },
            diagnostics: Diagnostics::default(),
            max_depth: DEFAULT_MAX_DEPTH,
            started: (SystemTime::now(), Instant::now()),
            stated_time: None,
        }
    }

    /// Says that a sample is taken every `period` of `(type, unit)`.
    pub fn set_period(&mut self, period_type: (&str, &str), period: i64) {
        (self.header.period_type, self.header.period) = (Some(period_type.into()), period);
    }

    /// Chooses the sample type that viewers show first. Without it, they show the last.
    ///
    /// # Errors
    ///
    /// If there is no such sample type.
    pub fn set_default_sample_type(&mut self, name: &str) -> Result<()> {
        self.header.set_default_sample_type(name)
    }

    /// Adds a comment to this profile and all later ones.
    pub fn add_comment(&mut self, comment: impl Into<String>) {
        self.header.comments.push(comment.into());
    }

    /// Gives the span of the next profile taken. With it, the same calls give the same bytes.
    ///
    /// Without it, the span is by the clock, since the last [`take`](Self::take), and widened to hold the samples'
    /// [times](Sample::time). If those are all from another time, as in a stored recording, it is theirs alone.
    pub fn set_time(&mut self, start: SystemTime, duration: Duration) {
        self.stated_time = Some((start, duration));
    }

    /// Keeps only the `entries` of each stack that are nearest its leaf, under the root `[truncated]`. The default
    /// is 1,048,576.
    pub fn set_max_depth(&mut self, entries: usize) {
        self.max_depth = entries.min(row::MAX_LEN);
    }

    /// Limits the memory of the samples that wait for [`take`](Self::take), with the mappings that they keep alive.
    /// The default and the most is 16 GiB, or 1 GiB on 32-bit hosts. A profile that was taken has as much again, and
    /// leaves it to the builder for reuse.
    ///
    /// When it is full, known stacks go on counting, and totals stay exact. To make room, times go first
    /// ([`Counter::DroppedTime`]), and then links and labels ([`Counter::DroppedLabels`]). Only then do new stacks add
    /// up under `[over budget]`.
    pub fn set_max_memory(&mut self, bytes: usize) {
        let bytes = bytes.min(MAX_MEMORY);
        if bytes < self.table.max_memory {
            // Profiles that were taken under the old limit must not leave their memory here.
            self.pool = BufferPool::default();
        }
        self.table.set_max_memory(bytes, &mut self.diagnostics);
    }

    /// The `(type, unit)` of each value.
    pub fn sample_types(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.header.sample_types.iter().map(ValueType::pair)
    }

    /// Counts a sample. Values add up, and stop at the limits of an `i64`.
    ///
    /// # Errors
    ///
    /// If it does not have one value for each sample type. Nothing is added then.
    #[inline(always)]
    pub fn add(&mut self, sample: Sample<'_>) -> Result<()> {
        self.add_many(sample, 1)
    }

    /// Adds a sample whose values are the sums of `samples` samples. The diagnostics count as many.
    #[inline(always)]
    pub(crate) fn add_many(&mut self, sample: Sample<'_>, samples: u64) -> Result<()> {
        if sample.values.len() != self.header.sample_types.len() {
            return Err(self.wrong_value_count(sample.values.len()));
        }
        let weight = SampleValues { values: sample.values, samples };
        let is_whole = |pcs: &[u64]| (1..=self.max_depth).contains(&pcs.len()) && !sample.truncated;
        match sample.stack {
            SampleStack::Pcs(space, pcs) if is_whole(pcs) => {
                self.add_pcs(space, pcs, sample.kind, sample.epoch, sample.labels, weight);
            }
            SampleStack::Pcs(space, pcs) => self.add_segments(sample, &[Segment::new(space, pcs)], None, weight),
            // The usual case of the C API.
            SampleStack::Segments(&[Segment { entries: SegmentEntries::Pcs(space, pcs), kind, epoch }])
                if is_whole(pcs) =>
            {
                self.add_pcs(space, pcs, kind.unwrap_or(sample.kind), epoch.or(sample.epoch), sample.labels, weight);
            }
            SampleStack::Segments(segments) => self.add_segments(sample, segments, None, weight),
            SampleStack::Lost(count) => {
                self.diagnostics.add(Counter::Lost, count.saturating_mul(samples));
                self.add_segments(sample, &[], Some(Placeholder::Lost), weight);
            }
        }
        if !sample.time_and_link.is_none() {
            self.table.log_last(sample.time_and_link, sample.values, &mut self.diagnostics);
        }
        Ok(())
    }

    /// The usual case. Its arguments are not a [`Sample`], which the caller would have to build in memory.
    fn add_pcs(
        &mut self,
        space: &AddressSpace,
        pcs: &[u64],
        kind: StackKind,
        epoch: Option<Epoch>,
        labels: Option<&Labels>,
        weight: SampleValues<'_>,
    ) {
        let epoch = epoch.unwrap_or_else(|| space.epoch());
        let key = || {
            let segments = std::iter::once(SegmentRef::Pcs { space, epoch, kind, pcs });
            RowKey { segments, segment_count: 1, depth: pcs.len(), root: None, labels }
        };
        self.count(key, weight);
    }

    fn add_segments<'a>(
        &mut self,
        sample: Sample<'a>,
        segments: &'a [Segment<'a>],
        root: Option<Placeholder>,
        weight: SampleValues<'_>,
    ) {
        let depths = segments.iter().map(|segment| match segment.entries {
            SegmentEntries::Pcs(_, pcs) => pcs.len(),
            SegmentEntries::Named(frames) => frames.len(),
        });
        let depth = depths.fold(0, usize::saturating_add);
        let root = root.or_else(|| {
            let (counter, root) = match depth {
                _ if sample.truncated || depth > self.max_depth => (Counter::Truncated, Placeholder::Truncated),
                0 => (Counter::EmptyStack, Placeholder::NoStack),
                _ => return None,
            };
            self.diagnostics.add(counter, weight.samples);
            Some(root)
        });
        let segments = SegmentRef::all(sample, segments, self.max_depth);
        let (segment_count, depth) = (segments.clone().count(), depth.min(self.max_depth));
        self.count(|| RowKey { segments: segments.clone(), segment_count, depth, root, labels: sample.labels }, weight);
    }

    /// `key` is a function so that the usual case keeps it in registers, and only a full table builds it in memory.
    #[inline(always)]
    fn count<'a, S>(&mut self, key: impl Fn() -> RowKey<'a, S>, weight: SampleValues<'_>)
    where
        S: Iterator<Item = SegmentRef<'a>> + Clone,
    {
        if !self.table.add_within(self.table.room_for(key().labels), key(), weight, &mut self.diagnostics) {
            self.table.add_when_full(key(), weight, &mut self.diagnostics);
        }
    }

    /// Adds the sums of `samples` samples whose stacks a source had no room for.
    pub(crate) fn add_without_room(&mut self, values: &[i64], samples: u64) {
        self.table.add_over_budget(SampleValues { values, samples }, &mut self.diagnostics);
    }

    #[cold]
    fn wrong_value_count(&self, count: usize) -> Error {
        Error::invalid(format!("a sample has {count} values, but the sample types are {}", self.header.type_list()))
    }

    /// Whether [`set_time`](Self::set_time) was called for the next profile.
    pub(crate) fn time_is_stated(&self) -> bool {
        self.stated_time.is_some()
    }

    pub(crate) fn diagnostics_mut(&mut self) -> &mut Diagnostics {
        &mut self.diagnostics
    }

    /// Hands over the samples so far, without copying them. The builder goes on, empty, with the same settings.
    pub fn take(&mut self) -> RawProfile {
        let now = (SystemTime::now(), Instant::now());
        let header = self.header_until(now.1);
        (self.started, self.stated_time) = (now, None);
        self.table.close_chunk(&mut self.diagnostics);
        // The next interval is likely to be as large as this one.
        let next = SampleTable::new(self.table.columns, self.table.row_count(), self.table.max_memory, &self.pool);
        RawProfile::new(header, std::mem::replace(&mut self.table, next), std::mem::take(&mut self.diagnostics))
    }

    /// A copy of the samples so far. They stay in the builder, whose interval goes on.
    pub fn snapshot(&self) -> RawProfile {
        let (mut table, mut diagnostics) = (self.table.clone(), self.diagnostics.clone());
        table.close_chunk(&mut diagnostics);
        RawProfile::new(self.header_until(Instant::now()), table, diagnostics)
    }

    /// The header of this interval, if it ends `now`.
    fn header_until(&self, now: Instant) -> Header {
        let (start, duration) = self.stated_time.unwrap_or((self.started.0, now - self.started.1));
        let start = start.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanoseconds);
        let mut header = Header { time_nanos: start, duration_nanos: nanoseconds(duration), ..self.header.clone() };
        if let Some(times) = self.table.log.time_range().filter(|_| self.stated_time.is_none()) {
            let [mut first, mut last] = times.map(|time| i64::try_from(time).unwrap_or(i64::MAX));
            if first <= header.end_nanos() && start <= last {
                (first, last) = (first.min(start), last.max(header.end_nanos()));
            }
            (header.time_nanos, header.duration_nanos) = (first, last - first);
        }
        header
    }
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl std::fmt::Debug for ProfileBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProfileBuilder").field("distinct_samples", &self.table.row_count()).finish_non_exhaustive()
    }
}
