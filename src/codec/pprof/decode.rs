//! Decodes profile.proto, and checks every reference.
//!
//! Fields come in any order, and the string table is often last. So the tables wait in their encoded form, which
//! takes no more memory than the input, and are then decoded in the order of their dependencies.

use super::schema::{field, proto};
use crate::codec::allowance::{Allowance, HASH_ENTRY_BYTES};
use crate::codec::protobuf::message::{check_header_size, decode_row, stored_text};
use crate::codec::protobuf::stream::{FieldSize, FieldStream};
use crate::profile::{FunctionRow, Header, LabelRow, LineRow, LocationRow, MappingFlags, MappingRow, ValueType};
use crate::{Diagnostics, Error, Profile, Result};
use foldhash::HashMap;
use prost::Message;
use std::io::Read;

pub(in crate::codec) fn read(input: &mut dyn Read, allowance: &Allowance) -> Result<Profile> {
    let mut decoder = PprofDecoder {
        profile: Profile::new(Header::default(), Diagnostics::default()),
        strings: Vec::new(),
        allowance,
    };
    let mut encoded = EncodedTables::default();
    let mut fields = FieldStream::new(input, "profile.proto", FieldSize::Row);
    while let Some(next) = fields.next()? {
        let table = match (u8::try_from(next.number).unwrap_or(u8::MAX), next.payload) {
            (field::STRING, Some(bytes)) => {
                decoder.push_string(bytes)?;
                continue;
            }
            (field::SAMPLE..=field::STRING, None) => return Err(fields.wrong_format()),
            (field::SAMPLE, _) => &mut encoded.samples,
            (field::MAPPING, _) => &mut encoded.mappings,
            (field::LOCATION, _) => &mut encoded.locations,
            (field::FUNCTION, _) => &mut encoded.functions,
            _ => {
                encoded.header.extend_from_slice(next.whole);
                check_header_size(encoded.header.len())?;
                continue;
            }
        };
        let payload = next.payload.unwrap_or_default();
        allowance.take(next.whole.len())?;
        _ = prost::encode_length_delimiter(payload.len(), table);
        table.extend_from_slice(payload);
    }
    if decoder.strings.is_empty() {
        return Err(Error::malformed("there is no string table: the profile is cut short, or this is not a profile"));
    }
    decoder.header(&encoded.header).map_err(|error| error.at("header"))?;
    let functions = decoder.functions(&encoded.functions)?;
    let mappings = decoder.mappings(&encoded.mappings)?;
    let locations = decoder.locations(&encoded.locations, &mappings, &functions)?;
    decoder.samples(&encoded.samples, &locations)?;
    Ok(decoder.profile)
}

/// The fields that wait for the string table. Each row of a table is stored behind its length.
#[derive(Default)]
struct EncodedTables {
    /// All fields that are in no table, as they came.
    header: Vec<u8>,
    samples: Vec<u8>,
    mappings: Vec<u8>,
    locations: Vec<u8>,
    functions: Vec<u8>,
}

/// For one table, our row number for each id that the file uses.
struct RowsById {
    what: &'static str,
    rows: HashMap<u64, u32>,
}

impl RowsById {
    fn new(what: &'static str) -> Self {
        Self { what, rows: HashMap::default() }
    }

    fn define(&mut self, id: u64, row: u32) -> Result<()> {
        match (id, self.rows.insert(id, row)) {
            (0, _) => Err(Error::malformed("its id is 0")),
            (_, Some(_)) => Err(Error::malformed(format!("an earlier {} has its id {id}", self.what))),
            _ => Ok(()),
        }
    }

    #[inline]
    fn row(&self, id: u64) -> Result<u32> {
        self.rows.get(&id).copied().ok_or_else(|| Error::malformed(format!("there is no {} with id {id}", self.what)))
    }
}

/// Calls `take` with each message of a table. An error names the row, from 1.
fn each<M: Message + Default>(
    what: &str,
    mut table: &[u8],
    allowance: &Allowance,
    mut take: impl FnMut(&M) -> Result<()>,
) -> Result<()> {
    let (mut message, mut number) = (M::default(), 0u64);
    while let Some(row) = prost::decode_length_delimiter(&mut table).ok().and_then(|len| table.split_off(..len)) {
        number += 1;
        let decoded = decode_row(row, &mut message, allowance);
        decoded.and_then(|()| take(&message)).map_err(|error| error.at(format_args!("{what} {number}")))?;
    }
    Ok(())
}

struct PprofDecoder<'a> {
    allowance: &'a Allowance,
    profile: Profile,
    /// Our number for each entry of the file's string table.
    strings: Vec<u32>,
}

impl PprofDecoder<'_> {
    fn push_string(&mut self, bytes: &[u8]) -> Result<()> {
        if self.strings.is_empty() && !bytes.is_empty() {
            return Err(Error::malformed("the string table does not start with the empty string"));
        }
        let text = stored_text(bytes);
        self.allowance.take(text.len() + HASH_ENTRY_BYTES)?;
        self.strings.push(self.profile.symbols.strings.intern(&text));
        Ok(())
    }

    fn text(&self, index: i64) -> Result<u32> {
        usize::try_from(index)
            .ok()
            .and_then(|index| self.strings.get(index).copied())
            .ok_or_else(|| Error::malformed(format!("there is no string {index} in a table of {}", self.strings.len())))
    }

    fn header(&mut self, bytes: &[u8]) -> Result<()> {
        let mut message = proto::Profile::default();
        decode_row(bytes, &mut message, self.allowance)?;
        let total = std::cell::Cell::new(0);
        let text = |index| {
            let text = &self.profile.symbols.strings[self.text(index)?];
            total.set(total.get() + size_of::<String>() + text.len());
            check_header_size(total.get()).map(|()| text.to_owned())
        };
        let value_type = |row: &proto::ValueType| Ok(ValueType { name: text(row.r#type)?, unit: text(row.unit)? });
        self.profile.header = Header {
            sample_types: message.sample_type.iter().map(value_type).collect::<Result<_>>()?,
            period_type: message.period_type.as_ref().map(value_type).transpose()?,
            period: message.period,
            time_nanos: message.time_nanos,
            duration_nanos: message.duration_nanos,
            comments: message.comment.iter().map(|&index| text(index)).collect::<Result<_>>()?,
            default_sample_type: text(message.default_sample_type)?,
            drop_frames: text(message.drop_frames)?,
            keep_frames: text(message.keep_frames)?,
            doc_url: text(message.doc_url)?,
            is_for_pyroscope: false,
        };
        Ok(())
    }

    fn functions(&mut self, table: &[u8]) -> Result<RowsById> {
        let mut ids = RowsById::new("function");
        each(ids.what, table, self.allowance, |function: &proto::Function| {
            self.allowance.take(size_of::<FunctionRow>() + 2 * HASH_ENTRY_BYTES)?;
            let row = FunctionRow {
                name: self.text(function.name)?,
                system_name: self.text(function.system_name)?,
                file: self.text(function.filename)?,
                start_line: function.start_line,
            };
            ids.define(function.id, self.profile.symbols.functions.intern(row))
        })?;
        Ok(ids)
    }

    fn mappings(&mut self, table: &[u8]) -> Result<RowsById> {
        let mut ids = RowsById::new("mapping");
        each(ids.what, table, self.allowance, |mapping: &proto::Mapping| {
            self.allowance.take(size_of::<MappingRow>() + HASH_ENTRY_BYTES)?;
            ids.define(mapping.id, self.profile.mappings.len() as u32)?;
            self.profile.mappings.push(MappingRow {
                start: mapping.memory_start,
                end: mapping.memory_limit,
                file_offset: mapping.file_offset,
                path: self.text(mapping.filename)?,
                build_id: self.text(mapping.build_id)?,
                flags: MappingFlags {
                    has_functions: mapping.has_functions,
                    has_filenames: mapping.has_filenames,
                    has_line_numbers: mapping.has_line_numbers,
                    has_inline_frames: mapping.has_inline_frames,
                },
            });
            Ok(())
        })?;
        Ok(ids)
    }

    fn locations(&mut self, table: &[u8], mappings: &RowsById, functions: &RowsById) -> Result<RowsById> {
        let (mut ids, profile) = (RowsById::new("location"), &mut self.profile);
        each(ids.what, table, self.allowance, |location: &proto::Location| {
            self.allowance
                .take(size_of::<LocationRow>() + HASH_ENTRY_BYTES + location.line.len() * size_of::<LineRow>())?;
            ids.define(location.id, profile.locations.len() as u32)?;
            for &proto::Line { function_id, line, column } in &location.line {
                profile.lines.items_mut().push(LineRow { function: functions.row(function_id)?, line, column });
            }
            profile.locations.push(LocationRow {
                mapping: (location.mapping_id != 0).then(|| mappings.row(location.mapping_id)).transpose()?,
                address: location.address,
                folded: location.is_folded,
                lines: profile.lines.close(),
            });
            Ok(())
        })?;
        Ok(ids)
    }

    fn samples(&mut self, table: &[u8], locations: &RowsById) -> Result<()> {
        let mut labels = Vec::new();
        each("sample", table, self.allowance, |sample: &proto::Sample| {
            if sample.value.len() != self.profile.columns() || sample.value.is_empty() {
                let (count, types) = (sample.value.len(), self.profile.header.type_list());
                return Err(Error::malformed(format!("it has {count} values, but the sample types are {types}")));
            }
            self.allowance.take(
                HASH_ENTRY_BYTES + size_of::<u32>() * sample.location_id.len() + size_of_val(&sample.value[..]),
            )?;
            let label_bytes = HASH_ENTRY_BYTES + sample.label.len() * size_of::<LabelRow>();
            self.allowance.check_temporary(3 * label_bytes)?;
            labels.clear();
            for label in &sample.label {
                let (key, text, unit) = (self.text(label.key)?, self.text(label.str)?, self.text(label.num_unit)?);
                labels.push(LabelRow { key, text, number: label.num, unit });
            }
            let samples = &mut self.profile.samples;
            for &id in &sample.location_id {
                samples.stacks.items_mut().push(locations.row(id)?);
            }
            samples.stacks.close();
            samples.values.extend_from_slice(&sample.value);
            let sets = self.profile.label_sets.len();
            samples.labels.push(self.profile.label_sets.intern(&labels));
            self.allowance.take((self.profile.label_sets.len() - sets) * label_bytes)
        })
    }
}
