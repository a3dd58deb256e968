//! Which file an address belongs to, and when.

use crate::support::reread;
use crate::{ByOffset, Listed, assert_stacks, counting, space_with};
use pprof_deck::{
    AddressSpace, Counter, Error, ErrorKind, Frame, FrameSink, Mapping, Result, Sample, StackKind, Symbolizer,
};

#[test]
fn one_is_subtracted_once_from_return_addresses_before_the_mapping_is_found() {
    let space = space_with([Mapping::new(0x1000..0x2000, 0, "a"), Mapping::new(0x2000..0x3000, 0x500, "b")]);
    for (kind, expected) in [
        (StackKind::ExactLeaf, "b:500 a:fff 0x0"),
        (StackKind::ReturnAddresses, "a:fff a:fff 0x0"),
        (StackKind::Logical, "a:fff a:fff 0x0"),
        (StackKind::Adjusted, "b:500 b:500 0x0"),
    ] {
        let mut builder = counting();
        builder.add(Sample::new(&space, &[0x2000, 0x2000, 0], &[1]).kind(kind)).unwrap();
        assert_stacks(&reread(&builder.take().resolve(&())).symbolize(&ByOffset), &[(expected, 1)]);
    }
}

#[test]
fn same_pc_belongs_to_the_file_that_was_there_when_it_was_sampled() {
    let (space, mut builder) = (space_with([Mapping::new(0x1000..0x3000, 0, "x")]), counting());
    let early = space.epoch();
    builder.add(Sample::new(&space, &[0x1800], &[1])).unwrap();
    space.map(Mapping::new(0x1000..0x2000, 0, "y")).unwrap();
    builder.add(Sample::new(&space, &[0x1800], &[2])).unwrap();
    builder.add(Sample::new(&space, &[0x2800], &[4])).unwrap();
    builder.add(Sample::new(&space, &[0x1800], &[8]).epoch(early)).unwrap();
    space.unmap(0..u64::MAX);
    builder.add(Sample::new(&space, &[0x1800], &[16])).unwrap();
    assert_stacks(&builder.take().resolve(&ByOffset), &[("x:800", 9), ("y:800", 2), ("x:1800", 4), ("0x1800", 16)]);
}

#[test]
fn one_address_in_two_processes_is_two_locations() {
    let mut builder = counting();
    for (path, value) in [("a", 1), ("b", 2)] {
        builder.add(Sample::new(&space_with([Mapping::new(0x1000..0x2000, 0, path)]), &[0x1010], &[value])).unwrap();
    }
    assert_stacks(&builder.take().resolve(&ByOffset), &[("a:10", 1), ("b:10", 2)]);
}

#[test]
fn of_mappings_with_one_build_id_the_one_that_holds_its_file_is_symbolized() {
    struct ByFile;
    impl Symbolizer for ByFile {
        fn symbolize(&self, module: &Mapping, _: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
            sink.push(0, &Frame::new(if module.file().is_some() { "from the file" } else { "from the path" }));
            Ok(())
        }
    }
    let bare = Mapping::new(0x1000..0x2000, 0, "app").with_build_id("0123abcd");
    let holding = bare.clone().with_file(tempfile::tempfile().unwrap().into());
    for mappings in [[&bare, &holding, &bare], [&holding, &bare, &bare]] {
        let mut builder = counting();
        for space in mappings.map(|mapping| space_with([mapping.clone()])) {
            builder.add(Sample::new(&space, &[0x1010], &[1])).unwrap();
        }
        assert_stacks(&builder.take().resolve(&ByFile), &[("from the file", 3)]);
    }
}

#[test]
fn epoch_lasts_while_a_builder_holds_it_and_then_gives_no_names() {
    let (space, mut holder, mut late) = (space_with([Mapping::new(0x1000..0x2000, 0, "old")]), counting(), counting());
    let token = space.epoch();
    holder.add(Sample::new(&space, &[0x1010], &[1])).unwrap();
    (0..3000).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "new")).unwrap());
    late.add(Sample::new(&space, &[0x1020], &[1]).epoch(token)).unwrap();
    assert_stacks(&late.take().resolve(&ByOffset), &[("old:20", 1)]);
    assert_stacks(&holder.take().resolve(&ByOffset), &[("old:10", 1)]);

    for token in [token, token, AddressSpace::new().epoch()] {
        late.add(Sample::new(&space, &[0x1020], &[1]).epoch(token)).unwrap();
    }
    let profile = late.take().resolve(&ByOffset);
    assert_stacks(&profile, &[("0x1020", 3)]);
    assert_eq!(profile.diagnostics().count(Counter::ExpiredEpoch), 3);
}

#[test]
fn each_of_128_000_mappings_is_found() {
    let count = 128_000;
    let space = space_with((0..count).map(|n| Mapping::new(n << 12..(n + 1) << 12, 0, n.to_string())));
    let mut builder = counting();
    (0..count).for_each(|n| builder.add(Sample::new(&space, &[n << 12 | 8], &[1])).unwrap());
    let profile = builder.take().resolve(&());
    assert_eq!(profile.samples().len() as u64, count);
    let mut leaves = profile.samples().flat_map(|sample| sample.locations());
    assert!(leaves.all(|leaf| leaf.mapping().unwrap().path() == (leaf.address() >> 12).to_string()));
}

#[test]
fn main_binary_comes_first_even_above_its_libraries_and_unsampled() {
    let maps = "1000-2000 r-xp 00001000 08:01 7 /lib/libc.so.6\r\n\
                3000-4000 rw-p 00000000 08:01 9 /srv/data\n\
                5000-6000 rwxp 00000000 00:00 0\n\
                8000-9000 r-xp 00002000 08:01 8    /srv/my app (deleted)";
    let (space, mut builder) = (AddressSpace::from_proc_maps(maps).unwrap(), counting());
    builder.add(Sample::new(&space, &[0x1010, 0x3011], &[5])).unwrap();
    let profile = builder.take().resolve(&ByOffset);
    assert_eq!(profile.mappings().map(|mapping| mapping.path()).collect::<Vec<_>>(), ["/srv/my app", "/lib/libc.so.6"]);
    assert_stacks(&profile, &[("/lib/libc.so.6:1010 0x3010", 5)]);
    assert_eq!(profile.diagnostics().count(Counter::UnmappedAddress), 1);
}

#[test]
fn bad_map_line_is_an_error_with_its_number() {
    let error = AddressSpace::from_proc_maps("1000-2000 r-xp 0 0:0 0 a\n\n30zz-4000 r-xp 0 0:0 0 b").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Malformed);
    assert!(error.to_string().starts_with("line 3 of the map: \"30zz-4000"), "{error}");
}

#[test]
fn mapping_is_final_only_with_debug_info_or_every_address_named() {
    let (symbol, debug) = (Frame::new("f"), Frame::new("f").with_file("f.c").with_line(2));
    for (answers, symbolized, expected) in [
        (vec![], false, "0x1010 0x1020"),
        (vec![(0x1010, vec![symbol])], false, "f 0x1020"),
        (vec![(0x1010, vec![symbol]), (0x1020, vec![symbol])], true, "f f"),
        (vec![(0x1010, vec![debug])], true, "f app.exe+0x420"),
    ] {
        let (space, mut builder) = (space_with([Mapping::new(0x1000..0x2000, 0x400, r"C:\bin\app.exe")]), counting());
        builder.add(Sample::new(&space, &[0x1010, 0x1021], &[1])).unwrap();
        let unresolved = 2 - answers.len() as u64;
        let profile = builder.take().resolve(&Listed(answers));
        assert_stacks(&profile, &[(expected, 1)]);
        assert_eq!(reread(&profile).mappings().next().unwrap().is_symbolized(), symbolized, "{expected}");
        assert_eq!(profile.diagnostics().count(Counter::UnresolvedAddress), unresolved);
    }
}

#[test]
fn chain_passes_on_what_is_unanswered_and_reports_failures() {
    struct Failing;
    impl Symbolizer for Failing {
        fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
            assert_eq!(addresses, [2, 3]);
            sink.push(1, &Frame::new("second"));
            Err(Error::new(ErrorKind::Io, "the store is down\x1b[2J"))
        }
    }
    let (space, mut builder) = (space_with([Mapping::new(0..16, 0, "app")]), counting());
    builder.add(Sample::new(&space, &[1, 2, 3], &[1]).kind(StackKind::Adjusted)).unwrap();
    let rest: Vec<Box<dyn Symbolizer>> = vec![Box::new(Failing), Box::new(ByOffset)];
    let profile = builder.take().resolve(&(Listed(vec![(1, vec![Frame::new("first")])]), &rest[..]));
    assert_stacks(&profile, &[("first app:2 second", 1)]);
    let report = format!("{:#}", profile.diagnostics());
    assert_eq!(report, "named 3 of 3 addresses\napp: named 3 of 3\n  the store is down\\u{1b}[2J");
}

#[test]
fn naming_again_reports_the_addresses_that_had_names() {
    let (space, mut builder) = (space_with([Mapping::new(0..16, 0, "app")]), counting());
    builder.add(Sample::new(&space, &[1, 2, 99], &[1]).kind(StackKind::Adjusted)).unwrap();
    let report = builder.take().resolve(&ByOffset).symbolize(&ByOffset).diagnostics().to_string();
    assert_eq!(report.lines().next(), Some("named 0 of 1 addresses; 2 had names already"));
}
