//! Sorted, disjoint address ranges, each with the number of its owner: a unit, function, inlined call or part of a line program.

use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u64,
    len: u32,
    pub owner: u32,
}

impl Span {
    /// Only the first 4 GiB of a range count.
    #[inline]
    pub fn new(range: Range<u64>, owner: u32) -> Self {
        Self { start: range.start, len: range.end.saturating_sub(range.start).try_into().unwrap_or(u32::MAX), owner }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.start + u64::from(self.len)
    }

    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < u64::from(self.len)
    }
}

/// The span that holds `address`, among those that [`flatten`] gave.
#[inline]
pub(super) fn find(spans: &[Span], address: u64) -> Option<&Span> {
    spans[..spans.partition_point(|span| span.start <= address)].last().filter(|span| span.holds(address))
}

/// Whether `span` holds any of the `sorted` addresses.
#[inline]
pub(super) fn holds_any(span: &Span, sorted: &[u64]) -> bool {
    sorted.get(sorted.partition_point(|&address| address < span.start)).is_some_and(|&address| address < span.end())
}

/// The stretches between `spans`, which [`flatten`] gave, that hold any of the `sorted` addresses.
pub(super) fn gaps_at(spans: &[Span], sorted: &[u64], owner: u32) -> Vec<Span> {
    /// A stretch is cut at multiples of this, since the next span may be megabytes away.
    const MAX_GAP: u64 = 64 << 10;
    let mut gaps = Vec::from_iter(sorted.iter().filter(|&&address| find(spans, address).is_none()).map(|&address| {
        let (before, after) = spans.split_at(spans.partition_point(|span| span.start <= address));
        let (first, last) = (address & !(MAX_GAP - 1), address | (MAX_GAP - 1));
        let end = after.first().map_or(u64::MAX, |span| span.start).min(last.saturating_add(1));
        Span::new(before.last().map_or(0, Span::end).max(first)..end, owner)
    }));
    gaps.dedup();
    gaps
}

/// Drops the `owners` that are not to be kept, and their spans. The others get new numbers.
pub(super) fn retain_owners<T>(spans: &mut Vec<Span>, owners: &mut Vec<T>, keep: impl Fn(&T) -> bool) {
    let mut next = 0..;
    let numbers: Vec<Option<u32>> = owners.iter().map(|owner| keep(owner).then(|| next.next())?).collect();
    let renumbered = spans.iter().filter_map(|span| Some(Span { owner: numbers[span.owner as usize]?, ..*span }));
    *spans = renumbered.collect();
    owners.retain(keep);
    spans.shrink_to_fit();
    owners.shrink_to_fit();
}

/// Appends `spans` to `flat`, sorted and without overlaps. Of the owners that claim an address, it goes to the one with
/// the lowest number, after passing over `skipped` of them.
pub(super) fn flatten(spans: &mut [Span], skipped: usize, flat: &mut Vec<Span>) {
    if skipped == 0 && spans.windows(2).all(|pair| pair[0].end() <= pair[1].start) {
        return flat.extend_from_slice(spans);
    }
    spans.sort_unstable_by_key(|span| span.start);
    let mut rest = &*spans;
    while let Some(first) = rest.first() {
        let (mut len, mut end) = (1, first.end());
        while let Some(next) = rest.get(len).filter(|next| next.start < end) {
            (len, end) = (len + 1, end.max(next.end()));
        }
        match len {
            1 if skipped == 0 => flat.push(*first),
            1 => {}
            _ => split_overlaps(&rest[..len], skipped, flat),
        }
        rest = &rest[len..];
    }
}

#[cold]
fn split_overlaps(spans: &[Span], skipped: usize, flat: &mut Vec<Span>) {
    let edges = spans.iter().enumerate().flat_map(|(index, span)| [span.start, span.end()].map(|at| (at, index)));
    let mut edges: Vec<(u64, usize)> = edges.collect();
    edges.sort_unstable();
    let (mut open, mut from) = (BTreeSet::<(u32, usize)>::new(), 0);
    for (at, index) in edges {
        let mut claim = open.first();
        for _ in 0..skipped {
            claim = claim.and_then(|&(owner, _)| open.range((owner, usize::MAX)..).next());
        }
        flat.extend(claim.filter(|_| from < at).map(|&(owner, _)| Span::new(from..at, owner)));
        if !open.remove(&(spans[index].owner, index)) {
            open.insert((spans[index].owner, index));
        }
        from = at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn an_address_goes_to_the_lowest_owner_that_is_not_skipped(
            claims in proptest::collection::vec((0..40u64, 0..12u64, 0..5u32), 0..12),
            skipped in 0..2usize,
        ) {
            let mut spans: Vec<_> = claims.iter().map(|&(at, len, owner)| Span::new(at..at + len, owner)).collect();
            let mut flat = Vec::new();
            flatten(&mut spans, skipped, &mut flat);
            for address in 0..60 {
                let holding = claims.iter().filter(|&&(at, len, _)| (at..at + len).contains(&address));
                let owners: BTreeSet<u32> = holding.map(|claim| claim.2).collect();
                assert_eq!(find(&flat, address).map(|span| span.owner), owners.into_iter().nth(skipped));
            }
        }

        #[test]
        fn gaps_hold_the_wanted_addresses_that_no_span_does_and_none_that_one_does(
            starts in proptest::collection::btree_set(0..40u64, 0..8),
            wanted in proptest::collection::btree_set(0..40u64, 0..8),
        ) {
            let at = |step: u64| step * 10_000;
            let spans = Vec::from_iter(starts.iter().map(|&step| Span::new(at(step)..at(step + 1), 0)));
            let gaps = gaps_at(&spans, &Vec::from_iter(wanted.iter().copied().map(at)), 1);
            let is_in_gap = |address| gaps.iter().any(|gap| gap.holds(address));
            assert!(wanted.difference(&starts).all(|&step| is_in_gap(at(step))));
            assert!(!spans.iter().any(|span| is_in_gap(span.start) || is_in_gap(span.end() - 1)));
        }
    }

    #[test]
    fn spans_that_are_kept_still_lead_to_their_owners() {
        let mut owners = vec!["dropped", "a", "dropped", "b"];
        let mut spans = Vec::from_iter((0..).zip([3, 0, 1, 2]).map(|(at, owner)| Span::new(at..at + 1, owner)));
        retain_owners(&mut spans, &mut owners, |&owner| owner != "dropped");
        let kept = spans.iter().map(|span| (span.start, owners[span.owner as usize]));
        assert_eq!(kept.collect::<Vec<_>>(), [(0, "b"), (2, "a")]);
    }
}
