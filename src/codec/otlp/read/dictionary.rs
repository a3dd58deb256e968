//! Decodes the dictionary's tables, in the order of their dependencies.

use super::rows::{self, decode_nested, each};
use super::values::{AttributeItem, StringTable};
use crate::codec::allowance::{Allowance, HASH_ENTRY_BYTES};
use crate::codec::otlp::conventions::{self, BUILD_IDS, flags_by_key};
use crate::codec::otlp::schema::{proto, table};
use crate::codec::protobuf::message::decode_row;
use crate::profile::{FunctionRow, Header, LineRow, LocationRow, MappingRow};
use crate::util::intern::Lists;
use crate::{Diagnostics, Error, Profile, Result, TraceLink};
use prost::Message;

/// Entry 0 of each table is ours, whatever the file has there. So the file's indexes hold for these tables and for the
/// profile's locations. The profile's mappings have no entry 0.
pub(super) struct DecodedDictionary<'a> {
    pub texts: StringTable<'a>,
    /// The mappings, locations and functions, without their strings.
    pub profile: Profile,
    pub main_mapping: Option<usize>,
    pub links: Vec<TraceLink>,
    pub stacks: Lists<u32>,
    attributes: Lists<AttributeItem>,
    /// Our number for each of the file's functions.
    functions: Vec<u32>,
}

/// Calls `take` with each entry of a table but the first.
fn entries<M: Message + Default>(
    what: &str,
    (bytes, number): (&[u8], u8),
    allowance: &Allowance,
    mut take: impl FnMut(&M) -> Result<()>,
) -> Result<()> {
    let mut message = M::default();
    each(what, bytes, number, |index, row| match index {
        0 => Ok(()),
        _ => decode_row(row, &mut message, allowance).and_then(|()| take(&message)),
    })
}

impl<'a> DecodedDictionary<'a> {
    pub fn decode(bytes: &[u8], allowance: &'a Allowance) -> Result<Self> {
        let mut texts = StringTable::new(allowance);
        each("string", bytes, table::STRING, |_, text| texts.push_to_table(text))?;
        if !texts.has_table() {
            return Err(Error::malformed("there is no string table: the profile is cut short, or this is not OTLP"));
        }
        let (mut profile, mut stacks, mut attributes) =
            (Profile::new(Header::default(), Diagnostics::default()), Lists::default(), Lists::default());
        stacks.close();
        attributes.close();
        profile.locations.push(LocationRow { mapping: None, address: 0, folded: false, lines: 0 });
        let functions = vec![profile.symbols.functions.intern(FunctionRow::default())];
        let links = vec![TraceLink::default()];
        let mut new = Self { texts, profile, main_mapping: None, links, stacks, attributes, functions };

        each(
            "attribute",
            bytes,
            table::ATTRIBUTE,
            |index, row| if index == 0 { Ok(()) } else { new.add_attribute(row) },
        )?;
        entries("function", (bytes, table::FUNCTION), allowance, |row| new.add_function(row))?;
        entries("mapping", (bytes, table::MAPPING), allowance, |row| new.add_mapping(row))?;
        entries("location", (bytes, table::LOCATION), allowance, |row| new.add_location(row))?;
        entries("link", (bytes, table::LINK), allowance, |row| new.add_link(row))?;
        entries("stack", (bytes, table::STACK), allowance, |row| new.add_stack(row))?;
        Ok(new)
    }

    /// The values of an attribute: several if it is an array.
    pub fn attribute(&self, index: i32) -> Result<&[AttributeItem]> {
        Ok(&self.attributes[rows::index("attribute", index, self.attributes.len())?])
    }

    /// The first value of the first of these attributes that has this key. The indexes have been checked.
    fn find(&self, indexes: &[i32], key: &str) -> Option<&AttributeItem> {
        let mut values = indexes.iter().filter_map(|&index| self.attributes[index as u32].first());
        values.find(|value| self.texts.strings[value.key] == *key)
    }

    fn flag(&self, indexes: &[i32], key: &str) -> bool {
        self.find(indexes, key).is_some_and(|value| self.texts.is_true(value))
    }

    fn check_attributes(&self, indexes: &[i32]) -> Result<()> {
        indexes.iter().try_for_each(|&index| self.attribute(index).map(drop))
    }

    fn add_attribute(&mut self, bytes: &[u8]) -> Result<()> {
        self.texts.allowance.take(size_of::<usize>())?;
        let row: proto::KeyValueAndUnit = decode_nested(bytes, self.texts.allowance)?;
        let (key, unit) = (self.texts.at(row.key)?, self.texts.at(row.unit)?);
        self.texts.values(key, unit, row.value.as_ref(), self.attributes.items_mut())?;
        self.attributes.close();
        Ok(())
    }

    fn add_function(&mut self, row: &proto::Function) -> Result<()> {
        self.texts.allowance.take(size_of::<FunctionRow>() + HASH_ENTRY_BYTES)?;
        let (name, system_name) = (self.texts.at(row.name)?, self.texts.at(row.system_name)?);
        let function =
            FunctionRow { name, system_name, file: self.texts.at(row.filename)?, start_line: row.start_line };
        self.functions.push(self.profile.symbols.functions.intern(function));
        Ok(())
    }

    fn add_mapping(&mut self, row: &proto::Mapping) -> Result<()> {
        // The profile is compacted in the end, which copies its rows.
        self.texts.allowance.take(2 * size_of::<MappingRow>())?;
        let indexes = &row.attribute_indices;
        self.check_attributes(indexes)?;
        let (start, end, file_offset) = (row.memory_start, row.memory_limit, row.file_offset);
        let mut mapping =
            MappingRow { start, end, file_offset, path: self.texts.at(row.filename)?, ..MappingRow::default() };
        flags_by_key(&mut mapping.flags).into_iter().for_each(|(key, flag)| *flag = self.flag(indexes, key));
        let ids = BUILD_IDS.iter().filter_map(|&(key, prefix)| Some((prefix, self.find(indexes, key)?.text)));
        mapping.build_id = match { ids }.find(|&(_, id)| id != 0) {
            Some(("", id)) => id,
            Some((prefix, id)) => self.texts.intern(&format!("{prefix}{}", &self.texts.strings[id]))?,
            None => 0,
        };
        if self.flag(indexes, conventions::IS_MAIN) {
            self.main_mapping.get_or_insert(self.profile.mappings.len());
        }
        self.profile.mappings.push(mapping);
        Ok(())
    }

    fn add_location(&mut self, row: &proto::Location) -> Result<()> {
        self.texts
            .allowance
            .take(2 * (size_of::<LocationRow>() + HASH_ENTRY_BYTES + row.lines.len() * size_of::<LineRow>()))?;
        self.check_attributes(&row.attribute_indices)?;
        for &proto::Line { function_index, line, column } in &row.lines {
            let function = self.functions[rows::index("function", function_index, self.functions.len())? as usize];
            self.profile.lines.items_mut().push(LineRow { function, line, column });
        }
        let mapping = rows::index("mapping", row.mapping_index, self.profile.mappings.len() + 1)?.checked_sub(1);
        let (folded, lines) = (self.flag(&row.attribute_indices, conventions::IS_FOLDED), self.profile.lines.close());
        self.profile.locations.push(LocationRow { mapping, address: row.address, folded, lines });
        Ok(())
    }

    fn add_link(&mut self, row: &proto::Link) -> Result<()> {
        fn id<const N: usize>(what: &str, bytes: &[u8]) -> Result<[u8; N]> {
            let wrong = |_| Error::malformed(format!("its {what} id has {} bytes, not {N}", bytes.len()));
            if bytes.is_empty() { Ok([0; N]) } else { bytes.try_into().map_err(wrong) }
        }
        self.texts.allowance.take(size_of::<TraceLink>())?;
        self.links.push(TraceLink::new(id("trace", &row.trace_id)?, id("span", &row.span_id)?));
        Ok(())
    }

    fn add_stack(&mut self, row: &proto::Stack) -> Result<()> {
        self.texts.allowance.take(size_of::<usize>() + size_of_val(&row.location_indices[..]))?;
        for &index in &row.location_indices {
            self.stacks.items_mut().push(rows::index("location", index, self.profile.locations.len())?);
        }
        self.stacks.close();
        Ok(())
    }
}
