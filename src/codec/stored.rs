//! Reads a stored profile of either format, for a caller that has looked at its first bytes.

use super::allowance::Allowance;
use super::gunzip::SourceBytes;
use super::protobuf::message::{Fields, Payload};
use crate::{Profile, Result};
use std::io::Read;

/// Whether `head` is the start of an OTLP profile. Ask this before asking whether it is text, as its start can be.
pub(crate) fn is_otlp(head: &[u8]) -> bool {
    let Some((&key, mut rest)) = head.split_first() else { return false };
    let Ok(len) = prost::decode_length_delimiter(&mut rest) else { return false };
    let inner = &rest[..len.min(rest.len())];
    // All fields of OTLP's two messages have a length. The last one may be cut off by the end of `head`.
    let (mut fields, mut highest) = (Fields::new(inner), 0);
    let stopped_at = loop {
        match (fields.rest(), fields.next()) {
            (_, Some(Ok(field))) if matches!(field.payload, Payload::Bytes(_)) => highest = highest.max(field.number),
            (rest, _) => break rest.first().copied().filter(|_| inner.len() < len).or(rest.first().map(|_| 0)),
        }
    };
    match (key, stopped_at) {
        // A resource and its scopes, where pprof has a sample type of two numbers.
        (0x0a, None) => matches!(highest, 2 | 3) && inner.contains(&0x12),
        (0x0a, Some(0x12)) => highest <= 1,
        (0x0a, Some(_)) => highest == 2,
        // The dictionary, where pprof has a sample of three fields.
        (0x12, None) => highest > 3,
        (0x12, Some(next)) => highest > 3 || next != 0 && inner.starts_with(&[0x0a, 0]) && len > 1 << 16,
        _ => false,
    }
}

/// Reads uncompressed profile.proto, or OTLP if `head`, its start, says so. `source` is from the [`Gunzip`] that
/// `whole` comes through: the memory that a read may take goes by the size of the file. Trace links are labels in
/// both formats.
///
/// [`Gunzip`]: super::gunzip::Gunzip
pub(crate) fn read(head: &[u8], whole: &mut dyn Read, source: SourceBytes) -> Result<Profile> {
    let allowance = Allowance::new(source);
    match is_otlp(head) {
        #[cfg(feature = "otlp")]
        true => super::otlp::read::read(whole, &allowance, super::otlp::read::LinkForm::Labels),
        #[cfg(not(feature = "otlp"))]
        true => Err(crate::Error::new(crate::ErrorKind::Unsupported, "this is OTLP, which needs the feature `otlp`")),
        false => super::pprof::decode::read(whole, &allowance),
    }
}
