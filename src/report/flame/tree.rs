//! The call tree that a flame graph draws.
//!
//! Most frames of a large profile are too narrow to draw. So the tree grows from the root: a frame's stacks are grouped
//! by their next call, and only a group that is wide enough becomes a frame and is grouped further.

use crate::report::Report;
use crate::report::entries::EntryCall;

/// Frames narrower than this share of the graph, about half a pixel, are not drawn.
const MIN_SHARE: f64 = 0.0004;
/// A deeper stack keeps this many frames at each end.
const ROOT_FRAMES: usize = 400;
const LEAF_FRAMES: usize = 100;

/// What a frame of the graph stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// The whole profile.
    Root,
    Call(EntryCall),
    /// The middle of a very deep stack.
    LeftOut,
    /// All the outermost frames that are too narrow to draw.
    TooNarrow,
}

/// The values of the stacks through a frame. Only a diff has negative ones.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// The sum of the positive values.
    pub more: u128,
    /// The size of the sum of the negative values.
    pub less: u128,
}

impl Weight {
    fn of(stacks: &[WeightedStack<'_>]) -> Self {
        let mut weight = Self::default();
        for stack in stacks {
            *(if stack.value < 0 { &mut weight.less } else { &mut weight.more }) +=
                u128::from(stack.value.unsigned_abs());
        }
        weight
    }

    /// Widths cannot be negative, so in a diff a frame is as wide as all the changes in it.
    pub fn width(self) -> u128 {
        self.more + self.less
    }

    pub fn net(self) -> i128 {
        self.more as i128 - self.less as i128
    }
}

/// A frame of the graph.
#[derive(Clone, Copy)]
pub struct Node {
    pub content: Content,
    /// The root is its own parent.
    pub parent: usize,
    pub weight: Weight,
}

struct WeightedStack<'a> {
    /// Root first.
    calls: &'a [EntryCall],
    value: i64,
}

impl WeightedStack<'_> {
    /// What is drawn of it in a row of the graph, where row 0 is that of its root. `None` below its leaf.
    fn in_row(&self, row: usize) -> Option<Content> {
        let left_out = self.calls.len().saturating_sub(ROOT_FRAMES + LEAF_FRAMES);
        let depth = match row {
            _ if left_out == 0 || row < ROOT_FRAMES => row,
            ROOT_FRAMES => return Some(Content::LeftOut),
            _ => row - 1 + left_out,
        };
        self.calls.get(depth).map(|&call| Content::Call(call))
    }
}

/// The frames that are wide enough to draw. The first is the root, and a parent comes before its children.
pub fn drawn_nodes(report: &Report) -> Vec<Node> {
    let stacks = report.rows.iter().map(|&(path, value)| WeightedStack { calls: &report.paths[path], value });
    let mut stacks: Vec<_> = stacks.collect();
    let total = Weight::of(&stacks);
    let min_width = (total.width() as f64 * MIN_SHARE) as u128;
    let mut nodes = vec![Node { content: Content::Root, parent: 0, weight: total }];
    // Any other frame keeps the width of callees that are not drawn, but inferno's root cannot.
    let mut too_narrow = Weight::default();

    // Frames whose callees are still to be found: the frame, the row below it, and its stacks.
    let mut pending = vec![(0, 0, &mut stacks[..])];
    while let Some((parent, row, stacks)) = pending.pop() {
        stacks.sort_unstable_by_key(|stack| stack.in_row(row));
        for group in stacks.chunk_by_mut(|a, b| a.in_row(row) == b.in_row(row)) {
            let Some(content) = group[0].in_row(row) else { continue };
            let weight = Weight::of(group);
            if weight.width() > min_width {
                pending.push((nodes.len(), row + 1, group));
                nodes.push(Node { content, parent, weight });
            } else if parent == 0 {
                too_narrow = Weight { more: too_narrow.more + weight.more, less: too_narrow.less + weight.less };
            }
        }
    }
    if too_narrow.width() > 0 {
        nodes.push(Node { content: Content::TooNarrow, parent: 0, weight: too_narrow });
    }
    nodes
}
