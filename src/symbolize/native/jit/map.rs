//! The code that a perf map's lines leave at each address.

use crate::space::kallsyms::parse_hex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A tree node's share, and the name's counts.
const BYTES_PER_PIECE: usize = 96;

/// The part of a function that no later line has covered.
#[derive(Clone)]
pub(super) struct Code {
    end: u64,
    pub entry: u64,
    pub name: Arc<[u8]>,
}

/// Disjoint pieces by their start. What is covered is freed, so its size follows the JIT's code, not the file.
#[derive(Default)]
pub(super) struct Map {
    pieces: BTreeMap<u64, Code>,
    name_bytes: usize,
}

impl Map {
    /// `START SIZE NAME`, with numbers in hex and any bytes in the name. `None` if it is neither that nor blank.
    pub fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if rest.is_empty() {
            return Some(());
        }
        let mut number = || {
            let field = rest.split_off(..rest.iter().position(u8::is_ascii_whitespace)?)?;
            rest = rest.trim_ascii_start();
            parse_hex(field)
        };
        let (start, size) = (number()?, number()?);
        if size > 0 {
            self.cover(Code { end: start.checked_add(size)?, entry: start, name: rest.into() });
        }
        Some(())
    }

    fn cover(&mut self, code: Code) {
        while let Some((&start, old)) = self.pieces.range_mut(..code.end).next_back()
            && old.end > code.entry
        {
            let above = (old.end > code.end).then(|| old.clone());
            if start < code.entry {
                old.end = code.entry;
            } else {
                self.name_bytes -= old.name.len();
                self.pieces.remove(&start);
            }
            if let Some(above) = above {
                self.insert(code.end, above);
            }
        }
        self.insert(code.entry, code);
    }

    fn insert(&mut self, start: u64, code: Code) {
        self.name_bytes += code.name.len();
        self.pieces.insert(start, code);
    }

    pub fn find(&self, address: u64) -> Option<&Code> {
        self.pieces.range(..=address).next_back().map(|(_, code)| code).filter(|code| address < code.end)
    }

    pub fn memory(&self) -> usize {
        self.pieces.len() * BYTES_PER_PIECE + self.name_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_replaced_frees_its_memory() {
        let mut map = Map::default();
        for number in 0..10_000 {
            map.add_line(format!("{:x} 30 function {number}", number * 7 % 256).as_bytes()).unwrap();
        }
        assert!(map.memory() < 256 * (BYTES_PER_PIECE + 16), "{}", map.memory());
    }
}
