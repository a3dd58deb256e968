//! The command's output: what it may replace, and what its options add.

use crate::command::Folder;
use crate::support::project;
use crate::{bytes, named, read};
use pprof_deck::{LabelValue, OtlpRevision, Profile};

fn profile() -> Vec<u8> {
    bytes(&named(&[(&["b", "a"], 5)]))
}

#[test]
fn recording_binary_or_text_input_is_never_replaced() {
    let fixture = |name| std::fs::read(project("tests/fixtures").join(name)).unwrap();
    let files: [(&str, &[u8]); 9] = [
        ("1.heap", b"heap_v2/524288\n"),
        ("profile", &profile()),
        ("stacks", b"a;b 1\n"),
        ("script", b"#!/bin/sh\n"),
        ("old.data", b"PERFILE2\x68\0\0\0\0\0\0\0"),
        ("boot.ETL", &[0; 100]),
        ("app", &fixture("elf/bin/stripped")),
        ("app.dll", &fixture("pe/x64.dll")),
        ("app.pdb", &fixture("pe/x64.pdb")),
    ];
    let folder = Folder::with(&files);
    for arguments in [
        "convert stacks -o stacks",
        "merge profile ./stacks -o stacks -f otlp",
        "convert profile -o profile -f text",
        "convert profile --binary script -o script",
        "convert old.data -o old.data",
        "convert profile -o old.data",
        "convert profile -o boot.ETL",
        "merge -o 1.heap profile profile",
        "convert profile -o app -f folded",
        "convert profile -o app.dll",
        "convert profile -o app.pdb",
    ] {
        let outcome = folder.run(arguments);
        assert!(outcome.status == 2 && outcome.stderr.contains("name another file"), "{arguments}: {outcome:?}");
    }
    if cfg!(target_os = "linux") {
        let stacks = std::fs::File::open(folder.0.path().join("stacks")).unwrap();
        assert_eq!(folder.command("convert - -o stacks").stdin(stacks).output().unwrap().status.code(), Some(2));
    }
    assert!(files.iter().all(|&(name, bytes)| folder.file(name) == bytes));

    // Each of the two formats that hold a whole profile may replace the other.
    for format in ["otlp", "pprof"] {
        folder.stdout(&format!("merge profile profile -o profile -f {format}"));
    }
    assert_eq!(read(folder.file("profile")).totals(), [20]);
}

#[test]
fn ending_chooses_otlp_and_its_compression() {
    let folder = Folder::with(&[("in", &profile())]);
    for (name, is_otlp, is_gzipped) in [("a.otlp", true, false), ("a.OTLP.gz", true, true), ("otlp.json", false, true)]
    {
        folder.stdout(&format!("convert in -o {name}"));
        let written = folder.file(name);
        let as_otlp = Profile::read_otlp(&written[..], OtlpRevision::V1_10);
        assert_eq!((as_otlp.is_ok(), written.starts_with(b"\x1f\x8b")), (is_otlp, is_gzipped), "{name}");
    }
}

#[test]
fn added_label_is_on_every_sample_and_replaces_its_key() {
    let folder = Folder::with(&[("in", b"a;b 1\na;c 2\n")]);
    folder.stdout("convert in -o first --add-label service.name=old --add-label query=a=b");
    folder.stdout("convert first -o second.otlp --add-label service.name=shop");
    let profile = read(folder.file("second.otlp"));
    let labels = Vec::from_iter(profile.samples().map(|sample| [sample.label("service.name"), sample.label("query")]));
    assert_eq!(labels, [[Some(LabelValue::Text("shop")), Some(LabelValue::Text("a=b"))]; 2]);
    assert_eq!(folder.run("convert in -o third --add-label service.name").status, 2);
}
