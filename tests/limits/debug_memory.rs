//! The limit on debug data holds during a call, on a file that is several times as large, and what is kept
//! spares later calls the file.

use crate::allocator::Meter;
use crate::{KIB, MIB};
use object::{Architecture, BinaryFormat, Endianness, Object, ObjectSection, SectionKind};
use pprof_deck::{AddressSpace, Counter, Mapping, NativeSymbolizer};
use std::io::Write;
use std::path::Path;

const LIMIT: usize = 8 * MIB;
const UNITS: usize = 60;
const FUNCTIONS_PER_UNIT: usize = 10;
/// Each function has this many inlined calls, of one byte each.
const CALLS: usize = 300;
/// The callees from this number on are in a namespace.
const FIRST_SCOPED_CALL: usize = 150;
/// The last unit ends with this much code that is in no function.
const THUNK_BYTES: usize = 16;
const FIRST_ADDRESS: usize = 0x100;
const LOAD_ADDRESS: u64 = 0x40_0000;
const UNIT_HEADER_BYTES: usize = 11;

/// A code, a tag, whether it has children, and pairs of an attribute and a form.
const ABBREVIATIONS: [&[u8]; 6] = [
    // A unit: low_pc, high_pc.
    &[1, 0x11, 1, 0x11, 0x01, 0x12, 0x06],
    // A function: low_pc, high_pc, name.
    &[2, 0x2e, 1, 0x11, 0x01, 0x12, 0x06, 0x03, 0x08],
    // An inlined call: low_pc, high_pc, and an origin in any unit.
    &[3, 0x1d, 0, 0x11, 0x01, 0x12, 0x06, 0x31, 0x10],
    // An origin: a name in `.debug_str`.
    &[4, 0x2e, 0, 0x03, 0x0e],
    // A variable with a large constant, which only takes room.
    &[5, 0x34, 0, 0x1c, 0x04],
    // A namespace: a name in `.debug_str`.
    &[6, 0x39, 1, 0x03, 0x0e],
];

fn callee_name(unit: usize, call: usize) -> String {
    format!("callee_{unit}_{call}_{}", "x".repeat(400))
}

fn qualified_name(unit: usize, call: usize) -> String {
    format!("{}{}", if call < FIRST_SCOPED_CALL { "" } else { "space::" }, callee_name(unit, call))
}

fn address_of(function: usize, call: usize) -> u64 {
    LOAD_ADDRESS + (FIRST_ADDRESS + function * CALLS + call) as u64
}

/// Each unit declares the functions that the next one inlines, as with LTO. One unit alone is larger than the limit.
fn debug_sections() -> [(&'static str, Vec<u8>); 3] {
    let (mut info, mut strings, mut origins) = (Vec::new(), b"space\0".to_vec(), Vec::<u32>::new());
    let with_code = |info: &mut Vec<u8>, code: u8, start: usize, len: usize| {
        info.push(code);
        info.extend((start as u64).to_le_bytes());
        info.extend((len as u32).to_le_bytes());
    };
    for unit in 0..=UNITS {
        let start = info.len();
        info.extend([0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8]);
        assert_eq!(info.len() - start, UNIT_HEADER_BYTES);
        // The first unit has no code.
        let functions = unit.saturating_sub(1) * FUNCTIONS_PER_UNIT..unit * FUNCTIONS_PER_UNIT;
        let code_len = functions.len() * CALLS + if unit == UNITS { THUNK_BYTES } else { 0 };
        with_code(&mut info, 1, FIRST_ADDRESS + functions.start * CALLS, code_len);
        for function in functions {
            let filler = if unit == UNITS / 2 { MIB } else { 10_000 };
            info.push(5);
            info.extend((filler as u32).to_le_bytes());
            info.resize(info.len() + filler, 0);

            let entry = FIRST_ADDRESS + function * CALLS;
            with_code(&mut info, 2, entry, CALLS);
            info.extend(format!("function_{function}\0").bytes());
            for (call, origin) in origins.iter().enumerate() {
                with_code(&mut info, 3, entry + call, 1);
                info.extend(origin.to_le_bytes());
            }
            info.push(0);
        }
        origins.clear();
        for call in 0..CALLS {
            if call == FIRST_SCOPED_CALL {
                info.extend([6, 0, 0, 0, 0]);
            }
            origins.push(info.len() as u32);
            info.push(4);
            info.extend((strings.len() as u32).to_le_bytes());
            strings.extend_from_slice(format!("{}\0", callee_name(unit, call)).as_bytes());
        }
        info.extend([0, 0]);
        let len = (info.len() - start - 4) as u32;
        info[start..start + 4].copy_from_slice(&len.to_le_bytes());
    }
    let abbreviations = ABBREVIATIONS.iter().flat_map(|&entry| [entry, &[0, 0]].concat()).chain([0]).collect();
    [("debug_info", info), ("debug_str", strings), ("debug_abbrev", abbreviations)]
}

/// Writes a shared library, and maps it.
fn load(path: &Path, sections: [(&str, Vec<u8>); 3], is_compressed: bool) -> AddressSpace {
    let mut elf = object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let (text, text_len) = (elf.section_id(object::write::StandardSection::Text), UNITS * FUNCTIONS_PER_UNIT * CALLS);
    elf.append_section_data(text, &vec![0x90; FIRST_ADDRESS + text_len + THUNK_BYTES], 1);
    for (name, mut bytes) in sections {
        if is_compressed {
            let header = [*b"ZLIB", [0; 4], (bytes.len() as u32).to_be_bytes()].concat();
            let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
            encoder.write_all(&bytes).unwrap();
            bytes = encoder.finish().unwrap();
        }
        let name = format!(".{}{name}", if is_compressed { "z" } else { "" });
        let section = elf.add_section(Vec::new(), name.into(), SectionKind::Debug);
        elf.set_section_data(section, bytes, 1);
    }
    let mut bytes = elf.write().unwrap();
    // `e_type` becomes `ET_DYN`.
    bytes[16] = 3;
    std::fs::write(path, &bytes).unwrap();

    let (offset, len) = object::File::parse(&*bytes).unwrap().section_by_name(".text").unwrap().file_range().unwrap();
    let space = AddressSpace::new();
    space.map(Mapping::new(LOAD_ADDRESS..LOAD_ADDRESS + len, offset, path)).unwrap();
    space
}

#[test]
fn the_limit_on_debug_data_holds_during_a_call_and_changes_no_frame() {
    /// The answers have a limit of their own: two short lists and one long name for each address.
    const ANSWER_BYTES: usize = MIB;
    for is_compressed in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let space = load(&folder.path().join("library"), debug_sections(), is_compressed);
        let (meter, symbolizer) = (Meter::start(), NativeSymbolizer::new().with_max_debug_memory(LIMIT));
        for call in [7, 200] {
            let functions = 0..UNITS * FUNCTIONS_PER_UNIT;
            let addresses = functions.map(|function| address_of(function, call));
            let (addresses, mut frames) = (Vec::from_iter(addresses), 0);
            let diagnostics = space.frames_at_each(&addresses, &symbolizer, |function, frame| {
                let expected = match frame.is_inlined() {
                    true => qualified_name(function / FUNCTIONS_PER_UNIT, call),
                    false => format!("function_{function}"),
                };
                assert_eq!(frame.name(), expected);
                frames += 1;
            });
            assert_eq!((frames, diagnostics.count(Counter::UnresolvedAddress)), (2 * addresses.len(), 0));
            assert!(meter.peak() < LIMIT + ANSWER_BYTES, "a peak of {} bytes", meter.peak());
            let kept = meter.in_use();
            assert!((LIMIT / 4..LIMIT / 2 + ANSWER_BYTES).contains(&kept), "{kept} bytes are kept");
        }
    }
}

#[test]
fn later_addresses_in_sampled_code_decompress_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (space, symbolizer) = (load(&folder.path().join("library"), debug_sections(), true), NativeSymbolizer::new());
    let end = UNITS * FUNCTIONS_PER_UNIT;
    // An address in each function of the last unit, and one in the code after them. Returns the call's peak.
    let ask = |call: usize| {
        let mut addresses = Vec::from_iter((end - FUNCTIONS_PER_UNIT..end).map(|function| address_of(function, call)));
        addresses.push(address_of(end, call % THUNK_BYTES));
        let (meter, name, mut inlined) = (Meter::start(), qualified_name(UNITS - 1, call), 0);
        space.frames_at_each(&addresses, &symbolizer, |_, frame| inlined += usize::from(frame.name() == name));
        assert_eq!(inlined, FUNCTIONS_PER_UNIT);
        meter.peak()
    };
    // A decoder's input buffer and its window each take this much.
    const DECODER_BUFFER: usize = 32 * KIB;
    assert!(ask(200) > DECODER_BUFFER);
    for call in [201, 7] {
        let peak = ask(call);
        assert!(peak < DECODER_BUFFER, "call {call} took {peak} bytes");
    }
}

#[test]
fn damaged_range_list_is_not_read_again_for_each_entry_that_points_at_it() {
    // A unit with low_pc and high_pc, and a function with ranges.
    let abbreviations = [ABBREVIATIONS[0], &[0, 0, 2, 0x2e, 0, 0x55, 0x17, 0, 0, 0]].concat();
    let root = [&[4, 0, 0, 0, 0, 0, 8, 1][..], &(FIRST_ADDRESS as u64).to_le_bytes(), &[1, 0, 0, 0]].concat();
    let unit = [root, [2, 0, 0, 0, 0].repeat(100_000), vec![0]].concat();
    let info = [&(unit.len() as u32).to_le_bytes(), &unit[..]].concat();
    let sections = [("debug_info", info), ("debug_abbrev", abbreviations), ("debug_ranges", vec![1; MIB])];
    let folder = tempfile::tempdir().unwrap();
    let space = load(&folder.path().join("library"), sections, false);
    let error = space.frames_at(address_of(0, 0), &NativeSymbolizer::new(), |_| ()).unwrap_err().to_string();
    assert!(error.contains("the DWARF unit at 0x0"), "{error}");
}
