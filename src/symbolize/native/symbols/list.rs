//! The code symbols of a module by address. Their names stay in the file until they are needed.

use crate::files::OpenFile;
use crate::symbolize::native::pages::PagedFile;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// How many symbols before an address may be labels inside the one that holds it.
const MAX_NESTED: usize = 64;
/// The pages of a table of names are kept if it is no larger. From a larger one, each name is read by itself.
const MAX_PAGED_TABLE_BYTES: u64 = 512 << 10;
/// The rest of a longer name is dropped.
pub(super) const MAX_NAME_BYTES: u64 = 1 << 20;

/// Of the symbols at one address, the one with the lowest rank names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub sizeless: bool,
    /// Not marked as a function, as is usual in assembly.
    pub untyped: bool,
    pub local: bool,
}

#[derive(Clone, Copy)]
pub(super) struct CodeSymbol {
    pub address: u64,
    /// Without a size, the furthest that it may reach.
    pub end: u64,
    pub name: NamePlace,
    pub rank: Rank,
    /// An ifunc: its code only picks the function that has this name for callers.
    pub indirect: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(2))]
pub(super) struct NamePlace {
    /// From [`CodeSymbols::add_names`].
    pub table: u16,
    pub offset: u32,
}

/// A part of a file that has names.
struct NameTable {
    pages: PagedFile,
    range: Range<u64>,
    max_len: u64,
    /// Whether the compiler puts an underscore before each name.
    underscored: bool,
}

#[derive(Default)]
pub(super) struct CodeSymbols {
    tables: Vec<NameTable>,
    /// By address and rank, after [`sort`](Self::sort).
    pub symbols: Vec<CodeSymbol>,
}

impl CodeSymbols {
    pub fn add_names(&mut self, file: &Arc<OpenFile>, range: Range<u64>, max_len: u64, underscored: bool) -> u16 {
        self.tables.push(NameTable { pages: PagedFile::new(file.clone()), range, max_len, underscored });
        self.tables.len() as u16 - 1
    }

    /// Leaves out what names no code: `$x` and the like mark kinds of instruction, and a dot starts the name of a section
    /// or of an assembler's own label.
    #[inline]
    pub fn push(&mut self, symbol: CodeSymbol) {
        if !symbol.rank.untyped || !matches!(*self.start_of_name(&symbol, 2), [] | [b'$' | b'.', ..]) {
            self.symbols.push(symbol);
        }
    }

    pub fn sort(&mut self) {
        self.symbols.sort_unstable_by_key(|symbol| symbol.address);
        for aliases in self.symbols.chunk_by_mut(|a, b| a.address == b.address) {
            aliases.sort_unstable_by_key(|symbol| (symbol.rank, symbol.name));
        }
        self.symbols.shrink_to_fit();
    }

    /// Without the version that some linkers append.
    pub fn name(&self, symbol: &CodeSymbol) -> Cow<'_, [u8]> {
        self.start_of_name(symbol, MAX_NAME_BYTES)
    }

    /// For tests of many symbols, which in a damaged table can all have one long name.
    pub fn start_of_name(&self, symbol: &CodeSymbol, max_len: u64) -> Cow<'_, [u8]> {
        let table = &self.tables[usize::from(symbol.name.table)];
        let start = table.range.start.saturating_add(symbol.name.offset.into());
        let place = start..table.range.end.min(start.saturating_add(table.max_len.min(max_len)));
        let is_small = table.range.end.saturating_sub(table.range.start) <= MAX_PAGED_TABLE_BYTES;
        let name = if is_small { table.pages.text(place) } else { table.pages.read_text(place).into() };
        let first = usize::from(table.underscored && name.starts_with(b"_"));
        let versioned =
            |&at: &usize| at > first && matches!(name[at + 1..], [b'@' | b'A'..=b'Z', ..]) && name[first] != b'?';
        let kept = first..memchr::memchr(b'@', &name).filter(versioned).unwrap_or(name.len());
        match name {
            Cow::Borrowed(name) => Cow::Borrowed(&name[kept]),
            Cow::Owned(name) => Cow::Owned(name[kept].to_vec()),
        }
    }

    /// The indexes of the symbols at the start of the function that holds `address`.
    pub fn holder(&self, address: u64) -> Option<Range<usize>> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let (mut end, mut sizeless) = (after, None);
        for _ in 0..MAX_NESTED {
            let Some(last) = self.symbols[..end].last() else { break };
            let start = match self.symbols[..end - 1].last() {
                Some(before) if before.address == last.address => {
                    self.symbols[..end].partition_point(|symbol| symbol.address < last.address)
                }
                _ => end - 1,
            };
            match self.symbols[start] {
                best if address >= best.end => {}
                best if !best.rank.sizeless => return Some(start..end),
                // A symbol without a size reaches to the next, and gives way to a function that it is inside.
                _ if end == after => sizeless = Some(start..end),
                _ => {}
            }
            end = start;
        }
        sizeless
    }

    pub fn memory(&self) -> usize {
        self.symbols.capacity() * size_of::<CodeSymbol>()
            + self.tables.iter().map(|table| table.pages.memory()).sum::<usize>()
    }
}
