//! The tree of paths from the roots, by type. It stays small, however long the paths between objects are.
//!
//! A *path* is a node of the tree, and counts the objects that end it. If the static `Sessions` holds a `List` of 1,000
//! `Session`s, the tree is `[static]` → `Sessions` → `List` (1 object) → `Session` (1,000 objects). A *step* leads from
//! the path of an object to the path of one that it refers to. A *gap* is the frame `[...]`, for steps that are left out.

use super::columns::clamp;
use crate::util::intern::Strings;
use crate::{Counter, Diagnostics, Frame, ProfileBuilder, Sample, Segment};
use foldhash::HashMap;

/// The most frames before `[...]`.
const MAX_DEPTH: u8 = 64;
/// The node above all roots.
const TOP: u32 = 0;
/// The name of `[...]`, which no type's can equal.
const GAP: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum PathRole {
    /// A root's kind or name.
    Root,
    /// A type that is not further up on the path.
    First,
    /// A type that is further up too, where cutting the loop would have hidden another type.
    Repeat,
    Gap,
    /// A type under a gap. What it holds goes under the same gap.
    AfterGap,
}

struct RetainerNode {
    parent: u32,
    name: u32,
    /// The last node of the path that is a [`PathRole::Root`].
    root: u32,
    objects: u32,
    bytes: u64,
    depth: u8,
    role: PathRole,
}

pub(super) struct Paths {
    names: Strings,
    /// A parent comes before its children.
    nodes: Vec<RetainerNode>,
    /// The path of an object by that of its holder and its type: a child, or an ancestor where a loop is cut.
    steps: HashMap<(u32, u32), u32>,
    /// Apart from `steps`, because a root's name may be a type's too.
    roots: HashMap<(u32, u32), u32>,
    /// How many more steps may be stored, beyond those of roots and gaps.
    steps_left: usize,
}

impl Paths {
    pub fn new(names: Strings, steps_left: usize) -> Self {
        let top =
            RetainerNode { parent: TOP, name: 0, root: TOP, objects: 0, bytes: 0, depth: 0, role: PathRole::Root };
        Self { names, nodes: vec![top], steps: HashMap::default(), roots: HashMap::default(), steps_left }
    }

    /// The path of a root: its kind, and its name unless that is empty.
    pub fn root(&mut self, kind: &str, name: u32) -> u32 {
        let kind = self.names.intern(kind);
        [kind, name].into_iter().filter(|&name| name != 0).fold(TOP, |parent, name| {
            self.roots.get(&(parent, name)).copied().unwrap_or_else(|| {
                let node = self.push(parent, name, PathRole::Root);
                self.roots.insert((parent, name), node);
                node
            })
        })
    }

    /// Counts an object of the type `name` that something on the path `holder` refers to. Returns its path.
    #[inline]
    pub fn count(&mut self, holder: u32, name: u32, size: u64) -> u32 {
        let path = self.steps.get(&(holder, name)).copied().unwrap_or_else(|| self.step(holder, name));
        self.add(path, 1, size);
        path
    }

    #[inline]
    fn add(&mut self, path: u32, objects: u32, bytes: u64) {
        let node = &mut self.nodes[path as usize];
        (node.objects, node.bytes) = (node.objects + objects, node.bytes.saturating_add(bytes));
    }

    fn step(&mut self, holder: u32, name: u32) -> u32 {
        let &RetainerNode { parent, root, depth, role, .. } = &self.nodes[holder as usize];
        if role == PathRole::AfterGap {
            return self.child(parent, name, PathRole::AfterGap);
        }
        // Going back to an earlier node of this type must not lose the only node of another.
        let (mut earlier, mut loses_a_type) = (None, false);
        for (at, node) in self.ancestors(holder).take_while(|(_, node)| node.role != PathRole::Root) {
            if node.name == name {
                earlier = Some(at);
                break;
            }
            loses_a_type |= node.role == PathRole::First;
        }
        let path = match earlier {
            Some(earlier) if !loses_a_type => earlier,
            // What a root holds directly is exempt from the limit: a gap before it would save no path.
            _ if role == PathRole::Root => return self.child(holder, name, PathRole::First),
            _ if self.steps_left == 0 => self.after_gap(root, name),
            _ if depth == MAX_DEPTH => self.after_gap(holder, name),
            Some(_) => self.push(holder, name, PathRole::Repeat),
            None => self.push(holder, name, PathRole::First),
        };
        if self.steps_left > 0 {
            self.steps_left -= 1;
            self.steps.insert((holder, name), path);
        }
        path
    }

    fn after_gap(&mut self, before: u32, name: u32) -> u32 {
        let gap = self.child(before, GAP, PathRole::Gap);
        self.child(gap, name, PathRole::AfterGap)
    }

    fn child(&mut self, parent: u32, name: u32, role: PathRole) -> u32 {
        self.steps.get(&(parent, name)).copied().unwrap_or_else(|| {
            let node = self.push(parent, name, role);
            self.steps.insert((parent, name), node);
            node
        })
    }

    fn push(&mut self, parent: u32, name: u32, role: PathRole) -> u32 {
        let (above, node) = (&self.nodes[parent as usize], self.nodes.len() as u32);
        let root = if role == PathRole::Root { node } else { above.root };
        self.nodes.push(RetainerNode { parent, name, root, objects: 0, bytes: 0, depth: above.depth + 1, role });
        node
    }

    /// The path's nodes, from itself outwards.
    fn ancestors(&self, path: u32) -> impl Iterator<Item = (u32, &RetainerNode)> {
        let numbers = std::iter::successors(Some(path), |&at| Some(self.nodes[at as usize].parent));
        numbers.take_while(|&at| at != TOP).map(|at| (at, &self.nodes[at as usize]))
    }

    /// Moves the objects of all but the `count` paths that lead to the most bytes behind a gap under their root.
    pub fn keep_heaviest(&mut self, count: usize) {
        let is_short = |node: &RetainerNode| match node.role {
            PathRole::AfterGap => self.nodes[node.parent as usize].parent == node.root,
            _ => node.parent == node.root,
        };
        let long = self.nodes.iter().zip(0u32..).filter(|(node, _)| node.objects > 0 && !is_short(node));
        let mut long: Vec<u32> = long.map(|(_, at)| at).collect();
        if long.len() <= count {
            return;
        }
        let mut below: Vec<u64> = self.nodes.iter().map(|node| node.bytes).collect();
        for (at, node) in self.nodes.iter().enumerate().skip(1).rev() {
            below[node.parent as usize] = below[node.parent as usize].saturating_add(below[at]);
        }
        long.select_nth_unstable_by_key(count, |&at| (std::cmp::Reverse(below[at as usize]), at));
        for &at in &long[count..] {
            let RetainerNode { root, name, objects, bytes, .. } = &mut self.nodes[at as usize];
            let (root, name, objects, bytes) = (*root, *name, std::mem::take(objects), std::mem::take(bytes));
            let path = self.after_gap(root, name);
            self.add(path, objects, bytes);
        }
    }

    /// Adds a sample for each path that has objects.
    pub fn write(mut self, builder: &mut ProfileBuilder, diagnostics: &mut Diagnostics) {
        self.steps = HashMap::default();
        let frame = |(_, node): (u32, &RetainerNode)| match node.name {
            GAP => Frame::new("[...]"),
            0 => Frame::new("[unknown type]"),
            name => Frame::new(&self.names[name]),
        };
        let mut frames = Vec::new();
        for (node, at) in self.nodes.iter().zip(0..).filter(|(node, _)| node.objects > 0) {
            frames.clear();
            frames.extend(self.ancestors(at).map(frame));
            let values = [node.objects.into(), clamp(node.bytes.into(), diagnostics)];
            let added = builder.add(Sample::from_segments(&[Segment::named(&frames)], &values));
            debug_assert!(added.is_ok());
            if node.role == PathRole::AfterGap {
                diagnostics.add(Counter::Folded, node.objects.into());
            }
        }
    }
}
