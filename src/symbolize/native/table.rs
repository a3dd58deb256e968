//! One file's answers, by link-time address, and the batch through which a backend adds to them.

use super::budget::CallMemory;
use super::demangle;
use crate::profile::{FunctionRow, LineRow, Symbols, pprof_would_shorten};
use crate::symbolize::answers::{ChainFacts, FrameTable, MAX_CHAIN};
use crate::util::intern::{Interner, Strings};
use crate::util::parallel::ThreadPermits;
use crate::{Frame, FrameSink};
use std::sync::Arc;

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

/// One address of a batch, in the backend's own address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    pub address: u64,
    index: u32,
}

/// The frames of one address.
#[derive(Clone, Copy, Default)]
struct Chain {
    address: u64,
    /// The address minus the machine function's entry, which is the same in every address space.
    past_entry: Option<i32>,
    /// In [`AnswerTable::lines`]. An empty chain says that nobody knows the address.
    start: u32,
    len: u16,
    folded: bool,
    /// Whether another file has turned up since, which may know better.
    stale: bool,
}

impl Chain {
    /// Where the machine function starts, if the chain's address is `address` at run time; 0 if that is unknown.
    fn entry(&self, address: u64) -> u64 {
        self.past_entry.map_or(0, |past| address.wrapping_add_signed(-i64::from(past)))
    }
}

#[derive(Clone, Default)]
pub(super) struct AnswerTable {
    strings: Strings,
    /// For each symbol that has been demangled, the result.
    readable: foldhash::HashMap<u32, u32>,
    functions: Interner<Function>,
    lines: Vec<Line>,
    /// Those of the first batch, sorted by address, and then those of later batches.
    chains: Vec<Chain>,
    /// The place in `chains` of each later one. Later batches are small, and must not cost a pass over all the others.
    later: foldhash::HashMap<u64, usize>,
}

impl AnswerTable {
    /// Those of the addresses that were never asked for, or are to be asked for again; sorted and distinct.
    pub fn unknown(&self, addresses: &[Vec<Option<u64>>]) -> Vec<u64> {
        let (mut find, all) = (self.finder(), addresses.iter().flatten().flatten().copied());
        let mut unknown: Vec<_> = all.filter(|&address| find(address).is_none_or(|at| self.chains[at].stale)).collect();
        unknown.sort_unstable();
        unknown.dedup();
        unknown
    }

    /// A table with only the answers for these few addresses.
    pub fn excerpt(&self, linked: &[Option<u64>]) -> Self {
        let (mut excerpt, mut find) = (Self::default(), self.finder());
        for chain in linked.iter().flatten().filter_map(|&address| Some(&self.chains[find(address)?])) {
            excerpt.chains.push(Chain { start: excerpt.lines.len() as u32, ..*chain });
            for line in self.lines(chain) {
                let old = self.functions[line.function as usize];
                let mut copy = |string| excerpt.strings.intern(&self.strings[string]);
                let name = Name { readable: copy(old.name.readable), system: copy(old.name.system) };
                let function = Function { name, file: copy(old.file), ..old };
                excerpt.lines.push(Line { function: excerpt.functions.push(function), ..*line });
            }
        }
        excerpt.chains.sort_unstable_by_key(|chain| chain.address);
        excerpt
    }

    pub fn mark_stale(&mut self) {
        self.chains.iter_mut().for_each(|chain| chain.stale = true);
    }

    /// Finds an address's place in `chains`. Addresses nearly always ascend, so each search starts where the last ended.
    fn finder(&self) -> impl FnMut(u64) -> Option<usize> {
        let sorted = &self.chains[..self.chains.len() - self.later.len()];
        let (mut rest, mut last) = (sorted, 0);
        move |address| {
            if address < std::mem::replace(&mut last, address) {
                rest = sorted;
            }
            let mut reach = 2;
            while reach < rest.len() && rest[reach - 1].address < address {
                reach *= 4;
            }
            rest = &rest[rest[..reach.min(rest.len())].partition_point(|chain| chain.address < address)..];
            let first = rest.first().filter(|chain| chain.address == address);
            first.map(|_| sorted.len() - rest.len()).or_else(|| self.later.get(&address).copied())
        }
    }

    /// Gives the sink the answer for each of `linked`, and says whether there was any. `addresses` are the same places
    /// at run time.
    pub fn replay(
        self: &Arc<Self>,
        linked: impl IntoIterator<Item = Option<u64>>,
        addresses: &[u64],
        sink: &mut FrameSink<'_>,
    ) -> bool {
        let (mut find, mut any, mut copies, mut copier) = (self.finder(), false, Vec::new(), None);
        for (index, (linked, &address)) in linked.into_iter().zip(addresses).enumerate() {
            let Some(place) = linked.and_then(&mut find).filter(|&at| self.chains[at].len > 0) else { continue };
            any = true;
            if sink.takes_references() {
                sink.set_reference(index, self.clone(), place);
                continue;
            }
            let copier = copier.get_or_insert_with(|| FunctionCopier::new(self, addresses.len()));
            let chain = &self.chains[place];
            let lines = self.lines(chain);
            copies.clear();
            copies.extend(lines.iter().map(|line| copier.function(line.function, sink.symbols())));
            let frames = lines.iter().zip(&copies).map(|(line, &(function, wrapper))| {
                (LineRow { function, line: line.line.into(), column: line.column.into() }, wrapper)
            });
            sink.set_chain(
                index,
                frames,
                ChainFacts { entry: chain.entry(address), is_cut: false, folded: chain.folded },
            );
        }
        any
    }

    fn lines(&self, chain: &Chain) -> &[Line] {
        &self.lines[chain.start as usize..][..chain.len.into()]
    }

    /// Orders the answers for one address by how much they tell.
    fn detail(&self, chain: &Chain) -> (bool, u16) {
        (self.lines(chain).iter().any(|line| line.line != 0), chain.len)
    }

    pub fn memory(&self) -> usize {
        /// A bound or a hash, and the slack of growing tables.
        const PER_ITEM: usize = 24;
        self.strings.bytes() * 3 / 2
            + (self.strings.len() + self.readable.len()) * PER_ITEM
            + self.functions.len() * (size_of::<Function>() + PER_ITEM)
            + self.lines.capacity() * size_of::<Line>()
            + self.chains.capacity() * size_of::<Chain>()
            + self.later.capacity() * (size_of::<(u64, usize)>() + 4)
    }

    /// The readable name of a function, and its system name if that is another.
    fn names(&self, Name { readable, system }: Name) -> (&str, Option<&str>) {
        let name = if readable == 0 { "[unknown]" } else { &self.strings[readable] };
        (name, (system != 0 && system != readable).then(|| &self.strings[system]))
    }
}

impl FrameTable for AnswerTable {
    fn visit(&self, key: usize, address: u64, visit: &mut dyn FnMut(&Frame<'_>)) {
        let chain = &self.chains[key];
        let lines = self.lines(chain);
        for (count, line) in (1..).zip(lines) {
            let function = &self.functions[line.function as usize];
            let (name, system_name) = self.names(function.name);
            let frame = Frame::new(name)
                .with_system_name(system_name.unwrap_or_else(|| if pprof_would_shorten(name) { "" } else { name }))
                .with_file(&self.strings[function.file])
                .with_start_line(function.start_line.into())
                .with_line(line.line.into())
                .with_column(line.column.into())
                .with_entry(chain.entry(address))
                .with_inlined(count < lines.len())
                .with_wrapper(function.wrapper)
                .with_folded(chain.folded);
            visit(&frame);
        }
    }
}

/// Puts a table's functions into a profile, each of them and each file's name once.
struct FunctionCopier<'t> {
    table: &'t AnswerTable,
    /// By a function's number modulo the length: that number, the profile's, and whether it is a wrapper. There is a
    /// slot for each function, unless the table has far more than the addresses will need.
    functions: Vec<(u32, u32, bool)>,
    files: foldhash::HashMap<u32, u32>,
}

impl<'t> FunctionCopier<'t> {
    fn new(table: &'t AnswerTable, addresses: usize) -> Self {
        let slots = table.functions.len().min(16 * addresses).next_power_of_two();
        Self { table, functions: vec![(u32::MAX, 0, false); slots], files: Default::default() }
    }

    /// The profile's number for a function, and whether it is a wrapper.
    #[inline]
    fn function(&mut self, number: u32, symbols: &mut Symbols) -> (u32, bool) {
        let slot = number as usize & (self.functions.len() - 1);
        if self.functions[slot].0 != number {
            self.functions[slot] = self.copy(number, symbols);
        }
        (self.functions[slot].1, self.functions[slot].2)
    }

    #[inline(never)]
    fn copy(&mut self, number: u32, symbols: &mut Symbols) -> (u32, u32, bool) {
        let Function { name, file, start_line, wrapper } = self.table.functions[number as usize];
        let ((name, system_name), strings) = (self.table.names(name), &self.table.strings);
        let name = symbols.strings.intern(name);
        let system_name = match system_name {
            Some(text) => symbols.strings.intern(text),
            None => symbols.plain_system_name(name),
        };
        let file = *self.files.entry(file).or_insert_with(|| symbols.strings.intern(&strings[file]));
        (
            number,
            symbols.functions.intern(FunctionRow { name, system_name, file, start_line: start_line.into() }),
            wrapper,
        )
    }
}

/// The addresses of one lookup, and their answers so far.
pub(super) struct Batch<'a> {
    table: &'a mut AnswerTable,
    chains: Vec<Chain>,
    pub budget: &'a CallMemory,
}

impl<'a> Batch<'a> {
    /// `addresses` are sorted and distinct. Nothing is kept of the answers until [`finish`](Self::finish).
    pub fn new(table: &'a mut AnswerTable, addresses: &[u64], budget: &'a CallMemory) -> Self {
        let chains = addresses.iter().map(|&address| Chain { address, ..Chain::default() }).collect();
        Self { table, chains, budget }
    }

    /// A point for each address that `translate` accepts, sorted.
    pub fn points(&self, mut translate: impl FnMut(u64) -> Option<u64>) -> Vec<Point> {
        let point = |(chain, index): (&Chain, u32)| Some(Point { address: translate(chain.address)?, index });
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
        let AnswerTable { strings, readable, .. } = &mut *self.table;
        let system = strings.intern(demangle::without_llvm_suffix(&crate::escape_bytes(symbol)));
        let readable = *readable.entry(system).or_insert_with(|| {
            let mut text = String::with_capacity(2 * symbol.len());
            demangle::demangle(&strings[system], &mut text);
            if text.is_empty() { system } else { strings.intern(&text) }
        });
        Name { readable, system }
    }

    /// [`name`](Self::name) for many, on as many threads as `permits` allows.
    pub fn names(&mut self, symbols: &[&[u8]], permits: &ThreadPermits) -> Vec<Name> {
        /// Enough to be worth a thread.
        const CHUNK: usize = 256;
        /// The readable names of this many symbols wait outside the table at a time.
        const ROUND: usize = 16 * CHUNK;
        if symbols.len() <= CHUNK {
            return symbols.iter().map(|symbol| self.name(symbol)).collect();
        }
        let AnswerTable { strings, readable, .. } = &mut *self.table;
        let mut new = Vec::new();
        let systems = symbols.iter().map(|symbol| {
            let system = strings.intern(demangle::without_llvm_suffix(&crate::escape_bytes(symbol)));
            readable.entry(system).or_insert_with(|| {
                new.push(system);
                system
            });
            system
        });
        let systems: Vec<u32> = systems.collect();
        for round in new.chunks(ROUND) {
            let chunks: Vec<&[u32]> = round.chunks(CHUNK).collect();
            let work = |_: &mut (), chunk: usize| {
                let mut text = String::new();
                let ends = chunks[chunk].iter().map(|&system| {
                    demangle::demangle(&strings[system], &mut text);
                    text.len()
                });
                (ends.collect::<Vec<_>>(), text)
            };
            for (chunk, (ends, text)) in chunks.iter().zip(permits.map(chunks.len(), 1, || (), work)) {
                let mut start = 0;
                for (&system, end) in chunk.iter().zip(ends) {
                    if end > start {
                        readable.insert(system, strings.intern(&text[std::mem::replace(&mut start, end)..end]));
                    }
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
        if all.len() - start > MAX_CHAIN {
            all.drain(start + MAX_CHAIN - 1..all.len() - 1);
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
        self.function_at(point, self.lines(point).len().checked_sub(1)?)
    }

    /// The function of one of a point's frames. The innermost has `depth` 0.
    pub fn function_at(&self, point: Point, depth: usize) -> Option<Function> {
        self.lines(point).get(depth).map(|line| self.table.functions[line.function as usize])
    }

    /// Gives the machine function of an answered point another name.
    pub fn rename(&mut self, point: Point, name: Name) {
        self.rename_at(point, self.lines(point).len().saturating_sub(1), name);
    }

    /// Gives the function of one of a point's frames another name.
    pub fn rename_at(&mut self, point: Point, depth: usize, name: Name) {
        if let Some(old) = self.function_at(point, depth) {
            let chain = self.chains[point.index as usize];
            let function = self.intern(Function { name, ..old });
            self.table.lines[chain.start as usize + depth].function = function;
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
        let table = self.table;
        if table.chains.is_empty() {
            table.chains = self.chains;
            return;
        }
        let places: Vec<_> = self.chains.iter().map(|chain| chain.address).map(table.finder()).collect();
        for (new, place) in self.chains.into_iter().zip(places) {
            let Some(place) = place else {
                table.later.insert(new.address, table.chains.len());
                table.chains.push(new);
                continue;
            };
            // A stale answer stays if it tells more: its debug file may have been deleted since.
            let old = table.chains[place];
            table.chains[place] =
                if table.detail(&old) > table.detail(&new) { Chain { stale: false, ..old } } else { new };
        }
    }
}
