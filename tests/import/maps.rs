//! The memory map, and the files that it names.

use crate::{bytes, read};
use pprof_deck::import::{self, ImportOptions};

fn with_map(map: &str) -> String {
    format!("x profile: total 1\n1 @ 0x1801\nMAPPED_LIBRARIES:\n{map}\n")
}

#[test]
fn each_form_of_line_gives_its_mapping() {
    for (map, expected) in [
        ("1000-2000 r-xp 00003000 08:01 7    /a b/c.so (deleted)", Some(("/a b/c.so", 0x3000, None))),
        ("1000-2000 rwxp 00000000 00:00 0", Some(("", 0, None))),
        ("1000-2000 rw-p 00000000 08:01 7 /data", None),
        ("1000-2000: /a", Some(("/a", 0, None))),
        ("1000-2000:", Some(("", 0, None))),
        ("1000-2000 /a", Some(("/a", 0, None))),
        ("0x1000-0x2000 /a", Some(("/a", 0, None))),
        ("1000 2000 r-xp /a", Some(("/a", 0, None))),
        ("1000-2000: rw-p /a", None),
        ("1000-2000: /a b (@3000)", Some(("/a b", 0x3000, None))),
        ("1000-2000: /a (deleted) (@3000) AB12", Some(("/a", 0x3000, Some("ab12")))),
        ("1000-2000: /a 0123456789abcdef", Some(("/a", 0, Some("0123456789abcdef")))),
        ("1000-2000: /build 2", Some(("/build 2", 0, None))),
        ("1000-2000: C:\\Program Files\\a.exe", Some(("C:\\Program Files\\a.exe", 0, None))),
        ("root = /r\nbin=$root/bin\n1000-2000: $bin/$x=1", Some(("/r/bin/$x=1", 0, None))),
        ("I0102 15:04:05.1 7 main.cc:12] 1000-2000: /a", Some(("/a", 0, None))),
        ("0-9000: /old\n1000-2000: /new.so", Some(("/new.so", 0, None))),
    ] {
        let profile = read(with_map(map));
        let mapping = profile.samples().next().unwrap().locations().next().unwrap().mapping();
        assert_eq!(mapping.map(|one| (one.path(), one.file_offset(), one.build_id())), expected, "{map}");
    }
}

#[test]
fn the_program_is_the_first_mapping_though_a_library_lies_below_it() {
    let profile = read(with_map("1000-2000: /lib/libc.so.6\n3000-4000: /bin/server"));
    assert_eq!(profile.mappings().map(|mapping| mapping.path()).collect::<Vec<_>>(), ["/bin/server", "/lib/libc.so.6"]);
}

/// A 64-bit ELF image that is only a note with the build id `abcdef01`.
fn elf_with_build_id() -> Vec<u8> {
    let mut image = [0; 120];
    image[..6].copy_from_slice(b"\x7fELF\x02\x01");
    for (at, value) in [(32, 64), (56, 1), (64, 4), (72, 120), (96, 20)] {
        image[at] = value;
    }
    [&image[..], b"\x04\0\0\0\x04\0\0\0\x03\0\0\0GNU\0\xab\xcd\xef\x01"].concat()
}

#[test]
fn a_mapping_gets_the_build_id_of_its_file_wherever_that_is_said_to_be() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server");
    std::fs::write(&file, elf_with_build_id()).unwrap();
    let path = file.to_str().unwrap();
    let (plain, moved) = (ImportOptions::new(), ImportOptions::new().with_binary(&file));
    let unnamed = bytes(&read(with_map("1000-2000: /gone (@0) 12345678")));
    for (input, options, expected) in [
        (with_map(&format!("1000-2000: {path}")).into(), &plain, (path, "abcdef01")),
        (with_map(&format!("1000-2000: {path} 12345678")).into(), &plain, (path, "12345678")),
        (with_map("1000-2000: /server").into(), &plain.clone().with_sysroot(folder.path()), ("/server", "abcdef01")),
        (with_map("1000-2000: /gone").into(), &moved, (path, "abcdef01")),
        (with_map("100-200: /loader\n1000-2000: /old/server").into(), &moved, (path, "abcdef01")),
        (unnamed, &moved, (path, "12345678")),
    ] {
        let profile = import::read(&input[..], options).unwrap().resolve(&());
        let main = profile.mappings().next().unwrap();
        assert_eq!((main.path(), main.build_id().unwrap(), main.range()), (expected.0, expected.1, 0x1000..0x2000));
    }
}

#[test]
fn an_input_without_a_map_says_what_to_pass() {
    let profile = read("x profile: total 1\n1 @ 0x11\n");
    assert!(profile.diagnostics().to_string().contains("pass --binary"));
}
