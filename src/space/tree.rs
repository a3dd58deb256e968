//! Disjoint address ranges in a persistent treap: a clone is O(1), and a change copies one path.
//!
//! Each epoch keeps its own tree, and shares all unchanged nodes with the others.

use super::mapping::Mapping;
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

/// The part of a mapping that nothing has covered since.
#[derive(Clone)]
struct VisiblePart {
    range: Range<u64>,
    mapping: Arc<Mapping>,
}

#[derive(Clone)]
struct TreapNode {
    part: VisiblePart,
    priority: u64,
    below: Subtree,
    above: Subtree,
}

type Subtree = Option<Arc<TreapNode>>;

/// A node, with the counts of its `Arc` and the allocator's header.
const NODE_BYTES: u64 = size_of::<TreapNode>() as u64 + 32;

/// Estimates of the memory of a tree, which shares most of it with the trees that it was made from.
#[derive(Clone, Copy, Default)]
pub(crate) struct TreeSize {
    parts: u64,
    /// The bytes of the whole tree, with its mappings.
    whole: u64,
    /// The bytes of all the nodes and mappings that changes have allocated, in this tree and in those it was made from.
    ever_allocated: u64,
}

impl TreeSize {
    pub fn bytes(self) -> usize {
        self.whole.try_into().unwrap_or(usize::MAX)
    }

    /// What this tree takes beyond another epoch's of the same address space.
    pub fn bytes_beyond(self, other: Self) -> usize {
        self.ever_allocated.abs_diff(other.ever_allocated).try_into().unwrap_or(usize::MAX).min(self.bytes())
    }

    fn add(&mut self, mapping: &Mapping) {
        let bytes = NODE_BYTES + mapping.bytes() as u64;
        (self.parts, self.whole) = (self.parts + 1, self.whole + bytes);
        self.ever_allocated += bytes + self.path_bytes();
    }

    fn remove(&mut self, mapping: &Mapping) {
        self.ever_allocated += self.path_bytes();
        (self.parts, self.whole) = (self.parts - 1, self.whole - NODE_BYTES - mapping.bytes() as u64);
    }

    /// A change copies the nodes on one path from the root.
    fn path_bytes(self) -> u64 {
        NODE_BYTES * u64::from((self.parts + 1).ilog2())
    }
}

/// What is mapped where.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    root: Subtree,
    main: Option<Arc<Mapping>>,
    size: TreeSize,
    /// Random priorities keep the depth logarithmic for any input. The shape never shows in output.
    priorities: RandomState,
}

impl Tree {
    /// The mapping at `address`, and the range around it in which that mapping shows.
    pub fn find(&self, address: u64) -> Option<(&Arc<Mapping>, Range<u64>)> {
        let mut node = self.root.as_deref()?;
        while !node.part.range.contains(&address) {
            node = if address < node.part.range.start { &node.below } else { &node.above }.as_deref()?;
        }
        Some((&node.part.mapping, node.part.range.clone()))
    }

    pub fn size(&self) -> TreeSize {
        self.size
    }

    /// The program itself.
    pub fn main(&self) -> Option<&Arc<Mapping>> {
        self.main.as_ref()
    }

    /// The mappings that show in `range`, by address. One that is covered in its middle comes twice.
    pub fn mappings(&self, range: &Range<u64>) -> impl Iterator<Item = Arc<Mapping>> + use<> {
        self.overlapping(range).into_iter().map(|part| part.mapping)
    }

    /// Puts `mapping` into the parts of its range that are free.
    pub fn fill(&mut self, mapping: &Arc<Mapping>) {
        let range = mapping.range();
        let mut from = range.start;
        for taken in self.overlapping(&range) {
            self.insert(from..taken.range.start, mapping);
            from = taken.range.end;
        }
        self.insert(from..range.end, mapping);
        if mapping.main_rank() > self.main.as_ref().map_or(0, |main| main.main_rank()) {
            self.main = Some(mapping.clone());
        }
    }

    /// Frees the parts of `range` that hold a mapping which `is_to_go` accepts. Says whether there were any.
    pub fn cut(&mut self, range: &Range<u64>, is_to_go: impl Fn(&Arc<Mapping>) -> bool) -> bool {
        let mut parts = self.overlapping(range);
        parts.retain(|part| is_to_go(&part.mapping));
        for VisiblePart { range: old, mapping } in &parts {
            let (below, rest) = split(self.root.take(), old.start);
            self.root = join(below, split(rest, old.end).1);
            self.size.remove(mapping);
            self.insert(old.start..range.start, mapping);
            self.insert(range.end..old.end, mapping);
            let whole = range.start <= mapping.range().start && mapping.range().end <= range.end;
            self.main.take_if(|main| whole && Arc::ptr_eq(main, mapping));
        }
        !parts.is_empty()
    }

    fn insert(&mut self, range: Range<u64>, mapping: &Arc<Mapping>) {
        if range.is_empty() {
            return;
        }
        self.size.add(mapping);
        let (below, above) = split(self.root.take(), range.start);
        let priority = self.priorities.hash_one(range.start);
        let node =
            TreapNode { part: VisiblePart { range, mapping: mapping.clone() }, priority, below: None, above: None };
        self.root = join(join(below, Some(Arc::new(node))), above);
    }

    fn overlapping(&self, range: &Range<u64>) -> Vec<VisiblePart> {
        fn visit(link: &Subtree, range: &Range<u64>, found: &mut Vec<VisiblePart>) {
            let Some(node) = link else { return };
            let own = &node.part.range;
            if range.start < own.start {
                visit(&node.below, range, found);
            }
            if range.start < own.end && own.start < range.end {
                found.push(node.part.clone());
            }
            if own.end < range.end {
                visit(&node.above, range, found);
            }
        }
        let mut found = Vec::new();
        if !range.is_empty() {
            visit(&self.root, range, &mut found);
        }
        found
    }
}

/// The parts that start below `at`, and the others.
fn split(link: Subtree, at: u64) -> (Subtree, Subtree) {
    let Some(mut root) = link else { return (None, None) };
    let node = Arc::make_mut(&mut root);
    let rest;
    if node.part.range.start < at {
        (node.above, rest) = split(node.above.take(), at);
        (Some(root), rest)
    } else {
        (rest, node.below) = split(node.below.take(), at);
        (rest, Some(root))
    }
}

fn join(below: Subtree, above: Subtree) -> Subtree {
    match (below, above) {
        (Some(mut below), Some(above)) if below.priority > above.priority => {
            let node = Arc::make_mut(&mut below);
            node.above = join(node.above.take(), Some(above));
            Some(below)
        }
        (below @ Some(_), Some(mut above)) => {
            let node = Arc::make_mut(&mut above);
            node.below = join(below, node.below.take());
            Some(above)
        }
        (below, above) => below.or(above),
    }
}
