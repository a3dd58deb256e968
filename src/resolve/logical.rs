//! Runs the deck over the logical parts of stacks.

use super::deck::Deck;
use crate::Profile;
pub(super) use crate::profile::logical::LogicalLabeler;
use crate::profile::logical::UnmarkedSet;
use crate::symbolize::Answers;
use crate::util::intern::Lists;
use std::ops::Range;

/// Runs the deck over every marked range. The label stays only for PCs whose mapping can still be symbolized.
pub(super) fn gather(profile: &mut Profile, answers: &Answers) {
    let sets = profile.unmarked_sets();
    if sets.is_empty() {
        return;
    }
    let old = std::mem::take(&mut profile.samples.stacks);
    let mut stacks = Lists::with_capacity(old.len(), old.items().len());
    let (mut deck, mut labeler) = (Deck::new(answers, &profile.lines), LogicalLabeler::default());
    let (mut new, mut still_logical) = (Vec::new(), Vec::<Range<usize>>::new());
    for (sample, stack) in old.iter().enumerate() {
        let UnmarkedSet { set, ranges } = &sets[profile.samples.labels[sample] as usize];
        let from_leaf = |position: usize| stack.len().saturating_sub(position);
        let mut done = 0;
        for range in ranges[..ranges.partition_point(|range| range.start < stack.len())].iter().rev() {
            new.extend_from_slice(&stack[done..from_leaf(range.end)]);
            done = from_leaf(range.start);
            let (mut pcs, first) = (&stack[from_leaf(range.end)..done], new.len());
            while let Some(location) = deck.next_location(profile, &mut pcs) {
                let mapping = profile.locations[location as usize].mapping;
                if mapping.is_some_and(|mapping| !profile.mappings[mapping as usize].is_symbolized()) {
                    match still_logical.last_mut() {
                        Some(last) if last.end == new.len() && new.len() > first => last.end += 1,
                        _ => still_logical.push(new.len()..new.len() + 1),
                    }
                }
                new.push(location);
            }
        }
        new.extend_from_slice(&stack[done..]);
        profile.samples.labels[sample] = labeler.mark(profile, *set, &still_logical, new.len());
        stacks.push(new.drain(..));
        still_logical.clear();
    }
    profile.samples.stacks = stacks;
}
