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
        ("0x1000 0x2000 1 3 0xfffff800 r-x 3 1 0x1000 COW NC vnode /a b NCH -1", Some(("/a b", 0, None))),
        ("0x1000 0x2000 1 3 0 rwx 3 1 0x0 NCOW NNC default - CH 1001", Some(("", 0, None))),
        ("0x1000 0x2000 1 3 0xfffff800 rw- 3 1 0x1000 COW NC vnode /a", None),
        // Code on huge pages, between two parts of its file, or before the rest of it.
        (
            "0-1000 r--p 0 08:01 7 /a\n1000-2000 r-xp 0 00:00 0\n2000-3000 r--p 2000 08:01 7 /a",
            Some(("/a", 0x1000, None)),
        ),
        (
            "1000-2000 r-xp 0 00:0f 9 /anon_hugepage (deleted)\n2000-3000 r-xp 5000 08:01 7 /a",
            Some(("/a", 0x4000, None)),
        ),
        ("0-1000 r-xp 0 08:01 7 /a\n1000-2000 r-xp 0 00:00 0\n2000-3000 r-xp 2000 08:01 8 /b", Some(("", 0, None))),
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
fn a_mapping_gets_the_build_id_of_a_file_that_the_user_names() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server");
    std::fs::write(&file, elf_with_build_id()).unwrap();
    let path = file.to_str().unwrap();
    let (plain, moved) = (ImportOptions::new(), ImportOptions::new().with_binary(&file));
    let unnamed = bytes(&read(with_map("1000-2000: /gone (@0) 12345678")));
    for (input, options, expected) in [
        (with_map(&format!("1000-2000: {path}")).into(), &plain, (path, "")),
        (with_map(&format!("1000-2000: {path} 12345678")).into(), &plain, (path, "12345678")),
        (with_map("1000-2000: /gone").into(), &moved, (path, "abcdef01")),
        (with_map("100-200: /loader\n1000-2000: /old/server").into(), &moved, (path, "abcdef01")),
        (unnamed, &moved, (path, "12345678")),
    ] {
        let profile = import::read(&input[..], options).unwrap().resolve(&());
        let main = profile.mappings().next().unwrap();
        assert_eq!(
            (main.path(), main.build_id().unwrap_or_default(), main.range()),
            (expected.0, expected.1, 0x1000..0x2000)
        );
    }
}

#[test]
fn an_input_without_a_map_says_what_to_pass() {
    let profile = read("x profile: total 1\n1 @ 0x11\n");
    assert!(profile.diagnostics().to_string().contains("pass --binary"));
}

#[test]
fn a_line_that_cannot_be_read_costs_only_that_line() {
    for bad in ["what is this", "20-10: /a", "10-20 r-xp 0000", "10-20 r-xp 00zz 00:00 0 /a"] {
        let profile = read(with_map(&format!("{bad}\n1000-2000: /good")));
        assert_eq!(profile.mappings().map(|mapping| mapping.path()).collect::<Vec<_>>(), ["/good"]);
        assert!(profile.diagnostics().to_string().contains(&format!("skipped line 4: \"{bad}\"")), "{bad}");
    }
    let profile = read(with_map(&"junk\n".repeat(100)));
    assert!(profile.diagnostics().to_string().contains("skipped 96 more such lines"));
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_file_that_the_evidence_confirms_lends_its_build_id() {
    use std::os::unix::fs::MetadataExt;
    use std::time::{Duration, SystemTime};

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server");
    std::fs::write(&file, elf_with_build_id()).unwrap();
    let (device, inode) = file.metadata().map(|file| (file.dev(), file.ino())).unwrap();
    let own_device = format!("{:02x}:{:02x}", libc::major(device), libc::minor(device));
    let [before, after] = [SystemTime::now() - Duration::from_secs(60), SystemTime::now() + Duration::from_secs(60)];
    for (what, device, inode, ending, time, lends) in [
        ("the same inode, unchanged", &*own_device, inode, "", Some(after), true),
        ("written since", &own_device, inode, "", Some(before), false),
        ("written since, on any machine", "7f:7f", 5, "", Some(before), false),
        ("another inode of this device", &own_device, inode + 1, "", None, false),
        ("a machine that was set up alike", &own_device, inode + 1, "", Some(after), false),
        ("another machine", "7f:7f", 5, "", None, false),
        ("deleted, in gperftools' map", "00:00", inode + 1, " (deleted)", Some(after), false),
    ] {
        let text = with_map(&format!("1000-2000 r-xp 0 {device} {inode} {}{ending}", file.display()));
        let options = time.into_iter().fold(ImportOptions::new(), ImportOptions::with_time);
        let profile = import::read(text.as_bytes(), &options).unwrap().resolve(&());
        assert_eq!(profile.mappings().next().unwrap().build_id(), lends.then_some("abcdef01"), "{what}");
        assert_eq!(profile.start_time(), time, "{what}");
    }
}
