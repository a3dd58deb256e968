//! A bad PDB or image costs its own names, and says why.

use super::msf::{DBI, join, module_stream, position, put, split};
use super::{IN_ADD, X64, bytes, module, texts, texts_of_pdb};
use pprof_deck::NativeSymbolizer;

fn rvas() -> Vec<u64> {
    X64.iter().map(|row| row.0).collect()
}

#[test]
fn unusable_pdb_is_reported_and_the_exports_remain() {
    let whole = bytes("x64.pdb");
    let patched = |stream: usize, at: usize, value: usize| {
        let mut streams = split(&whole);
        put(&mut streams[stream], at, &[value]);
        join(&streams, 512)
    };
    let mut huge_directory = whole.clone();
    put(&mut huge_directory, 44, &[0xffff_fff0]);
    let (streams, module_note) = (split(&whole), r"the records of C:\src\app.obj");
    for (pdb, note) in [
        (b"BSJB\x01\0\x01\0\0\0\0\0\x0c\0\0\0PDB v1.0\0\0\0\0".to_vec(), "a portable PDB"),
        (b"Microsoft C/C++ program database 2.00\r\n\x1aJG\0\0".to_vec(), "PDB 2.0"),
        (b"<html>404</html>".to_vec(), "not a PDB"),
        (Vec::new(), "not a PDB"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (huge_directory, "stream directory is damaged"),
        (patched(DBI, 24, 0xffff_fff0), "list of modules is missing or damaged"),
        // Here the publics name the address.
        (patched(module_stream(&streams), 4, 0), module_note),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("x64.pdb"), pdb).unwrap();
        std::fs::write(folder.path().join("x64.dll"), bytes("x64.dll")).unwrap();
        let (found, notes) = texts(&NativeSymbolizer::new(), &module(folder.path().join("x64.dll")), &[IN_ADD]);
        assert!(found == ["stats::run"] && notes.contains(note), "{note}: {found:?}\n{notes}");
    }
}

#[test]
fn damaged_inline_site_costs_only_the_inlined_frames_of_its_procedure() {
    let mut streams = split(&bytes("x64.pdb"));
    let module = module_stream(&streams);
    let annotations = position(&streams[module], &0x114d_u16.to_le_bytes()) + 14;
    streams[module][annotations] = 0x7f;
    let (found, notes) = texts_of_pdb(&join(&streams, 512), &[IN_ADD, 0x1057]);
    assert_eq!(found, ["stats::run app.cpp:32", "stats::hidden_caller app.cpp:27"]);
    assert!(notes.contains("damaged"), "{notes}");
}

#[test]
fn no_field_of_a_pdb_can_cause_a_panic() {
    let streams = split(&bytes("x64.pdb"));
    let (mut named, mut refused) = (0, 0);
    for number in [1, 2, DBI, 4, module_stream(&streams)] {
        for at in (0..streams[number].len().min(800) - 3).step_by(4) {
            let mut streams = streams.clone();
            put(&mut streams[number], at, &[[0xffff_ffff, 0, 0x7fff_fffc][at / 4 % 3]]);
            let (found, _) = texts_of_pdb(&join(&streams, 512), &rvas());
            *if found[0] == "?" { &mut refused } else { &mut named } += 1;
        }
    }
    assert!(named > 100 && refused > 5, "{named} named, {refused} refused");
}

#[test]
fn cut_image_gives_the_right_name_or_none() {
    let (whole, folder) = (bytes("x64.dll"), tempfile::tempdir().unwrap());
    let ask = |len: usize| {
        let path = folder.path().join(format!("{len}.dll"));
        std::fs::write(&path, &whole[..len]).unwrap();
        texts(&NativeSymbolizer::new(), &module(path), &rvas())
    };
    let (expected, _) = ask(whole.len());
    for len in (0..whole.len()).step_by(61) {
        let (found, notes) = ask(len);
        assert!(
            found.iter().zip(&expected).all(|(found, expected)| found == "?" || found == expected),
            "{len}: {found:?}"
        );
        assert!(!notes.is_empty(), "{len}");
    }
}
