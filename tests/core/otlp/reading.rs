//! Files as other producers write them, and broken ones.

use super::{machine, otlp_bytes, read, through_otlp};
use crate::codec::{field, gzip};
use crate::plain_bytes;
use crate::support::stack_text;
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{ErrorKind, Frame, Labels, Profile, Sample, Segment};

const STRINGS: [&[u8]; 9] = [
    b"",
    b"samples",
    b"count",
    b"f\xff",
    b"thread.id",
    b"pprof.profile.comment.0",
    b"process.executable.build_id.htlhash",
    b"container.id",
    b"flags",
];

fn attribute(key: u8, value: &[u8]) -> Vec<u8> {
    field(6, &[vec![8, key], field(2, value)].concat())
}

/// Link 0 is filled with zeros, as the schema advises, and some values are indexes.
fn dictionary(extra: &[u8]) -> Vec<u8> {
    let array = [field(1, &[16, 1]), field(1, &field(7, &[0xab])), field(1, &field(6, &[]))].concat();
    let tables = [
        [1, 2, 3, 6, 7].map(|table| field(table, &[])).concat(),
        field(4, &[field(1, &[0; 16]), field(2, &[0; 8])].concat()),
        STRINGS.map(|text| field(5, text)).concat(),
        [
            attribute(4, &[24, 0]),
            attribute(5, &[64, 2]),
            attribute(6, &field(1, b"a7e7")),
            attribute(8, &field(5, &array)),
        ]
        .concat(),
        field(1, &[16, 99, 40, 3]),
        field(3, &[8, 3]),
        field(2, &[8, 1, 16, 9, 26, 2, 8, 1]),
        field(7, &[8, 1, 8, 0]),
    ];
    field(2, &[&tables.concat(), extra].concat())
}

/// A profile of 10 ns, in a resource whose key and value are indexes.
fn resource(start: u8, samples: &[&[u8]]) -> Vec<u8> {
    let samples: Vec<_> = samples.iter().flat_map(|sample| field(2, sample)).collect();
    let profile = [field(1, &[8, 1, 16, 2]), samples, vec![25, start, 0, 0, 0, 0, 0, 0, 0, 32, 10, 88, 2]].concat();
    field(1, &[field(1, &field(1, &[24, 7, 18, 2, 64, 1])), field(2, &field(2, &profile))].concat())
}

#[test]
fn other_producers_forms_are_read() {
    let timed = [&[8, 1, 16, 1, 16, 4][..], &field(5, &[21u64, 22].map(u64::to_le_bytes).concat())].concat();
    let bytes = [dictionary(&[]), resource(20, &[&timed]), resource(40, &[&[8, 1, 16, 4, 16, 1, 32, 5]])].concat();
    let profile = read(&gzip(&bytes)).unwrap();
    assert!(profile.sample_types().eq([("samples", "count")]) && profile.comments().eq(["count"]));
    assert_eq!((profile.duration().as_nanos(), profile.samples().len()), (30, 1));

    let sample = profile.samples().next().unwrap();
    let labels = r#"[("container.id", Text("samples")), ("flags", Text("true")), ("flags", Text("ab")), ("tid", Number(0, "count"))]"#;
    assert_eq!(format!("{:?}", sample.labels().collect::<Vec<_>>()), labels);
    assert_eq!(stack_text(&sample), "f\u{fffd}FF 0x0");
    let parts = sample.occurrences().map(|part| (part.time(), part.link(), part.values()[0]));
    assert!(parts.eq([(None, None, 5), (Some(21), None, 1), (Some(22), None, 1)]));
    assert!(profile.diagnostics().notes().eq(["attributes left out because their value is nested: 1"]));
    assert_eq!(through_otlp(&profile).mappings().next().unwrap().build_id(), Some("htlhash:a7e7"));
}

#[test]
fn another_producers_first_sample_type_is_the_default() {
    let of_type = |name: u8| field(2, &[field(1, &[8, name, 16, 2]), field(2, &[32, 1])].concat());
    let bytes = [field(1, &field(2, &[of_type(1), of_type(8)].concat())), dictionary(&[])].concat();
    let profile = read(&bytes).unwrap();
    assert!(profile.sample_types().eq([("samples", "count"), ("flags", "count")]));
    assert_eq!(profile.default_sample_index(), 0);
}

#[test]
fn first_fault_is_named() {
    let with_sample = |sample: &[u8]| [resource(1, &[sample]), dictionary(&[])].concat();
    let sample = "resource 0: scope 0: profile 0: sample 0";
    for (input, place, fault) in [
        (with_sample(&[8, 2, 32, 1]), sample, "there is no stack 2 in a table of 2"),
        (with_sample(&[16, 5, 32, 1]), sample, "there is no attribute 5 in a table of 5"),
        (with_sample(&[24, 1, 32, 1]), sample, "there is no link 1 in a table of 1"),
        (with_sample(&[8, 1]), sample, "it has 0 values and 0 times"),
        (with_sample(&[32, 1, 32, 1, 41, 1, 0, 0, 0, 0, 0, 0, 0]), sample, "it has 2 values and 1 times"),
        (dictionary(&field(7, &[8, 2])), "dictionary: stack 2", "there is no location 2 in a table of 2"),
        (dictionary(&field(2, &[8, 2])), "dictionary: location 2", "there is no mapping 2 in a table of 2"),
        (dictionary(&field(2, &[26, 2, 8, 2])), "dictionary: location 2", "there is no function 2 in a table of 2"),
        (dictionary(&field(3, &[8, 9])), "dictionary: function 2", "there is no string 9 in a table of 9"),
        (dictionary(&field(4, &field(2, &[1]))), "dictionary: link 1", "its span id has 1 bytes, not 8"),
        (dictionary(&[10, 5]), "dictionary", "its fields are damaged or cut short"),
        (field(2, &field(5, b"x")), "dictionary: string 0", "the string table does not start with the empty string"),
        (resource(1, &[]), "dictionary", "there is no string table: the profile is cut short, or this is not OTLP"),
        (dictionary(&[])[..9].to_vec(), "byte 0", "the profile is cut short"),
        (b"<html>".to_vec(), "byte 0", "this is not OTLP"),
    ] {
        let error = read(&input).unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Malformed, format!("{place}: {fault}")));
    }
}

#[test]
fn no_cut_reads_as_a_profile_and_no_damage_panics() {
    let bytes = otlp_bytes(&machine());
    assert!((0..bytes.len()).all(|len| read(&bytes[..len]).is_err()));
    for at in (0..bytes.len()).step_by(3) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        if let Ok(profile) = read(&damaged) {
            assert_eq!(through_otlp(&profile).totals(), profile.totals());
        }
    }
    assert!(read(&plain_bytes(&machine())).is_err() && Profile::read(&bytes[..]).is_err());
}

#[test]
fn small_file_cannot_take_much_memory() {
    // Each sample has other labels, so each needs its own copy of the deep stack.
    let labels: Vec<_> = (1..100).flat_map(|number| attribute(4, &[24, number])).collect();
    let deep = dictionary(&[labels, field(7, &field(1, &vec![1; 300_000]))].concat());
    let samples: Vec<_> = (5..104).map(|attribute| [8, 2, 16, attribute, 32, 1]).collect();
    let shared_stack = [deep, resource(1, &samples.iter().map(|sample| &sample[..]).collect::<Vec<_>>())].concat();
    let long_array = dictionary(&attribute(4, &field(5, &[10, 0].repeat(1_000_000))));
    for input in [shared_stack, long_array] {
        assert_eq!(read(&gzip(&input)).unwrap_err().kind(), ErrorKind::LimitExceeded);
    }
}

#[test]
fn import_tells_otlp_from_pprof_and_text() {
    let timed = [&[8, 1][..], &field(5, &[7; 80_000])].concat();
    let long_name = field(5, &[b'x'; 80_000]);
    for (input, total) in [
        (otlp_bytes(&machine()), 10),
        (gzip(&otlp_bytes(&machine())), 10),
        (plain_bytes(&machine()), 10),
        ([resource(1, &[&timed]), dictionary(&[])].concat(), 10_000),
        ([dictionary(&[]), resource(1, &[&[32, 2]])].concat(), 2),
        ([dictionary(&long_name), resource(1, &[&[32, 2]])].concat(), 2),
        (b"\n\n\n\nx profile: total 4\n4 @ 0x10\n".to_vec(), 4),
    ] {
        assert_eq!(import::read(&input[..], &ImportOptions::new()).unwrap().resolve(&()).totals()[0], total);
    }
}

/// A message with the sample type `samples` or `flags`, whose dictionary has `name` for the function.
fn message(start: u8, sample_type: u8, name: &[u8], header: &[u8]) -> Vec<u8> {
    let profile = [field(1, &[8, sample_type, 16, 2]), field(2, &[8, 2, 32, 3]), vec![25, start, 0, 0, 0, 0, 0, 0, 0]];
    let rows = [field(5, name), field(3, &[8, 9]), field(2, &[26, 2, 8, 2]), field(7, &[8, 2])];
    let profile = [&profile.concat()[..], &[32, 10], header].concat();
    [field(1, &field(2, &field(2, &profile))), dictionary(&rows.concat())].concat()
}

fn with_length(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

#[test]
fn each_message_of_the_collectors_file_has_its_own_names_and_types() {
    let (no_period, period) = (field(5, &[]), [field(5, &[8, 4, 16, 2]), vec![48, 50]].concat());
    let messages = [message(20, 8, b"a", &no_period), message(30, 1, b"b", &period), message(50, 8, b"a", &[])];
    let file = messages.map(|own| with_length(&own)).concat();
    for input in [&file, &gzip(&file)] {
        let profile = import::read(&input[..], &ImportOptions::new()).unwrap().resolve(&());
        assert!(profile.sample_types().eq([("flags", "count"), ("samples", "count")]));
        assert_eq!(crate::support::stacks(&profile), [("a".into(), vec![6, 0]), ("b".into(), vec![0, 3])].into());
        assert_eq!((profile.period(), profile.duration().as_nanos()), (Some((("thread.id", "count"), 50)), 40));
    }
    let whole_messages = (1..file.len()).filter(|&len| read(&file[..len]).is_ok());
    assert_eq!(whole_messages.count(), 2, "any other cut is an error");
}

#[test]
fn period_is_that_of_the_first_profile_that_has_one() {
    let of_period = |header: &[u8]| field(2, &[&field(1, &[8, 1, 16, 2])[..], &field(2, &[32, 1]), header].concat());
    let profiles = [of_period(&field(5, &[])), of_period(&[field(5, &[8, 4, 16, 2]), vec![48, 50]].concat())];
    let profile = read(&[field(1, &field(2, &profiles.concat())), dictionary(&[])].concat()).unwrap();
    assert_eq!(profile.period(), Some((("thread.id", "count"), 50)));
}

#[test]
fn files_that_would_be_misread_are_named_for_what_they_are() {
    let times = |count: usize| field(5, &[7; 8].repeat(count));
    let link = field(4, &[field(1, &[1; 16]), field(2, &[1; 8])].concat());
    // Samples of 1.9, which has the values in field 2, the attributes in 3 and the link in 4.
    let older = |sample: &[&[u8]], extra: &[u8]| [resource(1, &[&sample.concat()]), dictionary(extra)].concat();
    let (first, second) = (message(1, 1, b"a", &[]), message(1, 1, b"b", &[]));
    for (input, name) in [
        ([&first[..], &second].concat(), "two OTLP messages"),
        ([gzip(&first), gzip(&second)].concat(), "two OTLP messages"),
        (br#"{"resourceProfiles":[{"resource":{}}]} "#.to_vec(), "OTLP as JSON"),
        (with_length(b"\x28\xb5\x2f\xfd...."), "turn its `compression` off"),
        (older(&[&field(2, &[1])], &[]), "before 1.10"),
        (older(&[&field(2, &[1]), &field(3, &[1])], &[]), "before 1.10"),
        (older(&[&field(2, &[1]), &[32, 1]], &link), "before 1.10"),
        (older(&[&[32, 1], &times(1)], &link), "before 1.10"),
        (older(&[&field(2, &[1, 1]), &times(2)], &[]), "before 1.10"),
        (older(&[&field(2, &[3]), &times(1)], &[]), "before 1.10"),
        (older(&[&field(2, &[99]), &times(1)], &[]), "before 1.10"),
    ] {
        let imported = import::read(&input[..], &ImportOptions::new()).map(drop);
        for error in [read(&input).unwrap_err(), imported.unwrap_err()] {
            assert!(error.to_string().contains(name), "{name}: {error}");
        }
    }
    // Our own file is read, although its one label is also a location's attribute, as a misread value may be.
    let (labels, frames) = (Labels::new([("profile.frame.type", "rust")]), [Frame::new("f").with_file("f.rs")]);
    let mut builder = crate::counting();
    builder.add(Sample::from_segments(&[Segment::named(&frames)], &[1]).labels(&labels).time(5)).unwrap();
    assert_eq!(through_otlp(&builder.take().resolve(&())).totals(), [1]);
    // In 1.10 this is a sample with a thread's id and a time.
    assert_eq!(read(&older(&[&field(2, &[1]), &times(1)], &[])).unwrap().totals(), [1]);
}
