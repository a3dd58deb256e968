//! Bad input gets an error that names the cause and the place.

use crate::{bytes, cpu_profile, gzip, named, read, texts, try_read};
use pprof_deck::ErrorKind::{LimitExceeded, Malformed, Unsupported};
use pprof_deck::import::{self, ImportOptions};
use std::io::Read;

#[test]
fn each_fault_is_named_with_its_place() {
    let count = |rest: &str| format!("x profile: total 1\n{rest}").into_bytes();
    let cpu = cpu_profile(&[&[1, 2, 0x10, 0x20]]);
    let pprof = bytes(&named(&[(&["main"], 1)]));
    let cases: Vec<(Vec<u8>, _, &str)> = vec![
        (vec![], Malformed, "in: the input is empty"),
        (gzip(b""), Malformed, "in: the input is empty"),
        ("\u{feff}\r\n\n".into(), Malformed, "in: the input is empty"),
        ("hello\n".into(), Unsupported, "in: the text starts with \"hello\""),
        (vec![0; 100], Malformed, "in: neither raw stacks nor sound profile.proto"),
        ("title\n1 @ 0x11\nx profile: total 1\n".into(), Malformed, "in:2: a record comes before any header"),
        ("x profile: total\n".into(), Malformed, "in:1: the line ends where a total should be"),
        (count(""), Malformed, "cut short: the header counts 1, but no record follows"),
        (count("\n1 @ 0x10 0x40zz\n"), Malformed, "in:3: \"0x40zz\" is not an address"),
        (count("1 @ 0x10 4096\n"), Malformed, "in:2: \"4096\" is not an address"),
        (count("1 @ 0x10000000000000000\n"), Malformed, "is not an address"),
        (count("1 @ 0x10\x1b[2J\n"), Malformed, "\"0x10\\u{1b}[2J\""),
        (count("1 @ 0x10 0x"), Malformed, "in:2: the input is cut short: \"0x\" is not an address"),
        (count("1 @ 0x10 0"), Malformed, "in:2: the input is cut short"),
        (count("-1 @ 0x10\n"), Malformed, "in:2: \"-1\" is not a count"),
        (count("1.5 @ 0x10\n"), Malformed, "in:2: \"1.5\" is not a count"),
        (count("1 0x10\n"), Malformed, "in:2: \"0x10\" is not \"@\""),
        (count("9223372036854775808 @ 0x10\n"), LimitExceeded, "in:2: \"9223372036854775808\" is over"),
        (count("1 @ 0x10\nx profile: total 1\n"), Malformed, "in:3: \"x\" is not a count"),
        (count("1 @ 0x10\n---\n1 @ 0x20\n"), Malformed, "in:4: a record comes after"),
        (count("1 @ 0x10\n--- Memory ma"), Malformed, "in:3: the input is cut short"),
        ("heap profile: 1: 8 [1: 8] @ other/5\n".into(), Unsupported, "in:1: \"other\" is no known kind"),
        ("heap profile: 1: 8 [1: 8] @ heapprofile\n0: 8 [1: 8] @ 0x1\n".into(), Malformed, "in:2: 0 objects cannot"),
        ("--- contentionz 1 ---\nformat = java\n".into(), Unsupported, "in:2: "),
        ("--- contentionz 1 ---\nsampling\u{a0}period = 5\n".into(), Malformed, "in:2: the key in \"sampling\\u{a0}"),
        ("--- mutex:\n".into(), Malformed, "cut short"),
        (
            "--- Thread a (name: x/1) stack: ---\n[same as previous thread]\n".into(),
            Malformed,
            "in:2: there is no previous",
        ),
        ("--- Thread a (name: x/1) stack: ---\n0x1g\n".into(), Malformed, "in:2: \"0x1g\" is not"),
        ("--- threadz 1 ---\n".into(), Malformed, "cut short"),
        (
            "--- threadz 1 ---\n1 @ 0x11\nMAPPED_LIBRARIES:\n".into(),
            Malformed,
            "in:2: a record comes before any thread",
        ),
        (
            "--- Thread a (x) ---\n0x11\nMAPPED_LIBRARIES:\n--- Thread b (y) ---\n0x12\n".into(),
            Malformed,
            "in:4: a record comes after",
        ),
        (count("1 @ 0x10\0\0\n"), Malformed, "in:2: \"0x10\\u{0}\\u{0}\" is not an address"),
        ("samples profile: t".into(), Unsupported, "cut short"),
        ("heap_v2/many\nt*: 1: 8 [0: 0]\n@ 0x1\n".into(), Malformed, "in:1: \"many\" is not a sampling rate"),
        ("heap_v2/1\nt*: 1: 8 [0: 0]\n".into(), Malformed, "cut short: the header counts 1, but no record follows"),
        ("heap_v2/1\n".into(), Malformed, "cut short"),
        ("heap_v2/1\nt*: 1: 8 [0: 0]\n@ 0x1\n".into(), Malformed, "cut short: the last stack has no"),
        ("heap_v2/1\nt*: 1: 8 [0: 0]\nt*: 1: 8 [0: 0]\n".into(), Malformed, "in:3: "),
        (cpu[..60].into(), Malformed, "in: byte 40: the CPU profile is cut short"),
        (cpu[..cpu.len() - 24].into(), Malformed, "in: byte 72: the CPU profile is cut short"),
        (cpu_profile(&[&[0; 100]]), Malformed, "in: byte 40: there are zeros"),
        (cpu_profile(&[&[1, u64::MAX]]), LimitExceeded, "in: byte 40: a stack of"),
        (cpu_profile(&[&[1 << 60, 1, 0x10]]), LimitExceeded, "in: byte 40: "),
        (pprof[..pprof.len() - 12].into(), Malformed, "cut short"),
        (gzip(&count("1 @ 0x10\n"))[..30].into(), Malformed, "cut short"),
        (b"\xff\xfex\0\n".into(), Unsupported, "cut short"),
        ("--- heapz 1 ---\nformat = java\n".into(), Unsupported, "in:1: this is a Java heap profile"),
        ("a;b 1\r\na;c\r\na;d 2\r\n".into(), Malformed, "in:2: the line ends in \"a;c\", not in a space and a count"),
        ("a;b 1\na;c 2\na;d".into(), Malformed, "in:3: the input is cut short"),
        ("a;b 1\na;c 2\nma".into(), Malformed, "in:3: the input is cut short"),
        ("a;b 1\nwhat\na;c 2\n".into(), Malformed, "in:2: the line ends in \"what\""),
        ("process 1:\"a 2\nprocess 1:\"b\";f 1\n".into(), Malformed, "in:1: the command line of a process has no"),
        ("a;b 1e300\n".into(), LimitExceeded, "in:1: "),
        ("a;b 9223372036854775808\n".into(), LimitExceeded, "in:1: "),
        ("a;b 1 2\na;c 3 4\n".into(), Unsupported, "in: every line ends in two counts"),
        ("app 7 1.5: 1 cycles:\n\t10 f (/a)\n\twhat\n".into(), Malformed, "in:3: \"what\" is neither a sample"),
        ("--- symbol\n0x10 f\nwhat\n".into(), Malformed, "in:3: \"what\" is not \"0xADDRESS NAME\""),
        ("--- symbol\n0x10 f\n".into(), Malformed, "cut short: no profile follows"),
        ("--- symbol\n---\n--- heap\nx profile: total 1\n1 @ 0xz\n".into(), Malformed, "in:5: \"0xz\""),
        (b"\x7fELF\x02\x01".into(), Unsupported, "in: this is a program"),
        ("app 7\n\t1186 f\n\t11df main\n".into(), Unsupported, "perf script with no times or events"),
        (b"PK\x03\x04\x14\0".into(), Unsupported, "a zip file"),
        (gzip(&gzip(b"a;b 1\n")), Unsupported, "gzipped twice"),
        ("{\"nodes\": [],\n\"startTime\": 5\n}\n".into(), Unsupported, "in: this is JSON"),
        ("<!DOCTYPE html>\n<p>404</p>\n".into(), Unsupported, "a web page"),
        ("goroutine 1 [running]:\nmain.main()\n\t/a/b.go:5 +0x1d\n".into(), Unsupported, "ask for debug=1"),
        ("version: 1\nevents: Ir\nfn=main\n16 20\n".into(), Unsupported, "callgrind"),
    ];
    for (input, kind, message) in cases {
        let error = try_read(&input).expect_err(message);
        assert!(error.kind() == kind && error.to_string().contains(message), "{error:?}, not {kind:?}: {message}");
    }
}

#[test]
fn a_cut_that_leaves_whole_records_is_noted() {
    for text in texts() {
        let cut = |profile: pprof_deck::Profile| profile.diagnostics().notes().any(|note| note.contains("cut short"));
        assert!(!cut(read(&text)));
        // These two have nothing to show that a record is missing.
        if !text.starts_with("---") {
            let records = text.split("--- Memory").next().unwrap().trim_end();
            assert!(cut(read(records.rsplit_once('\n').unwrap().0)), "{text}");
        }
    }
}

#[test]
fn endless_input_is_refused_after_a_bounded_read() {
    for (start, fill, kind) in
        [("", 0, Malformed), ("", b'a', LimitExceeded), ("x profile: total 1\n1 @ 0x", b'0', LimitExceeded)]
    {
        let mut endless = start.as_bytes().chain(std::io::repeat(fill)).take(u64::MAX);
        assert_eq!(import::read(&mut endless, &ImportOptions::new()).unwrap_err().kind(), kind);
        assert!(u64::MAX - endless.limit() < 40 << 20);
    }
}

#[test]
fn a_map_cannot_multiply_itself() {
    let doubling = "a=$a$a$a$a$a$a$a$a\n".repeat(30);
    let error = try_read(format!("x profile: total 0\nMAPPED_LIBRARIES:\na=12345678\n{doubling}")).unwrap_err();
    assert_eq!(error.kind(), LimitExceeded, "{error}");
}
