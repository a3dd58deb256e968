//! The DWARF of some code, from gimli's writer.

use super::{Choices, Container, Format, Section};
use crate::code::{Code, FunctionCode};
use crate::program::{FILES, FUNCTIONS};
use gimli::constants as dw;
use gimli::write::{self, Address, AttributeValue as Value, DebugInfoRef, EndianVec, FileId, LineProgram, LineString};
use gimli::write::{UnitEntryId, UnitId, Writer};
use gimli::{DwAt, DwTag, Encoding, LineEncoding, RunTimeEndian};
use std::collections::HashMap;
use std::ops::Range;

const UNIT_FOLDER: &str = "/src";

type Entry = (UnitId, UnitEntryId);

pub fn sections(code: &Code, text_address: u64, format: &Format, choices: &mut Choices) -> Vec<Section> {
    let has_linkage_names = !choices.one_in(2);
    let (dwarf, units, origins) = (write::Dwarf::new(), Vec::new(), HashMap::new());
    let mut builder = DwarfBuilder { dwarf, units, origins, text_address, has_linkage_names, format, choices };
    // The first and the last unit have no code, but may get origins, as with link-time optimization.
    let last = code.functions.iter().map(|function| function.unit + 2).max().unwrap();
    for unit in 0..=last {
        let functions = code.functions.iter().filter(|function| function.unit + 1 == unit);
        builder.add_unit(functions.flat_map(FunctionCode::parts).collect());
    }
    code.functions.iter().for_each(|function| builder.add_function(function.unit + 1, function));

    let endian = if format.container == Container::BigEndianElf { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let (mut written, mut sections) = (write::Sections::new(LinkedBytes(EndianVec::new(endian))), Vec::new());
    builder.dwarf.write(&mut written).unwrap();
    let add = |id: gimli::SectionId, bytes: &LinkedBytes| {
        sections.push(Section { name: id.name().into(), bytes: bytes.0.slice().into() });
        Ok::<(), ()>(())
    };
    written.for_each(add).unwrap();
    let bytes = builder.aranges(written.debug_info.0.0.slice(), endian).unwrap();
    sections.push(Section { name: ".debug_aranges".into(), bytes });
    sections.retain(|section| !section.bytes.is_empty());
    sections
}

struct DwarfBuilder<'a> {
    dwarf: write::Dwarf,
    units: Vec<UnitFacts>,
    /// The abstract entry of each source function, by the unit that it is in.
    origins: HashMap<(usize, usize), Entry>,
    text_address: u64,
    /// Without them, a function's scope follows from the entries around it.
    has_linkage_names: bool,
    format: &'a Format,
    choices: &'a mut Choices,
}

struct UnitFacts {
    id: UnitId,
    /// One for each of [`FILES`].
    files: Vec<FileId>,
    code: Vec<Range<u64>>,
    /// The offset that its range lists count from. Without one they have whole addresses.
    base: Option<u64>,
    /// The entries of its functions and inlined calls so far.
    scopes: Vec<Entry>,
}

impl DwarfBuilder<'_> {
    fn address(&self, offset: u64) -> Address {
        Address::Constant(self.text_address + offset)
    }

    fn add(&mut self, (unit, parent): Entry, tag: DwTag) -> Entry {
        let (has_sibling, entries) = (self.choices.one_in(3), self.dwarf.units.get_mut(unit));
        let entry = entries.add(parent, tag);
        entries.get_mut(entry).set_sibling(has_sibling);
        (unit, entry)
    }

    fn root(&self, unit: usize) -> Entry {
        (self.units[unit].id, self.dwarf.units.get(self.units[unit].id).root())
    }

    fn set(&mut self, (unit, entry): Entry, name: DwAt, value: Value) {
        self.dwarf.units.get_mut(unit).get_mut(entry).set(name, value);
    }

    fn set_text(&mut self, entry: Entry, name: DwAt, text: impl Into<Vec<u8>>) {
        let value = if self.choices.one_in(3) {
            Value::String(text.into())
        } else {
            Value::StringRef(self.dwarf.strings.add(text))
        };
        self.set(entry, name, value);
    }

    fn set_number(&mut self, entry: Entry, name: DwAt, number: u32) {
        let value = match (self.choices.below(4), u8::try_from(number)) {
            (1, Ok(byte)) => Value::Data1(byte),
            (2, _) => Value::Data4(number),
            (3, _) if self.dwarf.units.get(entry.0).version() >= 5 => Value::ImplicitConst(number.into()),
            _ => Value::Udata(number.into()),
        };
        self.set(entry, name, value);
    }

    fn set_reference(&mut self, entry: Entry, name: DwAt, (unit, target): Entry) {
        let is_near = unit == entry.0 && !self.choices.one_in(8);
        let value =
            if is_near { Value::UnitRef(target) } else { Value::DebugInfoRef(DebugInfoRef::Entry(unit, target)) };
        self.set(entry, name, value);
    }

    fn add_unit(&mut self, code: Vec<Range<u64>>) {
        let number = self.units.len();
        let encoding = Encoding {
            version: self.format.versions[number % self.format.versions.len()],
            address_size: if self.format.is_32_bit { 4 } else { 8 },
            format: if self.choices.one_in(8) { gimli::Format::Dwarf64 } else { gimli::Format::Dwarf32 },
        };
        let is_shared = encoding.version >= 5 && self.choices.one_in(2);
        let mut text = |text: &str| match is_shared {
            true => LineString::LineStringRef(self.dwarf.line_strings.add(text)),
            false => LineString::String(text.into()),
        };
        let name = format!("unit{number}.c");
        let mut lines = LineProgram::new(encoding, LineEncoding::default(), text(UNIT_FOLDER), None, text(&name), None);
        // Each unit has its own numbers for the files.
        let mut paths = FILES;
        paths.rotate_left(number % FILES.len());
        let mut files = paths.map(|path| {
            let (folder, name) = path.rsplit_once('/').unwrap();
            let folder = lines.add_directory(text(folder.strip_prefix("/src/").unwrap_or(folder)));
            lines.add_file(text(name), folder, None)
        });
        files.rotate_right(number % FILES.len());

        let id = self.dwarf.units.add(write::Unit::new(encoding, lines));
        self.units.push(UnitFacts { id, files: files.into(), code: code.clone(), base: None, scopes: Vec::new() });
        let root = self.root(number);
        let languages = [dw::DW_LANG_C_plus_plus, dw::DW_LANG_C99, dw::DW_LANG_Rust];
        let language = languages[if self.has_linkage_names { self.choices.below(3) } else { 0 }];
        self.set(root, dw::DW_AT_language, Value::Language(language));
        self.set_text(root, dw::DW_AT_name, name);
        self.set_text(root, dw::DW_AT_comp_dir, UNIT_FOLDER);
        // Each of these takes an abbreviation, so that the codes of later ones need two bytes.
        for vendor_attribute in 0..if self.choices.one_in(8) { 120 + self.choices.below(12) } else { 0 } {
            let variable = self.add(root, dw::DW_TAG_variable);
            self.set(variable, DwAt(0x3000 + vendor_attribute as u16), Value::Flag(true));
        }
        match &joined(code)[..] {
            [] => {}
            [only] => {
                self.set_bounds(root, only);
                self.units[number].base = Some(only.start);
            }
            several => {
                self.set(root, dw::DW_AT_low_pc, Value::Address(Address::Constant(0)));
                self.set_range_list(number, root, several);
            }
        }
    }

    fn add_function(&mut self, unit: usize, function: &FunctionCode) {
        let root = self.root(unit);
        self.add_filler(root, self.format.filler);
        if self.choices.one_in(4) {
            // What a linker leaves of a function that it dropped.
            let dropped = self.add(root, dw::DW_TAG_subprogram);
            self.set_text(dropped, dw::DW_AT_name, "dropped");
            self.set(dropped, dw::DW_AT_low_pc, Value::Address(Address::Constant(0)));
            self.set(dropped, dw::DW_AT_high_pc, Value::Udata(0x40));
        }
        let source = function.scopes[0].function;
        let entry = if self.choices.one_in(2) {
            // GCC puts a nested function, or a method of a local class, inside the entries of another.
            let scopes = &self.units[unit].scopes;
            let parent = scopes.get(self.choices.below(2 * scopes.len() + 1)).copied().unwrap_or(root);
            let (entry, origin) = (self.add(parent, dw::DW_TAG_subprogram), self.origin(unit, source));
            self.set_reference(entry, dw::DW_AT_abstract_origin, origin);
            entry
        } else {
            self.define(unit, source)
        };
        self.set_code(unit, entry, function.parts().collect());
        self.add_calls(unit, entry, function, 0);
        function.parts().for_each(|part| self.add_lines(unit, function, part));
    }

    /// A variable, which no lookup needs.
    fn add_filler(&mut self, parent: Entry, len: usize) {
        let (variable, mut letters) = (self.add(parent, dw::DW_TAG_variable), self.choices.letters(len));
        self.set(variable, dw::DW_AT_const_value, Value::Block(letters.split_off(len / 3)));
        self.set_text(variable, dw::DW_AT_name, letters);
    }

    fn add_calls(&mut self, unit: usize, parent: Entry, function: &FunctionCode, scope: usize) {
        self.units[unit].scopes.push(parent);
        let mut callees: Vec<usize> = function.callees(scope).collect();
        if self.choices.one_in(4) {
            callees.reverse();
        }
        for callee in callees {
            let mut ranges: Vec<_> = function.rows_in(callee).map(|row| row.offsets.clone()).collect();
            // Otherwise each instruction has a range, which touches the next.
            if !self.choices.one_in(3) {
                ranges = joined(ranges);
            }
            let mut parent = parent;
            if self.choices.one_in(4) {
                parent = self.add(parent, dw::DW_TAG_lexical_block);
                self.set_code(unit, parent, ranges.clone());
                self.add_filler(parent, 4);
            }
            if self.choices.one_in(4) {
                // An empty range, at the start of any instruction of the function.
                let start = function.rows[self.choices.below(function.rows.len())].offsets.start;
                ranges.insert(self.choices.below(ranges.len() + 1), start..start);
            }
            let (scope, entry) = (&function.scopes[callee], self.add(parent, dw::DW_TAG_inlined_subroutine));
            let (origin, (_, call)) = (self.origin(unit, scope.function), scope.caller.unwrap());
            self.set_reference(entry, dw::DW_AT_abstract_origin, origin);
            self.set_code(unit, entry, ranges);
            self.set(entry, dw::DW_AT_call_file, Value::FileIndex(Some(self.units[unit].files[call.file])));
            self.set_number(entry, dw::DW_AT_call_line, call.line);
            if call.column != 0 {
                self.set_number(entry, dw::DW_AT_call_column, call.column);
            }
            self.add_calls(unit, entry, function, callee);
        }
    }

    /// The abstract entry of a source function, for use in `unit`. It may be in any other.
    fn origin(&mut self, unit: usize, function: usize) -> Entry {
        let unit = if self.choices.one_in(3) { self.choices.below(self.units.len()) } else { unit };
        if let Some(&known) = self.origins.get(&(unit, function)) {
            return known;
        }
        let origin = self.define(unit, function);
        self.set(origin, dw::DW_AT_inline, Value::Inline(dw::DW_INL_inlined));
        self.origins.insert((unit, function), origin);
        origin
    }

    /// A new entry for a source function, which has its name or refers to a declaration that does.
    fn define(&mut self, unit: usize, function: usize) -> Entry {
        let (source, is_declared_apart) = (&FUNCTIONS[function], self.choices.one_in(3));
        let home =
            if is_declared_apart && self.choices.one_in(2) { self.choices.below(self.units.len()) } else { unit };
        let mut parent = self.root(home);
        if !source.scope.is_empty() {
            parent = self.add(parent, if source.is_method() { dw::DW_TAG_class_type } else { dw::DW_TAG_namespace });
            self.set_text(parent, dw::DW_AT_name, source.scope);
        }
        let mut entry = self.add(parent, dw::DW_TAG_subprogram);
        self.set_text(entry, dw::DW_AT_name, source.name);
        if self.has_linkage_names && !source.scope.is_empty() {
            let (scope, name) = (source.scope, source.name);
            let symbol = format!("_ZN{}{scope}{}{name}17h0123456789abcdefE", scope.len(), name.len());
            self.set_text(entry, dw::DW_AT_linkage_name, symbol);
        }
        self.set_number(entry, dw::DW_AT_decl_line, source.line);
        if is_declared_apart {
            let declaration = std::mem::replace(&mut entry, self.add(self.root(unit), dw::DW_TAG_subprogram));
            self.set(declaration, dw::DW_AT_declaration, Value::FlagPresent);
            self.set_reference(entry, dw::DW_AT_specification, declaration);
            // A definition repeats only what differs.
            if self.choices.one_in(2) {
                self.set_number(declaration, dw::DW_AT_decl_line, 1);
                self.set_number(entry, dw::DW_AT_decl_line, source.line);
            }
        }
        if source.is_wrapper {
            self.set(entry, dw::DW_AT_trampoline, Value::Flag(true));
        }
        entry
    }

    fn set_code(&mut self, unit: usize, entry: Entry, ranges: Vec<Range<u64>>) {
        match &ranges[..] {
            [] => {}
            [only] if !self.choices.one_in(4) => self.set_bounds(entry, only),
            _ => self.set_range_list(unit, entry, &ranges),
        }
    }

    fn set_bounds(&mut self, entry: Entry, range: &Range<u64>) {
        self.set(entry, dw::DW_AT_low_pc, Value::Address(self.address(range.start)));
        match self.choices.one_in(3) {
            true => self.set(entry, dw::DW_AT_high_pc, Value::Address(self.address(range.end))),
            false => self.set(entry, dw::DW_AT_high_pc, Value::Udata(range.end - range.start)),
        }
    }

    fn set_range_list(&mut self, unit: usize, entry: Entry, ranges: &[Range<u64>]) {
        let (mut base, mut list) = (self.units[unit].base, Vec::new());
        if self.choices.one_in(3) {
            base = ranges.iter().map(|range| range.start).min();
            list.extend(base.map(|offset| write::Range::BaseAddress { address: self.address(offset) }));
        }
        let is_old = self.dwarf.units.get(entry.0).version() < 5;
        for range in ranges {
            let (begin, addend) = (self.address(range.start), (self.text_address + range.end) as i64);
            list.push(match base {
                // gimli cannot write this one.
                Some(_) if is_old && range.is_empty() => continue,
                Some(base) => write::Range::OffsetPair { begin: range.start - base, end: range.end - base },
                None if !range.is_empty() && self.choices.one_in(2) => {
                    write::Range::StartLength { begin, length: range.end - range.start }
                }
                None => write::Range::StartEnd { begin, end: Address::Symbol { symbol: 0, addend } },
            });
        }
        let list = self.dwarf.units.get_mut(entry.0).ranges.add(write::RangeList(list));
        self.set(entry, dw::DW_AT_ranges, Value::RangeListRef(list));
    }

    fn add_lines(&mut self, unit: usize, function: &FunctionCode, part: Range<u64>) {
        let (start, UnitFacts { id, files, .. }) = (self.address(part.start), &self.units[unit]);
        let lines = &mut self.dwarf.units.get_mut(*id).line_program;
        lines.begin_sequence(Some(start));
        for row in function.rows.iter().filter(|row| part.contains(&row.offsets.start)) {
            // GCC also has rows for the callers at that address. The last row counts.
            let mut positions: Vec<_> = function.chain(row).take(1 + self.choices.below(2)).collect();
            positions.reverse();
            for (_, position) in positions {
                let next = lines.row();
                (next.address_offset, next.file) = (row.offsets.start - part.start, files[position.file]);
                (next.line, next.column) = (position.line.into(), position.column.into());
                next.is_statement = !self.choices.one_in(3);
                lines.generate_row();
            }
        }
        lines.end_sequence(part.end - part.start);
    }

    /// `.debug_aranges` for all units, for none, or for some, as when the work of two compilers is linked.
    fn aranges(&mut self, info: &[u8], endian: RunTimeEndian) -> write::Result<Vec<u8>> {
        let (mut headers, mut out) = (gimli::DebugInfo::new(info, endian).units(), EndianVec::new(endian));
        let (size, listed_of_two) = (if self.format.is_32_bit { 4 } else { 8 }, [2, 0, 1][self.choices.below(3)]);
        for unit in &self.units {
            let offset = headers.next().unwrap().unwrap().debug_info_offset().unwrap().0;
            if self.choices.below(2) >= listed_of_two {
                continue;
            }
            out.write_u32(12 + (unit.code.len() as u32 + 1) * 2 * u32::from(size))?;
            out.write_u16(2)?;
            out.write_u32(offset as u32)?;
            out.write(&[size, 0, 0, 0, 0, 0])?;
            let pairs = unit.code.iter().flat_map(|part| [self.text_address + part.start, part.end - part.start]);
            pairs.chain([0, 0]).try_for_each(|number| out.write_udata(number, size))?;
        }
        Ok(out.into_vec())
    }
}

/// Makes one range of neighbours that touch.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.dedup_by(|next, last| {
        let touches = next.start == last.end;
        last.end = if touches { next.end } else { last.end };
        touches
    });
    ranges
}

/// Takes every symbol to be at address 0. gimli refuses a range whose ends are equal, unless one is given by a symbol.
#[derive(Clone)]
struct LinkedBytes(EndianVec<RunTimeEndian>);

impl Writer for LinkedBytes {
    type Endian = RunTimeEndian;

    fn endian(&self) -> RunTimeEndian {
        self.0.endian()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn write(&mut self, bytes: &[u8]) -> write::Result<()> {
        self.0.write(bytes)
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> write::Result<()> {
        self.0.write_at(offset, bytes)
    }

    fn write_address(&mut self, address: Address, size: u8) -> write::Result<()> {
        match address {
            Address::Constant(address) => self.write_udata(address, size),
            Address::Symbol { addend, .. } => self.write_udata(addend as u64, size),
        }
    }
}
