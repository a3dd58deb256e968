//! Sorts samples by their stacks, root first.
//!
//! Neighbours then share most of their callers, which gzip finds at its fastest settings, and equal samples meet.

use super::Samples;
use crate::util::prefetch::prefetch;

/// How many samples ahead a stack is fetched. In sorted order, each is a cache miss.
pub(super) const AHEAD: usize = 12;

/// A sample, as the sort moves it.
pub(super) struct Sorted<'a> {
    key: u64,
    pub stack: &'a [u32],
    pub sample: u32,
    /// Whether it has the stack and labels of the one before it.
    pub repeats: bool,
}

/// Stacks hold location numbers below `locations`. This is a radix sort on as many locations as fit a word, so a long
/// shared prefix is read once for each sample, not once for each comparison.
pub(super) fn sorted(samples: &Samples, locations: usize) -> Vec<Sorted<'_>> {
    // A location is its number plus 1, so that a stack that has ended sorts before its callees.
    let bits = (usize::BITS - locations.leading_zeros()).max(1) as usize;
    let step = 64 / bits;
    let stacks = samples.stacks.iter().zip(0..);
    let mut all: Vec<_> = stacks.map(|(stack, sample)| Sorted { key: 0, stack, sample, repeats: false }).collect();
    let mut pending = vec![(0..all.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let mut start = range.start;
        let items = &mut all[range];
        for at in 0..items.len() {
            if let Some(Sorted { stack, .. }) = items.get(at + AHEAD) {
                prefetch(stack, stack.len().saturating_sub(depth + step));
            }
            let stack = items[at].stack;
            let next = &stack[stack.len().saturating_sub(depth + step)..stack.len() - depth];
            let packed = next.iter().rev().fold(0, |key, &location| key << bits | (u64::from(location) + 1));
            items[at].key = packed.checked_shl((bits * (step - next.len())) as u32).unwrap_or(0);
        }
        items.sort_unstable_by_key(|item| item.key);
        for group in items.chunk_by_mut(|a, b| a.key == b.key) {
            let ended = group[0].key & (u64::MAX >> (64 - bits)) == 0;
            if group.len() > 1 && ended {
                let labels = |item: &Sorted<'_>| samples.labels[item.sample as usize];
                group.sort_unstable_by_key(|item| (labels(item), item.sample));
                for at in 1..group.len() {
                    group[at].repeats = labels(&group[at]) == labels(&group[at - 1]);
                }
            } else if group.len() > 1 {
                pending.push((start..start + group.len(), depth + step));
            }
            start += group.len();
        }
    }
    all
}
