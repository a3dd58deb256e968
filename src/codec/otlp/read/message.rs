//! Reads one message, and puts its profile together.

use super::dictionary::DecodedDictionary;
use super::headers::{JoinedHeaders, ProfilePlace};
use super::revision;
use super::rows::each;
use super::samples::{LinkForm, SampleReader};
use crate::codec::allowance::Allowance;
use crate::codec::otlp::schema::{data, table};
use crate::codec::protobuf::stream::{FieldSize, FieldStream};
use crate::profile::MappingRow;
use crate::util::intern::Lists;
use crate::{Error, Profile, Result};
use std::io::Read;

pub(super) fn read(input: &mut dyn Read, allowance: &Allowance, link_form: LinkForm) -> Result<Profile> {
    let (mut resources, mut encoded) = (Lists::default(), Vec::new());
    let mut has_strings = false;
    let mut fields = FieldStream::new(input, "OTLP", FieldSize::Any(allowance));
    while let Some(next) = fields.next()? {
        let payload = match (u8::try_from(next.number), next.payload) {
            (Ok(data::RESOURCE_PROFILES | data::DICTIONARY), Some(payload)) => payload,
            (Ok(data::RESOURCE_PROFILES | data::DICTIONARY), None) => return Err(fields.wrong_format()),
            _ => continue,
        };
        allowance.take(size_of::<usize>() + payload.len())?;
        match next.number == u64::from(data::DICTIONARY) {
            true if starts_string_table(payload) && std::mem::replace(&mut has_strings, true) => {
                return Err(Error::malformed(
                    "it has two OTLP messages end to end, each with its own dictionary; keep them in separate files, \
                     and merge those",
                ));
            }
            // In protobuf, a field that comes twice is the two joined.
            true => encoded.extend_from_slice(payload),
            false => _ = resources.push(payload.iter().copied()),
        }
    }
    drop(fields);
    revision::refuse_older(&resources, &encoded)?;
    let mut dictionary = DecodedDictionary::decode(&encoded, allowance).map_err(|error| error.at("dictionary"))?;
    drop(encoded);

    let mut headers = JoinedHeaders::default();
    for (number, bytes) in resources.iter().enumerate() {
        headers.add_resource(bytes, &mut dictionary).map_err(|error| error.at(format_args!("resource {number}")))?;
    }
    headers.choose_default_type();
    let mut samples = SampleReader::new(&mut dictionary, &headers, link_form);
    for source in &headers.sources {
        let ProfilePlace { resource, scope, profile } = source.place;
        let place = |error: Error| error.at(format_args!("resource {resource}: scope {scope}: profile {profile}"));
        samples.read(source).map_err(place)?;
    }
    drop(samples);

    let DecodedDictionary { mut profile, texts, main_mapping, .. } = dictionary;
    (profile.header, profile.symbols.strings) = (headers.header, texts.strings);
    headers.period.apply(&mut profile.header);
    if texts.left_out > 0 {
        profile
            .diagnostics
            .notes
            .push(format!("attributes left out because their value is nested: {}", texts.left_out));
    }
    order_mappings(&mut profile, main_mapping, headers.unused_mappings);
    Ok(profile.compact_keeping_all())
}

/// Whether a dictionary's first string is the empty one, as it is only at the start of a string table.
fn starts_string_table(dictionary: &[u8]) -> bool {
    let mut starts = false;
    // Damage is reported when the dictionary is decoded.
    _ = each("string", dictionary, table::STRING, |index, text| {
        starts |= index == 0 && text.is_empty();
        Ok(())
    });
    starts
}

/// Puts the main mapping first, and the unused ones back in their places.
fn order_mappings(profile: &mut Profile, main: Option<usize>, mut unused: Vec<(usize, MappingRow)>) {
    let old = std::mem::take(&mut profile.mappings);
    let (mut order, mut ids) = (Vec::from_iter(0..old.len()), vec![0; old.len()]);
    order.sort_by_key(|&id| Some(id) != main);
    unused.sort_by_key(|&(place, _)| place);
    let mut unused = unused.into_iter().peekable();
    for id in order {
        while let Some((_, row)) = unused.next_if(|&(place, _)| place <= profile.mappings.len()) {
            profile.mappings.push(row);
        }
        ids[id] = profile.mappings.len() as u32;
        profile.mappings.push(old[id]);
    }
    profile.mappings.extend(unused.map(|(_, row)| row));
    profile.locations.iter_mut().for_each(|row| row.mapping = row.mapping.map(|id| ids[id as usize]));
}
