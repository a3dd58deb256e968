//! Any bytes are refused, or give a valid profile whose reports keep its total. A text reads the same with CRLF.
//!
//! The first byte may put a format's header in front, so that every reader is reached at once.
#![no_main]

use pprof_deck::import::{self, ImportOptions};
use pprof_deck::report::{self, Report, ReportOptions};
use pprof_deck::{Profile, WriteOptions};
use std::io::sink;

const HEADERS: [&[u8]; 14] = [
    b"main;f_[i];g_[k] 3\nmain;h ",
    b"app 7/8 [0] 1.5: 10 cycles:\n 10 f+0x1 (inlined)\n 10 g (/a)\n a.c:1\napp 7 ",
    b"--- symbol\n0x10 f<00000010>--g\n---\n--- heap\nx profile: total 1\n1 @ 0x11",
    b"x profile: total 1\n1 @ 0x11\nMAPPED_LIBRARIES:\n0x0 0x10 1 3 0 r-- 3 1 0x0 COW NC vnode /a NCH -1\n0x10 0x20 1 3 0 r-x ",
    b"x profile: total 1\n1 @ 0x11 0x555555554021\n",
    b"x profile: total 1\n1 @ 0x11\n# labels: {\"a\":\"\\u00e9\"}\n#\t0x10\tmain.f+0x1\t/a.go:1\n",
    b"x profile: total 1\n1 @ 0x11\nMAPPED_LIBRARIES:\na=b\n10-20: $a (@10) 12345678\n1-2 r-xp 0 0:0 0 ",
    b"heap profile: 1: 8 [2: 16] @ heap_v2/64\n1: 8 [2: 16] @ 0x11\n",
    b"--- contentionz 1 ---\ncycles/second = 1\nsampling period = ",
    b"--- Thread a (name: x/1) stack: ---\n0x10\n--- Thread b (name: y/2) stack: ---\n",
    b"heap_v2/64\nt*: 1: 8 [1: 8]\n@ 0x11\nt*: 1: 8 [1: 8]\n",
    b"\0\0\0\0\x03\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0",
    b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0",
    b"\xff\xfex\0 \0p\0r\0o\0f\0i\0l\0e\0:\0 \0t\0o\0t\0a\0l\0 \x001\0\n\0",
];

fn plain(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &WriteOptions::new().with_gzip_level(None)).unwrap();
    bytes
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, rest)) = bytes.split_first() else { return };
    let input = HEADERS.get(usize::from(choice) % 16).map_or(rest.to_vec(), |header| [header, rest].concat());
    // The paths in a map then name no file of this machine.
    let options = ImportOptions::new().with_symbolizer(&pprof_deck::NativeSymbolizer::new().with_sysroot("/dev/null"));
    let Ok(imported) = import::read(&input[..], &options) else { return };
    let profile = imported.resolve(&());
    // Only raw stacks have addresses and no names.
    let raw = input.windows(4).any(|bytes| bytes == b"@ 0x")
        && profile.samples().flat_map(|sample| sample.locations()).any(|at| at.frames().next().is_none());
    Profile::read(&plain(&profile)[..]).unwrap();

    _ = report::write_text(&profile, sink());
    if let Ok(report) = Report::new(&profile, &ReportOptions::new().with_inline_marks(true)) {
        report.write_folded(sink()).unwrap();
        let column = profile.default_sample_index();
        let values = || profile.samples().map(|sample| i128::from(sample.values()[column]));
        if values().map(i128::abs).sum::<i128>() < i64::MAX.into() {
            let flat = report.functions().into_iter().map(|function| i128::from(function.flat()));
            assert_eq!(flat.sum::<i128>(), values().sum::<i128>());
        }
    }

    if raw && input.iter().all(|&byte| matches!(byte, b'\t' | b'\n' | b' '..=b'~')) {
        let crlf = String::from_utf8_lossy(&input).replace('\n', " \r\n");
        assert_eq!(plain(&import::read(crlf.as_bytes(), &options).unwrap().resolve(&())), plain(&profile));
    }
});
