//! Encodes the dictionary in pieces. Each of its tables starts with an empty entry, and has nothing that is unused.

use super::attributes::{AttributeTable, AttributeValue};
use super::samples::GroupedSamples;
use crate::Profile;
use crate::codec::gzip::cut;
use crate::codec::otlp::conventions::{self, flags_by_key};
use crate::codec::otlp::schema::{link, location, mapping, stack, table};
use crate::codec::protobuf::wire::Wire;
use crate::profile::{LocationRow, MappingRow};
use crate::util::intern::Lists;
use std::ops::Range;

/// For each mapping, whether a location is in it.
pub(super) fn used_mappings(profile: &Profile) -> Vec<bool> {
    let mut used = vec![false; profile.mappings.len()];
    profile.locations.iter().filter_map(|row| row.mapping).for_each(|id| used[id as usize] = true);
    used
}

pub(super) struct DictionaryEncoder<'a> {
    profile: &'a Profile,
    groups: &'a GroupedSamples<'a>,
    attributes: AttributeTable,
    mappings: Subset,
    /// The attributes of each of `mappings`.
    mapping_attributes: Lists<u32>,
    functions: Subset,
    /// The profile's strings that are written. In the string table they follow those of `attributes`.
    strings: Subset,
    /// The frame type of each location, and whether it is folded; 0 for an attribute that it does not have.
    location_attributes: Vec<[u32; 2]>,
    /// A table, and a range of its entries after the empty one.
    pieces: Vec<(u8, Range<u32>)>,
}

/// The rows of one of the profile's tables that are written.
#[derive(Default)]
struct Subset {
    rows: Vec<u32>,
    /// The index in the dictionary of each of the profile's rows; 0 if it is not written.
    indexes: Vec<u32>,
}

impl Subset {
    fn of(written: impl Iterator<Item = bool>) -> Self {
        let mut new = Self::default();
        for (is_written, row) in written.zip(0..) {
            new.rows.extend(is_written.then_some(row));
            new.indexes.push(if is_written { new.rows.len() as u32 } else { 0 });
        }
        new
    }

    #[inline]
    fn index(&self, row: u32) -> u64 {
        self.indexes[row as usize].into()
    }
}

impl<'a> DictionaryEncoder<'a> {
    pub fn new(
        profile: &'a Profile,
        groups: &'a GroupedSamples<'a>,
        mut attributes: AttributeTable,
        used: &[bool],
    ) -> Self {
        let mappings = Subset::of(used.iter().copied());
        let mut mapping_attributes = Lists::default();
        for &id in &mappings.rows {
            mapping_attributes.push(attributes_of_mapping(profile, id, &mut attributes));
        }
        let location_attributes = attributes_of_locations(profile, &mut attributes);
        // OTLP has no function without a name or a file.
        let functions =
            Subset::of(profile.symbols.functions.iter().map(|row| row.name | row.system_name | row.file != 0));
        let mut new = Self {
            profile,
            groups,
            attributes,
            mappings,
            mapping_attributes,
            functions,
            strings: Subset::default(),
            location_attributes,
            pieces: Vec::new(),
        };
        new.number_strings();
        new.cut_pieces();
        new
    }

    /// Label values and build ids are written in place, so of the profile's strings only names and paths are needed.
    fn number_strings(&mut self) {
        let (symbols, first) = (&self.profile.symbols, &self.attributes.strings);
        let longest = first.iter().map(str::len).max().unwrap_or(0);
        let Subset { rows, indexes } = &mut self.strings;
        indexes.resize(symbols.strings.len(), 0);
        let paths = self.mappings.rows.iter().map(|&id| self.profile.mappings[id as usize].path);
        for id in paths.chain(symbols.functions.iter().flat_map(|row| [row.name, row.system_name, row.file])) {
            if id != 0 && indexes[id as usize] == 0 {
                let known =
                    Some(&symbols.strings[id]).filter(|text| text.len() <= longest).and_then(|text| first.find(text));
                indexes[id as usize] = known.unwrap_or_else(|| {
                    rows.push(id);
                    (first.len() + rows.len() - 1) as u32
                });
            }
        }
    }

    fn cut_pieces(&mut self) {
        let profile = self.profile;
        let strings =
            (0..(self.attributes.strings.len() - 1 + self.strings.rows.len()) as u32).map(|at| self.string(at));
        let tables = [
            (table::MAPPING, cut(self.mappings.rows.iter().map(|_| 40))),
            (table::LOCATION, cut(profile.locations.iter().map(|row| 16 + 10 * profile.lines[row.lines].len()))),
            (table::FUNCTION, cut(self.functions.rows.iter().map(|_| 16))),
            (table::LINK, cut(self.groups.links[1..].iter().map(|_| 30))),
            (table::STRING, cut(strings.map(|text| 2 + text.len()))),
            (table::ATTRIBUTE, cut(self.attributes.table.iter().skip(1).map(|entry| 2 + entry.len()))),
            (table::STACK, cut(self.groups.stacks.iter().map(|&id| 4 + 2 * profile.samples.stacks[id].len()))),
        ];
        for (table, mut ranges) in tables {
            ranges.extend(ranges.is_empty().then_some(0..0));
            self.pieces.extend(ranges.into_iter().map(|range| (table, range)));
        }
    }

    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    pub fn encode(&self, piece: usize, out: &mut Vec<u8>) {
        let ((field, entries), wire) = (self.pieces[piece].clone(), &mut Wire::new(out));
        if entries.start == 0 {
            wire.bytes(field, &[]);
        }
        match field {
            table::MAPPING => entries.for_each(|at| wire.nested(field, |wire| self.mapping(at, wire))),
            table::LOCATION => entries.for_each(|at| wire.nested(field, |wire| self.location(at, wire))),
            table::FUNCTION => entries.for_each(|at| wire.nested(field, |wire| self.function(at, wire))),
            table::LINK => entries.for_each(|at| wire.nested(field, |wire| self.link(at, wire))),
            table::STRING => entries.for_each(|at| wire.bytes(field, self.string(at).as_bytes())),
            table::ATTRIBUTE => entries.for_each(|at| wire.bytes(field, &self.attributes.table[at + 1])),
            _ => entries.for_each(|at| wire.nested(field, |wire| self.stack(at, wire))),
        }
    }

    fn mapping(&self, at: u32, wire: &mut Wire<'_>) {
        let row = &self.profile.mappings[self.mappings.rows[at as usize] as usize];
        wire.numbers([row.start, row.end, row.file_offset, self.strings.index(row.path)]);
        wire.packed(mapping::ATTRIBUTES, self.mapping_attributes[at].iter().map(|&index| index.into()));
    }

    #[inline]
    fn location(&self, at: u32, wire: &mut Wire<'_>) {
        let row = &self.profile.locations[at as usize];
        wire.numbers([row.mapping.map_or(0, |id| self.mappings.index(id)), row.address]);
        for line in &self.profile.lines[row.lines] {
            let numbers = [self.functions.index(line.function), line.line as u64, line.column as u64];
            wire.nested(location::LINE, |wire| wire.numbers(numbers));
        }
        let both = &self.location_attributes[at as usize];
        let attributes = &both[usize::from(both[0] == 0)..1 + usize::from(both[1] != 0)];
        wire.packed(location::ATTRIBUTES, attributes.iter().map(|&index| index.into()));
    }

    fn function(&self, at: u32, wire: &mut Wire<'_>) {
        let row = &self.profile.symbols.functions[self.functions.rows[at as usize] as usize];
        let [name, system_name, file] = [row.name, row.system_name, row.file].map(|id| self.strings.index(id));
        wire.numbers([name, system_name, file, row.start_line as u64]);
    }

    fn link(&self, at: u32, wire: &mut Wire<'_>) {
        let own = self.groups.links[at as usize + 1];
        wire.bytes(link::TRACE_ID, &own.trace_id());
        wire.bytes(link::SPAN_ID, &own.span_id());
    }

    fn string(&self, at: u32) -> &str {
        match (at as usize + 1).checked_sub(self.attributes.strings.len()) {
            None => &self.attributes.strings[at + 1],
            Some(at) => &self.profile.symbols.strings[self.strings.rows[at]],
        }
    }

    #[inline]
    fn stack(&self, at: u32, wire: &mut Wire<'_>) {
        let locations = &self.profile.samples.stacks[self.groups.stacks[at as usize]];
        wire.packed(stack::LOCATIONS, locations.iter().map(|&id| u64::from(id) + 1));
    }
}

fn attributes_of_mapping(profile: &Profile, id: u32, attributes: &mut AttributeTable) -> Vec<u32> {
    let (mut row, strings, mut list) = (profile.mappings[id as usize], &profile.symbols.strings, Vec::new());
    // A mapping without any field would repeat the table's first entry, so it gets an attribute.
    if id == 0 || row == MappingRow::default() {
        list.push(attributes.add(conventions::IS_MAIN, AttributeValue::Flag(id == 0), ""));
    }
    if row.build_id != 0 {
        let (key, id) = conventions::build_id_attribute(&strings[row.build_id], &strings[row.path]);
        list.push(attributes.add(key, AttributeValue::Text(id), ""));
    }
    let flags = flags_by_key(&mut row.flags).into_iter().filter(|(_, is_set)| **is_set);
    list.extend(flags.map(|(key, _)| attributes.add(key, AttributeValue::Flag(true), "")));
    list
}

fn attributes_of_locations(profile: &Profile, attributes: &mut AttributeTable) -> Vec<[u32; 2]> {
    let (symbols, mut known) = (&profile.symbols, Vec::<(&str, u32)>::new());
    let of_mapping: Vec<_> =
        profile.mappings.iter().map(|row| conventions::frame_type_of_mapping(&symbols.strings[row.path])).collect();
    let mut of_source = vec![None; symbols.strings.len()];
    let of_location = |row: &LocationRow| {
        let lines = &profile.lines[row.lines];
        let file = lines.last().map_or(0, |line| symbols.functions[line.function as usize].file);
        let source =
            *of_source[file as usize].get_or_insert_with(|| conventions::frame_type_of_source(&symbols.strings[file]));
        let mapped = row.mapping.and_then(|id| of_mapping[id as usize]);
        let frame_type = mapped.filter(|&kind| kind == "kernel").or(source).or(mapped).map_or(0, |kind| {
            known.iter().find(|&&(own, _)| own == kind).map(|&(_, index)| index).unwrap_or_else(|| {
                known.push((kind, attributes.add(conventions::FRAME_TYPE, AttributeValue::Text(kind), "")));
                known[known.len() - 1].1
            })
        });
        // A location without any field would repeat the table's first entry, so it gets an attribute.
        let says_folded = row.folded || row.mapping.is_none() && row.address == 0 && lines.is_empty();
        [
            frame_type,
            if says_folded { attributes.add(conventions::IS_FOLDED, AttributeValue::Flag(row.folded), "") } else { 0 },
        ]
    };
    profile.locations.iter().map(of_location).collect()
}
