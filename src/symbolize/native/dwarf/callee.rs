//! Follows a scope's references, into other units and files if need be, to the function's name.

use super::super::demangle::demangle;
use super::fault::{Fault, FirstFault, Parsed};
use super::reader::FileReader;
use super::scopes::{UnitFunctions, Wanted};
use super::unit::{Reference, Text, Unit};
use crate::escape_bytes;
use gimli::constants as dw;
use gimli::{AttributeValue, DwTag, Reader};
use std::ops::Range;
use std::sync::Arc;

/// Compilers need three: the concrete instance, the abstract one, and the declaration.
const MAX_HOPS: usize = 16;
/// A qualified name has no more than this many scopes, and gets no further ones once it has this many bytes.
const MAX_SCOPES: usize = 32;
const MAX_QUALIFIED_BYTES: usize = 64 << 10;

/// Functions as their entries describe them.
#[derive(Default)]
pub(super) struct DwarfCallees {
    pub list: Vec<DwarfCallee>,
    /// All their symbols.
    pub text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct DwarfCallee {
    /// The linkage name, or else the plain one, in [`DwarfCallees::text`].
    pub symbol: Range<usize>,
    /// A plain name with its scopes in front, if it has any.
    pub qualified: Option<String>,
    pub start_line: u32,
    pub wrapper: bool,
}

/// Each property comes from the first entry that has it, on the way from a use to the declaration.
#[derive(Default)]
struct Description {
    tag: Option<DwTag>,
    linkage_name: Text,
    name: Text,
    line: Option<u32>,
    column: Option<u32>,
    wrapper: bool,
    external: bool,
    /// The last entry on the way, unless that is of a function with a linkage name.
    declaration: Option<(Arc<Unit>, Reference)>,
}

impl DwarfCallees {
    /// One for each of `origins`, which entries of `home` refer to. One that cannot be read has no name.
    pub fn read(reader: &mut FileReader<'_>, home: &Arc<Unit>, origins: &[Reference], fault: &mut FirstFault) -> Self {
        let mut callees = Self::default();
        callees.list.resize_with(origins.len(), DwarfCallee::default);
        // Entries and then strings are read in the order of the file, so that neighbours share one read.
        let mut order: Vec<usize> = (0..origins.len()).collect();
        order.sort_unstable_by_key(|&index| origins[index]);
        let (mut follower, mut symbols) = (Follower { reader, home, other: None }, Vec::with_capacity(order.len()));
        for index in order {
            let Some(found) = fault.ok(follower.describe(origins[index])) else { continue };
            let callee = &mut callees.list[index];
            (callee.start_line, callee.wrapper) = (found.line.unwrap_or(0), found.wrapper);
            if found.linkage_name == Text::Empty {
                callee.qualified = fault.ok(follower.qualify(&found)).flatten();
                symbols.push((found.name, index));
            } else {
                symbols.push((found.linkage_name, index));
            }
        }
        symbols.sort_unstable_by_key(|(symbol, _)| if let Text::Str(at) | Text::DwzStr(at) = symbol { *at } else { 0 });
        for (symbol, index) in symbols {
            let start = callees.text.len();
            fault.ok(reader.append_text(home, &symbol, &mut callees.text));
            callees.list[index].symbol = start..callees.text.len();
        }
        callees
    }
}

struct Follower<'r, 'f> {
    reader: &'r mut FileReader<'f>,
    home: &'r Arc<Unit>,
    /// The last other unit that a reference led to.
    other: Option<Arc<Unit>>,
}

/// `None` for the dwz file if that is missing.
fn reader_of<'r, 'f>(reader: &'r mut FileReader<'f>, entry: Reference) -> Option<&'r mut FileReader<'f>> {
    if entry.is_in_dwz_file() { reader.dwz.as_deref_mut() } else { Some(reader) }
}

impl Follower<'_, '_> {
    fn describe(&mut self, mut entry: Reference) -> Parsed<Description> {
        let mut found = Description::default();
        for _ in 0..MAX_HOPS {
            let Some(reader) = reader_of(self.reader, entry) else { break };
            let unit = match &mut self.other {
                _ if self.home.holds(entry) => self.home,
                Some(other) if other.holds(entry) => other,
                other => {
                    let (start, _) = reader.bounds_around(entry.offset())?;
                    other.insert(reader.unit(start)?)
                }
            };
            let next = reader.entry(unit, entry.offset(), |mut input| {
                let (code, mut next) = (input.read_uleb128()?, None);
                found.tag = Some(unit.abbreviations.get(code)?.tag());
                unit.abbreviations.attributes(code, &mut input, |name, value| {
                    let number = || value.udata_value().map(|number| number as u32);
                    match name {
                        dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name if found.linkage_name == Text::Empty => {
                            found.linkage_name = Text::of(value, unit.in_dwz_file);
                        }
                        dw::DW_AT_name if found.name == Text::Empty => found.name = Text::of(value, unit.in_dwz_file),
                        dw::DW_AT_decl_line => found.line = found.line.or(number()),
                        dw::DW_AT_decl_column => found.column = found.column.or(number()),
                        dw::DW_AT_trampoline => found.wrapper |= value != AttributeValue::Flag(false),
                        dw::DW_AT_external => found.external |= value == AttributeValue::Flag(true),
                        dw::DW_AT_abstract_origin | dw::DW_AT_specification => next = unit.reference(value),
                        _ => {}
                    }
                })?;
                Ok(next)
            })?;
            found.linkage_name = reader.locate(unit, std::mem::take(&mut found.linkage_name))?;
            let is_plain = found.linkage_name == Text::Empty || found.tag != Some(dw::DW_TAG_subprogram);
            if is_plain {
                found.name = reader.locate(unit, std::mem::take(&mut found.name))?;
            }
            match next.filter(|_| is_plain || found.line.is_none()) {
                Some(next) => entry = next,
                None => {
                    found.declaration = is_plain.then(|| (unit.clone(), entry));
                    break;
                }
            }
        }
        Ok(found)
    }

    /// The entry around a declaration, unless that is the unit's root.
    fn parent(&mut self, found: &Description) -> Parsed<Option<Reference>> {
        let Some((unit, entry)) = found.declaration.as_ref().filter(|(unit, _)| unit.has_scoped_names()) else {
            return Ok(None);
        };
        if unit.parents.get().is_none() {
            let reader = reader_of(self.reader, *entry).ok_or(Fault::BAD_REFERENCE)?;
            UnitFunctions::read(reader, unit, Wanted::Functions(&[]), &mut FirstFault::default())?;
        }
        let (parents, offset) = (unit.parents.get().map_or(&[][..], |list| list), entry.offset() - unit.span.start);
        let place = parents.binary_search_by_key(&offset, |&(child, _)| child.into());
        Ok(place.ok().map(|place| unit.entry(parents[place].1.into())))
    }

    /// GCC gives no linkage name to a function that other units cannot call, so every lambda is `operator()`. This
    /// makes `parse()::{lambda at 2:47}::operator()` of it. `None` if the function is in no scope.
    fn qualify(&mut self, function: &Description) -> Parsed<Option<String>> {
        let Some(mut around) = self.parent(function)? else { return Ok(None) };
        let mut name = self.text(&function.name)?;
        let (is_call_operator, plain_len) = (name.starts_with("operator()"), name.len());
        for depth in 0..MAX_SCOPES {
            let scope = self.describe(around)?;
            // A function that can be called from elsewhere, and still has no linkage name, is `extern "C"`.
            let is_c = depth == 0 && function.external && scope.tag == Some(dw::DW_TAG_namespace);
            if is_c || plain_len == 0 || name.len() > MAX_QUALIFIED_BYTES {
                break;
            }
            if let Some(prefix) = self.scope_name(&scope, is_call_operator && depth == 0)? {
                name = format!("{prefix}::{name}");
            }
            match self.parent(&scope)? {
                Some(next) => around = next,
                None => break,
            }
        }
        Ok((name.len() > plain_len).then_some(name))
    }

    /// `None` for a scope that is no part of names, such as a block.
    fn scope_name(&mut self, scope: &Description, is_called: bool) -> Parsed<Option<String>> {
        if scope.tag == Some(dw::DW_TAG_subprogram) && scope.linkage_name != Text::Empty {
            let (symbol, mut readable) = (self.text(&scope.linkage_name)?, String::new());
            demangle(&symbol, &mut readable);
            return Ok(Some(if readable.is_empty() { symbol } else { readable }));
        }
        let name = self.text(&scope.name)?;
        Ok(match scope.tag.unwrap_or(dw::DW_TAG_null) {
            dw::DW_TAG_namespace if name.is_empty() => Some("(anonymous namespace)".into()),
            // Older versions of GCC call a closure's type `<lambda(int)>`.
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
                if name.is_empty() || name.starts_with("<lambda") =>
            {
                let what =
                    if is_called || scope.tag == Some(dw::DW_TAG_class_type) { "lambda" } else { "unnamed type" };
                Some(match (scope.line, scope.column) {
                    (Some(line), Some(column)) => format!("{{{what} at {line}:{column}}}"),
                    (Some(line), None) => format!("{{{what} at {line}}}"),
                    (None, _) => format!("{{{what}}}"),
                })
            }
            _ => Some(name).filter(|name| !name.is_empty()),
        })
    }

    fn text(&mut self, text: &Text) -> Parsed<String> {
        Ok(escape_bytes(&self.reader.text(self.home, text)?).into_owned())
    }
}
