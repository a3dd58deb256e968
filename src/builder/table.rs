//! One interval's distinct samples, with their log. `evict.rs` has what happens when they fill their memory.

use super::counts::{BEYOND_BUDGET, Counts};
use super::dictionary::RowDictionary;
use super::links::LinkSums;
use super::log::{SampleLog, TimeAndLink};
use super::pool::BufferPool;
use super::row::{Head, SegmentRef, StoredRow, StoredSegment, hash_key, hash_segment};
use crate::placeholder::Placeholder;
use crate::space::Pin;
use crate::{Counter, Diagnostics, Frame, LabelValue, Labels, TraceLink};
use std::hash::Hasher;

/// What makes a sample distinct.
#[derive(Clone, Copy)]
pub(super) struct RowKey<'a, S> {
    pub segments: S,
    pub segment_count: usize,
    /// The number of entries in all the segments.
    pub depth: usize,
    pub root: Option<Placeholder>,
    pub labels: Option<&'a Labels>,
}

/// What a sample adds to its row.
#[derive(Clone, Copy)]
pub(super) struct SampleValues<'a> {
    pub values: &'a [i64],
    /// How many samples it stands for in the diagnostics.
    pub samples: u64,
}

/// How short of memory a table is. Once times, or links and labels, have been evicted, it takes no new ones of that kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    None,
    NoNewTimes,
    NoNewLinksOrLabels,
    /// Nothing more can be given up.
    Full,
}

#[derive(Clone)]
pub(crate) struct SampleTable {
    pub(super) columns: usize,
    pub(super) counts: Counts,
    pub(super) dictionary: RowDictionary,
    pub(super) log: SampleLog,
    pub(super) links: Option<Box<LinkSums>>,
    pub(super) max_memory: usize,
    /// `max_memory`, less the log and the links.
    pub(super) room: usize,
    pub(super) pressure: Pressure,
    /// What to add to each time in the log.
    pub(super) time_shift: u64,
}

impl SampleTable {
    pub(super) fn new(columns: usize, expected_rows: usize, max_memory: usize, pool: &BufferPool) -> Self {
        Self {
            columns,
            // An index takes up to 32 bytes for each row, and a guess gets no more than a quarter of the memory.
            counts: Counts::new(columns, expected_rows.min(max_memory / 4 / 32), pool.handle()),
            dictionary: RowDictionary::default(),
            log: SampleLog::new(columns, pool.handle()),
            links: None,
            max_memory,
            room: max_memory,
            pressure: Pressure::None,
            time_shift: 0,
        }
    }

    /// Adds to the key's row. Returns false if that is new, and would take the rows and the dictionary past
    /// `max_bytes`.
    #[inline(always)]
    pub(super) fn add_within<'a>(
        &mut self,
        max_bytes: usize,
        key: RowKey<'_, impl Iterator<Item = SegmentRef<'a>>>,
        weight: SampleValues<'_>,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let (dictionary, mut labels, mut expired) = (&mut self.dictionary, 0, false);
        let len = weight.values.len() + 1 + key.segment_count + key.depth;
        let counted = self.counts.add(
            len,
            diagnostics,
            #[inline(always)]
            |row, row_bytes, hasher| {
                let room = max_bytes.saturating_sub(row_bytes);
                labels = key.labels.map_or(Some(0), |labels| Some(dictionary.labels(labels, room)? + 1))?;
                let (values, row) = row.split_at_mut(weight.values.len());
                values.iter_mut().zip(weight.values).for_each(|(word, &value)| *word = value as u64);
                let (head, mut row) = row.split_first_mut()?;
                *head = Head::new(labels, key.root.map_or(0, |root| root as u8), key.segment_count).0;
                hasher.write_u128((*head).into());
                for segment in key.segments {
                    let (head, entries) = row.split_off_mut(..=segment.len())?.split_first_mut()?;
                    match segment {
                        SegmentRef::Pcs { space, epoch, pcs, .. } => {
                            let pin = dictionary.pin(space, epoch, room)?;
                            expired |= dictionary.pins[pin as usize].expired();
                            *head = Head::new(pin, segment.tag(), pcs.len()).0;
                            hash_segment(*head, pcs, hasher, |at, run| {
                                entries[at..at + run.len()].copy_from_slice(run)
                            });
                        }
                        SegmentRef::Named(frames) => {
                            *head = Head::new(0, segment.tag(), frames.len()).0;
                            for (entry, frame) in entries.iter_mut().zip(frames) {
                                *entry = dictionary.frame(frame, room)?.into();
                            }
                            hash_segment(*head, entries, hasher, |_, _| {});
                        }
                    }
                }
                debug_assert!(row.is_empty());
                Some(if max_bytes == BEYOND_BUDGET { max_bytes } else { max_bytes.saturating_sub(dictionary.bytes) })
            },
        );
        if counted && labels > 0 {
            self.dictionary.label_sets.count_samples(labels - 1, weight.samples);
        }
        if counted && expired {
            diagnostics.add(Counter::ExpiredEpoch, weight.samples);
        }
        counted
    }

    /// The memory limit for a new row. It is 0 for one with labels, once labels have had to be evicted.
    #[inline(always)]
    pub(super) fn room_for(&self, labels: Option<&Labels>) -> usize {
        if labels.is_some() && self.pressure >= Pressure::NoNewLinksOrLabels { 0 } else { self.room }
    }

    /// See [`RawProfile::drop_leaves`](super::RawProfile::drop_leaves).
    pub(super) fn drop_leaves(&mut self, is_unwanted: impl Fn(u64) -> bool, diagnostics: &mut Diagnostics) {
        debug_assert!(self.log.sealed_bytes() == 0 && self.links.is_none());
        // After the values come the row's head, the first segment's, and its leaf.
        let (columns, leaf) = (self.columns, self.columns + 2);
        self.counts.rewrite(diagnostics, hash_key, |words| {
            let row = StoredRow::split_off(&mut &*words, columns)?;
            let len = row.words();
            let Some(StoredSegment::Pcs { pin, kind, pcs }) = row.segments().next() else { return Some((len, len)) };
            let dropped = pcs.iter().position(|&pc| !is_unwanted(pc)).unwrap_or(0);
            words[leaf - 1] = Head::new(pin as u32, kind as u8, pcs.len() - dropped).0;
            words.copy_within(leaf + dropped..len, leaf);
            Some((len - dropped, len))
        });
    }

    /// In the order of first sight.
    pub fn rows(&self) -> impl Iterator<Item = StoredRow<'_>> {
        let mut rest = self.counts.words();
        std::iter::from_fn(move || StoredRow::split_off(&mut rest, self.columns))
    }

    pub fn row_count(&self) -> usize {
        self.counts.rows()
    }

    /// A bound on the number of entries in all the rows' stacks.
    pub fn entry_count(&self) -> usize {
        self.counts.words().len() - self.counts.rows() * self.columns
    }

    pub fn pins(&self) -> &[Pin] {
        &self.dictionary.pins
    }

    /// The keys and values of each set. Two sets may be equal.
    pub fn label_sets(&self) -> impl Iterator<Item = impl Iterator<Item = (&str, LabelValue<'_>)>> {
        self.dictionary.label_sets.iter()
    }

    pub fn frame(&self, number: u64) -> Frame<'_> {
        self.dictionary.frame_of(number)
    }

    #[inline]
    pub fn is_inlined(&self, frame: u64) -> bool {
        self.dictionary.is_inlined(frame)
    }

    /// Calls `visit` for each logged sample, with the index of its row in [`rows`](Self::rows), its time, its link and its values.
    pub fn for_each_logged(&self, mut visit: impl FnMut(u32, u64, TraceLink, &[i64])) {
        if self.log.sealed_bytes() == 0 && self.links.is_none() {
            return;
        }
        // For each 32 words: a bit for each at which a row starts, and the index of the first such row.
        let mut starts = vec![(0u32, 0u32); self.counts.words().len().div_ceil(32)];
        let mut offset = 0;
        for (row, index) in self.rows().zip(0..) {
            let (bits, first) = &mut starts[offset / 32];
            *first = index - bits.count_ones();
            *bits |= 1 << (offset % 32);
            offset += row.words();
        }
        let mut visit = |offset: u32, time_and_link: TimeAndLink, values: &[i64]| {
            let (bits, first) = starts[offset as usize / 32];
            let time = if time_and_link.time == 0 { 0 } else { time_and_link.time.wrapping_add(self.time_shift) };
            visit(first + (bits & ((1 << (offset % 32)) - 1)).count_ones(), time, time_and_link.trace_link(), values);
        };
        self.log.for_each(&mut visit);
        self.links.iter().for_each(|links| links.for_each(&mut visit));
    }
}
