//! The call tree that a flame graph draws.
//!
//! Most frames of a large profile are too narrow to draw. So the tree grows from the root: a frame's stacks are grouped
//! by their next call, and only a group that is wide enough becomes a frame and is grouped further.

use crate::Frame;
use crate::report::Report;
use crate::report::entries::{EntryCall, ReportEntries};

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

impl Content {
    pub fn frame(self, entries: &ReportEntries) -> Frame<'_> {
        match self {
            Self::Root => Frame::new("all"),
            Self::Call(call) => entries.frame(call),
            Self::LeftOut => Frame::new("[frames left out]"),
            Self::TooNarrow => Frame::new("[too narrow to draw]"),
        }
    }
}

/// The values of the stacks through a frame. Only a diff has negative ones.
#[derive(Clone, Copy, Default)]
pub struct FrameWeight {
    /// The sum of the positive values.
    pub more: u128,
    /// The size of the sum of the negative values.
    pub less: u128,
}

impl FrameWeight {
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
pub struct Node {
    pub content: Content,
    /// The root is its own parent.
    pub parent: usize,
    /// The root is in row 0.
    pub row: usize,
    pub weight: FrameWeight,
    /// The calls under `content` that this frame draws too, outermost first. See [`super::runtime`].
    pub joined: Vec<(EntryCall, FrameWeight)>,
}

struct WeightedStack<'a> {
    /// Root first.
    calls: &'a [EntryCall],
    value: i64,
    /// What is drawn of it in the row that is being made.
    next: Option<Content>,
}

impl WeightedStack<'_> {
    /// What is drawn of it under the frame in this row. `None` under its leaf.
    fn under(&self, row: usize) -> Option<Content> {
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
    let stacks =
        report.rows.iter().map(|&(path, value)| WeightedStack { calls: &report.paths[path], value, next: None });
    let mut stacks: Vec<_> = stacks.collect();
    let total = FrameWeight::of(&stacks);
    let min_width = (total.width() as f64 * MIN_SHARE) as u128;
    let mut nodes = vec![Node { content: Content::Root, parent: 0, row: 0, weight: total, joined: Vec::new() }];
    // Under any other frame, a gap is its own time and that of narrow callees. The root has no time of its own.
    let mut too_narrow = FrameWeight::default();

    // Frames whose callees are still to be found: the frame, its row, and its stacks.
    let mut pending = vec![(0, 0, &mut stacks[..])];
    while let Some((parent, row, stacks)) = pending.pop() {
        stacks.iter_mut().for_each(|stack| stack.next = stack.under(row));
        stacks.sort_unstable_by_key(|stack| stack.next);
        for group in stacks.chunk_by_mut(|a, b| a.next == b.next) {
            let Some(content) = group[0].next else { continue };
            let weight = FrameWeight::of(group);
            if weight.width() > min_width {
                pending.push((nodes.len(), row + 1, group));
                nodes.push(Node { content, parent, row: row + 1, weight, joined: Vec::new() });
            } else if parent == 0 {
                too_narrow = FrameWeight { more: too_narrow.more + weight.more, less: too_narrow.less + weight.less };
            }
        }
    }
    if too_narrow.width() > 0 {
        nodes.push(Node { content: Content::TooNarrow, parent: 0, row: 1, weight: too_narrow, joined: Vec::new() });
    }
    nodes
}
