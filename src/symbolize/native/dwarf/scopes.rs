//! One pass over a unit's entries, which finds the function and the inlined calls around each of its addresses.

use super::abbrev::{Abbreviation, Role};
use super::cursor::{Cursor, Parsed};
use super::outline::Parts;
use super::unit::{Code, Reference, Unit};
use gimli::constants as dw;
use std::ops::Range;

pub(super) const NONE: u32 = u32::MAX;

/// A place in the source. `file` is a number in the unit's line table, or [`NONE`].
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const UNKNOWN: Self = Self { file: NONE, line: 0, column: 0 };
}

/// A machine function or an inlined call that holds one of the addresses.
pub(super) struct Scope {
    /// An earlier scope, or [`NONE`] for a machine function.
    pub parent: u32,
    /// The entry that leads to its name.
    pub origin: Reference,
    /// Where the parent calls it.
    pub call: Position,
    /// Where the machine function starts.
    pub entry: u64,
}

pub(super) struct Scopes {
    pub list: Vec<Scope>,
    /// For each address, the innermost scope or [`NONE`].
    pub innermost: Vec<u32>,
}

/// `addresses` are sorted. Ranges that start below `code_start` belong to code that the linker dropped.
pub(super) fn find(unit: &Unit<'_>, functions: Option<&Parts>, addresses: &[u64], code_start: u64) -> Parsed<Scopes> {
    let scopes = Scopes { list: Vec::new(), innermost: vec![NONE; addresses.len()] };
    let mut sweep = Sweep { unit, addresses, code_start, scopes, homeless: addresses.len(), open: Vec::new() };
    if let Some(functions) = functions {
        for start in functions.holding(addresses) {
            sweep.run::<true>(start, true)?;
        }
    } else if sweep.run::<false>(unit.children, true)? && sweep.homeless > 0 {
        // A function can hide in a subtree, as the method of a local class does. That is rare enough for a second pass.
        sweep.run::<false>(unit.children, false)?;
    }
    Ok(sweep.scopes)
}

/// All the functions of a unit.
pub(super) fn functions(unit: &Unit<'_>, code_start: u64) -> Parsed<Parts> {
    let (mut input, mut functions) = (unit.entries_at(unit.children), Parts::default());
    while !input.is_done() {
        let (offset, code) = (input.at, input.unsigned()?);
        if code == 0 {
            continue;
        }
        let entry = unit.abbreviations.get(code)?;
        if entry.role == Role::Function {
            let mut code = Code::default();
            unit.read(entry, &mut unit.entries_at(input.at), |name, value| code.take(name, value))?;
            unit.ranges(&code, |range| {
                if range.start >= code_start {
                    functions.add(range, offset);
                }
            })?;
        }
        unit.abbreviations.skip(entry, &mut input, unit.encoding)?;
    }
    Ok(functions)
}

struct Sweep<'u, 'a> {
    unit: &'u Unit<'a>,
    addresses: &'u [u64],
    code_start: u64,
    scopes: Scopes,
    /// How many addresses have no function yet.
    homeless: usize,
    /// The scopes around the current entry.
    open: Vec<Open>,
}

struct Open {
    /// [`NONE`] for one that holds no address, inside one that does.
    scope: u32,
    /// The depth to go on with after it.
    outer_depth: usize,
    /// Its addresses are among these.
    addresses: Range<usize>,
}

impl<'a> Sweep<'_, 'a> {
    /// Reads from `start` to the end of the unit or, with `ONE`, of the function there.
    ///
    /// With `jump`, it follows `DW_AT_sibling` over subtrees that are unlikely to matter. Returns whether it did.
    fn run<const ONE: bool>(&mut self, start: usize, jump: bool) -> Parsed<bool> {
        let (unit, table, encoding) = (self.unit, &*self.unit.abbreviations, self.unit.encoding);
        let mut input = unit.entries_at(start);
        let mut jumped = false;
        self.open.clear();
        // The depth below the innermost of `open`, and whether that holds an address. Other entries only count depth.
        let (mut depth, mut live) = (0usize, false);
        while !(input.is_done() || ONE && input.at > start && self.open.is_empty()) {
            let offset = input.at;
            let code = input.unsigned()?;
            if code == 0 {
                if depth > 0 {
                    depth -= 1;
                    continue;
                }
                depth = self.open.pop().map_or(0, |open| open.outer_depth);
                live = self.open.last().is_some_and(|open| open.scope != NONE);
                if self.open.is_empty() && self.homeless == 0 {
                    break;
                }
                continue;
            }
            let entry = table.get(code)?;
            let visited = entry.role == Role::Function || entry.role == Role::Inlined && live;
            let found = if visited { self.visit(entry, unit.entries_at(input.at), offset)? } else { None };
            if entry.has_sibling
                && jump
                && found.is_none()
                && entry.role != Role::Container
                && let Some(sibling) = self.sibling(entry, unit.entries_at(input.at))?
            {
                (input.at, jumped) = (sibling, true);
                continue;
            }
            table.skip(entry, &mut input, encoding)?;
            if visited && entry.has_children && (live || found.is_some()) {
                let (scope, addresses) = found.unwrap_or((NONE, 0..0));
                self.open.push(Open { scope, addresses, outer_depth: depth });
                (depth, live) = (0, scope != NONE);
            } else {
                depth += usize::from(entry.has_children);
            }
        }
        Ok(jumped)
    }

    /// Only a sibling further on in the unit counts, so that no file can make the sweep go round.
    #[inline(never)]
    fn sibling(&self, entry: &Abbreviation, mut input: Cursor<'a>) -> Parsed<Option<usize>> {
        let (unit, mut sibling) = (self.unit, None);
        unit.read(entry, &mut input, |name, value| {
            if name == dw::DW_AT_sibling {
                sibling = unit.reference(value);
            }
        })?;
        let ahead = |to: &Reference| !to.shared && (input.at as u64..=unit.span.end as u64).contains(&to.offset);
        Ok(sibling.filter(ahead).map(|to| to.offset as usize))
    }

    /// Moves the addresses in a function or inlined call into a new scope, if it has any.
    #[inline(never)]
    fn visit(
        &mut self,
        entry: &Abbreviation,
        mut input: Cursor<'a>,
        offset: usize,
    ) -> Parsed<Option<(u32, Range<usize>)>> {
        let (mut code, mut call, mut origin) = (Code::default(), Position::UNKNOWN, None);
        self.unit.read(entry, &mut input, |name, value| match name {
            dw::DW_AT_call_file => call.file = value.raw as u32,
            dw::DW_AT_call_line => call.line = value.raw as u32,
            dw::DW_AT_call_column => call.column = value.raw as u32,
            dw::DW_AT_abstract_origin => origin = Some(value),
            _ => code.take(name, value),
        })?;
        let (parent, among) = match self.open.last() {
            Some(open) if entry.role == Role::Inlined => (open.scope, open.addresses.clone()),
            _ => (NONE, 0..self.addresses.len()),
        };
        let (scope, addresses) = (self.scopes.list.len() as u32, &self.addresses[..among.end]);
        let (mut start, mut taken, mut first, mut last) = (None, 0, usize::MAX, 0);
        self.unit.ranges(&code, |range| {
            if range.start < self.code_start {
                return;
            }
            start.get_or_insert(range.start);
            let mut at = among.start + addresses[among.start..].partition_point(|&address| address < range.start);
            while addresses.get(at).is_some_and(|&address| address < range.end) {
                // Of two functions at one address, the first keeps it.
                if self.scopes.innermost[at] == parent {
                    self.scopes.innermost[at] = scope;
                    (taken, first, last) = (taken + 1, first.min(at), last.max(at));
                }
                at += 1;
            }
        })?;
        let Some(start) = start.filter(|_| taken > 0) else { return Ok(None) };
        let own = Reference { shared: false, offset: offset as u64 };
        self.scopes.list.push(match self.scopes.list.get(parent as usize) {
            // Going straight to the origin lets all the calls of a function share one lookup of its name.
            Some(outer) => Scope {
                parent,
                origin: origin.and_then(|to| self.unit.reference(to)).unwrap_or(own),
                call,
                entry: outer.entry,
            },
            None => {
                self.homeless -= taken;
                Scope { parent, origin: own, call, entry: start }
            }
        });
        Ok(Some((scope, first..last + 1)))
    }
}
