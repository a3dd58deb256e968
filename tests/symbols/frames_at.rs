//! Frames without a profile, and names without debug info.

use crate::ask::{Found, ask};
use crate::elf::{Program, WITH_SYMBOLS};
use pprof_deck::{AddressSpace, Counter, Frame, FrameSink, Mapping, NativeSymbolizer, Result, Symbolizer};

fn owned(frame: &Frame<'_>) -> Found {
    Found {
        name: frame.name().into(),
        system_name: frame.system_name().into(),
        file: frame.file().into(),
        line: frame.line(),
        column: frame.column(),
        start_line: frame.start_line(),
        folded: frame.is_folded(),
    }
}

#[test]
fn a_batch_in_any_order_with_repeats_gets_the_frames_of_a_profile() {
    let (program, space, symbolizer) = (Program::new("gcc5"), AddressSpace::new(), NativeSymbolizer::new());
    let module = &program.segments[0];
    space.map(module.clone()).unwrap();
    let mut addresses = [4, 0, 5, 0, 2].map(|mark| program.marks[mark]).to_vec();
    let (mut expected, _) = ask(&NativeSymbolizer::new(), module, &addresses);
    // One is in no mapping, and one in no function.
    addresses.extend([1, module.range().start]);
    expected.extend([Vec::new(), Vec::new()]);

    let (mut chains, mut last_index) = (vec![Vec::new(); addresses.len()], 0);
    let diagnostics = space.frames_at_each(&addresses, &symbolizer, |index, frame| {
        assert!(index >= std::mem::replace(&mut last_index, index));
        assert_eq!(frame.is_inlined(), chains[index].len() + 1 < expected[index].len());
        chains[index].push(owned(frame));
    });
    assert_eq!(chains, expected);
    assert_eq!([Counter::UnmappedAddress, Counter::UnresolvedAddress].map(|it| diagnostics.count(it)), [1, 1]);
    let [report] = diagnostics.modules() else { panic!("{diagnostics:#}") };
    assert_eq!((report.addresses(), report.named()), (5, 4));
    assert!(report.notes().any(|note| note.starts_with("DWARF from")), "{diagnostics:#}");
}

#[test]
fn a_batch_goes_through_a_chain_of_symbolizers_and_asks_once_for_a_mapping_that_was_cut() {
    struct ByCount;
    impl Symbolizer for ByCount {
        fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
            let name = format!("one of {}", addresses.len());
            (0..addresses.len()).for_each(|index| sink.push(index, &Frame::new(&name)));
            Ok(())
        }
    }
    let (program, space) = (Program::new("gcc5"), AddressSpace::new());
    for mapping in [program.segments[0].clone(), Mapping::new(0x100..0x400, 0, ""), Mapping::new(0x200..0x300, 0, "")] {
        space.map(mapping).unwrap();
    }
    let mut names = Vec::new();
    space.frames_at_each(&[0x380, program.marks[2], 0x280, 0x180], &(NativeSymbolizer::new(), ByCount), |_, frame| {
        names.push(frame.name().to_owned());
    });
    assert_eq!(names, ["one of 2", "outer", "one of 1", "one of 2"]);
}

#[test]
fn a_visitor_may_ask_the_symbolizer_about_new_addresses() {
    let (program, space, symbolizer) = (Program::new("gcc5"), AddressSpace::new(), NativeSymbolizer::new());
    space.map(program.segments[0].clone()).unwrap();
    let mut names = Vec::new();
    space.frames_at_each(&program.marks[1..2], &symbolizer, |_, outer| {
        let visit = |inner: &Frame<'_>| names.push(format!("{} {}", outer.name(), inner.name()));
        space.frames_at(program.marks[5], &symbolizer, visit).unwrap();
    });
    assert_eq!(names, ["middle other", "outer other"]);
}

#[test]
fn without_debug_info_names_come_from_the_symbols_of_the_binary_or_its_debug_file() {
    for name in ["gcc5", "zlib", "dwz/app", "symtab", "linked"] {
        let (program, symbolizer) = (Program::new(name), NativeSymbolizer::new().with_debug_info(false));
        let notes = program.expect(&symbolizer, &program.segments[0], &WITH_SYMBOLS, "symbols from");
        assert!(!notes.contains("DWARF") && !notes.contains("found no"), "{notes}");
    }
}
