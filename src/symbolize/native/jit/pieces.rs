//! The code that is left at each address when later functions cover earlier ones.

use std::collections::BTreeMap;
use std::ops::Range;

/// A piece's share of a tree node, and the counts of a shared name.
const BYTES_PER_PIECE: usize = 96;

/// The part of a function that no later one has covered.
#[derive(Clone)]
pub(super) struct CodePiece<T> {
    end: u64,
    heap_bytes: usize,
    pub entry: u64,
    pub value: T,
}

/// Disjoint pieces by their start. What is covered is freed, so its size follows the JIT's code, not the file.
#[derive(Default)]
pub(super) struct LiveCode<T> {
    by_start: BTreeMap<u64, CodePiece<T>>,
    heap_bytes: usize,
}

impl<T: Clone> LiveCode<T> {
    /// `heap_bytes` are those that `value` holds. `replaced` is told of each part of older code that is covered.
    pub fn cover(&mut self, range: Range<u64>, value: T, heap_bytes: usize, mut replaced: impl FnMut(Range<u64>, &T)) {
        while let Some((&start, old)) = self.by_start.range_mut(..range.end).next_back()
            && old.end > range.start
        {
            replaced(start.max(range.start)..old.end.min(range.end), &old.value);
            let above = (old.end > range.end).then(|| old.clone());
            if start < range.start {
                old.end = range.start;
            } else {
                self.heap_bytes -= old.heap_bytes;
                self.by_start.remove(&start);
            }
            if let Some(above) = above {
                self.insert(range.end, above);
            }
        }
        self.insert(range.start, CodePiece { end: range.end, heap_bytes, entry: range.start, value });
    }

    fn insert(&mut self, start: u64, piece: CodePiece<T>) {
        self.heap_bytes += piece.heap_bytes;
        self.by_start.insert(start, piece);
    }

    pub fn find(&self, address: u64) -> Option<&CodePiece<T>> {
        self.by_start.range(..=address).next_back().map(|(_, piece)| piece).filter(|piece| address < piece.end)
    }

    pub fn memory(&self) -> usize {
        self.by_start.len() * BYTES_PER_PIECE + self.heap_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_replaced_frees_its_memory() {
        let mut pieces = LiveCode::default();
        for start in (0..10_000).map(|number| number * 7 % 256) {
            pieces.cover(start..start + 0x30, (), 16, |_, _| {});
        }
        assert!(pieces.memory() < 256 * (BYTES_PER_PIECE + 16), "{}", pieces.memory());
    }
}
