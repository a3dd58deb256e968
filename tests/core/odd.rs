//! Stored profiles that are valid, but that no producer would write. Work that grew with the product of their two
//! sizes would take hundreds of gigabytes.

use crate::support::reread;
use pprof_deck::{Budget, Counter, Frame, FrameSink, Mapping, Profile, Result, Symbolizer};
use prost::encoding::encode_varint;

const ROWS: u64 = 20_000;
const LONG: usize = 8 << 20;

/// A message of numbers, which are the fields from 1 on, and then `rest`.
fn message(field: u8, numbers: &[u64], rest: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    for (&number, field) in numbers.iter().zip(1u8..) {
        body.push(field << 3);
        encode_varint(number, &mut body);
    }
    let mut bytes = vec![field << 3 | 2];
    encode_varint((body.len() + rest.len()) as u64, &mut bytes);
    [&bytes, &body, rest].concat()
}

/// `strings` are numbered from 2. `row` gives the mapping, if any, and the labels of sample `id`, whose one location
/// is at the address `id`.
fn stored(strings: &[&str], row: impl Fn(u64) -> (Option<[u64; 2]>, Vec<u8>)) -> Profile {
    let mut bytes = [message(1, &[1, 1], &[]), message(3, &[ROWS + 1, 0, ROWS + 1, 0, 2], &[])].concat();
    ["", "n"].iter().chain(strings).for_each(|text| bytes.extend(message(6, &[], text.as_bytes())));
    for id in 1..=ROWS {
        let (mapping, labels) = row(id);
        if let Some([path, build_id]) = mapping {
            bytes.extend(message(3, &[id, id, id + 1, id, path, build_id], &[]));
        }
        bytes.extend(message(4, &[id, if mapping.is_some() { id } else { ROWS + 1 }, id], &[]));
        bytes.extend(message(2, &[id, 1], &labels));
    }
    Profile::read(&bytes[..]).unwrap()
}

/// Has debug info for the address 1, and otherwise notes the module's path.
struct Picky;

impl Symbolizer for Picky {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        match addresses[0] {
            1 => sink.push(0, &Frame::new("f").with_line(1)),
            _ => sink.note(module.path().to_string_lossy()),
        }
        Ok(())
    }
}

#[test]
fn long_path_or_build_id_of_many_mappings_is_kept_and_not_looked_up() {
    let long = "x".repeat(LONG);
    let profile = stored(&["app", &long], |id| (Some([[3, 0], [2, 3]][id as usize % 2]), Vec::new())).symbolize(&Picky);
    assert_eq!(profile.diagnostics().count(Counter::UnresolvedAddress), ROWS);
    let note = "its path or build id is over 4096 bytes";
    assert!(profile.diagnostics().modules().iter().all(|module| module.notes().eq([note])));
    assert_eq!(profile.mappings().filter(|mapping| mapping.path().len() == LONG).count() as u64, ROWS / 2);
}

#[test]
fn notes_and_made_up_names_do_not_repeat_a_path_without_bound() {
    let path = "é".repeat(2048);
    let many = stored(&[&path], |_| (Some([2, 0]), Vec::new())).symbolize(&Picky);
    let notes = many.diagnostics().modules().iter().flat_map(|module| module.notes());
    assert!((16 << 20..17 << 20).contains(&notes.map(str::len).sum::<usize>()));

    let one = stored(&[&path], |_| (None, Vec::new())).symbolize(&Picky);
    let name = format!("{}+0x2", "é".repeat(127));
    assert!(one.samples().any(|sample| sample.frames().any(|frame| frame.name() == name)));
}

#[test]
fn long_logical_label_of_many_label_sets_is_read_once() {
    let ranges = "0..0,".repeat(LONG / 20) + "0..";
    let labels = |id| [message(3, &[3, 4], &[]), message(3, &[1, 0, id], &[])].concat();
    let profile = stored(&["app", "pprof_deck::logical", &ranges], |id| (None, labels(id))).symbolize(&());
    let short = Some(pprof_deck::LabelValue::Text("0.."));
    assert_eq!(profile.samples().filter(|sample| sample.label("pprof_deck::logical") == short).count() as u64, ROWS);
}

#[test]
fn long_keys_in_any_order_merge_cancel_and_fit() {
    let keys = ["a", "b"].map(|end| "k".repeat(LONG) + end);
    let [one, other] = [[3, 4], [4, 3]].map(|order| {
        let labels = |id| order.map(|key| message(3, &[key, 0, id], &[])).concat();
        stored(&["app", &keys[0], &keys[1]], |id| (None, labels(id)))
    });
    assert_eq!(Profile::diff(&one, &other).unwrap().samples().len(), 0);
    let sum = Profile::merge([&one, &other]).unwrap();
    assert_eq!(sum.samples().len() as u64, ROWS);
    assert_eq!(reread(&sum.fit(&Budget::new().with_max_samples(1)).unwrap()).totals(), [2 * ROWS as i64]);
}
