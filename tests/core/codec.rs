//! Reading profile.proto, sound and broken, and writing gzip.

use crate::{add_named, assert_stacks, counting, plain_bytes};
use flate2::Compression;
use flate2::write::GzEncoder;
use pprof_deck::{ErrorKind, Profile, WriteOptions};
use std::io::{Read, Write};

/// A field with a length.
pub fn field(number: u8, body: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(body.len(), &mut bytes).unwrap();
    [&bytes, body].concat()
}

/// A profile by hand, with ids out of order and the strings last: one sample in `f`.
pub fn by_hand(extra: &[u8]) -> Vec<u8> {
    let tables = [
        field(1, &[8, 1, 16, 1]),
        field(2, &[8, 70, 16, 3]),
        field(4, &[8, 70, 34, 2, 8, 9]),
        field(5, &[8, 9, 16, 2]),
    ];
    [&tables.concat(), extra, &field(6, b""), &field(6, b"n"), &field(6, b"f\xff")].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn any_ids_unknown_fields_and_bad_utf8_are_read() {
    let bytes = by_hand(&[0x80, 0x07, 5]);
    for input in [gzip(&bytes), bytes] {
        assert_stacks(&Profile::read(&input[..]).unwrap(), &[("f\u{fffd}FF", 3)]);
    }
}

#[test]
fn first_fault_is_named() {
    for (input, expected) in [
        (by_hand(&field(2, &[8, 71, 16, 1])), "sample 2: there is no location with id 71"),
        (by_hand(&field(2, &[16, 1, 16, 1])), "sample 2: it has 2 values, but the sample types are [n/n]"),
        (by_hand(&field(2, &[16, 1, 26, 2, 8, 3])), "sample 2: there is no string 3 in a table of 3"),
        (by_hand(&field(4, &[8, 70])), "location 2: an earlier location has its id 70"),
        (by_hand(&field(4, &[8, 1, 16, 4])), "location 2: there is no mapping with id 4"),
        (by_hand(&field(4, &[8, 1, 34, 2, 8, 8])), "location 2: there is no function with id 8"),
        (by_hand(&field(5, &[])), "function 2: its id is 0"),
        (by_hand(&field(3, &[8, 1, 40, 99])), "mapping 1: there is no string 99 in a table of 3"),
        (by_hand(&[13 << 3, 9]), "header: there is no string 9 in a table of 3"),
        (by_hand(&field(6, b"x")), "the string table does not start with the empty string"),
        (by_hand(&[])[..9].to_vec(), "byte 6: the profile is cut short"),
        (gzip(&by_hand(&[]))[..30].to_vec(), "the gzip data is cut short"),
        (gzip(&[]), "the file is empty"),
        (b"<html>".to_vec(), "byte 0: this is not profile.proto"),
    ] {
        let error = Profile::read(&input[..]).unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Malformed, expected));
    }
}

#[test]
fn reading_and_writing_our_own_output_gives_the_same_bytes() {
    let mut builder = counting();
    add_named(&mut builder, "f main", &[1]);
    let bytes = plain_bytes(&builder.take().resolve(&()));
    assert_eq!(plain_bytes(&Profile::read(&bytes[..]).unwrap()), bytes);
}

#[test]
fn no_cut_of_our_own_output_reads_as_a_profile() {
    let mut builder = counting();
    add_named(&mut builder, "f main", &[1]);
    let mut bytes = Vec::new();
    builder.take().resolve(&()).write_gzip(&mut bytes).unwrap();
    assert!((0..bytes.len()).all(|len| Profile::read(&bytes[..len]).is_err()));
}

/// The same bytes for ever.
struct Endless(std::iter::Cycle<std::vec::IntoIter<u8>>, usize);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.1 += buffer.len();
        buffer.iter_mut().zip(&mut self.0).for_each(|(to, from)| *to = from);
        Ok(buffer.len())
    }
}

#[test]
fn endless_or_inflated_input_is_refused_early() {
    let long_string = [&[6 << 3 | 2, 0, 2 << 3 | 2, 0x80, 0x80, 0x40][..], &[8; 1 << 20]].concat();
    for (member, kind) in [
        (gzip(&[0; 1 << 20]), ErrorKind::Malformed),
        (gzip(&long_string), ErrorKind::LimitExceeded),
        (vec![6 << 3 | 2, 0xff, 0xff, 0xff, 0xff, 0x7f], ErrorKind::LimitExceeded),
    ] {
        let mut input = Endless(member.into_iter().cycle(), 0);
        assert_eq!(Profile::read(&mut input).unwrap_err().kind(), kind);
        assert!(input.1 < 1 << 20);
    }
}

#[test]
fn gzip_is_one_member_with_the_same_bytes_on_any_number_of_threads() {
    let mut builder = counting();
    (0..8000u64)
        .for_each(|n| add_named(&mut builder, &format!("{:0100x} main", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)), &[1]));
    let profile = builder.take().resolve(&());
    for level in [0, 1, 9] {
        let [one, three] = [1, 3].map(|threads| {
            let mut bytes = Vec::new();
            profile
                .write_with(&mut bytes, &WriteOptions::new().with_gzip_level(Some(level)).with_threads(threads))
                .unwrap();
            bytes
        });
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&one[..]).read_to_end(&mut plain).unwrap();
        assert!(one == three && plain == plain_bytes(&profile));
    }
}

#[test]
fn failed_write_is_an_error() {
    let error = counting().take().resolve(&()).write_gzip(&mut [0; 12][..]).unwrap_err();
    assert_eq!((error.kind(), error.io_kind()), (ErrorKind::Io, Some(std::io::ErrorKind::WriteZero)));
}

/// Gives a byte at a time, and is interrupted before each.
struct Signalled<'a>(&'a [u8], bool);

impl Read for Signalled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.1 = !self.1;
        if self.1 { Err(std::io::ErrorKind::Interrupted.into()) } else { (&mut self.0).take(1).read(buffer) }
    }
}

#[test]
fn signal_during_a_read_is_no_error() {
    for input in [gzip(&by_hand(&[])), by_hand(&[])] {
        assert_eq!(Profile::read(Signalled(&input, false)).unwrap().totals(), [3]);
    }
}
