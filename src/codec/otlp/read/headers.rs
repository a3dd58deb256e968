//! Makes one header of those of all resources, scopes and profiles.

use super::dictionary::DecodedDictionary;
use super::period::PeriodChoice;
use super::rows::{decode_nested, each};
use super::values::AttributeItem;
use crate::Result;
use crate::codec::allowance::HASH_ENTRY_BYTES;
use crate::codec::otlp::conventions::{self, flags_by_key};
use crate::codec::otlp::schema::{profile, proto, resource_profiles, scope_profiles};
use crate::codec::protobuf::message::{Fields, check_header_size};
use crate::profile::{Header, MappingRow, ValueType};
use crate::util::intern::{Interner, Lists};
use foldhash::{HashMap, HashSet};

/// One of the file's profiles.
pub(super) struct SourceProfile<'a> {
    pub bytes: &'a [u8],
    pub place: ProfilePlace,
    /// The column of our profile that its values are added to.
    pub column: usize,
    /// Those of its attributes that are not the header's.
    pub attributes: Vec<i32>,
}

/// Where a profile is in a message. Each number counts from 0, within the one before.
#[derive(Clone, Copy)]
pub(super) struct ProfilePlace {
    pub resource: usize,
    pub scope: usize,
    pub profile: usize,
}

#[derive(Default)]
pub(super) struct JoinedHeaders<'a> {
    pub header: Header,
    pub period: PeriodChoice,
    pub sources: Vec<SourceProfile<'a>>,
    /// The attributes of each resource.
    pub resources: Lists<AttributeItem>,
    pub kept_keys: HashSet<u32>,
    pub kept_units: HashSet<u32>,
    /// The mappings without locations, each with its place among all mappings.
    pub unused_mappings: Vec<(usize, MappingRow)>,
    /// A column's type and unit, and how many earlier columns have the same.
    columns: Interner<([u32; 2], u32)>,
    /// The attributes that are in the header already. Every profile of a scope may refer to the same ones.
    taken: HashSet<i32>,
    text_bytes: usize,
    /// Whether a scope says in which order a pprof profile had its sample types.
    has_order: bool,
}

impl<'a> JoinedHeaders<'a> {
    pub fn add_resource(&mut self, bytes: &'a [u8], dictionary: &mut DecodedDictionary<'_>) -> Result<()> {
        let (texts, resource) = (&mut dictionary.texts, self.resources.len());
        texts.allowance.take(size_of::<usize>())?;
        each("description", bytes, resource_profiles::RESOURCE, |_, bytes| {
            let described: proto::Resource = decode_nested(bytes, texts.allowance)?;
            texts.key_values(&described.attributes, self.resources.items_mut())
        })?;
        self.resources.close();
        each("scope", bytes, resource_profiles::SCOPE_PROFILES, |scope, bytes| {
            self.add_scope(bytes, [resource, scope], dictionary)
        })
    }

    /// OTLP's viewers show the first sample type. Without a default, pprof's would show the last.
    pub fn choose_default_type(&mut self) {
        if let [first, _, ..] = &self.header.sample_types[..]
            && !self.has_order
            && self.header.default_sample_type.is_empty()
        {
            self.header.default_sample_type.clone_from(&first.name);
        }
    }

    fn add_scope(
        &mut self,
        bytes: &'a [u8],
        [resource, scope]: [usize; 2],
        dictionary: &mut DecodedDictionary<'_>,
    ) -> Result<()> {
        let (texts, mut attributes) = (&mut dictionary.texts, Vec::new());
        each("description", bytes, scope_profiles::SCOPE, |_, bytes| {
            let described: proto::InstrumentationScope = decode_nested(bytes, texts.allowance)?;
            texts.key_values(&described.attributes, &mut attributes)
        })?;
        let order = self.take_scope_attributes(&attributes, dictionary)?;

        let (first, mut types) = (self.sources.len(), Vec::new());
        each("profile", bytes, scope_profiles::PROFILE, |number, bytes| {
            dictionary.texts.allowance.take(size_of::<SourceProfile<'_>>() + 2 * HASH_ENTRY_BYTES)?;
            let (sample_type, attributes) = self.add_profile(bytes, dictionary)?;
            types.push(sample_type);
            let place = ProfilePlace { resource, scope, profile: number };
            self.sources.push(SourceProfile { bytes, place, column: 0, attributes });
            Ok(())
        })?;

        // Profiles of one type add up, unless the order says that they were columns of one pprof profile.
        let were_columns = order.len() == types.len();
        self.has_order |= !order.is_empty();
        let (mut numbers, mut earlier) = (Vec::from_iter(0..types.len()), HashMap::<[u32; 2], u32>::default());
        numbers.sort_by_key(|&number| were_columns.then(|| order[number]));
        for number in numbers {
            let count = earlier.entry(types[number]).or_default();
            let column = self.columns.intern((types[number], *count)) as usize;
            *count += u32::from(were_columns);
            if column == self.header.sample_types.len() {
                let sample_type = self.value_type(types[number], dictionary)?;
                self.header.sample_types.push(sample_type);
            }
            self.sources[first + number].column = column;
        }
        Ok(())
    }

    /// Returns the order of the sample types.
    fn take_scope_attributes(
        &mut self,
        attributes: &[AttributeItem],
        dictionary: &DecodedDictionary<'_>,
    ) -> Result<Vec<i64>> {
        let mut order = Vec::new();
        for values in attributes.chunk_by(|a, b| a.key == b.key) {
            match &dictionary.texts.strings[values[0].key] {
                conventions::SAMPLE_TYPE_ORDER => order.extend(values.iter().filter_map(|value| value.number)),
                conventions::KEPT_KEYS => self.kept_keys.extend(values.iter().map(|value| value.text)),
                conventions::KEPT_UNITS => self.kept_units.extend(values.iter().map(|value| value.text)),
                conventions::UNUSED_MAPPINGS => {
                    self.unused_mappings.extend(values.as_chunks().0.iter().map(unused_mapping))
                }
                conventions::DEFAULT_SAMPLE_TYPE if self.header.default_sample_type.is_empty() => {
                    self.header.default_sample_type = self.text(values[0].text, dictionary)?;
                }
                _ => {}
            }
        }
        Ok(order)
    }

    /// Returns the strings of its sample type, and the attributes that the header has no place for.
    fn add_profile(&mut self, bytes: &[u8], dictionary: &DecodedDictionary<'_>) -> Result<([u32; 2], Vec<i32>)> {
        let own: proto::Profile = decode_nested(&small_fields(bytes)?, dictionary.texts.allowance)?;
        let strings = |row: proto::ValueType| -> Result<_> {
            Ok([dictionary.texts.at(row.r#type)?, dictionary.texts.at(row.unit)?])
        };
        let period_type = own.period_type.map(strings).transpose()?;
        let period_type = period_type.map(|pair| pair.map(|id| &dictionary.texts.strings[id]).into());
        self.period.offer(period_type, own.period);
        widen_span(&mut self.header, own.time_unix_nano as i64, own.duration_nano as i64);

        let mut others = Vec::new();
        for &index in &own.attribute_indices {
            let values = dictionary.attribute(index)?;
            if !self.taken.contains(&index) && !self.take_attribute(values, dictionary)? {
                dictionary.texts.allowance.take(size_of::<i32>())?;
                others.push(index);
            } else {
                self.taken.insert(index);
            }
        }
        Ok((strings(own.sample_type.unwrap_or_default())?, others))
    }

    /// Moves an attribute such as a comment into the header. Returns false if the header has no field for it.
    fn take_attribute(&mut self, values: &[AttributeItem], dictionary: &DecodedDictionary<'_>) -> Result<bool> {
        for value in values {
            // OpenTelemetry's collector writes each comment under a key with a number.
            let key = dictionary.texts.strings[value.key].trim_end_matches(|c: char| c.is_ascii_digit());
            match key.strip_suffix('.').unwrap_or(key) {
                conventions::COMMENT => {
                    let comment = self.text(value.text, dictionary)?;
                    self.header.comments.push(comment);
                }
                conventions::DROP_FRAMES => self.header.drop_frames = self.text(value.text, dictionary)?,
                conventions::KEEP_FRAMES => self.header.keep_frames = self.text(value.text, dictionary)?,
                conventions::DOC_URL => self.header.doc_url = self.text(value.text, dictionary)?,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn value_type(&mut self, [name, unit]: [u32; 2], dictionary: &DecodedDictionary<'_>) -> Result<ValueType> {
        Ok(ValueType { name: self.text(name, dictionary)?, unit: self.text(unit, dictionary)? })
    }

    fn text(&mut self, id: u32, dictionary: &DecodedDictionary<'_>) -> Result<String> {
        let text = &dictionary.texts.strings[id];
        self.text_bytes += size_of::<String>() + text.len();
        check_header_size(self.text_bytes).map(|()| text.to_owned())
    }
}

/// Widens the header's span to hold that of a profile.
pub(super) fn widen_span(header: &mut Header, start: i64, duration: i64) {
    if header.time_nanos == 0 && (start != 0 || header.duration_nanos == 0) {
        (header.time_nanos, header.duration_nanos) = (start, duration);
    } else if start != 0 && (start, duration) != (header.time_nanos, header.duration_nanos) {
        let end = header.end_nanos().max(start.saturating_add(duration));
        header.time_nanos = header.time_nanos.min(start);
        header.duration_nanos = end.saturating_sub(header.time_nanos);
    }
}

/// A profile without its samples and its original payload.
fn small_fields(bytes: &[u8]) -> Result<Vec<u8>> {
    let (mut fields, mut small) = (Fields::new(bytes), Vec::new());
    while let (before, Some(field)) = (fields.rest(), fields.next()) {
        if ![profile::SAMPLE, profile::ORIGINAL_PAYLOAD].map(u64::from).contains(&field?.number) {
            let whole = &before[..before.len() - fields.rest().len()];
            check_header_size(small.len() + whole.len())?;
            small.extend_from_slice(whole);
        }
    }
    Ok(small)
}

fn unused_mapping(values: &[AttributeItem; 7]) -> (usize, MappingRow) {
    let [place, start, end, file_offset, bits, ..] = values.map(|value| value.number.unwrap_or(0) as u64);
    let [.., path, build_id] = values.map(|value| value.text);
    let mut row = MappingRow { start, end, file_offset, path, build_id, ..MappingRow::default() };
    flags_by_key(&mut row.flags).into_iter().zip(0..).for_each(|((_, flag), bit)| *flag = bits >> bit & 1 != 0);
    (place as usize, row)
}
