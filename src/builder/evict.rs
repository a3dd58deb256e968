//! What a table gives up when its memory is full: times first, then links and labels, and stacks last.
//!
//! Something new takes its room from whatever ranks below it, latest first, and is itself dropped if there is nothing
//! to take. Each step frees a chunk of the log, or half of the links or label sets, so there are few of them.

use super::counts::BEYOND_BUDGET;
use super::links::LinkSums;
use super::log::TimeAndLink;
use super::row::{Head, SegmentRef, StoredRow, hash_key};
use super::table::{Pressure, RowKey, SampleTable, SampleValues};
use crate::placeholder::Placeholder;
use crate::{Counter, Diagnostics};
use foldhash::HashSet;
use foldhash::quality::RandomState;
use std::hash::BuildHasher;

/// Labels stay unless dropping all of them would free this fraction of the memory: one label that every sample has
/// is not given up for the room of a single stack.
const WORTHWHILE_FRACTION: usize = 64;

impl SampleTable {
    /// Adds a sample whose row found no room at the first try.
    #[cold]
    #[inline(never)]
    pub(super) fn add_when_full<'a>(
        &mut self,
        key: RowKey<'_, impl Iterator<Item = SegmentRef<'a>> + Clone>,
        weight: SampleValues<'_>,
        diagnostics: &mut Diagnostics,
    ) {
        let can_ever_fit = 8 * (self.columns + key.depth) < self.max_memory;
        if key.labels.is_some() && can_ever_fit {
            while self.evict_times(diagnostics) {
                if self.add_within(self.room_for(key.labels), key.clone(), weight, diagnostics) {
                    return;
                }
            }
            self.pressure = self.pressure.max(Pressure::NoNewLinksOrLabels);
        }
        let unlabelled = RowKey { labels: None, ..key.clone() };
        // Lost samples have no stack to give up, and their one row is not worth anything else's room.
        let is_lost = key.root == Some(Placeholder::Lost);
        let limit = |table: &Self| if is_lost { BEYOND_BUDGET } else { table.room };
        while !self.add_within(limit(self), unlabelled.clone(), weight, diagnostics) {
            if !(can_ever_fit && self.evict_anything(diagnostics)) {
                return self.add_over_budget(weight, diagnostics);
            }
        }
        if key.labels.is_some() {
            diagnostics.add(Counter::DroppedLabels, weight.samples);
        }
    }

    /// Adds a sample that has lost its stack.
    pub(super) fn add_over_budget(&mut self, weight: SampleValues<'_>, diagnostics: &mut Diagnostics) {
        diagnostics.add(Counter::OverBudget, weight.samples);
        let root = Some(Placeholder::OverBudget);
        let key = RowKey { segments: std::iter::empty(), segment_count: 0, depth: 0, root, labels: None };
        self.add_within(BEYOND_BUDGET, key, weight, diagnostics);
    }

    /// Logs the time and link of the sample that was added last.
    #[inline]
    pub(super) fn log_last(&mut self, time_and_link: TimeAndLink, values: &[i64], diagnostics: &mut Diagnostics) {
        if !self.log.has_room() {
            // The last chunk was sealed, or there has been none.
            self.log.open(self.max_memory);
        }
        self.counts.log_offset_of_last();
        self.log.push(time_and_link, values);
        if !self.log.has_room() {
            self.close_chunk(diagnostics);
        }
    }

    /// Counts the samples that still wait, and makes their log entries readable.
    #[inline(never)]
    pub(super) fn close_chunk(&mut self, diagnostics: &mut Diagnostics) {
        self.counts.flush(diagnostics);
        if self.counts.offsets.is_empty() {
            return;
        }
        self.log.seal(&self.counts.offsets);
        self.counts.offsets.clear();
        if self.pressure >= Pressure::NoNewTimes {
            self.evict_log_chunk(diagnostics);
        }
        self.update_room();
        while self.counts.bytes() + self.dictionary.bytes > self.room && self.evict_log_chunk(diagnostics) {}
    }

    /// Takes a new limit. What is in the table stays until something else needs its room.
    pub(super) fn set_max_memory(&mut self, bytes: usize, diagnostics: &mut Diagnostics) {
        self.close_chunk(diagnostics);
        if bytes < self.max_memory {
            self.counts.shrink(diagnostics);
        }
        (self.max_memory, self.pressure) = (bytes, Pressure::None);
        self.update_room();
    }

    fn update_room(&mut self) {
        let links = self.links.as_ref().map_or(0, |links| links.bytes());
        self.room = self.max_memory.saturating_sub(self.log.sealed_bytes() + links);
    }

    /// Frees some of what ranks lowest. Like each `evict_` method, it returns false if there was nothing to free.
    fn evict_anything(&mut self, diagnostics: &mut Diagnostics) -> bool {
        self.pressure < Pressure::Full
            && (self.evict_times(diagnostics) || self.evict_links(diagnostics) || self.evict_labels(diagnostics))
    }

    fn evict_times(&mut self, diagnostics: &mut Diagnostics) -> bool {
        // An index that was sized for a busier interval costs nothing to give up.
        if self.pressure == Pressure::None {
            self.pressure = Pressure::NoNewTimes;
            if self.counts.shrink(diagnostics) {
                self.pressure = Pressure::None;
                return true;
            }
        }
        let room = self.room;
        self.close_chunk(diagnostics);
        self.room > room || self.evict_log_chunk(diagnostics)
    }

    /// Drops the times of the log's latest chunk, and moves its links to the sums.
    fn evict_log_chunk(&mut self, diagnostics: &mut Diagnostics) -> bool {
        // The rest of the log does not count here: it would have to give way to these links.
        let room = match self.pressure {
            Pressure::None | Pressure::NoNewTimes => {
                self.max_memory.saturating_sub(self.counts.bytes() + self.dictionary.bytes)
            }
            Pressure::NoNewLinksOrLabels | Pressure::Full => 0,
        };
        let (columns, links) = (self.columns, &mut self.links);
        let popped = self.log.pop(|offset, time_and_link, values| {
            diagnostics.add(Counter::DroppedTime, (time_and_link.time != 0).into());
            if time_and_link.has_link() {
                let links = if room > 0 {
                    Some(links.get_or_insert_with(|| Box::new(LinkSums::new(columns))))
                } else {
                    links.as_mut()
                };
                let kept = links.is_some_and(|links| links.add(offset, time_and_link.link, values, room));
                diagnostics.add(Counter::DroppedLabels, (!kept).into());
            }
        });
        self.links.iter_mut().for_each(|links| links.flush());
        self.pressure = self.pressure.max(Pressure::NoNewTimes);
        self.update_room();
        popped
    }

    fn evict_links(&mut self, diagnostics: &mut Diagnostics) -> bool {
        self.pressure = Pressure::NoNewLinksOrLabels;
        let Some(links) = &mut self.links else { return false };
        diagnostics.add(Counter::DroppedLabels, links.halve());
        self.links.take_if(|links| links.is_empty());
        self.update_room();
        true
    }

    /// Moves rows, so the log and the links, which hold rows' offsets, must have gone. It frees the later half of the
    /// label sets, since those that many samples share tend to come early.
    fn evict_labels(&mut self, diagnostics: &mut Diagnostics) -> bool {
        if self.dictionary.label_sets.len() == 0 || !self.labels_are_costly() {
            self.pressure = Pressure::Full;
            return false;
        }
        let (columns, kept) = (self.columns, self.dictionary.label_sets.len() / 2);
        self.counts.rewrite(diagnostics, hash_key, |words| {
            let row = StoredRow::split_off(&mut &*words, columns)?;
            let len = row.words();
            if row.labels().is_some_and(|set| set >= kept) {
                words[columns] = Head(words[columns]).without_number().0;
            }
            Some((len, len))
        });
        diagnostics.add(Counter::DroppedLabels, self.dictionary.label_sets.truncate(kept, &mut self.dictionary.bytes));
        true
    }

    /// Whether the label sets, and the rows that differ only in them, take a worthwhile share of the memory.
    fn labels_are_costly(&self) -> bool {
        let (hasher, mut stacks) = (RandomState::default(), HashSet::default());
        let repeats = self.rows().filter(|row| !stacks.insert(hasher.hash_one(row.stack_words())));
        let sets = self.dictionary.label_sets.costs();
        let mut totals = sets.chain(repeats.map(|row| 8 * row.words())).scan(0, |total, bytes| {
            *total += bytes;
            Some(*total)
        });
        totals.any(|total| total > self.max_memory / WORTHWHILE_FRACTION)
    }
}
