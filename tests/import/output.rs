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
fn file_in_no_format_of_ours_is_never_replaced() {
    let gzipped = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let mut trace = vec![0; 200];
    trace[..4].copy_from_slice(&0x1_0000u32.to_le_bytes());
    trace[72..76].copy_from_slice(&[2, 0, 2, 0xc0]);
    for kept in [
        &gzipped(b"PERFILE2\x68\0\0\0\0\0\0\0")[..],
        &gzipped(&trace),
        &trace,
        b"DTiJ\x01\0\0\0\x28\0\0\0",
        b"JAVA PROFILE 1.0.2\0",
        b"app 7 1.000001: 1 cycles:\n\t10 f (/app)\n",
        b"goroutine profile: total 1\n1 @ 0x11\n",
        b"int main(void) { return 0; }\n",
        b"total: 3 apples\n",
        b"<svg xmlns=\"http://www.w3.org/2000/svg\"><circle r=\"1\"/></svg>\n",
        b"\x08\x07\x12\x07pytorch",
    ] {
        let folder = Folder::with(&[("in", b"a;b 1\n"), ("out", kept)]);
        let outcome = folder.run("convert in -o out");
        assert!(outcome.status == 2 && outcome.stderr.contains("never replaced"), "{kept:?}: {outcome:?}");
        assert_eq!(folder.file("out"), kept);
    }
}

#[test]
fn output_of_each_format_is_replaced_by_the_next_run() {
    let (deep, none) = ("f;".repeat(40_000) + "g 1\n", bytes(&named(&[])));
    let inputs: [(&str, &[u8]); 5] = [
        ("named", &profile()),
        ("raw", b"x profile: total 1\n1 @ 0x11\n"),
        ("half", b"main -0.5\n"),
        ("deep", deep.as_bytes()),
        ("none", &none),
    ];
    let folder = Folder::with(&inputs);
    for name in ["a.pb.gz", "a.otlp", "a.otlp.gz", "a.folded", "a.txt", "a.svg"] {
        std::fs::write(folder.0.path().join(name), "").unwrap();
        for input in ["named", "raw", "half", "deep", "none", "named"] {
            folder.stdout(&format!("convert {input} -o {name}"));
            let is_quick = name.ends_with("txt") || name.ends_with("svg") || input == "none";
            assert!(is_quick || pprof_deck::import::is_export(&folder.file(name)[..]), "{input} {name}");
        }
    }
}

#[test]
fn whole_counts_are_compared_with_fractions() {
    let folder = Folder::with(&[("whole", b"main;a 2\n"), ("half", b"main;a 0.5\n"), ("same", b"main;a 2.0000001\n")]);
    assert_eq!(folder.stdout("merge whole half -f folded -o -"), "main;a 2.5\n");
    assert_eq!(folder.stdout("diff whole half -f folded -o -"), "main;a -1.5\n");
    for (mixed, fractions) in [("half --base whole", "half --base same"), ("whole --base half", "same --base half")] {
        let [mixed, fractions] = [mixed, fractions].map(|inputs| folder.stdout(&format!("top {inputs}")));
        assert!(mixed == fractions && mixed.contains("1.5"), "{mixed}{fractions}");
    }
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
