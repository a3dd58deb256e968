//! Each format and variant gives the right stacks and values.

use crate::{bytes, cpu_profile, gzip, listing, named, read, sample_types, texts};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{LabelValue, Profile};

#[test]
fn each_text_variant_gives_its_columns_and_values() {
    const HEAP: &str = "objects/count space/bytes";
    const INUSE: &str = "inuse_objects/count inuse_space/bytes";
    const ALL: &str = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes";
    const DELAY: &str = "contentions/count delay/nanoseconds";
    let heap = |kind: &str| format!("heap profile: 10: 10240 [10: 10240] @ {kind}\n10: 10240 [10: 10240] @ 0x11\n");
    // A block as large as the rate is sampled with probability 1 - 1/e, and so stands for 1.582.
    let cases: Vec<(String, &str, &[&str])> = vec![
        ("x profile: total 1\n2 @ 0x11 0x21\n3 @ 0x11 0x21\n4 @\n".into(), "x/count", &["0x10 0x20: [5]", "[no stack]: [4]"]),
        ("x profile: total 0\n".into(), "x/count", &[]),
        ("heap profile: total 1\n1 @ 0x11\n".into(), "heap/count", &["0x10: [1]"]),
        ("x profile: total 1\n9007199254740993 @ 0xffffffffffffffff\n".into(), "x/count", &["0xfffffffffffffffe: [9007199254740993]"]),
        ("threadcreate profile: total 2\n1 @ 0x0 0x0\n1 @ 0x11 0x0\n".into(), "threadcreate/count", &["0x10: [1]", "[no stack]: [1]"]),
        (heap("heap_v2/1024"), HEAP, &["0x10: [15, 16199]"]),
        (heap("heapz_v2/1024"), HEAP, &["0x10: [15, 16199]"]),
        (heap("heap/2048"), HEAP, &["0x10: [15, 16199]"]),
        (heap("heap/2"), HEAP, &["0x10: [10, 10240]"]),
        (heap("heapprofile"), HEAP, &["0x10: [10, 10240]"]),
        (heap("growth"), HEAP, &["0x10: [10, 10240]"]),
        (heap("growthz"), HEAP, &["0x10: [10, 10240]"]),
        (heap("fragmentation"), HEAP, &["0x10: [10, 10240]"]),
        (heap("fragmentationz"), HEAP, &["0x10: [10, 10240]"]),
        ("heap profile: 1: 8 [0: 0] @ heapprofile\n1: 8 [0: 0] @ 0x11\n".into(), HEAP, &["0x10: [1, 8]"]),
        ("heap profile: 1: 8 [3: 24] @ heapprofile\n-1: -8 [3: 24] @ 0x11\n".into(), ALL, &["0x10: [3, 24, -1, -8]"]),
        ("--- contentionz 1 ---\ncycles/second = 2000000000\nsampling period = 10\n400 3 @ 0x11\n".into(), DELAY, &["0x10: [30, 2000]"]),
        ("--- contentionz 1 ---\ncycles/second = 2000000000\nsampling period = 0\n400 3 @ 0x11\n".into(), DELAY, &["0x10: [3, 200]"]),
        ("--- mutex:\ncycles/second=2000000000\nsampling period=10\n400 3 @ 0x11\n".into(), DELAY, &["0x10: [3, 200]"]),
        ("--- contention:\ncycles/second=2000000000\n400 3 @ 0x11\n".into(), DELAY, &["0x10: [3, 200]"]),
        ("--- contention:\n400 3 @ 0x11\n".into(), "contentions/count delay/cycles", &["0x10: [3, 400]"]),
        (
            "--- Thread a (name: x/1) stack: ---\n PC: 0x10: f+0x4\n 0x10 0x21\n--- Thread b (name: y/2) stack: ---\n\
             [same as previous thread]\n--- Thread c (name: z/3) stack: ---\n---- no stack trace for 2 threads ----\n 0x99\n"
                .into(),
            "thread/count",
            &["0x10 0x20: [2]", "[no stack]: [1]"],
        ),
        ("heap_v2/1024\nt*: 10: 10240 [0: 0]\n@ 0x11\nt*: 10: 10240 [0: 0]\nt3: 10: 10240 [0: 0] io\n".into(), INUSE, &["0x10: [16, 16199]"]),
        ("heap_v2/1\nt*: 1: 8 [1: 8]\n@ 0x11\nt*: 1: 8 [1: 8]\n".into(), ALL, &["0x10: [1, 8, 1, 8]"]),
        (
            "heap_v2/1\nt*: 1: 8 [0: 0]\n@ 0x111 0x121 0x11 0x131\nt*: 1: 8 [0: 0]\nMAPPED_LIBRARIES:\n100-200: /l/libjemalloc.so.2\n".into(),
            INUSE,
            &["0x10 0x130: [1, 8]"],
        ),
    ];
    for (text, types, stacks) in cases {
        let profile = read(&text);
        assert_eq!(sample_types(&profile), types, "{text}");
        assert_eq!(listing(&profile), stacks, "{text}");
    }
}

#[test]
fn cpu_profiles_read_in_both_sizes_and_byte_orders() {
    let little = cpu_profile(&[&[2, 2, 0x10, 0x21], &[3, 3, 0x30, 0x30, 0x41], &[1, 0]]);
    for (size, big_endian) in [(8, false), (8, true), (4, false), (4, true)] {
        let mut file: Vec<u8> = little.chunks(8).flat_map(|word| word[..size].to_vec()).collect();
        file.chunks_mut(size).filter(|_| big_endian).for_each(<[u8]>::reverse);
        file.extend(b"build=/opt\n10-50 r-xp 0 00:00 0 $build/a\n");
        let profile = read(file);
        assert_eq!(
            listing(&profile),
            ["0x10 0x20: [2, 20000000]", "0x30 0x40: [3, 30000000]", "[no stack]: [1, 10000000]"]
        );
        assert_eq!(profile.mappings().next().unwrap().path(), "/opt/a");
    }
}

#[test]
fn a_caller_of_every_leaf_is_the_signal_handler_unless_the_map_shows_otherwise() {
    let records = cpu_profile(&[&[1, 5, 0x10, 0x101, 0x111, 0x121, 0x31], &[1, 5, 0x20, 0x101, 0x111, 0x121, 0x41]]);
    for (map, first) in [
        ("", "0x10 0x120 0x30"),
        ("100-108: /l/libprofiler.so.0\n", "0x10 0x110 0x120 0x30"),
        ("900-a00: /l/libprofiler.so.0\n", "0x10 0x100 0x110 0x120 0x30"),
        ("1-20000: /absent/static\n", "0x10 0x100 0x110 0x120 0x30"),
    ] {
        assert_eq!(listing(&read([&records, map.as_bytes()].concat()))[0], format!("{first}: [1, 10000000]"));
    }
    let far_apart = cpu_profile(&[&[1, 3, 0x10, 0x101, 0x31], &[1, 3, 0x10000, 0x101, 0x41]]);
    let profile = read([&far_apart[..], b"1-20000: /absent/static\n"].concat());
    assert_eq!(listing(&profile)[0], "0x10 0x30: [1, 10000000]");
}

#[test]
fn labels_come_from_go_comments_and_block_sizes() {
    let labels = |profile: &Profile| {
        let mut all: Vec<_> = profile.samples().map(|one| format!("{:?}", one.labels().collect::<Vec<_>>())).collect();
        all.sort();
        all
    };
    let go = read("g profile: total 2\n1 @ 0x11\n# labels: {\"a\":\"\\\"\\t\\u00e9\\x41\", \"b\":\"}\"}\n1 @ 0x11\n");
    assert_eq!(labels(&go), [r#"[("a", Text("\"\téA")), ("b", Text("}"))]"#, "[]"]);
    let heap = read("heap profile: 2: 64 [2: 64] @ heapprofile\n2: 64 [2: 64] @ 0x11\n");
    assert_eq!(heap.samples().next().unwrap().label("bytes"), Some(LabelValue::Number(32, "bytes")));
}

#[test]
fn stacks_are_logical_if_go_wrote_them_or_the_caller_says_so() {
    let comment = "#\t0x10\tmain.f+0x4\t/src/a b.go:7\n";
    for (comment, stated, logical) in
        [("", None, false), ("", Some(true), true), (comment, None, true), (comment, Some(false), false)]
    {
        let text = format!("g profile: total 1\n1 @ 0x11\n{comment}--- Memory map: ---\n10-20: /absent\n");
        let options = stated.into_iter().fold(ImportOptions::new(), ImportOptions::with_logical_stacks);
        let profile = import::read(text.as_bytes(), &options).unwrap().resolve(&());
        assert_eq!(profile.samples().next().unwrap().label("pprof_deck::logical").is_some(), logical, "{text}");
    }
}

#[test]
fn gzip_makes_no_difference_and_pprof_passes_through() {
    let pprof = bytes(&named(&[(&["goroutine profile: total 1\n", "main"], 3)]));
    let mut plain = Vec::new();
    read(&pprof).write_with(&mut plain, &pprof_deck::WriteOptions::new().with_gzip_level(None)).unwrap();
    assert_eq!(listing(&read(&plain)), ["goroutine profile: total 1\n main: [3]"]);
    for input in texts().map(String::into_bytes).into_iter().chain([cpu_profile(&[&[1, 1, 0x10]]), plain]) {
        assert_eq!(bytes(&read(gzip(&input))), bytes(&read(input)));
    }
}

#[test]
fn threads_and_the_size_of_reads_make_no_difference() {
    struct Trickle<'a>(&'a [u8]);
    impl std::io::Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let count = buffer.len().min(7);
            self.0.read(&mut buffer[..count])
        }
    }
    let records = (1..=9000)
        .map(|n| format!("{n} @ {:#x} {:#x} 0x555555554001\n# labels: {{\"k\":\"{}\"}}\n", n * n % 977, n % 13, n % 3));
    let text = format!("x profile: total 1\n{}", records.collect::<String>());
    let expected = read(&text);
    assert_eq!(expected.totals(), [9000 * 9001 / 2]);
    // Tabs take the parser that shares nothing between lines.
    assert_eq!(bytes(&read(text.replace(" 0x", "\t0x"))), bytes(&expected));
    let threaded = import::read(Trickle(text.as_bytes()), &ImportOptions::new().with_threads(2)).unwrap();
    assert_eq!(bytes(&threaded.resolve(&())), bytes(&expected));
}
