//! The label that says which parts of a stack are logical, and have no names yet for the deck to gather them by.
//!
//! It is part of the stored format; `docs/output.md` defines it. Positions count from the root, so that cutting off
//! a stack's leaves keeps it true, and a wholly logical stack is `0..` whatever its depth.

use super::{LabelRow, Profile};
use crate::util::intern::Lists;
use foldhash::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

pub(crate) const LOGICAL_KEY: &str = "pprof_deck::logical";

/// Adds the label to label sets.
#[derive(Default)]
pub(crate) struct LogicalLabeler {
    text: String,
    /// For a set and the label's text, the set with the label.
    marked: HashMap<(u32, u32), u32>,
}

impl LogicalLabeler {
    /// `ranges` are positions from the leaf, in order, in a stack of `depth` locations.
    #[inline]
    pub fn mark(&mut self, profile: &mut Profile, set: u32, ranges: &[Range<usize>], depth: usize) -> u32 {
        if ranges.is_empty() {
            return set;
        }
        self.text.clear();
        for range in ranges.iter().rev() {
            let comma = if self.text.is_empty() { "" } else { "," };
            _ = write!(self.text, "{comma}{}..", depth - range.end);
            if range.start > 0 {
                _ = write!(self.text, "{}", depth - range.start);
            }
        }
        let text = profile.symbols.strings.intern(&self.text);
        *self.marked.entry((set, text)).or_insert_with(|| {
            let label = LabelRow { key: profile.symbols.strings.intern(LOGICAL_KEY), text, ..LabelRow::default() };
            let labels = [&profile.label_sets[set], &[label][..]].concat();
            profile.label_sets.intern(&labels)
        })
    }
}

/// The ranges, from the root and in order. None is empty, so a stack is in no more of them than it has locations.
/// A label that is not in our form marks nothing.
fn parse(text: &str) -> Option<Vec<Range<usize>>> {
    let ranges = text.split(',').map(|range| {
        let (start, end) = range.split_once("..")?;
        Some(start.parse().ok()?..if end.is_empty() { usize::MAX } else { end.parse().ok()? })
    });
    let mut ranges: Vec<_> = ranges.collect::<Option<_>>()?;
    let in_order = ranges.iter().flat_map(|range| [range.start, range.end]).is_sorted();
    ranges.retain(|range| !range.is_empty());
    in_order.then_some(ranges)
}

/// A label set without our label, and the ranges that the label had.
pub(crate) struct UnmarkedSet {
    pub set: u32,
    pub ranges: Rc<[Range<usize>]>,
}

/// A location in a stack that is being edited.
#[derive(Clone, Copy)]
pub(super) struct EditedEntry {
    pub location: u32,
    /// Which of the stack's logical ranges it is in.
    range: Option<u32>,
}

impl From<u32> for EditedEntry {
    fn from(location: u32) -> Self {
        Self { location, range: None }
    }
}

impl Profile {
    /// One for each label set; none at all if no set has our label.
    pub(crate) fn unmarked_sets(&mut self) -> Vec<UnmarkedSet> {
        let Some(key) = self.label_key(LOGICAL_KEY) else { return Vec::new() };
        // By the label's text, which many sets may share.
        let mut parsed = HashMap::<u32, Rc<[Range<usize>]>>::default();
        let sets = (0..self.label_sets.len() as u32).map(|set| {
            let (ours, others): (Vec<_>, Vec<_>) = self.label_sets[set].iter().partition(|label| label.key == key);
            let text = ours.first().map_or(0, |label: &LabelRow| label.text);
            let ranges =
                parsed.entry(text).or_insert_with(|| parse(&self.symbols.strings[text]).unwrap_or_default().into());
            UnmarkedSet { set: self.label_sets.intern(&others), ranges: ranges.clone() }
        });
        sets.collect()
    }

    /// Lets `change` edit each stack, leaf first, given its label set. Our label follows the locations that it marks.
    pub(super) fn change_stacks(&mut self, mut change: impl FnMut(&mut Self, u32, &mut Vec<EditedEntry>)) {
        let (sets, old) = (self.unmarked_sets(), std::mem::take(&mut self.samples.stacks));
        let mut stacks = Lists::with_capacity(old.len(), old.items().len());
        let (mut labeler, mut entries, mut marked) = (LogicalLabeler::default(), Vec::<EditedEntry>::new(), Vec::new());
        for (sample, stack) in old.iter().enumerate() {
            let set = self.samples.labels[sample];
            entries.extend(stack.iter().map(|&location| EditedEntry::from(location)));
            let logical = sets.get(set as usize).filter(|unmarked| !unmarked.ranges.is_empty());
            let ranges = logical.iter().flat_map(|unmarked| unmarked.ranges.iter());
            for (range, number) in ranges.take_while(|range| range.start < stack.len()).zip(0..) {
                let from_leaf = stack.len().saturating_sub(range.end)..stack.len() - range.start;
                entries[from_leaf].iter_mut().for_each(|entry| entry.range = Some(number));
            }
            change(self, set, &mut entries);
            if let Some(unmarked) = logical {
                let mut end = 0;
                marked.clear();
                for run in entries.chunk_by(|a, b| a.range == b.range) {
                    end += run.len();
                    marked.extend(run[0].range.map(|_| end - run.len()..end));
                }
                self.samples.labels[sample] = labeler.mark(self, unmarked.set, &marked, entries.len());
            }
            stacks.push(entries.drain(..).map(|entry| entry.location));
        }
        self.samples.stacks = stacks;
    }
}
