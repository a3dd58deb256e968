//! Sorts samples by their stacks, root first.
//!
//! Neighbours then share most of their callers, which gzip finds at its fastest settings, and equal samples meet.

use super::Samples;

/// The samples in order, each with whether it has the stack and labels of the one before it.
///
/// Stacks hold location numbers below `locations`. This is a radix sort on as many locations as fit a word, so a long
/// shared prefix is read once for each sample, not once for each comparison.
pub(super) fn sorted(samples: &Samples, kept: impl Iterator<Item = u32>, locations: usize) -> Vec<(u32, bool)> {
    // A location is its number plus 1, so that a stack that has ended sorts before its callees.
    let bits = (usize::BITS - locations.leading_zeros()).max(1) as usize;
    let step = 64 / bits;
    let mut items: Vec<(u64, u32, bool)> = kept.map(|sample| (0, sample, false)).collect();
    let mut pending = vec![(0..items.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let mut start = range.start;
        let items = &mut items[range];
        for (key, sample, _) in items.iter_mut() {
            let stack = &samples.stacks[*sample];
            let next = &stack[stack.len().saturating_sub(depth + step)..stack.len() - depth];
            let packed = next.iter().rev().fold(0, |key, &location| key << bits | (u64::from(location) + 1));
            *key = packed.checked_shl((bits * (step - next.len())) as u32).unwrap_or(0);
        }
        items.sort_unstable_by_key(|&(key, ..)| key);
        for group in items.chunk_by_mut(|a, b| a.0 == b.0) {
            let ended = group[0].0 & (u64::MAX >> (64 - bits)) == 0;
            if group.len() > 1 && ended {
                let labels = |sample: u32| samples.labels[sample as usize];
                group.sort_unstable_by_key(|&(_, sample, _)| (labels(sample), sample));
                for at in 1..group.len() {
                    group[at].2 = labels(group[at].1) == labels(group[at - 1].1);
                }
            } else if group.len() > 1 {
                pending.push((start..start + group.len(), depth + step));
            }
            start += group.len();
        }
    }
    items.into_iter().map(|(_, sample, repeats)| (sample, repeats)).collect()
}
