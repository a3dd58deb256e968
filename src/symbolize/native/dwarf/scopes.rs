//! The sweep: one pass over a unit's entries, which lists its functions and decodes the inlined calls of those that
//! hold a wanted address. Any other function is decoded, alone, when it is first wanted.

use super::abbrev::{EntryRole, Shape};
use super::fault::{Fault, FirstFault, Parsed};
use super::lines::SourcePosition;
use super::ranges::{RangeOwner, RangeReader};
use super::reader::FileReader;
use super::spans::{self, Span};
use super::unit::{CodeAttributes, Parents, Reference, Unit};
use super::window::{DwarfBytes, read_number};
use gimli::constants as dw;
use std::ops::Range;

pub(super) const NONE: u32 = u32::MAX;
const ROOT_DEPTH: usize = 0;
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
    /// The entry that leads to its name.
    pub origin: Reference,
    /// Where the scope around it calls it.
    pub call: SourcePosition,
    /// The digest's number for `origin`, or [`NONE`] until it has one.
    pub callee: u32,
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

#[derive(Default)]
pub(super) struct UnitFunctions {
    /// Of two functions at one address, the first keeps it.
    by_address: Vec<Span>,
    list: Vec<MachineFunction>,
    tree_bytes: usize,
}

impl UnitFunctions {
    /// This also gives the unit its [`Parents`].
    pub fn read(reader: &mut FileReader<'_>, unit: &Unit, wanted: Wanted<'_>, fault: &mut FirstFault) -> Parsed<Self> {
        let mut sweep = Sweep::new(unit, &mut reader.ranges, wanted, fault);
        let swept = reader.info.read(unit.children..unit.span.end);
        let swept = swept.and_then(|bytes| sweep.run(bytes, (unit.children - unit.span.start) as u32));
        unit.parents.get_or_init(|| Parents::from(sweep.parents));
        swept?;
        let (mut list, mut by_address) = (sweep.functions, Vec::with_capacity(sweep.function_spans.len()));
        spans::flatten(&mut sweep.function_spans, 0, &mut by_address);
        list.shrink_to_fit();
        Ok(Self { by_address, tree_bytes: list.iter().map(|function| function.tree.memory()).sum(), list })
    }

    /// The function that holds `address`, with its tree.
    pub fn at(
        &mut self,
        address: u64,
        reader: &mut FileReader<'_>,
        unit: &Unit,
        fault: &mut FirstFault,
    ) -> Parsed<Option<&mut MachineFunction>> {
        let Some(span) = spans::find(&self.by_address, address) else { return Ok(None) };
        let function = &mut self.list[span.owner as usize];
        if function.tree.scopes.is_empty() {
            let in_section = |offset: u32| unit.span.start + u64::from(offset);
            let bytes = reader.info.read(in_section(function.bytes.start)..in_section(function.bytes.end))?;
            let mut sweep = Sweep::new(unit, &mut reader.ranges, Wanted::First, fault);
            sweep.run(bytes, function.bytes.start)?;
            function.tree = sweep.functions.into_iter().next().ok_or(Fault::BAD_REFERENCE)?.tree;
            self.tree_bytes += function.tree.memory();
        }
        Ok(Some(function))
    }

    pub fn memory(&self) -> usize {
        self.by_address.capacity() * size_of::<Span>() + size_of_val(&*self.list) + self.tree_bytes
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

struct Sweep<'s, 'f> {
    unit: &'s Unit,
    ranges: &'s mut RangeReader<'f>,
    wanted: Wanted<'s>,
    /// A damaged range list costs only its entry.
    fault: &'s mut FirstFault,
    list_bytes_left: usize,

    functions: Vec<MachineFunction>,
    function_spans: Vec<Span>,
    parents: Vec<(u32, u32)>,

    open: Vec<OpenEntry>,
    open_functions: Vec<OpenFunction>,
    /// The innermost scope, in `scopes`. [`NONE`] outside functions, and inside those that are not decoded.
    scope: u32,
    /// The trees of the open functions, so far.
    scopes: Vec<Scope>,
    calls: Vec<Span>,
    /// The calls directly inside the open scopes.
    open_calls: Vec<Span>,
}

impl<'s, 'f> Sweep<'s, 'f> {
    fn new(unit: &'s Unit, ranges: &'s mut RangeReader<'f>, wanted: Wanted<'s>, fault: &'s mut FirstFault) -> Self {
        let entry_bytes = (unit.span.end - unit.span.start) as usize;
        let list_bytes_left = entry_bytes.saturating_mul(LIST_BYTES_PER_ENTRY_BYTE).max(MIN_LIST_BYTES);
        let (functions, function_spans, parents, open, open_functions, scopes, calls, open_calls) = Default::default();
        Self {
            unit,
            ranges,
            wanted,
            fault,
            list_bytes_left,
            functions,
            function_spans,
            parents,
            open,
            open_functions,
            scope: NONE,
            scopes,
            calls,
            open_calls,
        }
    }

    /// `bytes` start at offset `start` of the unit.
    ///
    /// Whether an entry has children, or ends them, cannot be predicted, so the loop does not branch on that.
    fn run(&mut self, bytes: DwarfBytes<'_>, start: u32) -> Parsed<()> {
        let (table, mut at) = (&*self.unit.abbreviations, 0);
        let (kinds, needs_parents) =
            (table.kinds(), !matches!(self.wanted, Wanted::First) && self.unit.has_scoped_names());
        // The offset of the last entry at each depth, which up to `depth` are those around the next entry.
        let (mut path, mut depth) = (Vec::<u32>::new(), ROOT_DEPTH + 1);
        // Coming back to this depth ends the innermost open scope.
        let mut floor = ROOT_DEPTH;
        while let Some(&first) = bytes.slice().get(at) {
            let (offset, mut code) = (start + at as u32, u64::from(first));
            if first < 0x80 {
                at += 1;
            } else {
                (code, at) = long_code(bytes, at)?;
            }
            let kind = match usize::try_from(code).ok().and_then(|code| kinds.get(code)) {
                Some(&kind) => kind,
                None => table.kind(code)?,
            };
            if needs_parents {
                if depth >= path.len() {
                    path.resize(2 * depth, 0);
                }
                path[depth] = offset;
                if kind.has_plain_name {
                    self.note_parents(&path[ROOT_DEPTH + 1..=depth]);
                }
            }
            if kind.role == EntryRole::Function || kind.role == EntryRole::Inlined && self.scope != NONE {
                at += self.enter(code, kind.role, (offset, depth), bytes.range_from(at..))?;
                floor = depth;
            } else if kind.shape == Shape::Fixed {
                at += usize::from(kind.head);
            } else {
                at += match bytes.slice().get(at + usize::from(kind.head)) {
                    Some(&number @ ..0x80) if kind.shape != Shape::Other => {
                        let block = if kind.shape == Shape::WithBlock { number.into() } else { 0 };
                        usize::from(kind.head) + 1 + block + usize::from(kind.tail)
                    }
                    _ => table.measure(code, bytes.range_from(at..))?,
                };
            }
            depth = depth.wrapping_add_signed(kind.depth_step.into());
            if depth == floor {
                // Null entries may follow the root's children as padding.
                depth = depth.max(ROOT_DEPTH + 1);
                floor = self.close(start + at as u32);
            }
        }
        while !self.open.is_empty() {
            self.close(start + bytes.len() as u32);
        }
        if at > bytes.len() { Err(Fault::Invalid("an entry runs past its end")) } else { Ok(()) }
    }

    /// Records the parent of each entry of `path`, which leads from a child of the root to the current entry.
    fn note_parents(&mut self, path: &[u32]) {
        let known = self.parents.last().map_or(0, |&(entry, _)| entry);
        let last_known = path.partition_point(|&entry| entry <= known).saturating_sub(1);
        self.parents.extend(path[last_known..].windows(2).map(|pair| (pair[1], pair[0])));
    }

    /// Reads a function or an inlined call, and makes it the innermost scope. Returns the size of its attributes.
    #[inline(never)]
    fn enter(
        &mut self,
        code: u64,
        role: EntryRole,
        (offset, depth): (u32, usize),
        bytes: DwarfBytes<'_>,
    ) -> Parsed<usize> {
        let mut input = bytes;
        let (unit, own) = (self.unit, self.unit.entry(offset.into()));
        let (mut place, mut call, mut origin) = (CodeAttributes::default(), SourcePosition::UNKNOWN, own);
        unit.abbreviations.attributes(code, &mut input, |name, value| match name {
            dw::DW_AT_call_file => call.file = SourcePosition::narrow(value.udata_value().unwrap_or(u64::MAX)),
            dw::DW_AT_call_line => call.line = value.udata_value().unwrap_or(0) as u32,
            dw::DW_AT_call_column => call.column = SourcePosition::narrow(value.udata_value().unwrap_or(0)),
            // Going straight to the origin lets all the calls of a function share one lookup of its name.
            dw::DW_AT_abstract_origin if role == EntryRole::Inlined => origin = unit.reference(value).unwrap_or(own),
            _ => place.take(name, value),
        })?;

        let around = self.open_functions.last().copied().unwrap_or_default();
        let (spans, number) = match role {
            EntryRole::Function => (&mut self.function_spans, self.functions.len()),
            _ => (&mut self.open_calls, self.scopes.len() - around.first_scope),
        };
        let owner =
            RangeOwner { number: number as u32, may_start_empty: role == EntryRole::Inlined && around.is_at_base };
        let before = spans.len();
        let list_bytes = self.fault.ok(self.ranges.read(unit, &place, owner, spans)).unwrap_or(0);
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
            self.functions.push(MachineFunction {
                bytes: offset..offset,
                entry: first.start,
                tree: Default::default(),
            });
        } else {
            // A function that the linker dropped is like a call without code.
            role = EntryRole::Inlined;
            if !is_decoded {
                spans.truncate(before);
            }
        }
        self.open.push(OpenEntry { depth, role, outer_scope: self.scope, first_call: self.open_calls.len() as u32 });
        self.scope = if is_decoded { self.scopes.len() as u32 } else { NONE };
        if is_decoded {
            self.scopes.push(Scope { origin, call, callee: NONE, calls: 0..0 });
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
            let function = &mut self.functions[number];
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

fn holds_any(span: &Span, sorted: &[u64]) -> bool {
    sorted.get(sorted.partition_point(|&address| address < span.start)).is_some_and(|&address| address < span.end())
}

/// The abbreviation code at `at`, and where it ends.
#[inline]
fn long_code(bytes: DwarfBytes<'_>, at: usize) -> Parsed<(u64, usize)> {
    let mut input = bytes.range_from(at..);
    Ok((read_number(&mut input)?, bytes.len() - input.len()))
}
