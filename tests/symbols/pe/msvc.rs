//! What only Microsoft's tools write, patched into a fixture.

use super::msf::{DBI, INFO, get, join, module_stream, position, put, split, words};
use super::{ADD, IN_ADD, X64, bytes, texts_of_pdb};

fn assert_frames(streams: &[Vec<u8>], block_len: usize, expected: &[(u64, &str)]) {
    let (rvas, expected): (Vec<u64>, Vec<&str>) = expected.iter().copied().unzip();
    let (found, notes) = texts_of_pdb(&join(streams, block_len), &rvas);
    assert_eq!(found, expected, "{notes}");
    assert!(!notes.contains("damaged"), "{notes}");
}

#[test]
fn scattered_blocks_of_any_size_give_the_same_frames() {
    for block_len in [512, 1024, 8192] {
        assert_frames(&split(&bytes("x64.pdb")), block_len, X64);
    }
}

#[test]
fn pdb_still_matches_after_a_tool_has_added_to_it() {
    let mut streams = split(&bytes("x64.pdb"));
    put(&mut streams[INFO], 8, &[5]);
    assert_frames(&streams, 512, X64);
}

#[test]
fn code_that_was_reordered_after_linking_is_traced_back() {
    let mut streams = split(&bytes("x64.pdb"));
    let (list, first) = (streams[DBI].len() - get(&streams[DBI], 48), streams.len());
    for (slot, stream) in [(3, first), (4, first + 1), (10, get(&streams[DBI], list + 10) & 0xffff)] {
        streams[DBI][list + slot * 2..][..2].copy_from_slice(&(stream as u16).to_le_bytes());
    }
    // `hidden_caller` now comes first, then some new code, then `run`.
    streams.push(words(&[0x1000, 0x1050, 0x1024, 0, 0x1100, 0x1010, 0x1140, 0]));
    streams.push(words(&[0x1010, 0x1100, 0x1050, 0x1000, 0x1074, 0]));
    assert_frames(&streams, 512, &[(0x1007, "stats::hidden_caller app.cpp:27"), (IN_ADD, "?"), (0x1115, ADD)]);
}

#[test]
fn cold_part_has_the_name_of_its_procedure() {
    let mut streams = split(&bytes("x64.pdb"));
    let module = module_stream(&streams);
    // `hidden_caller` becomes an S_SEPCODE of `run`.
    let body = position(&streams[module], b"stats::hidden_caller") - 35;
    streams[module][body - 2..body].copy_from_slice(&0x1132_u16.to_le_bytes());
    put(&mut streams[module], body + 8, &[0x24, 0, 0x50, 0x10, 0x1_0001]);
    assert_frames(&streams, 512, &[(IN_ADD, ADD), (0x1057, "stats::run app.cpp:27")]);
}

#[test]
fn procedure_that_an_assembler_named_by_its_symbol_is_undecorated() {
    let mut streams = split(&bytes("x64.pdb"));
    let (module, symbol) = (module_stream(&streams), b"?go@stats@@YAHH@Z\0");
    let name = position(&streams[module], b"stats::hidden_caller");
    streams[module][name..][..symbol.len()].copy_from_slice(symbol);
    assert_frames(&streams, 512, &[(0x1057, "stats::go app.cpp:27")]);
}

#[test]
fn function_inlined_from_another_module_is_named() {
    let mut streams = split(&bytes("x64.pdb"));
    let (module, names) =
        (module_stream(&streams), streams.iter().position(|s| s.starts_with(b"\xfe\xef\xfe\xef")).unwrap());
    let (symbols_len, subsections_len) = (get(&streams[DBI], 64 + 36), get(&streams[DBI], 64 + 44));
    let exporter = streams[names].len() - 12;
    streams[names].extend(b"c:\\SRC\\app.obj\0");

    // The first site, and its entry among the inlinees, now refer to the second import from the module itself.
    let stream = &mut streams[module];
    let site = position(stream, &0x114d_u16.to_le_bytes()) + 10;
    let id = get(stream, site);
    let declaration = symbols_len + position(&stream[symbols_len..], &words(&[id]));
    [site, declaration].into_iter().for_each(|at| put(stream, at, &[0x8000_0001]));
    let added = words(&[0xf7, 16, exporter, 2, 0x8000_1111, 0x8000_2222, 0xf8, 8, 0x8000_2222, id]);
    stream.splice(symbols_len..symbols_len, added.iter().copied());
    put(&mut streams[DBI], 64 + 44, &[subsections_len + added.len()]);
    assert_frames(&streams, 512, X64);
}
