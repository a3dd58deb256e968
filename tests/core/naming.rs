//! Which locations a symbolizer is asked about, and which of its answers are kept.

use pprof_deck::{
    AddressSpace, Counter, Frame, FrameSink, Mapping, Profile, ProfileBuilder, Sample, StackKind, Symbolizer,
};

/// The frames of the addresses 0, 1 and so on.
struct Chains<'a>(&'a [&'a [Frame<'a>]]);

impl Symbolizer for Chains<'_> {
    fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
        for (index, &address) in addresses.iter().enumerate() {
            self.0.get(address as usize).copied().unwrap_or_default().iter().for_each(|frame| sink.push(index, frame));
        }
        Ok(())
    }
}

fn resolve(path: &str, kind: StackKind, pcs: &[u64], chains: &[&[Frame<'_>]]) -> Profile {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
    space.map(Mapping::new(0..0x100, 0, path)).unwrap();
    builder.add(Sample::new(&space, pcs, &[1]).kind(kind)).unwrap();
    builder.take().resolve(&Chains(chains))
}

/// The frames of each location of the only stack.
fn names(profile: &Profile) -> Vec<String> {
    let locations = profile.samples().flat_map(|sample| sample.locations());
    locations.map(|location| location.frames().map(|frame| frame.name()).collect::<Vec<_>>().join("<-")).collect()
}

#[test]
fn marker_joins_its_call_if_only_one_of_them_has_a_column() {
    for columns in [[0, 7], [7, 0]] {
        let [call, marker] = columns.map(|column| Frame::new("A").with_line(30).with_column(column));
        let chains: [&[_]; 2] = [&[Frame::new("B").with_line(20), call], &[marker]];
        assert_eq!(names(&resolve("app", StackKind::Logical, &[1, 2], &chains)), ["B<-A"]);
    }
}

#[test]
fn names_from_a_symbol_table_give_way_only_to_lines_or_inlined_calls() {
    let (old, new) = (Frame::new("old"), Frame::new("new"));
    let rows: [(_, &[_], _); 4] = [
        (old, &[new], "old"),
        (old, &[new.with_line(1)], "new"),
        (old, &[new, new], "new<-new"),
        (old.with_line(1), &[new.with_line(1)], "old"),
    ];
    for (first, second, expected) in rows {
        let profile = resolve("app", StackKind::Adjusted, &[1, 2], &[&[], &[first], &[first]]);
        let again = profile.resymbolize(&Chains(&[&[], second]));
        assert_eq!(names(&again), [expected, "old"]);
        assert_eq!(again.diagnostics().count(Counter::UnresolvedAddress), 0);
    }
}

#[test]
fn address_without_a_name_gets_a_placeholder_once_its_module_has_shown_debug_info() {
    let f = Frame::new("f");
    let rows: [(_, &[_], _); 5] = [
        ("app", &[f], ""),
        ("app", &[f.with_line(1)], "app+0x2"),
        ("app", &[f, f], "app+0x2"),
        ("app", &[f.with_inlined(true)], "app+0x2"),
        ("", &[f.with_line(1)], "0x2"),
    ];
    for (path, chain, expected) in rows {
        assert_eq!(names(&resolve(path, StackKind::Adjusted, &[1, 2], &[&[], chain]))[1], expected);
    }
}

#[test]
fn stored_mapping_without_a_range_is_named_except_for_frames_that_never_had_an_address() {
    let message = |field: u8, bytes: &[u8]| [&[field << 3 | 2, bytes.len() as u8], bytes].concat();
    let location = |id, address, is_named| {
        let line = if is_named { message(4, &[0x08, 1]) } else { Vec::new() };
        message(4, &[&[0x08, id, 0x10, 1, 0x18, address], &line[..]].concat())
    };
    let fields = [
        // The sample type, a sample of four locations, the mapping, and the function `kept`.
        message(1, &[0x08, 1, 0x10, 1]),
        message(2, &[message(1, &[1, 2, 3, 4]), message(2, &[1])].concat()),
        message(3, &[0x08, 1, 0x28, 2]),
        message(5, &[0x08, 1, 0x10, 3]),
        [location(1, 1, false), location(2, 0, true), location(3, 2, true), location(4, 0, false)].concat(),
        ["", "count", "app", "kept"].map(|text| message(6, text.as_bytes())).concat(),
    ];
    let chains: [&[_]; 3] = [&[Frame::new("at 0")], &[Frame::new("at 1")], &[Frame::new("at 2")]];
    let profile = Profile::read(&fields.concat()[..]).unwrap().symbolize(&Chains(&chains));
    assert_eq!(names(&profile), ["at 1", "kept", "at 2", "at 0"]);
}
