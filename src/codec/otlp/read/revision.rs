//! Recognizes the schemas before 1.10. No file names its schema, and an older one can parse as 1.10 and mean
//! something else, because 1.10 renumbered the fields of a sample:
//!
//! | Field | 1.8 and 1.9 | 1.10 |
//! |---|---|---|
//! | 2 | Values | Attribute indexes |
//! | 3 | Attribute indexes; before 1.8, values | Link index |
//! | 4 | Link index | Values |
//! | 5 | Timestamps | Timestamps |
//!
//! A list in field 3 proves an older schema. Without one, a file is older if all its samples make sense in the left
//! column, and some make none in the right.

use crate::codec::otlp::schema::{location, mapping, profile, resource_profiles, sample, scope, scope_profiles, table};
use crate::codec::protobuf::message::{Fields, Payload};
use crate::util::intern::Lists;
use crate::{Error, ErrorKind, Result};
use foldhash::HashSet;
use prost::encoding::decode_varint;

/// Damaged fields are passed over here, and reported when the message is decoded.
pub(super) fn refuse_older(resources: &Lists<u8>, dictionary: &[u8]) -> Result<()> {
    let scopes = (0..resources.len() as u32).flat_map(|id| messages(&resources[id], resource_profiles::SCOPE_PROFILES));
    // We have never written an older schema, so our own files need no guess.
    let mut descriptions = scopes.clone().flat_map(|own| messages(own, scope_profiles::SCOPE));
    let is_ours = descriptions.any(|own| messages(own, scope::NAME).eq([env!("CARGO_PKG_NAME").as_bytes()]));
    let profiles = scopes.flat_map(|scope| messages(scope, scope_profiles::PROFILE));
    if is_ours || !is_older(profiles, dictionary) {
        return Ok(());
    }
    let message = "this is OTLP in a schema before 1.10, which is not supported; write it with a newer producer";
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn is_older<'a>(profiles: impl Iterator<Item = &'a [u8]> + Clone, dictionary: &[u8]) -> bool {
    // The first schemas had a container with a start time in the place of a profile, and others a list in field 3.
    let is_number = |payload| matches!(payload, Payload::Number(_));
    let first = profiles.clone().next().unwrap_or_default();
    if payloads(first, profile::SAMPLE).take(1).any(is_number) || messages(first, profile::TIME).next().is_some() {
        return true;
    }
    let samples = profiles.clone().flat_map(|own| messages(own, profile::SAMPLE));
    let links = messages(dictionary, table::LINK).count() as u64;
    for own in samples.clone() {
        if messages(own, sample::LINK).next().is_some() {
            return true;
        }
        if !fits_older(own, links) {
            return false;
        }
    }

    // Values that are read as attribute indexes give none, repeat, or hit the attribute of something other than a sample.
    let attributes = messages(dictionary, table::ATTRIBUTE).count() as u64;
    let mut of_others = HashSet::default();
    of_others.extend(messages(dictionary, table::MAPPING).flat_map(|row| numbers(row, mapping::ATTRIBUTES)));
    of_others.extend(messages(dictionary, table::LOCATION).flat_map(|row| numbers(row, location::ATTRIBUTES)));
    of_others.extend(profiles.flat_map(|own| numbers(own, profile::ATTRIBUTES)));
    let (mut seen, has) = (HashSet::default(), |own: &[u8], field| payloads(own, field).next().is_some());
    let makes_no_sense = |own: &[u8]| {
        seen.clear();
        let is_odd = |index| !(1..attributes).contains(&index) || of_others.contains(&index) || !seen.insert(index);
        !has(own, sample::VALUES) && !has(own, sample::TIMES)
            || numbers(own, sample::ATTRIBUTES).any(is_odd)
            || numbers(own, sample::LINK).any(|link| link >= links.max(1))
    };
    // Link indexes that are read as values leave the link table unused.
    let any_has = |field| samples.clone().any(|own| has(own, field));
    samples.clone().any(makes_no_sense) || any_has(sample::VALUES) && !any_has(sample::LINK)
}

/// Whether a sample can be one of 1.8 or 1.9, in a file whose link table has `links` entries.
fn fits_older(own: &[u8], links: u64) -> bool {
    let values = numbers(own, sample::ATTRIBUTES).count();
    let times = payloads(own, sample::TIMES).map(|payload| match payload {
        Payload::Number(_) => 1,
        Payload::Bytes(bytes) => bytes.len() / size_of::<u64>(),
    });
    let has_a_shape = match times.sum::<usize>() {
        0 => values == 1,
        times => values == 0 || values == times,
    };
    let is_link = |(at, payload)| at == 0 && matches!(payload, Payload::Number(link) if (1..links).contains(&link));
    has_a_shape && payloads(own, sample::VALUES).enumerate().all(is_link)
}

fn payloads(message: &[u8], number: u8) -> impl Iterator<Item = Payload<'_>> + Clone {
    Fields::new(message).flatten().filter(move |field| field.number == u64::from(number)).map(|field| field.payload)
}

/// The occurrences of a field that have a length: messages, or packed lists.
fn messages(message: &[u8], number: u8) -> impl Iterator<Item = &[u8]> + Clone {
    payloads(message, number).filter_map(|payload| if let Payload::Bytes(bytes) = payload { Some(bytes) } else { None })
}

/// The numbers of a repeated field, packed or not.
fn numbers(message: &[u8], number: u8) -> impl Iterator<Item = u64> {
    payloads(message, number).flat_map(|payload| {
        let (single, mut packed) = match payload {
            Payload::Number(number) => (Some(number), &[][..]),
            Payload::Bytes(bytes) => (None, bytes),
        };
        single.into_iter().chain(std::iter::from_fn(move || decode_varint(&mut packed).ok()))
    })
}
