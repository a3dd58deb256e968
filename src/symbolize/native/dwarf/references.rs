//! Follows references from a call to the declaration of its function, and from there out through its scopes.
//!
//! ```text
//! inlined call --abstract_origin--> abstract instance --specification--> declaration --parent--> class --parent--> …
//! ```
//!
//! With LTO or dwz, each arrow may lead to another unit, and following it at once would jump all over the file. So a
//! search goes on only while its next entry is in the unit at hand. The searches that are left then advance together,
//! in rounds, each of which goes forwards through the file.

use super::abbrev::AbbreviationTable;
use super::callee::{Declaration, Description};
use super::fault::{Fault, FirstFault, Parsed};
use super::reader::FileReader;
use super::scopes::{UnitFunctions, Wanted};
use super::texts::Text;
use super::unit::{Reference, Unit};
use super::window::read_number;
use gimli::AttributeValue;
use gimli::constants as dw;

/// Compilers need three: the concrete instance, the abstract one, and the declaration.
const MAX_HOPS: u8 = 16;
/// A qualified name has no more scopes than this.
const MAX_SCOPES: usize = 32;

#[derive(Clone, Copy)]
enum SearchStep {
    Read(Reference),
    FindParent(Reference),
    Done,
}

/// The search for one function's name.
pub(super) struct NameSearch {
    /// The function's number in its unit.
    pub callee: u32,
    next: SearchStep,
    /// How many entries have been read for the last of `scopes`, or for `function` if there is none.
    hops: u8,
    function: Description,
    scopes: Vec<Description>,
    fault: Option<Box<Fault>>,
}

impl NameSearch {
    pub fn new(callee: u32, origin: Reference) -> Self {
        let (next, function) = (SearchStep::Read(origin), Description::default());
        Self { callee, next, hops: 0, function, scopes: Vec::new(), fault: None }
    }

    /// `None` once it is done.
    pub fn next_entry(&self) -> Option<Reference> {
        match self.next {
            SearchStep::Read(entry) | SearchStep::FindParent(entry) => Some(entry),
            SearchStep::Done => None,
        }
    }

    /// Goes on for as long as that needs no read of the entries.
    pub fn advance(&mut self, reader: &mut FileReader<'_>, unit: &Unit, table: &AbbreviationTable) {
        while match self.next {
            SearchStep::Read(entry) => reader.has_loaded(unit, entry),
            SearchStep::FindParent(_) => unit.parents.get().is_some(),
            SearchStep::Done => false,
        } {
            self.step(reader, unit, table);
        }
    }

    /// The next entry must be in `unit`.
    fn step(&mut self, reader: &mut FileReader<'_>, unit: &Unit, table: &AbbreviationTable) {
        let next = match self.next {
            SearchStep::Read(entry) => self.read(entry, reader, unit, table),
            SearchStep::FindParent(entry) => self.find_parent(entry, reader, unit),
            SearchStep::Done => return,
        };
        match next {
            Ok(next) => self.next = next,
            Err(fault) => self.fail(fault),
        }
    }

    /// Damage costs a function its scopes, or its name if it comes before that is known.
    fn fail(&mut self, fault: Fault) {
        if self.scopes.is_empty() && matches!(self.next, SearchStep::Read(_)) {
            self.function = Description::default();
        }
        (self.next, self.scopes, self.fault) = (SearchStep::Done, Vec::new(), Some(Box::new(fault)));
    }

    fn read(
        &mut self,
        entry: Reference,
        reader: &mut FileReader<'_>,
        unit: &Unit,
        table: &AbbreviationTable,
    ) -> Parsed<SearchStep> {
        let depth = self.scopes.len();
        let found = self.scopes.last_mut().unwrap_or(&mut self.function);
        let (mut linkage_name, mut name, mut next) = (None, None, None);
        let tag = reader.entry(unit, entry.offset(), |mut input| {
            table.attributes(read_number(&mut input)?, &mut input, |attribute, value| {
                let number = || value.udata_value().map(|number| number as u32);
                match attribute {
                    dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => linkage_name = Text::of(value),
                    dw::DW_AT_name => name = Text::of(value),
                    dw::DW_AT_decl_line => found.line = found.line.or(number()),
                    dw::DW_AT_decl_column => found.column = found.column.or(number()),
                    dw::DW_AT_trampoline => found.wrapper |= value != AttributeValue::Flag(false),
                    dw::DW_AT_external => found.external |= value == AttributeValue::Flag(true),
                    dw::DW_AT_abstract_origin | dw::DW_AT_specification => next = unit.reference(value),
                    _ => {}
                }
            })
        })?;
        found.tag = Some(tag);
        if found.linkage_name.is_none() {
            found.linkage_name = linkage_name.map(|text| reader.locate(unit, text)).transpose()?;
        }
        if found.name.is_none() && found.has_plain_name() {
            found.name = name.map(|text| reader.locate(unit, text)).transpose()?;
        }

        self.hops += 1;
        let needs_scope = if depth == 0 { found.linkage_name.is_none() } else { found.has_plain_name() };
        Ok(match next.filter(|_| found.has_plain_name() || found.line.is_none()) {
            Some(next) if self.hops < MAX_HOPS => SearchStep::Read(next),
            None if needs_scope && depth < MAX_SCOPES && unit.has_scoped_names() => SearchStep::FindParent(entry),
            _ => SearchStep::Done,
        })
    }

    fn find_parent(&mut self, entry: Reference, reader: &mut FileReader<'_>, unit: &Unit) -> Parsed<SearchStep> {
        if unit.parents.get().is_none() {
            UnitFunctions::read(reader, unit, Wanted::Functions(&[]), &mut FirstFault::default())?;
        }
        let (parents, offset) = (unit.parents.get().map_or(&[][..], |list| list), entry.offset() - unit.span.start);
        let Ok(place) = parents.binary_search_by_key(&offset, |&(child, _)| child.into()) else {
            return Ok(SearchStep::Done);
        };
        self.hops = 0;
        self.scopes.push(Description::default());
        Ok(SearchStep::Read(unit.entry(parents[place].1.into())))
    }

    pub fn into_declaration(mut self, fault: &mut FirstFault) -> Declaration {
        fault.ok(self.fault.map_or(Ok(()), |fault| Err(*fault)));
        let Description { linkage_name, name, line, wrapper, external, .. } = self.function;
        // A function that can be called from elsewhere, and still has no linkage name, is `extern "C"`.
        if external && self.scopes.first().is_some_and(|scope| scope.tag == Some(dw::DW_TAG_namespace)) {
            self.scopes.clear();
        }
        let symbol = linkage_name.or(name).unwrap_or_default();
        Declaration { symbol, start_line: line.unwrap_or(0), wrapper, scopes: self.scopes.into() }
    }
}

/// Brings all the searches to their end.
pub(super) fn finish_searches(mut searches: Vec<&mut NameSearch>, reader: &mut FileReader<'_>) {
    loop {
        searches.retain(|search| search.next_entry().is_some());
        if searches.is_empty() {
            return;
        }
        searches.sort_unstable_by_key(|search| search.next_entry());
        let mut rest = &mut searches[..];
        while !rest.is_empty() {
            let count = advance_in_first_unit(rest, reader).unwrap_or_else(|fault| {
                rest[0].fail(fault);
                1
            });
            rest = &mut rest[count..];
        }
    }
}

/// Advances the first of the sorted searches, and all others that are at the same unit. Returns how many those are.
fn advance_in_first_unit(searches: &mut [&mut NameSearch], reader: &mut FileReader<'_>) -> Parsed<usize> {
    let entry = searches[0].next_entry().ok_or(Fault::BAD_REFERENCE)?;
    let Some(reader) = reader.of(entry) else {
        searches[0].next = SearchStep::Done;
        return Ok(1);
    };
    let unit = reader.unit_around(entry)?;
    let table = reader.abbreviations(&unit)?;
    let count = searches.partition_point(|search| search.next_entry().is_some_and(|entry| unit.holds(entry))).max(1);
    // The unit must be decompressed anyway, and holding it saves further rounds.
    if reader.info.section.compressed.is_some() && unit.span.end - unit.children <= reader.unit_buffer as u64 {
        reader.load(&unit);
    }
    for search in &mut searches[..count] {
        search.step(reader, &unit, &table);
        search.advance(reader, &unit, &table);
    }
    Ok(count)
}
