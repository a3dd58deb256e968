//! Where images and PDBs are found.

use super::{ADD, IN_ADD, X64_ID, fixture, module, texts};
use pprof_deck::NativeSymbolizer;
use tempfile::TempDir;

/// Copies fixtures into a new folder, which has the sysroot `root` and the debug dir `store`. `ID` is the build id.
fn system(files: &[(&str, &str)]) -> (TempDir, NativeSymbolizer) {
    let folder = tempfile::tempdir().unwrap();
    for (name, path) in files {
        let path = folder.path().join(path.replace("ID", X64_ID).replace("id", &X64_ID.to_lowercase()));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::copy(fixture(name), path).unwrap();
    }
    let symbolizer = NativeSymbolizer::new().with_sysroot(folder.path().join("root"));
    let symbolizer = symbolizer.with_debug_dir(folder.path().join("store"));
    (folder, symbolizer)
}

#[test]
fn windows_paths_lead_into_the_sysroot() {
    for (path, image) in [
        (r"C:\Program Files\App\a.dll", "root/Program Files/App/a.dll"),
        (r"c:\PROGRAM FILES\.\x\..\app\A.DLL", "root/Program Files/App/a.dll"),
        ("C:/App/a.dll", "root/App/a.dll"),
        (r"D:\App\a.dll", "root/d/App/a.dll"),
        (r"C:\..\..\a.dll", "root/a.dll"),
        (r"\\?\C:\App\a.dll", "root/App/a.dll"),
        (r"\??\C:\App\a.dll", "root/C/App/a.dll"),
        (r"\Device\HarddiskVolume2\Windows\System32\a.dll", "root/Windows/System32/a.dll"),
        (r"\SystemRoot\system32\a.dll", "root/Windows/System32/a.dll"),
        (r"\Windows\a.dll", "root/Windows/a.dll"),
        (r"\\server\share\a.dll", "root/server/share/a.dll"),
        (r"C:\App\A.DLL", "store/a.dll"),
    ] {
        // Without a build id, only the image leads to the PDB.
        let (_folder, symbolizer) = system(&[("x64.dll", image), ("x64.pdb", "store/x64.pdb")]);
        let (found, notes) = texts(&symbolizer, &module(path), &[IN_ADD]);
        assert_eq!(found, [ADD], "{path}\n{notes}");
    }
}

#[test]
fn image_is_found_in_a_symbol_store_by_its_build_id() {
    let (_folder, symbolizer) = system(&[("x86.dll", "store/a.dll/1111/a.dll"), ("x64.dll", "store/a.dll/2222/a.dll")]);
    let (found, notes) = texts(&symbolizer, &module(r"C:\a.dll").with_build_id(X64_ID), &[IN_ADD]);
    assert!(found == ["stats::run"] && notes.contains("exported symbols only"), "{found:?}\n{notes}");
}

#[test]
fn pdb_is_looked_for_in_order() {
    let places =
        ["root/build/out/x64.pdb", "root/App/X64.PDB", "store/x64.pdb/ID/x64.pdb", "root/App/a.pdb", "store/a.pdb"];
    for first in 0..places.len() {
        let files: Vec<_> = places[first..].iter().map(|&place| ("x64.pdb", place)).collect();
        let (_folder, symbolizer) = system(&[&files[..], &[("x64.dll", "root/App/a.dll")]].concat());
        let (found, notes) = texts(&symbolizer, &module(r"C:\App\a.dll"), &[IN_ADD]);
        let used = places[first].replace("ID", X64_ID).to_lowercase();
        assert!(found == [ADD] && notes.replace('\\', "/").to_lowercase().ends_with(&used), "{used}\n{notes}");
    }
}

#[test]
fn pdb_without_its_image_is_found_by_id_under_any_name() {
    for place in [
        "root/Windows/System32/ntoskrnl.pdb",
        "store/ntoskrnl.pdb/ID/ntoskrnl.pdb",
        "store/ntkrnlmp.pdb",
        "store/ntkrnlmp.pdb/ID/ntkrnlmp.pdb",
        "store/NTKRNLMP.PDB/id/ntkrnlmp.pdb",
        "store/nt/ntkrnlmp.pdb/ID/ntkrnlmp.pdb",
    ] {
        let mut files = vec![("x64.pdb", place), ("x86.pdb", "store/another.pdb")];
        files.extend(place.starts_with("store/nt/").then_some(("counter.h", "store/index2.txt")));
        let (_folder, symbolizer) = system(&files);
        let kernel = module(r"\SystemRoot\system32\ntoskrnl.exe").with_build_id(X64_ID.to_lowercase());
        let (found, notes) = texts(&symbolizer, &kernel, &[IN_ADD]);
        assert!(found == [ADD] && !notes.contains("another"), "{place}\n{notes}");
    }
}

#[test]
fn pdb_of_another_build_is_refused_and_the_search_goes_on() {
    let mut files = vec![("x64.dll", "root/x64.dll"), ("publics.pdb", "root/x64.pdb")];
    for expected in ["stats::run", ADD] {
        let (_folder, symbolizer) = system(&files);
        let (found, notes) = texts(&symbolizer, &module(r"C:\x64.dll"), &[IN_ADD]);
        assert!(found == [expected] && notes.contains("x64.pdb: build id CBF8278B"), "{found:?}\n{notes}");
        files.push(("x64.pdb", "store/x64.pdb"));
    }
}

#[test]
fn another_age_is_another_build() {
    let (_folder, symbolizer) = system(&[("x64.dll", "root/x64.dll"), ("x64.pdb", "root/x64.pdb")]);
    let (found, notes) =
        texts(&symbolizer, &module(r"C:\x64.dll").with_build_id(format!("{}2", &X64_ID[..32])), &[IN_ADD]);
    assert!(found == ["?"] && notes.contains(X64_ID), "{found:?}\n{notes}");
}

#[test]
fn pdb_that_arrives_later_is_used() {
    let (folder, symbolizer) = system(&[("x64.dll", "root/x64.dll")]);
    let (found, notes) = texts(&symbolizer, &module(r"C:\x64.dll"), &[IN_ADD]);
    assert!(found == ["stats::run"] && notes.contains("found no PDB") && notes.contains("store"), "{found:?}\n{notes}");
    std::fs::copy(fixture("x64.pdb"), folder.path().join("root/x64.pdb")).unwrap();
    assert_eq!(texts(&symbolizer, &module(r"C:\x64.dll"), &[IN_ADD]).0, [ADD]);
}

#[test]
fn two_tier_store_has_images_too() {
    for image in ["store/ap/app.dll/2222/app.dll", "store/AP/APP.DLL/2222/App.dll"] {
        let (_folder, symbolizer) = system(&[("x64.dll", image), ("counter.h", "store/index2.txt")]);
        let (found, notes) = texts(&symbolizer, &module(r"C:\app.dll").with_build_id(X64_ID), &[IN_ADD]);
        assert!(found == ["stats::run"] && notes.contains("exported symbols only"), "{found:?}\n{notes}");
    }
}

#[test]
fn compressed_file_or_pointer_in_a_store_is_noted() {
    let (compressed, pointer) = ("it is compressed", "this pointer is not followed");
    for (place, advice) in [
        ("store/app.pdb/ID/app.pd_", compressed),
        ("store/APP.PDB/ID/APP.PD_", compressed),
        ("store/ap/app.pdb/ID/app.pd_", compressed),
        ("store/app.pd_", compressed),
        ("store/app.pdb/ID/file.ptr", pointer),
        ("store/ap/app.pdb/ID/file.ptr", pointer),
        ("store/ntkrnlmp.pdb/ID/ntkrnlmp.pd_", compressed),
        ("store/ntkrnlmp.pdb/ID/file.ptr", pointer),
        ("store/app.dll/2222/app.dl_", compressed),
        ("store/ap/app.dll/2222/file.ptr", pointer),
    ] {
        let mut files = vec![("counter.h", place)];
        files.extend(place.starts_with("store/ap/").then_some(("counter.h", "store/index2.txt")));
        let (_folder, symbolizer) = system(&files);
        let (found, notes) = texts(&symbolizer, &module(r"C:\app.dll").with_build_id(X64_ID), &[IN_ADD]);
        let note = format!("{}: {advice}", place.replace("ID", X64_ID));
        assert!(found == ["?"] && notes.replace('\\', "/").contains(&note), "{place}\n{notes}");
    }
}

#[test]
fn nothing_is_said_of_a_pointer_when_the_file_is_found() {
    let (_folder, symbolizer) =
        system(&[("x64.pdb", "store/a.pdb/ID/a.pdb"), ("counter.h", "store/a.pdb/ID/file.ptr")]);
    let (found, notes) = texts(&symbolizer, &module(r"C:\a.dll").with_build_id(X64_ID), &[IN_ADD]);
    assert!(found == [ADD] && !notes.contains("file.ptr"), "{notes}");
}
