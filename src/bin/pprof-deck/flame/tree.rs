//! The call tree that a flame graph draws.

use foldhash::HashMap;
use pprof_deck::Frame;
use pprof_deck::report::Report;

/// Frames narrower than this share of the graph, about half a pixel, are not drawn.
const MIN_SHARE: f64 = 0.0004;
/// A deeper stack keeps this many frames at each end.
const ROOT_FRAMES: usize = 400;
const LEAF_FRAMES: usize = 100;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub frame: Frame<'a>,
    /// The root is its own parent.
    pub parent: usize,
    /// The sum of the stacks through it that are positive, and the size of the sum of those that are negative.
    pub more: u128,
    pub less: u128,
}

impl Node<'_> {
    /// Widths cannot be negative, so in a diff a frame is as wide as all the changes in it.
    pub fn width(&self) -> u128 {
        self.more + self.less
    }

    pub fn net(&self) -> i128 {
        self.more as i128 - self.less as i128
    }
}

/// The frames that are wide enough to draw. The first is the root, and a parent comes before its children.
pub fn drawn_nodes(report: &Report) -> Vec<Node<'_>> {
    let mut nodes = all_nodes(report);
    let min_width = (nodes[0].width() as f64 * MIN_SHARE) as u128;
    let (mut new_numbers, mut kept) = (Vec::with_capacity(nodes.len()), 0);
    nodes.retain_mut(|node| {
        new_numbers.push(kept);
        node.parent = new_numbers[node.parent];
        let is_drawn = node.width() > min_width;
        kept += usize::from(is_drawn);
        is_drawn
    });
    nodes
}

fn all_nodes(report: &Report) -> Vec<Node<'_>> {
    let mut nodes = vec![Node { frame: Frame::new("all"), parent: 0, more: 0, less: 0 }];
    let mut children = HashMap::default();
    for (frames, value) in report.stacks() {
        let add = |node: &mut Node<'_>| {
            *(if value < 0 { &mut node.less } else { &mut node.more }) += u128::from(value.unsigned_abs());
        };
        let left_out = ROOT_FRAMES..frames.len().saturating_sub(LEAF_FRAMES);
        let mut at = 0;
        add(&mut nodes[at]);
        for (depth, frame) in frames.enumerate() {
            let frame = match left_out.contains(&depth) {
                false => frame,
                true if depth == left_out.start => Frame::new("[frames left out]"),
                true => continue,
            };
            // A report stores each text once, and its address is quicker to hash.
            let texts = [frame.name(), frame.file()].map(std::ptr::from_ref);
            at = *children.entry((at, texts, frame.line(), frame.is_inlined())).or_insert_with(|| {
                nodes.push(Node { frame, parent: at, more: 0, less: 0 });
                nodes.len() - 1
            });
            add(&mut nodes[at]);
        }
    }
    nodes
}
