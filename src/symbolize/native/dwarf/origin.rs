//! Follows a scope's references, into other units and files if need be, to the function's name.

use super::cursor::{Fault, Parsed};
use super::unit::{Data, Reference, Tables, Unit};
use foldhash::HashMap;
use gimli::constants as dw;
use std::borrow::Cow;
use std::rc::Rc;
use std::sync::OnceLock;

/// Compilers need three: the concrete instance, the abstract one, and the declaration.
const MAX_HOPS: usize = 16;
/// A thread keeps this many units that references have led to.
const MAX_UNITS: usize = 256;

/// A function as its entries describe it.
#[derive(Default)]
pub(super) struct Callee<'a> {
    /// The linkage name, or else the plain one.
    pub symbol: Cow<'a, [u8]>,
    pub start_line: u32,
    pub wrapper: bool,
}

/// The units of one file. Threads share it.
pub(super) struct File<'a> {
    pub data: Data<'a>,
    /// Listing them touches a page for each, and most programs have no reference that needs it.
    starts: OnceLock<Vec<u64>>,
}

impl<'a> File<'a> {
    pub fn new(data: Data<'a>) -> Self {
        Self { data, starts: OnceLock::new() }
    }
}

/// One thread's access to the main file and dwz's shared one, in that order.
pub(super) struct Units<'f, 'a> {
    files: &'f [File<'a>; 2],
    tables: [Tables; 2],
    open: HashMap<Reference, Rc<Unit<'a>>>,
}

impl<'f, 'a> Units<'f, 'a> {
    pub fn new(files: &'f [File<'a>; 2]) -> Self {
        Self { files, tables: Default::default(), open: HashMap::default() }
    }

    pub fn parse(&mut self, start: Reference) -> Parsed<Unit<'a>> {
        let file = usize::from(start.shared);
        Unit::parse(self.files[file].data, start.offset, &mut self.tables[file], None)
    }

    fn holder(&mut self, entry: Reference) -> Parsed<Rc<Unit<'a>>> {
        let file = &self.files[usize::from(entry.shared)];
        let starts = file.starts.get_or_init(|| file.data.unit_starts());
        let before = &starts[..starts.partition_point(|&start| start <= entry.offset)];
        let start = Reference { offset: *before.last().ok_or(Fault::BadReference)?, ..entry };
        if let Some(unit) = self.open.get(&start) {
            return Ok(unit.clone());
        }
        if self.open.len() == MAX_UNITS {
            self.open.clear();
        }
        let unit = Rc::new(self.parse(start)?);
        Ok(self.open.entry(start).or_insert(unit).clone())
    }

    /// Each property comes from the first entry that has it, starting at `entry`. `home` is a unit of the main file.
    pub fn callee(&mut self, home: &Unit<'a>, mut entry: Reference) -> Parsed<Callee<'a>> {
        let (mut linkage, mut plain, mut start_line, mut wrapper) = (None, None, None, false);
        for _ in 0..MAX_HOPS {
            let other;
            let unit = if !entry.shared && (home.span.start as u64..home.span.end as u64).contains(&entry.offset) {
                home
            } else {
                other = self.holder(entry)?;
                &*other
            };
            let mut input = unit.entries_at(entry.offset.try_into().map_err(|_| Fault::BadReference)?);
            let (abbreviation, mut next) = (unit.abbreviations.get(input.unsigned()?)?, None);
            let (mut own_linkage, mut own_plain) = (None, None);
            unit.read(abbreviation, &mut input, |name, value| match name {
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => own_linkage = Some(value),
                dw::DW_AT_name => own_plain = Some(value),
                dw::DW_AT_decl_line => _ = start_line.get_or_insert(value.raw as u32),
                dw::DW_AT_trampoline => wrapper |= value.form != dw::DW_FORM_flag || value.raw != 0,
                dw::DW_AT_abstract_origin | dw::DW_AT_specification => next = unit.reference(value),
                _ => {}
            })?;
            if let Some(value) = own_linkage.filter(|_| linkage.is_none()) {
                linkage = Some(unit.string(value)?);
            }
            if let Some(value) = own_plain.filter(|_| linkage.is_none() && plain.is_none()) {
                plain = Some(unit.string(value)?);
            }
            match next.filter(|_| linkage.is_none() || start_line.is_none()) {
                Some(next) => entry = Reference { shared: next.shared || entry.shared, ..next },
                None => break,
            }
        }
        Ok(Callee {
            symbol: linkage.or(plain).unwrap_or_default().into(),
            start_line: start_line.unwrap_or(0),
            wrapper,
        })
    }
}
