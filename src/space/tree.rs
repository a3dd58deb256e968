//! Disjoint address ranges in a persistent treap: a clone is O(1), and a change copies one path.
//!
//! Each epoch keeps its own tree, and shares all unchanged nodes with the others.

use super::Mapping;
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

/// The part of a mapping that nothing has covered since.
#[derive(Clone)]
struct Piece {
    range: Range<u64>,
    mapping: Arc<Mapping>,
}

#[derive(Clone)]
struct Node {
    piece: Piece,
    priority: u64,
    below: Link,
    above: Link,
}

type Link = Option<Arc<Node>>;

/// What is mapped where.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    root: Link,
    main: Option<Arc<Mapping>>,
    /// Random priorities keep the depth logarithmic for any input. The shape never shows in output.
    priorities: RandomState,
}

impl Tree {
    /// The mapping at `address`, and the range around it in which that mapping shows.
    pub fn find(&self, address: u64) -> Option<(&Arc<Mapping>, Range<u64>)> {
        let mut node = self.root.as_deref()?;
        while !node.piece.range.contains(&address) {
            node = if address < node.piece.range.start { &node.below } else { &node.above }.as_deref()?;
        }
        Some((&node.piece.mapping, node.piece.range.clone()))
    }

    /// The program itself.
    pub fn main(&self) -> Option<&Arc<Mapping>> {
        self.main.as_ref()
    }

    /// The mappings that show in `range`, by address. One that is covered in its middle comes twice.
    pub fn mappings(&self, range: &Range<u64>) -> impl Iterator<Item = Arc<Mapping>> + use<> {
        self.overlapping(range).into_iter().map(|piece| piece.mapping)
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

    /// Frees the parts of `range` that hold a mapping which `doomed` accepts. Says whether there were any.
    pub fn cut(&mut self, range: &Range<u64>, doomed: impl Fn(&Arc<Mapping>) -> bool) -> bool {
        let mut pieces = self.overlapping(range);
        pieces.retain(|piece| doomed(&piece.mapping));
        for Piece { range: old, mapping } in &pieces {
            let (below, rest) = split(self.root.take(), old.start);
            self.root = join(below, split(rest, old.end).1);
            self.insert(old.start..range.start, mapping);
            self.insert(range.end..old.end, mapping);
            let whole = range.start <= mapping.range().start && mapping.range().end <= range.end;
            self.main.take_if(|main| whole && Arc::ptr_eq(main, mapping));
        }
        !pieces.is_empty()
    }

    fn insert(&mut self, range: Range<u64>, mapping: &Arc<Mapping>) {
        if range.is_empty() {
            return;
        }
        let (below, above) = split(self.root.take(), range.start);
        let priority = self.priorities.hash_one(range.start);
        let node = Node { piece: Piece { range, mapping: mapping.clone() }, priority, below: None, above: None };
        self.root = join(join(below, Some(Arc::new(node))), above);
    }

    fn overlapping(&self, range: &Range<u64>) -> Vec<Piece> {
        fn visit(link: &Link, range: &Range<u64>, found: &mut Vec<Piece>) {
            let Some(node) = link else { return };
            let own = &node.piece.range;
            if range.start < own.start {
                visit(&node.below, range, found);
            }
            if range.start < own.end && own.start < range.end {
                found.push(node.piece.clone());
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

/// The pieces that start below `at`, and the others.
fn split(link: Link, at: u64) -> (Link, Link) {
    let Some(mut root) = link else { return (None, None) };
    let node = Arc::make_mut(&mut root);
    let rest;
    if node.piece.range.start < at {
        (node.above, rest) = split(node.above.take(), at);
        (Some(root), rest)
    } else {
        (rest, node.below) = split(node.below.take(), at);
        (rest, Some(root))
    }
}

fn join(below: Link, above: Link) -> Link {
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
