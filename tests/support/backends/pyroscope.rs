//! What a Pyroscope server with its default limits demands, and the totals that it then shows.

use super::wire::{Message, put_bytes, put_number, put_packed};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

/// The burst of its rate limit. One request must fit, with all that the server makes of it.
const MAX_BYTES: usize = 2 << 20;
const MAX_SAMPLES: usize = 16_000;
const MAX_DEPTH: usize = 1000;
/// Of 30, the server uses four for the profile's name, its service and the like.
const MAX_LABELS: usize = 26;

/// By the name of the sample type.
pub type Totals = BTreeMap<String, i64>;

/// Takes plain profile.proto.
pub fn ingest_pprof(bytes: &[u8]) -> Totals {
    assert!(bytes.len() <= MAX_BYTES, "{} bytes never pass", bytes.len());
    let profile = Message::of(bytes);
    let (strings, samples) = (profile.texts(6), profile.messages(2));
    let text = |row: &Message<'_>, field| strings[row.number(field) as usize];
    assert!(samples.len() <= MAX_SAMPLES, "{} samples", samples.len());
    for location in profile.messages(4) {
        assert!(location.number(3) != 0 || !location.bytes(4).is_empty(), "a location without anything is dropped");
    }
    let types = Vec::from_iter(profile.messages(1).iter().map(|sample_type| text(sample_type, 1)));
    types.iter().for_each(|name| assert!(is_name(name, ""), "the sample type {name}"));
    let mut totals = Totals::from_iter(types.iter().map(|&name| (name.to_owned(), 0)));
    for sample in samples {
        assert!((1..=MAX_DEPTH).contains(&sample.packed(1).len()), "a stack is dropped or cut");
        check_labels(sample.messages(3).iter().map(|label| (text(label, 1), text(label, 2))));
        assert_eq!(sample.packed(2).len(), types.len(), "a sample has one value for each type");
        for (name, value) in types.iter().zip(sample.packed(2)) {
            assert!(value as i64 >= 0, "a negative sample is dropped");
            *totals.get_mut(*name).unwrap() += value as i64;
        }
    }
    totals
}

/// Takes plain OTLP. Each of its profiles becomes a profile.proto, which is then ingested.
pub fn ingest_otlp(bytes: &[u8]) -> Totals {
    assert!(bytes.len() <= MAX_BYTES, "{} bytes never pass", bytes.len());
    let request = Message::of(bytes);
    let dictionary = request.messages(2).remove(0);
    let tables = [1, 2, 3, 4, 6, 7].map(|table| dictionary.messages(table));
    let (strings, mut totals, mut converted_bytes) = (dictionary.texts(5), Totals::new(), 0);
    for resource in request.messages(1) {
        let attributes = resource.messages(1)[0].messages(1);
        let labels = Vec::from_iter(attributes.iter().map(|pair| (pair.texts(1)[0], text_of(pair))));
        for profile in resource.messages(2).iter().flat_map(|scope| scope.messages(2)) {
            let converted = Converter { tables: &tables, strings: &strings, out: Vec::new(), ids: HashMap::new() };
            let converted = converted.convert(&profile, &labels);
            converted_bytes += converted.len();
            for (name, total) in ingest_pprof(&converted) {
                *totals.entry(name).or_default() += total;
            }
        }
    }
    assert!(converted_bytes <= MAX_BYTES, "it makes {converted_bytes} bytes of {}", bytes.len());
    totals
}

/// A profile is filed under its own time, which must be between an hour ago and ten minutes ahead.
pub fn check_time(pprof: &[u8]) {
    let (time, now) = (SystemTime::UNIX_EPOCH + Duration::from_nanos(Message::of(pprof).number(9)), SystemTime::now());
    assert!((now - Duration::from_secs(3600)..now + Duration::from_secs(600)).contains(&time), "{time:?}");
}

fn check_labels<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) {
    let mut keys = BTreeSet::new();
    for (key, value) in labels {
        assert!(is_name(key, ".") && key.len() <= 1024, "the label's key {key}");
        assert!((1..=2048).contains(&value.len()), "{key} is a number, which is dropped, or too long");
        assert!(key != "bytes" || value.parse::<u64>().is_err(), "each size would be a series");
        assert!(keys.insert(key.replace('.', "_")), "{key} is there twice");
    }
    assert!(keys.len() <= MAX_LABELS, "{} labels", keys.len());
}

fn is_name(name: &str, also: &str) -> bool {
    let is_allowed = |own: char| own.is_ascii_alphanumeric() || own == '_' || also.contains(own);
    name.chars().all(is_allowed) && name.starts_with(|first: char| !first.is_ascii_digit())
}

/// The value of an attribute, if that is text which is written in place.
fn text_of<'a>(attribute: &Message<'a>) -> &'a str {
    attribute.messages(2)[0].texts(1).first().copied().unwrap_or_default()
}

/// Makes profile.proto of one OTLP profile.
struct Converter<'a> {
    /// Mappings, locations, functions, links, attributes and stacks.
    tables: &'a [Vec<Message<'a>>; 6],
    strings: &'a [&'a str],
    out: Vec<u8>,
    /// For each field of `out`, the number of each row that is written.
    ids: HashMap<u64, HashMap<Vec<u8>, u64>>,
}

impl Converter<'_> {
    fn convert(mut self, profile: &Message<'_>, resource_labels: &[(&str, &str)]) -> Vec<u8> {
        let ([_, _, _, links, attributes, stacks], strings) = (self.tables, self.strings);
        let pair = |field| {
            let row = profile.messages(field).pop().unwrap_or_default();
            [1, 2].map(|part| strings[row.number(part) as usize])
        };
        let (sample_type, period_type, period) = (pair(1), pair(5), profile.number(6));
        assert!(period != 0 && is_name(period_type[0], ""), "a profile is named after its period type {period_type:?}");
        let is_multiplied = sample_type == ["samples", "count"] && period_type == ["cpu", "nanoseconds"];
        self.string("");
        let shown = if is_multiplied { period_type } else { sample_type }.map(|text| self.string(text));
        put_bytes(&mut self.out, 1, &numbers(1, &shown));

        for sample in profile.messages(2) {
            let value = match (&sample.packed(4)[..], sample.packed_fixed(5).len()) {
                ([], times) => times as u64,
                (&[value], _) => value,
                (values, _) => panic!("a sample has {} values", values.len()),
            };
            let own = sample.packed(2).into_iter().map(|index| &attributes[index as usize]);
            let own = Vec::from_iter(own.map(|row| (strings[row.number(1) as usize], text_of(row))));
            check_labels(own.iter().chain(resource_labels).copied());
            let link = &links[sample.number(3) as usize];
            let hex = |field| String::from_iter(link.bytes(field).concat().iter().map(|byte| format!("{byte:02x}")));
            let ids = [("trace_id", hex(1)), ("span_id", hex(2))];

            let (mut row, stack) = (Vec::new(), stacks[sample.number(1) as usize].packed(1));
            put_packed(&mut row, 1, stack.into_iter().map(|index| self.location(index)));
            put_packed(&mut row, 2, [if is_multiplied { value * period } else { value }]);
            for (key, text) in own.into_iter().chain(ids.iter().map(|(key, id)| (*key, &**id))) {
                if !text.is_empty() {
                    put_bytes(&mut row, 3, &numbers(1, &[self.string(key), self.string(text)]));
                }
            }
            put_bytes(&mut self.out, 2, &row);
        }
        self.out
    }

    fn location(&mut self, index: u64) -> u64 {
        let [mappings, locations, functions, ..] = self.tables;
        let location = &locations[index as usize];
        let mapping = &mappings[location.number(1) as usize];
        let path = self.string(self.strings[mapping.number(4) as usize]);
        let mapping = self.row(3, numbers(2, &[mapping.number(1), mapping.number(2), mapping.number(3), path]));
        let mut row = numbers(2, &[mapping, location.number(2)]);
        for line in location.messages(3) {
            let function = &functions[line.number(1) as usize];
            let [name, system_name, file] =
                [1, 2, 3].map(|own| self.string(self.strings[function.number(own) as usize]));
            let function = self.row(5, numbers(2, &[name, system_name, file, function.number(4)]));
            put_bytes(&mut row, 4, &numbers(1, &[function, line.number(2)]));
        }
        self.row(4, row)
    }

    /// Writes a row of a table once, behind an id, and returns that.
    fn row(&mut self, field: u64, rest: Vec<u8>) -> u64 {
        let ids = self.ids.entry(field).or_default();
        let next = ids.len() as u64 + 1;
        *ids.entry(rest).or_insert_with_key(|rest| {
            put_bytes(&mut self.out, field, &[&numbers(1, &[next])[..], rest].concat());
            next
        })
    }

    fn string(&mut self, text: &str) -> u64 {
        let ids = self.ids.entry(6).or_default();
        let next = ids.len() as u64;
        *ids.entry(text.into()).or_insert_with(|| {
            put_bytes(&mut self.out, 6, text.as_bytes());
            next
        })
    }
}

/// A message that has these numbers in the fields from `first` on.
fn numbers(first: u64, values: &[u64]) -> Vec<u8> {
    let mut out = Vec::new();
    values
        .iter()
        .zip(first..)
        .filter(|&(&value, _)| value != 0)
        .for_each(|(&value, at)| put_number(&mut out, at, value));
    out
}
