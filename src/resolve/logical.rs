//! The label that says which parts of a stack are logical and still wait for the deck.
//!
//! It is part of the stored format; `docs/output.md` defines it. Positions count from the root, so that cutting off
//! a stack's leaves keeps it true, and a wholly logical stack is `0..` whatever its depth.

use super::deck::Deck;
use crate::Profile;
use crate::profile::LabelRow;
use crate::symbolize::Answers;
use crate::util::intern::Lists;
use foldhash::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

pub(crate) const LOGICAL_KEY: &str = "pprof_deck::logical";

/// Adds the label to label sets.
#[derive(Default)]
pub(super) struct Marker {
    text: String,
    /// For a set and the label's text, the set with the label.
    marked: HashMap<(u32, u32), u32>,
}

impl Marker {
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

/// Runs the deck over every marked range. The label stays only for PCs whose mapping can still be symbolized.
pub(super) fn gather(profile: &mut Profile, answers: &Answers) {
    let key = profile.symbols.strings.intern(LOGICAL_KEY);
    if !profile.label_sets.items().iter().any(|label| label.key == key) {
        return;
    }
    // By the label's text, which many sets may share.
    let mut parsed = HashMap::<u32, Rc<[Range<usize>]>>::default();
    let sets: Vec<(u32, Rc<[Range<usize>]>)> = (0..profile.label_sets.len() as u32)
        .map(|set| {
            let (ours, others): (Vec<_>, Vec<_>) = profile.label_sets[set].iter().partition(|label| label.key == key);
            let text = ours.first().map_or(0, |label: &LabelRow| label.text);
            let ranges =
                parsed.entry(text).or_insert_with(|| parse(&profile.symbols.strings[text]).unwrap_or_default().into());
            (profile.label_sets.intern(&others), ranges.clone())
        })
        .collect();

    let old = std::mem::take(&mut profile.samples.stacks);
    let mut stacks = Lists::with_capacity(old.len(), old.items().len());
    let (mut deck, mut marker) = (Deck::new(answers), Marker::default());
    let (mut new, mut waiting) = (Vec::new(), Vec::<Range<usize>>::new());
    for (sample, stack) in old.iter().enumerate() {
        let (set, ranges) = &sets[profile.samples.labels[sample] as usize];
        let from_leaf = |position: usize| stack.len().saturating_sub(position);
        let mut done = 0;
        for range in ranges[..ranges.partition_point(|range| range.start < stack.len())].iter().rev() {
            new.extend_from_slice(&stack[done..from_leaf(range.end)]);
            done = from_leaf(range.start);
            let (mut pcs, first) = (&stack[from_leaf(range.end)..done], new.len());
            while let Some(location) = deck.next_location(profile, &mut pcs) {
                let mapping = profile.locations[location as usize].mapping;
                if mapping.is_some_and(|mapping| !profile.mappings[mapping as usize].is_symbolized()) {
                    match waiting.last_mut() {
                        Some(last) if last.end == new.len() && new.len() > first => last.end += 1,
                        _ => waiting.push(new.len()..new.len() + 1),
                    }
                }
                new.push(location);
            }
        }
        new.extend_from_slice(&stack[done..]);
        profile.samples.labels[sample] = marker.mark(profile, *set, &waiting, new.len());
        stacks.push(new.drain(..));
        waiting.clear();
    }
    profile.samples.stacks = stacks;
}
