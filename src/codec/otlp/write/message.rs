//! Puts the parts of the message together.

use super::attributes::AttributeTable;
use super::dictionary::{DictionaryEncoder, used_mappings};
use super::labels::LabelPlan;
use super::resources::ResourceEncoder;
use super::samples::GroupedSamples;
use crate::Profile;
use crate::codec::gzip::{self, PIECE_BYTES};
use crate::codec::options::WriteOptions;
use crate::codec::otlp::schema::data;
use crate::codec::protobuf::wire::LENGTH_DELIMITED;
use foldhash::HashSet;
use std::borrow::Cow;
use std::io::{self, Write};

pub(in crate::codec::otlp) fn write(profile: &Profile, options: &WriteOptions, out: &mut dyn Write) -> io::Result<()> {
    let profile = &*without_repeats(profile);
    let (mut attributes, used) = (AttributeTable::default(), used_mappings(profile));
    let labels = LabelPlan::new(profile, &mut attributes);
    let groups = GroupedSamples::new(profile, &labels);
    let resources = ResourceEncoder::new(profile, &labels, &groups, &mut attributes).encode(&used);
    let dictionary = DictionaryEncoder::new(profile, &groups, attributes, &used);

    let chunks: Vec<&[u8]> = resources.chunks(PIECE_BYTES).collect();
    let mut pieces = gzip::pack(chunks.len() + dictionary.pieces(), options, |piece, out| match chunks.get(piece) {
        Some(chunk) => out.extend_from_slice(chunk),
        None => dictionary.encode(piece - chunks.len(), out),
    })?;
    // The dictionary's length is known only now.
    let len = pieces[chunks.len()..].iter().map(|piece| piece.plain_len).sum();
    let opening = gzip::pack(1, options, |_, out| {
        out.push(data::DICTIONARY << 3 | LENGTH_DELIMITED);
        _ = prost::encode_length_delimiter(len, out);
    })?;
    pieces.splice(chunks.len()..chunks.len(), opening);
    gzip::write(&pieces, options, out)
}

/// The size of the profile as plain OTLP.
pub(in crate::codec) fn encoded_len(profile: &Profile) -> usize {
    let mut bytes = Vec::new();
    // Writing plain bytes to a `Vec` cannot fail.
    _ = write(profile, &WriteOptions::new().with_gzip_level(None), &mut bytes);
    bytes.len()
}

/// The profile with no row twice, and with equal stacks next to each other. What we resolve is like that already.
fn without_repeats(profile: &Profile) -> Cow<'_, Profile> {
    let mut mappings = HashSet::default();
    // An attribute holds all the values of its key, and has one unit.
    let mixes_units = profile.label_sets.iter().any(|set| {
        let mut numbers: smallvec::SmallVec<[_; 8]> =
            set.iter().filter(|label| label.is_number()).map(|label| (label.key, label.unit)).collect();
        numbers.sort_unstable();
        numbers.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
    });
    if profile.is_compact && !mixes_units && profile.mappings.iter().all(|row| mappings.insert(row)) {
        return Cow::Borrowed(profile);
    }
    let mut profile = profile.clone();
    profile.replace_mappings(profile.mappings.clone());
    if mixes_units {
        profile.give_each_key_one_unit();
    }
    Cow::Owned(profile.compact_keeping_all())
}
