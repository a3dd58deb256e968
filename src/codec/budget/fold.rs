//! Folds the lightest samples into their callers.
//!
//! Each sample is a path in a tree. A sample of `main` calling `parse`, in thread 7 and request 9, is:
//!
//! ```text
//! root -> {thread=7} -> main -> parse -> END -> {thread=7, request=9}
//!         coarse labels  the stack, from its root  all labels
//! ```
//!
//! The *coarse* labels are those whose keys have few values. A node weighs as much as the samples that pass through it.
//! The heaviest nodes are kept, and a sample moves up to the last kept node on its path. So this one first loses
//! `request`, then becomes `main -> [folded]`, and loses `thread` last: totals by thread survive, and an id on every
//! sample costs labels and not stacks.

use super::links;
use crate::Counter;
use crate::profile::{LOGICAL_KEY, Profile, Samples};
use crate::util::intern::ListInterner;
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// The step from a stack's last location. No location has this number.
const END: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct FoldNode {
    parent: u32,
    children: u32,
    /// The share of each column's total that passes through, summed over the columns.
    weight: f64,
    /// The place by weight, from 1. The root, which is always kept, has 0.
    rank: u32,
}

/// The tree of one profile, from which profiles of several sizes can be made.
pub(super) struct Folding {
    /// The profile without its samples.
    tables: Profile,
    samples: Samples,
    /// The location `[folded]`.
    leaf: u32,
    /// The key of the labels that stand for links.
    link_key: Option<u32>,
    /// The coarse set of each label set.
    coarse: Vec<u32>,
    nodes: Vec<FoldNode>,
    /// The nodes, heaviest first, as ranges of neighbours that weigh the same.
    by_rank: Vec<Range<u32>>,
    /// The last node of each sample's path.
    ends: Vec<u32>,
}

impl Folding {
    /// `tables` is compact. `leaf` is the location `[folded]`. `room` is about how many samples will remain.
    pub fn new(mut tables: Profile, leaf: u32, room: usize) -> Self {
        let link_key = links::to_labels(&mut tables);
        let coarse = coarse_sets(&mut tables, (room / 4).max(1));
        let weights = weights(&tables);
        let samples = std::mem::take(&mut tables.samples);
        let (mut nodes, ends) = tree(&samples, &coarse);
        ends.iter().zip(weights).for_each(|(&end, weight)| nodes[end as usize].weight += weight);
        for id in (1..nodes.len()).rev() {
            let FoldNode { parent, weight, .. } = nodes[id];
            nodes[parent as usize].weight += weight;
            nodes[parent as usize].children += 1;
        }

        // Most nodes are as heavy as the one before them, so there are far fewer runs to sort.
        let mut end = 1;
        let runs = nodes[1..].chunk_by(|a, b| a.weight == b.weight).map(|run| {
            end += run.len() as u32;
            (run[0].weight, end - run.len() as u32..end)
        });
        let mut runs: Vec<_> = runs.collect();
        // A parent is older than its children and no lighter, so it stays in front of them.
        runs.sort_unstable_by_key(|(weight, run)| (!weight.to_bits(), run.start));
        let by_rank: Vec<_> = runs.into_iter().map(|(_, run)| run).collect();
        by_rank.iter().cloned().flatten().zip(1..).for_each(|(id, rank)| nodes[id as usize].rank = rank);
        Self { tables, samples, leaf, link_key, coarse, nodes, by_rank, ends }
    }

    /// The most nodes that leave at most `samples` samples.
    pub fn most_nodes(&self, samples: usize) -> usize {
        // There is a sample for each kept node that ends a path or has a child that is not kept.
        let mut unkept: Vec<u32> = self.nodes.iter().map(|node| node.children).collect();
        let mut count = 1;
        let kept = self.by_rank.iter().cloned().flatten().take_while(|&id| {
            let siblings = &mut unkept[self.nodes[id as usize].parent as usize];
            *siblings -= 1;
            count += usize::from(*siblings > 0);
            count <= samples
        });
        kept.count()
    }

    /// The profile in which the `kept` heaviest nodes remain.
    pub fn keeping(&self, kept: usize) -> Profile {
        let mut profile = self.tables.clone();
        profile.samples.values.clone_from(&self.samples.values);
        profile.samples.log.clone_from(&self.samples.log);
        for ((stack, &set), &end) in self.samples.stacks.iter().zip(&self.samples.labels).zip(&self.ends) {
            let path =
                std::iter::successors(Some(&self.nodes[end as usize]), |node| self.nodes.get(node.parent as usize));
            let (lost, last) =
                path.enumerate().find(|(_, node)| node.rank as usize <= kept).unwrap_or((0, &self.nodes[0]));
            let (leaf, stack, labels) = match lost {
                // `lost` counts the nodes that the path loses: its labels, its end, and then its locations.
                0 => (None, stack, set),
                1 => (None, stack, self.coarse[set as usize]),
                // No other stack folds into this one, so it needs no `[folded]`, which could exceed the depth limit.
                2 if last.children == 1 => (None, stack, self.coarse[set as usize]),
                _ => match stack.get(lost - 2..) {
                    // If only the end is lost, the stack's own values join those of its lost callees.
                    Some(callers) => (Some(self.leaf), callers, self.coarse[set as usize]),
                    None => (Some(self.leaf), &[][..], 0),
                },
            };
            profile.diagnostics.add(Counter::Folded, (leaf.is_some() || labels != set).into());
            profile.samples.stacks.push(leaf.into_iter().chain(stack.iter().copied()));
            profile.samples.labels.push(labels);
        }
        self.link_key.into_iter().for_each(|key| links::from_labels(&mut profile, key));
        profile.compact()
    }
}

/// The nodes with their parents, and the last node of each sample's path.
///
/// The samples are sorted by stack. So among those with the same coarse labels, a path shares no more with any earlier
/// one than with the last, and no node has to be looked up.
fn tree(samples: &Samples, coarse: &[u32]) -> (Vec<FoldNode>, Vec<u32>) {
    let mut order: Vec<u32> = (0..samples.labels.len() as u32).collect();
    order.sort_by_key(|&sample| coarse[samples.labels[sample as usize] as usize]);
    let (mut nodes, mut ends) = (vec![FoldNode::default()], vec![0; order.len()]);
    // The steps of the last path, each with its node.
    let mut last = Vec::<(u32, u32)>::new();
    for sample in order {
        let (stack, set) = (&samples.stacks[sample], samples.labels[sample as usize]);
        let path = [coarse[set as usize]].into_iter().chain(stack.iter().rev().copied()).chain([END, set]);
        let shared = path.clone().zip(&last).take_while(|&(step, &(known, _))| step == known).count();
        last.truncate(shared);
        let mut node = last.last().map_or(0, |&(_, node)| node);
        path.skip(shared).for_each(|step| {
            nodes.push(FoldNode { parent: node, ..FoldNode::default() });
            node = nodes.len() as u32 - 1;
            last.push((step, node));
        });
        ends[sample as usize] = node;
    }
    (nodes, ends)
}

/// Each sample's share of the magnitude of each column, summed.
fn weights(profile: &Profile) -> Vec<f64> {
    let size = |value: i64| value.unsigned_abs() as f64;
    let total = |column| profile.samples().map(|sample| size(sample.values()[column])).sum::<f64>().max(1.0);
    let totals: Vec<f64> = (0..profile.columns()).map(total).collect();
    profile
        .samples()
        .map(|sample| sample.values().iter().zip(&totals).map(|(&v, total)| size(v) / total).sum())
        .collect()
}

/// For each label set, what is left of it when so many keys are dropped that at most `limit` sets remain. The keys
/// with the most values go first. The key that marks logical stacks always stays:
/// without it, a logical stack would get wrong frames.
fn coarse_sets(profile: &mut Profile, limit: usize) -> Vec<u32> {
    let mut values = HashMap::<u32, usize>::default();
    let distinct: HashSet<_> = profile.label_sets.items().iter().collect();
    distinct.into_iter().for_each(|label| *values.entry(label.key).or_default() += 1);
    let mut keys: Vec<u32> = values.keys().copied().collect();
    let is_ours = |key: &u32| &profile.symbols.strings[*key] == LOGICAL_KEY;
    keys.sort_unstable_by_key(|key| (!is_ours(key), values[key], *key));
    let ours = keys.partition_point(is_ours);
    let rank: HashMap<u32, usize> = keys.iter().copied().zip(0..).collect();

    let sets = profile.label_sets.len() as u32;
    let cut = |profile: &Profile, set: u32, kept: usize| -> smallvec::SmallVec<[_; 8]> {
        profile.label_sets[set].iter().filter(|label| rank[&label.key] < kept).copied().collect()
    };
    let choices: Vec<usize> = (1..=keys.len()).collect();
    // Set 0 is empty, and there whether or not a sample has it.
    let kept = choices.partition_point(|&kept| {
        let mut left = ListInterner::default();
        (1..sets).all(|set| (left.intern(&cut(profile, set, kept)) as usize) < limit)
    });
    (0..sets)
        .map(|set| {
            let labels = cut(profile, set, kept.max(ours));
            profile.label_sets.intern(&labels)
        })
        .collect()
}
