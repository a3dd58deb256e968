//! A text as people really save it reads like the clean one.

use crate::{bytes, gzip, read, texts, try_read};

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// The text with `change` applied to all but its path.
fn around_path(text: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    let (before, path) = text.split_at(text.find("/opt").unwrap());
    (change(before) + path).into()
}

fn upper_hex(text: &str) -> String {
    let upper = |word: &str| if word.starts_with("0x") { word.to_uppercase() } else { word.into() };
    text.split_inclusive([' ', '\n']).map(upper).collect()
}

type Save = fn(&str) -> Vec<u8>;

fn ways() -> [(&'static str, Save); 18] {
    [
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("CR", |text| text.replace('\n', "\r").into()),
        ("CR CR LF", |text| text.replace('\n', "\r\r\n").into()),
        ("BOM", |text| format!("\u{feff}{text}").into()),
        ("a BOM kept in re-encoding", |text| utf16(&format!("\u{feff}\u{feff}{text}"), u16::to_le_bytes)),
        ("a title like a header", |text| format!("--- threadz and heap, Monday ---\n{text}").into()),
        ("PowerShell", |text| utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n")), u16::to_le_bytes)),
        ("UTF-16BE", |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)),
        ("gzipped UTF-16", |text| gzip(&utf16(&format!("\u{feff}{text}"), u16::to_le_bytes))),
        ("upper-case hex", |text| around_path(text, upper_hex)),
        ("tabs", |text| around_path(text, |text| text.replace(' ', "\t"))),
        ("wide spaces", |text| around_path(text, |text| text.replace(' ', "   "))),
        ("space around lines", |text| text.replace('\n', " \t\n  ").into()),
        ("blank lines", |text| format!("\n\n{}", text.replace('\n', "\n\n")).into()),
        ("a title", |text| format!("Heap profile: Monday's, après 12:00\n-----\n$ curl host\n\n{text}").into()),
        ("comments", |text| format!("# saved\n{}", text.replace('\n', "\n# note\n")).into()),
        ("no last newline", |text| text.trim_end().into()),
        ("deleted", |text| text.replace("server", "server (deleted)").into()),
    ]
}

#[test]
fn each_way_of_saving_a_text_with_names_gives_the_same_bytes() {
    let folded = "main;café bar;read 12\nmain;write_[k] 3\n";
    let script =
        "my app 12/13 [001] 5.25: 100 cpu-clock:\n\t4010ab read+0xab (/opt/server)\n\t4020cd main (/opt/server)\n";
    let listed = "--- symbol\n0x401000 main\n---\n--- heap\nx profile: total 1\n1 @ 0x401001\n";
    for text in [folded, script, listed] {
        let clean = bytes(&read(text));
        // These change the names themselves.
        let ways = ways().into_iter().filter(|(way, _)| !["upper-case hex", "tabs", "wide spaces"].contains(way));
        for (way, save) in ways {
            let saved = try_read(save(text)).unwrap_or_else(|error| panic!("{way}: {error}\n{text}"));
            assert!(bytes(&saved) == clean, "{way}\n{text}");
        }
    }
}

#[test]
fn each_way_of_saving_each_format_gives_the_same_bytes() {
    for text in texts() {
        let clean = read(&text);
        assert_eq!(clean.mappings().next().unwrap().path(), "/opt/café bar/server");
        assert!(clean.totals().iter().all(|&total| total > 0));
        for (way, save) in ways() {
            let saved = try_read(save(&text)).unwrap_or_else(|error| panic!("{way}: {error}\n{text}"));
            assert!(bytes(&saved) == bytes(&clean), "{way}\n{text}");
        }
    }
}

#[test]
fn a_character_of_two_units_survives_wherever_a_read_ends() {
    for shift in ["", " "] {
        let path = format!("/{}", "𝄞".repeat(40_000));
        let text = format!("\u{feff}x profile: total 1\n1 @ 0x11\n--- Memory map: ---\n{shift}10-20: {path}\n");
        assert!(read(utf16(&text, u16::to_le_bytes)).mappings().next().unwrap().path() == path);
    }
}

#[test]
fn a_stack_100_000_deep_stays_whole() {
    let stack: String = (0..100_000).map(|depth| format!(" {:#x}", 0x40_0001 + depth % 100)).collect();
    let profile = read(format!("x profile: total 1\n1 @{stack}\n"));
    let addresses = profile.samples().next().unwrap().locations().map(|location| location.address());
    assert!(addresses.eq((0..100_000).map(|depth| 0x40_0000 + depth % 100)));
}
