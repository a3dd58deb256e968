//! Jitdumps that are made here, record by record.

use crate::support::reread;
use crate::write;
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Profile, ProfileBuilder, Sample, StackKind};

/// Above the highest pid that Linux gives out.
const PID: u32 = 5_000_000;
const DUMP: &str = "jit-5000000.dump";
const CODE_LEN: u64 = 0x20;

struct Dump {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Dump {
    fn new(big_endian: bool, padding: u64) -> Self {
        let mut dump = Self { bytes: Vec::new(), big_endian };
        dump.numbers(4, &[0x4a69_5444, 1, 40, 62, padding, PID.into()]).numbers(8, &[0xabc, 0]);
        dump
    }

    fn numbers(&mut self, len: usize, numbers: &[u64]) -> &mut Self {
        for number in numbers {
            let (little, big) = (number.to_le_bytes(), number.to_be_bytes());
            self.bytes.extend(if self.big_endian { &big[8 - len..] } else { &little[..len] });
        }
        self
    }

    fn head(&mut self, kind: u64, body_len: usize) -> &mut Self {
        let time = self.bytes.len() as u64;
        self.numbers(4, &[kind, 16 + body_len as u64]).numbers(8, &[time])
    }

    /// The function's number is its address. Returns the offset of its code, which padding follows.
    fn load(&mut self, address: u64, name: &str) -> u64 {
        self.head(0, 40 + name.len() + 1 + CODE_LEN as usize + 3).numbers(4, &[PID.into(), 1]);
        self.numbers(8, &[address, address, CODE_LEN, address]).bytes.extend(name.bytes().chain([0]));
        let offset = self.bytes.len();
        self.bytes.resize(offset + CODE_LEN as usize + 3, 0);
        offset as u64
    }

    fn lines(&mut self, address: u64, rows: &[(u64, u64, &[u8])]) {
        self.head(2, 16 + rows.iter().map(|row| 17 + row.2.len()).sum::<usize>())
            .numbers(8, &[address, rows.len() as u64]);
        for &(address, line, file) in rows {
            self.numbers(8, &[address]).numbers(4, &[line, 0]).bytes.extend(file.iter().chain(&[0]));
        }
    }

    fn moved(&mut self, from: u64, to: u64) {
        self.head(1, 48).numbers(4, &[PID.into(), 1]).numbers(8, &[to, from, to, CODE_LEN, from]);
    }
}

/// An unsymbolized profile with a sample at each address of each mapping. Each mapping is in a space of its own.
fn recorded(places: &[(Mapping, &[u64])]) -> ProfileBuilder {
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    for (mapping, addresses) in places {
        let space = AddressSpace::new();
        space.map(mapping.clone()).unwrap();
        builder.add(Sample::new(&space, addresses, &[1]).kind(StackKind::Adjusted)).unwrap();
    }
    builder
}

/// `name file:line` for each address, or `?`, with `|` between them.
fn text(profile: &Profile) -> String {
    let locations =
        profile.samples().flat_map(|sample| sample.locations()).map(|location| match location.frames().next() {
            Some(frame) if !frame.file().is_empty() => format!("{} {}:{}", frame.name(), frame.file(), frame.line()),
            Some(frame) if !frame.name().contains("0x") => frame.name().into(),
            _ => "?".into(),
        });
    locations.collect::<Vec<_>>().join("|")
}

/// As anonymous code, which has no times.
fn by_address(dump: &[u8], addresses: &[u64]) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), DUMP, dump);
    let mut builder = recorded(&[(Mapping::new(0x1000..0x9000, 0, "").with_pid(PID), addresses)]);
    let profile = builder.take().resolve(&NativeSymbolizer::new().with_debug_dir(folder.path()));
    (text(&profile), format!("{:#}", profile.diagnostics()))
}

#[test]
fn lines_are_read_in_either_byte_order_and_with_v8s_shift() {
    for (big_endian, padding, shift) in [(false, 0, 0), (true, 0, 0), (false, 0xdead_beef, 0x40)] {
        let mut dump = Dump::new(big_endian, padding);
        dump.lines(0x1000, &[(0x1004 + shift, 7, b"a.js"), (0x1008 + shift, 8, b"\xff"), (0x1010 + shift, 2, b"b.js")]);
        dump.head(99, 5).bytes.extend(b"newer");
        dump.load(0x1000, "f");
        dump.load(0x2000, "_Z1gv");
        let (names, _) = by_address(&dump.bytes, &[0x1003, 0x1004, 0x100f, 0x101f, 0x1020, 0x2000]);
        assert_eq!(names, "f a.js:0|f a.js:7|f a.js:8|f b.js:2|?|g()");
    }
}

#[test]
fn moved_code_keeps_its_name_and_lines_and_a_reused_address_gets_none() {
    let mut dump = Dump::new(false, 0);
    dump.lines(0x1000, &[(0x1008, 3, b"a.py")]);
    dump.load(0x1000, "old");
    dump.moved(0x1000, 0x3000);
    dump.load(0x1010, "new");
    assert_eq!(by_address(&dump.bytes, &[0x1010, 0x1020, 0x3010]).0, "?|new|old a.py:3");
}

#[test]
fn reused_address_is_named_by_its_mappings_offset_even_in_a_stored_profile() {
    let (mut dump, folder) = (Dump::new(false, 0), tempfile::tempdir().unwrap());
    let offsets = [dump.load(0x1000, "first"), dump.load(0x1000, "second")];
    write(folder.path(), DUMP, &dump.bytes);
    let named = |id: &str| {
        let mapping = |offset| Mapping::new(0x1000..0x1020, offset, format!("/gone/{DUMP}")).with_build_id(id);
        let stored = reread(&recorded(&offsets.map(|offset| (mapping(offset), &[0x1008][..]))).take().resolve(&()));
        let profile = stored.symbolize(&NativeSymbolizer::new().with_debug_dir(folder.path()));
        (text(&profile), format!("{:#}", profile.diagnostics()))
    };
    assert_eq!(named("004c4b400000000000000abc").0, "first|second");
    let (names, report) = named("004c4b400000000000000def");
    assert!(names == "?|?" && report.contains("written by another process"), "{names}\n{report}");
}

#[test]
fn dump_is_followed_as_it_grows_byte_by_byte() {
    let (mut dump, folder) = (Dump::new(false, 0), tempfile::tempdir().unwrap());
    let ends = [0x1000, 0x2000].map(|address| dump.load(address, "f") + CODE_LEN + 3);
    let symbols = NativeSymbolizer::new().with_debug_dir(folder.path());
    for len in 0..=dump.bytes.len() {
        write(folder.path(), DUMP, &dump.bytes[..len]);
        let mut builder = recorded(&[(Mapping::new(0x1000..0x9000, 0, "").with_pid(PID), &[0x1000, 0x2000])]);
        let expected = ends.map(|end| if len as u64 >= end { "f" } else { "?" }).join("|");
        assert_eq!(text(&builder.take().resolve(&symbols)), expected, "{len}");
    }
}

#[test]
fn damage_is_reported_with_its_place_and_costs_only_what_follows() {
    let mut dump = Dump::new(false, 0);
    dump.load(0x1000, "kept");
    let at = dump.bytes.len();
    dump.head(0, 8).numbers(8, &[0]).load(0x2000, "lost");
    let (names, report) = by_address(&dump.bytes, &[0x1000, 0x2000]);
    assert!(names == "kept|?" && report.contains(&format!("the record at byte {at} is damaged")), "{names}\n{report}");
    assert!(by_address(&[b'x'; 50], &[0x1000]).1.contains(&format!("{DUMP}: not a jitdump")));
}
