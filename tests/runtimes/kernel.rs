use crate::{names, write};
use pprof_deck::{Mapping, NativeSymbolizer};

const TEXT: u64 = 0xffff_ffff_8100_0000;
const XFS: u64 = 0xffff_ffff_c020_0000;
const BPF: u64 = 0xffff_ffff_c030_0040;

const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000040 T _stext
ffffffff81000100 t copy_local_alias
ffffffff81000100 T __memcpy
ffffffff81000100 T memcpy
ffffffff81000100 W weak_alias
ffffffff81000110 t $x
ffffffff81000200 t tcp_ack.cold
ffffffff81000300 T _etext
ffffffff82000000 D jiffies
ffffffffc0200080 t xfs_write\t[xfs_v5]
ffffffffc0200000 t xfs_read\t[xfs_v5]
ffffffffc0300040 t bpf_prog_6deef7357e7b4530_fw\t[bpf]
";

fn saved(text: &str) -> (tempfile::TempDir, NativeSymbolizer) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "kallsyms", text);
    let symbols = NativeSymbolizer::new().with_debug_dir(folder.path());
    (folder, symbols)
}

/// With a build id that the running kernel does not have.
fn mapping(start: u64, offset: u64, path: &str) -> Mapping {
    Mapping::new(start..start + 0x200_0000, offset, path).with_build_id("abcd")
}

#[test]
fn kernel_is_named_wherever_it_was_loaded() {
    let (_folder, symbols) = saved(KALLSYMS);
    let moved = TEXT + 0x1d40_0000;
    for (text, mapping) in [
        (TEXT, mapping(TEXT, 0, "[kernel.kallsyms]")),
        (TEXT, mapping(TEXT, 0, "[kernel.kallsyms]_text")),
        (moved, mapping(moved, 0, "[kernel.kallsyms]_text")),
        (moved, mapping(moved, moved, "[kernel.kallsyms]_text")),
        (moved, mapping(moved + 0x40, 0, "[kernel.kallsyms]_stext")),
        (moved, mapping(moved, moved + 0x40, "[kernel.kallsyms]_stext")),
    ] {
        let addresses = [0x100, 0x1ff, 0x2ff, 0x300, 0x100_0000].map(|offset| text + offset);
        assert_eq!(names(mapping, &symbols, &addresses).0, "memcpy|memcpy|tcp_ack.cold|?|?");
    }
    let (names, report) = names(mapping(moved, 0, "[kernel.kallsyms]"), &symbols, &[moved + 0x100]);
    assert!(names == "?" && report.contains("name the symbol there"), "{report}");
}

#[test]
fn module_is_named_by_any_of_its_paths_but_only_in_the_same_boot() {
    let (_folder, symbols) = saved(KALLSYMS);
    let module = |start: u64, path| Mapping::new(start..start + 0x4000, 0, path);
    for path in ["[xfs_v5]", "[xfs-v5]", "/lib/modules/6.1.0/kernel/fs/xfs-v5.ko", "/lib/modules/6.1.0/xfs_v5.ko.zst"] {
        for other_boot in [XFS - 0x1000, XFS + 0x1000] {
            let (names, report) = names(module(other_boot, path), &symbols, &[XFS + 0x2000]);
            assert!(names == "?" && report.contains("another boot"), "{report}");
        }
        let (names, report) = names(module(XFS, path), &symbols, &[XFS, XFS + 0x2000]);
        assert!(names == "xfs_read|xfs_write" && !report.contains("another boot"), "{names} {report}");
    }
    assert_eq!(names(module(XFS, "[ext4]"), &symbols, &[XFS]).0, "?");
}

#[test]
fn one_mapping_for_everything_names_modules_only_if_the_kernel_has_not_moved() {
    let (_folder, symbols) = saved(KALLSYMS);
    for (shift, expected) in [(0, "xfs_read|?"), (0x20_0000, "?|?")] {
        let all = Mapping::new(TEXT + shift..u64::MAX, 0, "[kernel.kallsyms]_text");
        assert_eq!(names(all, &symbols, &[XFS + shift, XFS + shift + 0x9_0000]).0, expected);
    }
}

#[test]
fn bpf_program_is_named_from_the_list_or_by_its_own_mapping() {
    let (_folder, symbols) = saved(KALLSYMS);
    let pool = Mapping::new(BPF - 0x40..BPF + 0x10_0000, 0, "[bpf]");
    assert_eq!(names(pool, &symbols, &[BPF - 1, BPF + 9, BPF + 0x9_0000]).0, "?|bpf_prog_6deef7357e7b4530_fw|?");
    for name in ["bpf_prog_0123456789abcdef_trace", "bpf_trampoline_6442"] {
        assert_eq!(names(Mapping::new(BPF..BPF + 99, 0, name), &symbols, &[BPF + 9]).0, name);
    }
}

#[test]
fn unusable_list_is_reported_and_names_nothing() {
    let hidden: String = KALLSYMS.lines().map(|line| format!("0000000000000000{}\n", &line[16..])).collect();
    for (text, reason) in [(&*hidden, "kptr_restrict"), ("<html>", "no line is"), ("10 T f\n", "no base symbol _text")]
    {
        let (names, report) = names(mapping(TEXT, 0, "[kernel.kallsyms]_text"), &saved(text).1, &[TEXT + 0x100]);
        assert!(names == "?" && report.contains(reason), "{report}");
    }
}

#[test]
fn saved_list_is_chosen_by_build_id_and_read_again_when_it_changes() {
    let root = tempfile::tempdir().unwrap();
    let symbols = NativeSymbolizer::new().with_sysroot(root.path()).with_debug_dir(root.path().join("debug"));
    let now = || names(mapping(TEXT, 0, "[kernel.kallsyms]_text"), &symbols, &[TEXT + 0x200]);
    let save = |path: &str, name: &str| write(root.path(), path, KALLSYMS.replace("tcp_ack.cold", name));
    let notes =
        |id: &[u8]| write(root.path(), "sys/kernel/notes", [b"\x04\0\0\0\x02\0\0\0\x03\0\0\0GNU\0", id].concat());
    assert!(now().1.contains("found no kallsyms; looked for"), "{}", now().1);
    for name in ["first", "and_second"] {
        save("proc/kallsyms", name);
        assert_eq!(now().0, name);
    }
    notes(b"\x12\x34");
    assert!(now().0 == "?" && now().1.contains("build id 1234 is not the profile's abcd"), "{}", now().1);
    save("debug/kallsyms", "unproven");
    assert_eq!(now().0, "unproven");
    notes(b"\xab\xcd");
    assert_eq!(now().0, "and_second");
    save("debug/[kernel.kallsyms]/abcd/kallsyms", "cached_by_perf");
    assert_eq!(now().0, "cached_by_perf");
}

#[cfg(target_os = "linux")]
mod running {
    use super::*;
    use crate::names_in;
    use crate::support::run;
    use pprof_deck::AddressSpace;
    use std::process::Command;

    #[test]
    #[ignore = "needs root"]
    fn running_kernel_names_its_own_build_and_no_other() {
        let (space, symbols) = (AddressSpace::kernel().unwrap(), NativeSymbolizer::new());
        let list = std::fs::read_to_string("/proc/kallsyms").unwrap();
        let line = list.lines().find(|line| line.ends_with(" T schedule")).unwrap();
        let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap() + 4;
        assert_eq!(names_in(&space, &symbols, &[address]).0, "schedule");

        let own = space.mappings().into_iter().find(|mapping| mapping.range().contains(&address)).unwrap();
        let id = own.build_id().unwrap();
        for (shift, id, expected) in
            [(0, "", "schedule"), (1 << 21, id, "schedule"), (1 << 21, "", "?"), (0, "abcd", "?")]
        {
            let mapping = Mapping::new(own.range().start + shift..own.range().end + shift, 0, own.path());
            assert_eq!(names(mapping.with_build_id(id), &symbols, &[address + shift]).0, expected, "{shift} {id}");
        }
    }

    /// Loads a socket filter that returns 0, and gives its descriptor.
    fn load_bpf_program(name: &str) -> std::os::fd::OwnedFd {
        let (instructions, license) = ([0xb7_u64, 0x95].map(u64::to_le), c"MIT");
        let mut padded = [0; 8];
        padded[..name.len()].copy_from_slice(name.as_bytes());
        // The type and the count of instructions, two pointers, no log, and the name.
        let attributes = [
            1 | 2 << 32,
            instructions.as_ptr() as u64,
            license.as_ptr() as u64,
            0,
            0,
            0,
            u64::from_ne_bytes(padded),
            0,
        ];
        // SAFETY: these are the attributes of `BPF_PROG_LOAD`, and the descriptor is new.
        unsafe {
            let descriptor = libc::syscall(libc::SYS_bpf, 5, attributes.as_ptr(), size_of_val(&attributes));
            assert!(descriptor >= 0, "{}", std::io::Error::last_os_error());
            std::os::fd::FromRawFd::from_raw_fd(descriptor as i32)
        }
    }

    #[test]
    #[ignore = "needs root and the BPF JIT"]
    fn bpf_program_that_no_refresh_has_seen_does_not_get_its_neighbours_name() {
        let address_of = |name: &str| {
            let list = std::fs::read_to_string("/proc/kallsyms").unwrap();
            let line = list.lines().find(|line| line.ends_with(&format!("_{name}\t[bpf]"))).unwrap();
            u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
        };
        let _seen = load_bpf_program("seen");
        let space = AddressSpace::kernel().unwrap();
        let missed = load_bpf_program("missed");
        let addresses = ["seen", "missed"].map(address_of);
        drop(missed);
        let (names, _) = names_in(&space, &NativeSymbolizer::new(), &addresses);
        assert!(names.starts_with("bpf_prog_") && names.ends_with("_seen|?"), "{names}");
    }

    #[test]
    #[ignore = "needs root and perf"]
    fn running_kernel_has_the_build_id_and_names_that_perf_shows() {
        let (space, folder) = (AddressSpace::kernel().unwrap(), tempfile::tempdir().unwrap());
        let perf = |args: &str| run(Command::new("perf").args(args.split(' ')).current_dir(&folder));
        let id = perf("buildid-list --kernel");
        assert!(space.mappings().iter().any(|mapping| mapping.build_id() == Some(id.trim())), "{id}");

        perf("record -o perf.data -N -e cpu-clock:k -c 100000 -g -- ls -lR /usr/include");
        let script = perf("script -i perf.data -F ip,sym,dso");
        let frames =
            script.lines().filter_map(|line| line.trim().strip_suffix(" ([kernel.kallsyms])")?.split_once(' '));
        let frames: std::collections::BTreeMap<_, _> = frames.filter(|frame| frame.1 != "[unknown]").collect();
        let addresses: Vec<_> = frames.keys().map(|address| u64::from_str_radix(address, 16).unwrap()).collect();
        let (ours, _) = names_in(&space, &NativeSymbolizer::new(), &addresses);
        // Versions of perf differ in which of a function's aliases they show.
        let list = std::fs::read_to_string("/proc/kallsyms").unwrap();
        let is_alias = |a: &str, b: &str| {
            let places = |name| list.lines().filter(move |line| line.get(19..) == Some(name)).map(|line| &line[..16]);
            places(a).any(|place| places(b).any(|other| place == other))
        };
        let pairs: std::collections::BTreeSet<_> = ours.split('|').zip(frames.into_values()).collect();
        assert!(pairs.len() > 20, "{script}");
        let different: Vec<_> = pairs.iter().filter(|(ours, perfs)| ours != perfs && !is_alias(ours, perfs)).collect();
        assert!(different.is_empty(), "{different:?}");
    }
}
