//! Encodes a profile in pieces. Protobuf messages concatenate, so each piece can be made on its own.

use super::schema::{field, proto};
use super::spans::SpanRows;
use crate::Profile;
use crate::codec::gzip;
use crate::codec::protobuf::wire::{LENGTH_DELIMITED, Wire};
use crate::profile::{LabelRow, MappingFlags, ValueType};
use crate::util::intern::Strings;
use prost::Message;
use std::io;
use std::ops::Range;

pub(super) struct PprofPieces<'a> {
    profile: &'a Profile,
    /// The samples to write, if the profile has links.
    spans: Option<SpanRows>,
    /// A field and a range of its rows. The header follows as the last piece.
    ranges: Vec<(u8, Range<u32>)>,
}

impl<'a> PprofPieces<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut ranges = Vec::new();
        let mut cut = |field: u8, sizes: &mut dyn Iterator<Item = usize>| {
            ranges.extend(gzip::cut(sizes).into_iter().map(|range| (field, range)));
        };
        let spans = SpanRows::of(profile);
        let size = |id: u32| {
            8 + 2 * profile.samples.stacks[id].len() + 8 * profile.label_sets[profile.samples.labels[id as usize]].len()
        };
        match &spans {
            Some(spans) => cut(field::SAMPLE, &mut spans.rows.iter().map(|row| 16 + size(row.sample))),
            None => cut(field::SAMPLE, &mut (0..profile.samples.labels.len() as u32).map(size)),
        }
        cut(field::MAPPING, &mut profile.mappings.iter().map(|_| 32));
        cut(field::LOCATION, &mut profile.locations.iter().map(|row| 16 + 10 * profile.lines[row.lines].len()));
        cut(field::FUNCTION, &mut profile.symbols.functions.iter().map(|_| 16));
        let added = spans.iter().flat_map(|spans| spans.strings.iter().skip(1));
        cut(field::STRING, &mut profile.symbols.strings.iter().chain(added).map(|text| 2 + text.len()));
        Self { profile, spans, ranges }
    }

    pub fn len(&self) -> usize {
        self.ranges.len() + 1
    }

    pub fn for_each(&self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut bytes = Vec::new();
        (0..self.len()).try_for_each(|piece| {
            self.encode(piece, &mut bytes);
            take(&bytes)
        })
    }

    /// Replaces `out` with a piece.
    pub fn encode(&self, piece: usize, out: &mut Vec<u8>) {
        out.clear();
        match self.ranges.get(piece).cloned() {
            Some((field::SAMPLE, rows)) => self.samples(rows, out),
            Some((field::MAPPING, rows)) => self.mappings(rows, out),
            Some((field::LOCATION, rows)) => self.locations(rows, out),
            Some((field::FUNCTION, rows)) => self.functions(rows, out),
            Some((_, rows)) => {
                let mut wire = Wire::new(out);
                rows.for_each(|id| wire.bytes(field::STRING, self.string(id).as_bytes()));
            }
            None => self.header(out),
        }
    }

    fn string(&self, id: u32) -> &str {
        let known = &self.profile.symbols.strings;
        match (&self.spans, id.checked_sub(known.len() as u32)) {
            (Some(spans), Some(added)) => &spans.strings[added + 1],
            _ => &known[id],
        }
    }

    fn samples(&self, rows: Range<u32>, out: &mut Vec<u8>) {
        let (profile, mut wire) = (self.profile, Wire::new(out));
        let labels = |id: u32| profile.label_sets[profile.samples.labels[id as usize]].iter().copied();
        let Some(spans) = &self.spans else {
            return rows
                .for_each(|id| put_sample(&profile.samples.stacks[id], profile.values(id), labels(id), &mut wire));
        };
        for at in rows.map(|at| at as usize) {
            let (row, values) = (&spans.rows[at], &spans.values[at * profile.columns()..][..profile.columns()]);
            put_sample(&profile.samples.stacks[row.sample], values, spans.labels(row, labels(row.sample)), &mut wire);
        }
    }

    fn mappings(&self, rows: Range<u32>, out: &mut Vec<u8>) {
        for id in rows {
            let row = &self.profile.mappings[id as usize];
            let MappingFlags { has_functions, has_filenames, has_line_numbers, has_inline_frames } = row.flags;
            let message = proto::Mapping {
                id: wire_id(id),
                memory_start: row.start,
                memory_limit: row.end,
                file_offset: row.file_offset,
                filename: row.path.into(),
                build_id: row.build_id.into(),
                has_functions,
                has_filenames,
                has_line_numbers,
                has_inline_frames,
            };
            put(field::MAPPING, &message, out);
        }
    }

    fn locations(&self, rows: Range<u32>, out: &mut Vec<u8>) {
        let mut wire = Wire::new(out);
        for id in rows {
            let row = &self.profile.locations[id as usize];
            wire.nested(field::LOCATION, |location| {
                location.numbers([wire_id(id), row.mapping.map_or(0, wire_id), row.address]);
                for row in &self.profile.lines[row.lines] {
                    location.nested(field::location::LINE, |line| {
                        line.numbers([wire_id(row.function), row.line as u64, row.column as u64]);
                    });
                }
                location.number(field::location::IS_FOLDED, row.folded.into());
            });
        }
    }

    fn functions(&self, rows: Range<u32>, out: &mut Vec<u8>) {
        for id in rows {
            let row = &self.profile.symbols.functions[id as usize];
            let [name, system_name, filename] = [row.name, row.system_name, row.file].map(i64::from);
            let message = proto::Function { id: wire_id(id), name, system_name, filename, start_line: row.start_line };
            put(field::FUNCTION, &message, out);
        }
    }

    /// The last piece: the fields that are in no table. Any new strings that they need are appended to the string table.
    fn header(&self, out: &mut Vec<u8>) {
        let (header, known) = (&self.profile.header, &self.profile.symbols.strings);
        let written = known.len() + self.spans.as_ref().map_or(0, |spans| spans.strings.len() - 1);
        let mut added = Strings::default();
        let mut text = |text: &str| {
            known.find(text).map_or_else(
                || {
                    let (count, number) = (added.len(), added.intern(text));
                    if added.len() > count {
                        Wire::new(out).bytes(field::STRING, text.as_bytes());
                    }
                    written as i64 - 1 + i64::from(number)
                },
                i64::from,
            )
        };
        let mut value_type = |row: &ValueType| proto::ValueType { r#type: text(&row.name), unit: text(&row.unit) };
        let message = proto::Profile {
            sample_type: header.sample_types.iter().map(&mut value_type).collect(),
            period_type: header.period_type.as_ref().map(&mut value_type),
            period: header.period,
            time_nanos: header.time_nanos,
            duration_nanos: header.duration_nanos,
            comment: header.comments.iter().map(|comment| text(comment)).collect(),
            default_sample_type: text(&header.default_sample_type),
            drop_frames: text(&header.drop_frames),
            keep_frames: text(&header.keep_frames),
            doc_url: text(&header.doc_url),
            ..proto::Profile::default()
        };
        out.extend(message.encode_to_vec());
    }
}

#[inline(always)]
fn put_sample(stack: &[u32], values: &[i64], labels: impl Iterator<Item = LabelRow>, wire: &mut Wire<'_>) {
    wire.nested(field::SAMPLE, |sample| {
        sample.packed(field::sample::LOCATION_ID, stack.iter().map(|&id| wire_id(id)));
        sample.packed(field::sample::VALUE, values.iter().map(|&value| value as u64));
        for row in labels {
            sample.nested(field::sample::LABEL, |label| {
                label.numbers([row.key.into(), row.text.into(), row.number as u64, row.unit.into()]);
            });
        }
    });
}

/// Our rows count from 0, and pprof's ids from 1.
#[inline]
fn wire_id(index: u32) -> u64 {
    u64::from(index) + 1
}

#[inline]
fn put(field: u8, message: &impl Message, out: &mut Vec<u8>) {
    out.push(field << 3 | LENGTH_DELIMITED);
    // A `Vec` grows, so encoding into one cannot fail.
    _ = message.encode_length_delimited(out);
}

#[cfg(test)]
mod tests {
    use crate::Profile;
    use crate::WriteOptions;
    use crate::codec::pprof::schema::proto;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;

    fn number() -> impl Strategy<Value = i64> {
        (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn samples_and_locations_have_the_bytes_that_prost_gives_them(
            depth in prop_oneof![0..200usize, 16_370..16_390usize],
            (value, label, address, is_folded) in (number(), number(), number(), any::<bool>()),
            lines in prop::collection::vec((number(), number()), 0..20),
        ) {
            let line = lines.iter().map(|&(line, column)| proto::Line { function_id: 1, line, column }).collect();
            let label = vec![proto::Label { key: 1, str: 0, num: label, num_unit: 2 }];
            let rows = proto::Profile {
                sample: vec![proto::Sample { location_id: vec![1; depth], value: vec![value], label }],
                location: vec![proto::Location { id: 1, mapping_id: 0, address: address as u64, line, is_folded }],
                ..proto::Profile::default()
            };
            let whole = proto::Profile {
                sample_type: vec![proto::ValueType { r#type: 1, unit: 2 }],
                function: vec![proto::Function { id: 1, name: 1, ..proto::Function::default() }],
                string_table: ["", "a", "b"].map(String::from).into(),
                ..rows.clone()
            };
            let (profile, mut ours) = (Profile::read(&whole.encode_to_vec()[..]).unwrap(), Vec::new());
            profile.write_with(&mut ours, &WriteOptions::new().with_gzip_level(None)).unwrap();
            prop_assert!(ours.starts_with(&rows.encode_to_vec()));
        }
    }
}
