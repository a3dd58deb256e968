//! Folds the lightest samples into their callers.
//!
//! Each sample is a path in a tree: its coarse labels, its locations from the root, the end of its stack, and all of
//! its labels. The heaviest nodes are kept, and a sample moves up to the last kept node on its path. Coarse labels
//! come first, so that totals by process or thread survive. Those with many values come last, so that a span id on
//! every sample costs labels and not stacks.

use crate::Counter;
use crate::profile::{LOGICAL_KEY, Profile, Samples};
use foldhash::{HashMap, HashSet};

/// The step from a stack's last location. No location has this number.
const END: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    children: u32,
    /// The share of each column's total that passes through, summed over the columns.
    weight: f64,
    /// The place by weight, from 1. The root, which is always kept, has 0.
    rank: u32,
}

pub(super) struct Folding {
    /// Without its samples.
    tables: Profile,
    samples: Samples,
    leaf: u32,
    /// The coarse set of each label set.
    coarse: Vec<u32>,
    nodes: Vec<Node>,
    by_rank: Vec<u32>,
    /// The last node of each sample's path.
    ends: Vec<u32>,
}

impl Folding {
    /// `leaf` is the location `[folded]`. `room` is about how many samples will remain.
    pub fn new(mut tables: Profile, leaf: u32, room: usize) -> Self {
        let coarse = coarse_sets(&mut tables, (room / 4).max(1));
        let weights = weights(&tables);
        let samples = std::mem::take(&mut tables.samples);
        let (mut nodes, mut children) = (vec![Node::default()], HashMap::<(u32, u32), u32>::default());
        let ends = samples.stacks.iter().zip(&samples.labels).zip(weights).map(|((stack, &set), weight)| {
            let path = [coarse[set as usize]].into_iter().chain(stack.iter().rev().copied()).chain([END, set]);
            path.fold(0, |parent, step| {
                let id = *children.entry((parent, step)).or_insert_with(|| {
                    nodes[parent as usize].children += 1;
                    nodes.push(Node { parent, ..Node::default() });
                    nodes.len() as u32 - 1
                });
                nodes[id as usize].weight += weight;
                id
            })
        });
        let ends = ends.collect();
        // A parent is older than its children and no lighter, so a stable sort keeps it in front of them.
        let mut by_rank: Vec<u32> = (1..nodes.len() as u32).collect();
        by_rank.sort_by(|&a, &b| nodes[b as usize].weight.total_cmp(&nodes[a as usize].weight));
        by_rank.iter().zip(1..).for_each(|(&id, rank)| nodes[id as usize].rank = rank);
        Self { tables, samples, leaf, coarse, nodes, by_rank, ends }
    }

    /// The most nodes that leave at most `samples` samples.
    pub fn most_nodes(&self, samples: usize) -> usize {
        // There is a sample for each kept node that ends a path or has a child that is not kept.
        let mut unkept: Vec<u32> = self.nodes.iter().map(|node| node.children).collect();
        let mut count = 1;
        let kept = self.by_rank.iter().take_while(|&&id| {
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
                0 => (None, stack, set),
                1 => (None, stack, self.coarse[set as usize]),
                // It has no callees to join, and a leaf could take it past the depth limit.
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
        profile.compact()
    }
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
/// with the most values go first. Our own always stays: without it, a logical stack would get wrong frames.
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
    let cut = |profile: &Profile, set: u32, kept: usize| -> Vec<_> {
        profile.label_sets[set].iter().filter(|label| rank[&label.key] < kept).copied().collect()
    };
    let choices: Vec<usize> = (1..=keys.len()).collect();
    // Set 0 is empty, and there whether or not a sample has it.
    let kept = choices
        .partition_point(|&kept| (1..sets).map(|set| cut(profile, set, kept)).collect::<HashSet<_>>().len() <= limit);
    (0..sets)
        .map(|set| {
            let labels = cut(profile, set, kept.max(ours));
            profile.label_sets.intern(&labels)
        })
        .collect()
}
