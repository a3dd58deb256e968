//! The sweep: one pass over a unit's entries, which lists its functions and decodes the inlined calls of those that
//! hold a wanted address. Any other function is decoded, alone, when it is first wanted.

use super::abbrev::{AbbreviationTable, EntryRole, Shape};
use super::fault::{Fault, FirstFault, Parsed};
use super::line_program::SourcePosition;
use super::ranges::{RangeOwner, RangeReader};
use super::reader::FileReader;
use super::spans::{self, Span, holds_any};
use super::unit::{CodeAttributes, Parents, Reference, Unit};
use super::window::{DwarfBytes, SectionWindow, read_number};
use crate::util::intern::Interner;
use crate::util::lock;
use gimli::constants as dw;
use std::ops::Range;

const NO_SCOPE: u32 = u32::MAX;
const ROOT_DEPTH: usize = 0;
const MAX_DEPTH: usize = 1 << 20;
const TOO_DEEP: Fault = Fault::Invalid("its entries are nested over a million deep");
/// Going through this many ranges for each address costs less than sorting them.
const MAX_UNSORTED_CALLS: usize = 48;
/// Any number of entries can point to one long range list. Compilers' lists are about as large as their entries.
const LIST_BYTES_PER_ENTRY_BYTE: usize = 16;
const MIN_LIST_BYTES: usize = 16 << 20;

/// What a sweep decodes. The addresses are sorted.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    /// The whole of each function that holds one of these.
    Functions(&'a [u64]),
    /// Only the functions and calls that hold one of these. The trees are then of no use for other addresses.
    Calls(&'a [u64]),
    /// The whole of the first function.
    First,
}

/// A machine function or an inlined call.
#[derive(Clone)]
pub(super) struct Scope {
    /// Its number in [`UnitFunctions::origins`].
    pub callee: u32,
    /// Where the scope around it calls it.
    pub call: SourcePosition,
    /// The calls directly inside it, in [`InlineTree::calls`].
    calls: Range<u32>,
}

/// A machine function, which is the first scope, and all that is inlined in it.
#[derive(Default)]
pub(super) struct InlineTree {
    pub scopes: Box<[Scope]>,
    calls: Box<[Span]>,
}

impl InlineTree {
    /// The call directly inside `scope` that holds `address`.
    #[inline]
    pub fn call_at(&self, scope: usize, address: u64) -> Option<usize> {
        let Range { start, end } = self.scopes[scope].calls;
        let found = match &self.calls[start as usize..end as usize] {
            few if few.len() <= MAX_UNSORTED_CALLS => few.iter().find(|span| span.holds(address)),
            sorted => spans::find(sorted, address),
        };
        found.map(|span| span.owner as usize)
    }

    fn memory(&self) -> usize {
        /// What an allocator adds to two small blocks.
        const BLOCKS: usize = 32;
        if self.scopes.is_empty() { 0 } else { BLOCKS + size_of_val(&*self.scopes) + size_of_val(&*self.calls) }
    }
}

pub(super) struct MachineFunction {
    /// Its entry and that entry's children, from the start of the unit.
    bytes: Range<u32>,
    /// The address that it starts at.
    pub entry: u64,
    /// It has no scopes until it is wanted.
    pub tree: InlineTree,
}

impl MachineFunction {
    /// Whether there is nothing more to read: it has its tree, or it stands for code without an entry.
    fn is_decoded(&self) -> bool {
        !self.tree.scopes.is_empty() || self.bytes.is_empty()
    }
}

#[derive(Default)]
pub(super) struct UnitFunctions {
    /// Of two functions at one address, the first keeps it.
    by_address: Vec<Span>,
    list: Vec<MachineFunction>,
    tree_bytes: usize,
    /// For each function that the trees call, the entry that leads to its name.
    pub origins: Interner<Reference>,
}

impl UnitFunctions {
    /// This also gives the unit its [`Parents`].
    pub fn read(reader: &mut FileReader<'_>, unit: &Unit, wanted: Wanted<'_>, fault: &mut FirstFault) -> Parsed<Self> {
        let (table, mut origins) = (reader.abbreviations(unit), Interner::default());
        let swept = table.map(|table| {
            let mut sweep = Sweep::new(unit, &table, &mut reader.ranges, wanted, &mut origins, fault);
            (sweep.run(&mut reader.info, unit.children..unit.span.end, reader.unit_buffer), sweep.found)
        });
        let (swept, mut found) = swept.unwrap_or_else(|fault| (Err(fault), SweepResult::default()));
        let parent_bytes = size_of_val(&*found.parents);
        if unit.parents.set(Parents::from(found.parents)).is_ok() && !reader.is_split() {
            lock(&reader.file.units).bytes += parent_bytes;
        }
        swept?;
        let (mut list, mut by_address) = (found.functions, Vec::with_capacity(found.function_spans.len()));
        spans::flatten(&mut found.function_spans, 0, &mut by_address);
        if let Wanted::Functions(addresses) = wanted {
            // Thunks and assembly have lines, but no entries. Knowing that spares a later batch the search.
            let gaps = spans::gaps_at(&by_address, addresses, list.len() as u32);
            list.extend(gaps.first().map(|_| MachineFunction { bytes: 0..0, entry: 0, tree: InlineTree::default() }));
            by_address.extend(gaps);
            by_address.sort_by_key(|span| span.start);
        }
        list.shrink_to_fit();
        by_address.shrink_to_fit();
        Ok(Self { by_address, tree_bytes: list.iter().map(|function| function.tree.memory()).sum(), list, origins })
    }

    /// The function that holds `address`.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&MachineFunction> {
        spans::find(&self.by_address, address).map(|span| &self.list[span.owner as usize])
    }

    /// The numbers of the functions that hold some of `addresses` and have no tree yet, in the order of their entries.
    pub fn undecoded(&self, addresses: &[u64]) -> Vec<usize> {
        let numbers =
            addresses.iter().filter_map(|&address| Some(spans::find(&self.by_address, address)?.owner as usize));
        let mut numbers: Vec<usize> = numbers.filter(|&number| !self.list[number].is_decoded()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Gives one function its tree.
    pub fn decode(
        &mut self,
        number: usize,
        reader: &mut FileReader<'_>,
        unit: &Unit,
        fault: &mut FirstFault,
    ) -> Parsed<()> {
        let (function, table) = (&mut self.list[number], reader.abbreviations(unit)?);
        let [start, end] = [function.bytes.start, function.bytes.end].map(|offset| unit.span.start + u64::from(offset));
        let mut sweep = Sweep::new(unit, &table, &mut reader.ranges, Wanted::First, &mut self.origins, fault);
        sweep.run(&mut reader.info, start..end, reader.unit_buffer)?;
        function.tree = sweep.found.functions.into_iter().next().ok_or(Fault::BAD_REFERENCE)?.tree;
        self.tree_bytes += function.tree.memory();
        Ok(())
    }

    /// Forgets the functions that have no tree.
    pub fn drop_undecoded(&mut self) {
        spans::retain_owners(&mut self.by_address, &mut self.list, MachineFunction::is_decoded);
    }

    /// An address in each function, or several.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.by_address.iter().map(|span| span.start)
    }

    /// Whether any of `code` is in a function that has its tree.
    pub fn has_decoded_in(&self, code: &Span) -> bool {
        let from = &self.by_address[self.by_address.partition_point(|span| span.end() <= code.start)..];
        let mut inside = from.iter().take_while(|span| span.start < code.end());
        inside.any(|span| self.list[span.owner as usize].is_decoded())
    }

    pub fn memory(&self) -> usize {
        /// A reference, its slot in a hash table, and the slack of both.
        const ORIGIN_BYTES: usize = 28;
        self.by_address.capacity() * size_of::<Span>()
            + size_of_val(&*self.list)
            + self.tree_bytes
            + self.origins.len() * ORIGIN_BYTES
    }
}

/// A function or inlined call whose children are being read.
#[derive(Clone, Copy)]
struct OpenEntry {
    depth: usize,
    role: EntryRole,
    /// [`Sweep::scope`] before it.
    outer_scope: u32,
    /// The length of [`Sweep::open_calls`] before its children.
    first_call: u32,
}

/// A function whose children are being read, and where its parts start in the sweep's lists.
#[derive(Clone, Copy, Default)]
struct OpenFunction {
    number: usize,
    first_scope: usize,
    first_call: usize,
    /// Whether it starts at the unit's base address.
    is_at_base: bool,
    /// With [`Wanted::Calls`], its addresses are from the first of these places up to the second.
    wanted: (usize, usize),
}

#[derive(Default)]
struct SweepResult {
    functions: Vec<MachineFunction>,
    function_spans: Vec<Span>,
    parents: Vec<(u32, u32)>,
}

struct Sweep<'s, 'f> {
    unit: &'s Unit,
    table: &'s AbbreviationTable,
    ranges: &'s mut RangeReader<'f>,
    wanted: Wanted<'s>,
    origins: &'s mut Interner<Reference>,
    /// A damaged range list costs only its entry.
    fault: &'s mut FirstFault,
    list_bytes_left: usize,
    found: SweepResult,

    open: Vec<OpenEntry>,
    open_functions: Vec<OpenFunction>,
    /// The innermost scope, in `scopes`. [`NO_SCOPE`] outside functions, and inside those that are not decoded.
    scope: u32,
    /// The trees of the open functions, so far.
    scopes: Vec<Scope>,
    calls: Vec<Span>,
    /// The calls directly inside the open scopes.
    open_calls: Vec<Span>,
}

impl<'s, 'f> Sweep<'s, 'f> {
    fn new(
        unit: &'s Unit,
        table: &'s AbbreviationTable,
        ranges: &'s mut RangeReader<'f>,
        wanted: Wanted<'s>,
        origins: &'s mut Interner<Reference>,
        fault: &'s mut FirstFault,
    ) -> Self {
        let entry_bytes = (unit.span.end - unit.span.start) as usize;
        Self {
            unit,
            table,
            ranges,
            wanted,
            origins,
            fault,
            list_bytes_left: entry_bytes.saturating_mul(LIST_BYTES_PER_ENTRY_BYTE).max(MIN_LIST_BYTES),
            found: SweepResult::default(),
            open: Vec::new(),
            open_functions: Vec::new(),
            scope: NO_SCOPE,
            scopes: Vec::new(),
            calls: Vec::new(),
            open_calls: Vec::new(),
        }
    }

    /// Reads the `entries` of `.debug_info`, up to `chunk_len` bytes at a time.
    ///
    /// Whether an entry has children, or ends them, cannot be predicted, so the loop does not branch on that.
    fn run(&mut self, info: &mut SectionWindow<'_>, entries: Range<u64>, chunk_len: usize) -> Parsed<()> {
        let (table, kinds, unit_start) = (self.table, &self.table.kinds[..], self.unit.span.start);
        let needs_parents = !matches!(self.wanted, Wanted::First) && self.unit.has_scoped_names();
        // The offset of the last entry at each depth, which up to `depth` are those around the next entry.
        let (mut path, mut depth) = (Vec::<u32>::new(), ROOT_DEPTH + 1);
        // Coming back to this depth ends the innermost open scope.
        let mut closing_depth = ROOT_DEPTH;
        info.scan(entries.clone(), chunk_len, |bytes, start, parsed| {
            let start = (start - unit_start) as u32;
            while let Some(&first) = bytes.slice().get(*parsed) {
                let offset = start + *parsed as u32;
                let (code, mut at) =
                    if first < 0x80 { (first.into(), *parsed + 1) } else { long_code(bytes, *parsed)? };
                let kind = match usize::try_from(code).ok().and_then(|code| kinds.get(code)) {
                    Some(&kind) => kind,
                    None => table.kind(code)?,
                };
                if needs_parents {
                    if depth >= path.len() {
                        if depth > MAX_DEPTH {
                            return Err(TOO_DEEP);
                        }
                        path.resize(2 * depth, 0);
                    }
                    path[depth] = offset;
                    if kind.has_plain_name {
                        self.note_parents(&path[ROOT_DEPTH + 1..=depth]);
                    }
                }
                if kind.role == EntryRole::Function || kind.role == EntryRole::Inlined && self.scope != NO_SCOPE {
                    at += self.enter(code, kind.role, offset, depth, bytes.range_from(at..))?;
                    closing_depth = depth;
                } else if kind.shape == Shape::Fixed {
                    at += usize::from(kind.head);
                } else {
                    at += match bytes.slice().get(at + usize::from(kind.head)) {
                        Some(&number @ ..0x80) if matches!(kind.shape, Shape::WithNumber | Shape::WithBlock) => {
                            let block = if kind.shape == Shape::WithBlock { number.into() } else { 0 };
                            usize::from(kind.head) + 1 + block + usize::from(kind.tail)
                        }
                        _ => table.measure(code, bytes.range_from(at..))?,
                    };
                }
                *parsed = at;
                depth = depth.wrapping_add_signed(kind.depth_step.into());
                if depth == closing_depth {
                    // Null entries may follow the root's children as padding.
                    depth = depth.max(ROOT_DEPTH + 1);
                    closing_depth = self.close(start.wrapping_add(at as u32));
                }
            }
            Ok(())
        })?;
        while !self.open.is_empty() {
            self.close((entries.end - unit_start) as u32);
        }
        Ok(())
    }

    /// Records the parent of each entry of `path`, which leads from a child of the root to the current entry.
    fn note_parents(&mut self, path: &[u32]) {
        let known = self.found.parents.last().map_or(0, |&(entry, _)| entry);
        let last_known = path.partition_point(|&entry| entry <= known).saturating_sub(1);
        self.found.parents.extend(path[last_known..].windows(2).map(|pair| (pair[1], pair[0])));
    }

    /// Reads a function or an inlined call, and makes it the innermost scope. Returns the size of its attributes.
    #[inline(never)]
    fn enter(&mut self, code: u64, role: EntryRole, offset: u32, depth: usize, bytes: DwarfBytes<'_>) -> Parsed<usize> {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        let mut input = bytes;
        let (unit, own) = (self.unit, self.unit.entry(offset.into()));
        let (mut place, mut call, mut origin) = (CodeAttributes::default(), SourcePosition::UNKNOWN, own);
        let mut has_entry_pc = false;
        self.table.attributes(code, &mut input, |name, value| match name {
            dw::DW_AT_entry_pc => has_entry_pc = true,
            dw::DW_AT_call_file => call.file = SourcePosition::narrow(value.udata_value().unwrap_or(u64::MAX)),
            dw::DW_AT_call_line => call.line = value.udata_value().unwrap_or(0) as u32,
            dw::DW_AT_call_column => call.column = SourcePosition::narrow(value.udata_value().unwrap_or(0)),
            // Going straight to the origin lets all the calls of a function share one lookup of its name.
            dw::DW_AT_abstract_origin if role == EntryRole::Inlined => origin = unit.reference(value).unwrap_or(own),
            _ => place.take(name, value),
        })?;

        let around = self.open_functions.last().copied().unwrap_or_default();
        let (spans, number) = match role {
            EntryRole::Function => (&mut self.found.function_spans, self.found.functions.len()),
            _ => (&mut self.open_calls, self.scopes.len() - around.first_scope),
        };
        let may_start_empty = role == EntryRole::Inlined && around.is_at_base && has_entry_pc;
        let owner = RangeOwner { number: number as u32, may_start_empty };
        let (before, mut list_bytes) = (spans.len(), 0);
        self.fault.ok(self.ranges.read(unit, &place, owner, spans, &mut list_bytes));
        let left = self.list_bytes_left.checked_sub(list_bytes);
        self.list_bytes_left = left.ok_or(Fault::Invalid("its range lists are too large for its entries"))?;

        let (mut role, own_spans) = (role, &spans[before..]);
        let is_decoded = match (self.wanted, role) {
            (Wanted::Functions(wanted), EntryRole::Function) | (Wanted::Calls(wanted), _) => {
                let near = if role == EntryRole::Function { wanted } else { &wanted[around.wanted.0..around.wanted.1] };
                own_spans.iter().any(|span| holds_any(span, near))
            }
            (Wanted::First, EntryRole::Function) => number == 0 && !own_spans.is_empty(),
            _ => !own_spans.is_empty(),
        };
        if let (EntryRole::Function, Some(first)) = (role, own_spans.first()) {
            let wanted = match self.wanted {
                Wanted::Calls(wanted) if is_decoded => places_around(own_spans, wanted),
                _ => (0, 0),
            };
            let (first_scope, first_call) = (self.scopes.len(), self.calls.len());
            let is_at_base = first.start == unit.root.bases.address;
            self.open_functions.push(OpenFunction { number, first_scope, first_call, is_at_base, wanted });
            self.found.functions.push(MachineFunction {
                bytes: offset..offset,
                entry: first.start,
                tree: InlineTree::default(),
            });
        } else {
            // A function that the linker dropped is like a call without code.
            role = EntryRole::Inlined;
            if !is_decoded {
                spans.truncate(before);
            }
        }
        self.open.push(OpenEntry { depth, role, outer_scope: self.scope, first_call: self.open_calls.len() as u32 });
        self.scope = if is_decoded { self.scopes.len() as u32 } else { NO_SCOPE };
        if is_decoded {
            self.scopes.push(Scope { callee: self.origins.intern(origin), call, calls: 0..0 });
        }
        Ok(bytes.len() - input.len())
    }

    /// Finishes the innermost open entry, whose children end at offset `end`. Returns the depth of the next one.
    #[inline(never)]
    fn close(&mut self, end: u32) -> usize {
        let Some(entry) = self.open.pop() else { return ROOT_DEPTH };
        let (scope, first_open_call) =
            (std::mem::replace(&mut self.scope, entry.outer_scope), entry.first_call as usize);
        let OpenFunction { number, first_scope, first_call, .. } =
            self.open_functions.last().copied().unwrap_or_default();
        if self.open_calls.len() > first_open_call {
            let start = self.calls.len() - first_call;
            match &mut self.open_calls[first_open_call..] {
                few if few.len() <= MAX_UNSORTED_CALLS => self.calls.extend_from_slice(few),
                many => spans::flatten(many, 0, &mut self.calls),
            }
            self.open_calls.truncate(first_open_call);
            self.scopes[scope as usize].calls = start as u32..(self.calls.len() - first_call) as u32;
        }
        if entry.role == EntryRole::Function {
            self.open_functions.pop();
            let function = &mut self.found.functions[number];
            function.bytes.end = end;
            if self.scopes.len() > first_scope {
                function.tree =
                    InlineTree { scopes: self.scopes[first_scope..].into(), calls: self.calls[first_call..].into() };
                self.scopes.truncate(first_scope);
                self.calls.truncate(first_call);
            }
        }
        self.open.last().map_or(ROOT_DEPTH, |entry| entry.depth)
    }
}

/// Where in `sorted` the addresses from the lowest of `spans` to the highest start and end.
fn places_around(spans: &[Span], sorted: &[u64]) -> (usize, usize) {
    let (start, end) = (spans.iter().map(|span| span.start).min(), spans.iter().map(Span::end).max());
    [start, end].map(|bound| sorted.partition_point(|&address| Some(address) < bound)).into()
}

/// The abbreviation code at `at`, and where it ends.
#[inline]
fn long_code(bytes: DwarfBytes<'_>, at: usize) -> Parsed<(u64, usize)> {
    let mut input = bytes.range_from(at..);
    Ok((read_number(&mut input)?, bytes.len() - input.len()))
}
