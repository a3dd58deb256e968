//! Tells OTLP from pprof by its first bytes. Neither has a magic number.

use super::length_prefix::{ZSTD_MAGIC, has_length_prefix};
use super::protobuf::message::{Fields, Payload};

/// Whether `head` is the start of an OTLP file. Ask this before asking whether it is text, as its start can be.
pub(crate) fn is_otlp(head: &[u8]) -> bool {
    let Some((prefix, rest)) = head.split_first_chunk().filter(|_| has_length_prefix(head)) else {
        return is_otlp_message(head);
    };
    rest.starts_with(ZSTD_MAGIC) || is_otlp_message(&rest[..rest.len().min(u32::from_be_bytes(*prefix) as usize)])
}

/// Both formats start with field 1 or 2, so this looks at the fields inside that one.
fn is_otlp_message(head: &[u8]) -> bool {
    // The keys of fields 1 and 2, with a length.
    const FIELD_1: u8 = 0x0a;
    const FIELD_2: u8 = 0x12;
    let Some((&key, mut rest)) = head.split_first() else { return false };
    let Ok(len) = prost::decode_length_delimiter(&mut rest) else { return false };
    let inner = &rest[..len.min(rest.len())];
    // All fields of OTLP's two messages have a length. The last one may be cut off by the end of `head`.
    let (mut fields, mut highest) = (Fields::new(inner), 0);
    // The key of the inner field that is cut off; 0 for one that cannot be OTLP's; `None` if all are whole.
    let stopped_at = loop {
        match (fields.rest(), fields.next()) {
            (_, Some(Ok(field))) if matches!(field.payload, Payload::Bytes(_)) => highest = highest.max(field.number),
            (rest, _) => break rest.first().copied().filter(|_| inner.len() < len).or(rest.first().map(|_| 0)),
        }
    };
    match (key, stopped_at) {
        // A resource and its scopes, where pprof has a sample type of two numbers.
        (FIELD_1, None) => matches!(highest, 2 | 3) && inner.contains(&FIELD_2),
        (FIELD_1, Some(FIELD_2)) => highest <= 1,
        (FIELD_1, Some(_)) => highest == 2,
        // The dictionary, where pprof has a sample of three fields.
        (FIELD_2, None) => highest > 3,
        (FIELD_2, Some(next)) => highest > 3 || next != 0 && inner.starts_with(&[FIELD_1, 0]) && len > 1 << 16,
        _ => false,
    }
}
