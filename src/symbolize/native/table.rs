//! One module's answers, by file offset, and the batch through which a backend adds to them.

use super::demangle;
use crate::space::FileOffset;
use crate::symbolize::Answer;
use crate::util::intern::{Interner, Strings};
use crate::{Frame, FrameSink};

/// A frame in the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Line {
    /// From [`Batch::function`] or [`Batch::intern`].
    pub function: u32,
    pub line: u32,
    pub column: u32,
}

/// The two names of a function, as numbers of strings. The default is "no name".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub readable: u32,
    pub system: u32,
}

/// A function as pprof has it: once for each file that it has lines in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub name: Name,
    /// From [`Batch::string`].
    pub file: u32,
    pub start_line: u32,
    pub wrapper: bool,
}

/// One offset of a batch, as an address in the backend's own address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    pub address: u64,
    index: u32,
}

#[derive(Clone, Copy, Default)]
struct Chain {
    offset: u64,
    /// The address minus the machine function's entry, which is the same in every address space.
    past_entry: Option<i32>,
    /// In [`Table::lines`]. An empty chain says that nobody knows the offset.
    start: u32,
    len: u16,
    folded: bool,
}

#[derive(Default)]
pub(super) struct Table {
    strings: Strings,
    /// For each symbol that has been demangled, the result.
    readable: foldhash::HashMap<u32, u32>,
    functions: Interner<Function>,
    lines: Vec<Line>,
    /// Sorted by offset.
    chains: Vec<Chain>,
}

impl Table {
    /// Those of `offsets` that were never asked for, sorted.
    pub fn unknown(&self, offsets: &[FileOffset]) -> Vec<FileOffset> {
        let mut unknown: Vec<_> = self.find(offsets).zip(offsets).filter(|x| x.0.is_none()).map(|x| *x.1).collect();
        unknown.sort_unstable();
        unknown
    }

    /// Offsets nearly always ascend, so each search starts where the last one ended.
    fn find<'a>(&'a self, offsets: &'a [FileOffset]) -> impl Iterator<Item = Option<&'a Chain>> {
        let (mut rest, mut last) = (&self.chains[..], 0);
        offsets.iter().map(move |&FileOffset(offset)| {
            if offset < std::mem::replace(&mut last, offset) {
                rest = &self.chains;
            }
            let mut reach = 2;
            while reach < rest.len() && rest[reach - 1].offset < offset {
                reach *= 4;
            }
            rest = &rest[rest[..reach.min(rest.len())].partition_point(|chain| chain.offset < offset)..];
            rest.first().filter(|chain| chain.offset == offset)
        })
    }

    /// Gives the sink the answer for each offset. `addresses` are the same places at run time.
    pub fn replay(&self, offsets: &[FileOffset], addresses: &[u64], sink: &mut FrameSink<'_>) {
        const NEW: u32 = u32::MAX;
        let mut in_sink = vec![NEW; self.functions.len()];
        for (index, (chain, address)) in self.find(offsets).zip(addresses).enumerate() {
            let Some(chain) = chain else { continue };
            let entry = chain.past_entry.map_or(0, |past| address.wrapping_add_signed(-i64::from(past)));
            let lines = self.lines(chain);
            for (depth, line) in lines.iter().enumerate() {
                let (function, number) =
                    (&self.functions[line.function as usize], &mut in_sink[line.function as usize]);
                if *number == NEW {
                    *number = sink.function(&self.frame(function));
                }
                let answer = Answer {
                    function: *number,
                    line: line.line.into(),
                    column: line.column.into(),
                    entry,
                    inlined: depth + 1 < lines.len(),
                    wrapper: function.wrapper,
                    folded: chain.folded,
                };
                sink.push_answer(index, answer);
            }
        }
    }

    fn frame(&self, function: &Function) -> Frame<'_> {
        let name = if function.name.readable == 0 { "[unknown]" } else { &self.strings[function.name.readable] };
        Frame::new(name)
            .with_system_name(&self.strings[function.name.system])
            .with_file(&self.strings[function.file])
            .with_start_line(function.start_line.into())
    }

    fn lines(&self, chain: &Chain) -> &[Line] {
        &self.lines[chain.start as usize..][..chain.len.into()]
    }

    pub fn memory(&self) -> usize {
        /// A bound or a hash, and the slack of growing tables.
        const PER_ITEM: usize = 24;
        self.strings.bytes() * 3 / 2
            + (self.strings.len() + self.readable.len()) * PER_ITEM
            + self.functions.len() * (size_of::<Function>() + PER_ITEM)
            + self.lines.capacity() * size_of::<Line>()
            + self.chains.capacity() * size_of::<Chain>()
    }
}

/// The offsets of one lookup, and their answers so far.
pub(super) struct Batch<'a> {
    table: &'a mut Table,
    chains: Vec<Chain>,
}

impl<'a> Batch<'a> {
    /// `offsets` are sorted, distinct, and not in the table.
    pub fn new(table: &'a mut Table, offsets: Vec<FileOffset>) -> Self {
        let chains = offsets.into_iter().map(|offset| Chain { offset: offset.0, ..Chain::default() }).collect();
        Self { table, chains }
    }

    /// A point for each offset that `to_address` accepts, sorted by address.
    pub fn points(&self, mut to_address: impl FnMut(FileOffset) -> Option<u64>) -> Vec<Point> {
        let point =
            |(chain, index): (&Chain, u32)| Some(Point { address: to_address(FileOffset(chain.offset))?, index });
        let mut points: Vec<Point> = self.chains.iter().zip(0..).filter_map(point).collect();
        points.sort_unstable();
        points
    }

    pub fn unanswered(&self, points: &[Point]) -> Vec<Point> {
        points.iter().copied().filter(|&point| !self.is_answered(point)).collect()
    }

    pub fn is_answered(&self, point: Point) -> bool {
        self.chains[point.index as usize].len > 0
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.table.strings.intern(text)
    }

    pub fn text(&self, string: u32) -> &str {
        &self.table.strings[string]
    }

    /// Demangles a Rust or C++ name, once for each module. Any other stays as it is.
    pub fn name(&mut self, symbol: &[u8]) -> Name {
        self.names([symbol], 1)[0]
    }

    /// [`name`](Self::name) for many, on up to `threads` threads.
    pub fn names<'s>(&mut self, symbols: impl IntoIterator<Item = &'s [u8]>, threads: usize) -> Vec<Name> {
        /// Enough to be worth a thread.
        const CHUNK: usize = 256;
        let Table { strings, readable, .. } = &mut *self.table;
        let mut new = Vec::new();
        let systems = symbols.into_iter().map(|symbol| {
            let system = strings.intern(demangle::without_llvm_suffix(&crate::escape_bytes(symbol)));
            readable.entry(system).or_insert_with(|| {
                new.push(system);
                system
            });
            system
        });
        let systems: Vec<u32> = systems.collect();
        let chunks: Vec<&[u32]> = new.chunks(CHUNK).collect();
        let work = |_: &mut (), chunk: usize| {
            let mut text = String::new();
            let ends = chunks[chunk].iter().map(|&system| {
                demangle::demangle(&strings[system], &mut text);
                text.len()
            });
            (ends.collect::<Vec<_>>(), text)
        };
        for (chunk, (ends, text)) in chunks.iter().zip(crate::util::parallel::map(chunks.len(), threads, || (), work)) {
            let mut start = 0;
            for (&system, end) in chunk.iter().zip(ends) {
                if end > start {
                    readable.insert(system, strings.intern(&text[std::mem::replace(&mut start, end)..end]));
                }
            }
        }
        systems.into_iter().map(|system| Name { readable: readable[&system], system }).collect()
    }

    /// For names that are demangled already. An empty `readable` is the same as `system`.
    pub fn demangled(&mut self, readable: &str, system: &str) -> Name {
        let system = self.string(system);
        Name { readable: if readable.is_empty() { system } else { self.string(readable) }, system }
    }

    /// The function of a bare symbol, demangled.
    pub fn function(&mut self, symbol: &[u8]) -> u32 {
        let name = self.name(symbol);
        self.intern(Function { name, ..Function::default() })
    }

    pub fn intern(&mut self, function: Function) -> u32 {
        self.table.functions.intern(function)
    }

    /// Sets a point's frames, innermost first and ending with the machine function. `entry` is that function's
    /// address, in the point's address space.
    pub fn answer(&mut self, point: Point, lines: impl IntoIterator<Item = Line>, entry: Option<u64>) {
        let (all, chain) = (&mut self.table.lines, &mut self.chains[point.index as usize]);
        let start = all.len();
        all.extend(lines);
        if all.len() - start > u16::MAX.into() {
            all.drain(start + usize::from(u16::MAX) - 1..all.len() - 1);
        }
        (chain.start, chain.len) = (start as u32, (all.len() - start) as u16);
        chain.past_entry = entry.and_then(|entry| i32::try_from(point.address.wrapping_sub(entry) as i64).ok());
    }

    /// Says that the point's code stands for several functions.
    pub fn set_folded(&mut self, point: Point) {
        self.chains[point.index as usize].folded = true;
    }

    fn lines(&self, point: Point) -> &[Line] {
        self.table.lines(&self.chains[point.index as usize])
    }

    /// The machine function of a point that has an answer.
    pub fn outermost(&self, point: Point) -> Option<Function> {
        self.lines(point).last().map(|line| self.table.functions[line.function as usize])
    }

    /// Gives the machine function of an answered point another name.
    pub fn rename(&mut self, point: Point, name: Name) {
        if let Some(old) = self.outermost(point) {
            let chain = self.chains[point.index as usize];
            let function = self.intern(Function { name, ..old });
            self.table.lines[chain.start as usize + usize::from(chain.len) - 1].function = function;
        }
    }

    /// Moves the answers into the table.
    pub fn finish(mut self) {
        for chain in &mut self.chains {
            // A line with no function is no name: the address itself tells the user more.
            if let [only] = self.table.lines(chain)
                && self.table.functions[only.function as usize].name.readable == 0
            {
                chain.len = 0;
            }
        }
        self.table.chains.append(&mut self.chains);
        // Two sorted runs, which this merges in linear time.
        self.table.chains.sort_by_key(|chain| chain.offset);
    }
}
