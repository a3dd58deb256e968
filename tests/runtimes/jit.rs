use crate::{names, write};
use pprof_deck::{Mapping, NativeSymbolizer};
use proptest::prelude::*;
use std::io::Write;

/// Above the highest pid that Linux gives out.
const PID: u32 = 5_000_000;
const MAP: &str = "perf-5000000.map";

fn code(path: impl Into<std::path::PathBuf>) -> Mapping {
    Mapping::new(0x1000..0x9000, 0x4_0000, path).with_pid(PID)
}

fn read(map: impl AsRef<[u8]>, addresses: &[u64]) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), MAP, map);
    names(code(""), &NativeSymbolizer::new().with_debug_dir(folder.path()), addresses)
}

#[test]
fn lines_are_read_as_each_runtime_writes_them() {
    for (map, expected) in [
        (&b"1000 10 JS:~f /app/a.js:1:2\n"[..], "JS:~f /app/a.js:1:2"),
        (b"0x1000 10 void [app] A::B(int32)[Optimized]\n", "void [app] A::B(int32)[Optimized]"),
        (b"0x0000000000001000 0x0000000000000010 int Fib.of(int)\n", "int Fib.of(int)"),
        (b"\xef\xbb\xbf\r\n 0X1000\t10  py::f:a.py \r\n\r\n", "py::f:a.py"),
        (b"1000 10 no line end", "no line end"),
        (b"1000 10 caf\xe9\n", "caf\u{fffd}E9"),
        (b"1000 10 _ZN3foo3barEv\n", "foo::bar()"),
        (b"1000 10 kept\n1008 0 empty\n", "kept"),
    ] {
        let (names, report) = read(map, &[0x1000, 0x100f, 0x1010]);
        assert_eq!(names, format!("{expected}|{expected}|?"));
        assert!(!report.contains("skipped"), "{report}");
    }
}

#[test]
fn bad_line_is_reported_and_costs_only_itself() {
    let long = "z".repeat(100_000);
    for bad in
        ["second line of a regexp", "1000 10", "1000 -1 f", "ffffffffffffffff 2 f", "10000000000001000 1 f", &long]
    {
        let (names, report) = read(format!("1000 10 a\n{bad}\n2000 10 b\n"), &[0x1000, 0x2000]);
        assert_eq!(names, "a|b");
        assert!(report.contains(&format!("{MAP}:2: not \"START SIZE NAME\"")), "{report}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn address_is_named_only_if_all_lines_that_cover_it_agree(lines in prop::collection::vec((0x1000..0x1030u64, 0..20u64), 0..12)) {
        let map: String = lines.iter().enumerate().map(|(n, (start, size))| format!("{start:x} {size:x} {}\n", n % 3)).collect();
        let addresses: Vec<u64> = (0x1000..0x1050).collect();
        let expected = addresses.iter().map(|address| {
            let covering = lines.iter().enumerate().filter(|&(_, &(start, size))| (start..start + size).contains(address));
            let names: std::collections::BTreeSet<_> = covering.map(|(n, _)| n % 3).collect();
            names.first().filter(|_| names.len() == 1).map_or("?".into(), |n| n.to_string())
        });
        prop_assert_eq!(read(map, &addresses).0, expected.collect::<Vec<_>>().join("|"));
    }
}

#[test]
fn live_map_is_followed_as_it_grows_and_when_it_is_written_anew() {
    let (folder, symbols) = (tempfile::tempdir().unwrap(), NativeSymbolizer::new());
    let path = folder.path().join(MAP);
    // perf names the mapping for its map, which also works in a stored profile, with no pid.
    let now = || names(Mapping::new(0x1000..0x9000, 0x1000, &path), &symbols, &[0x1000, 0x2000]).0;
    assert_eq!(now(), "?|?");
    let mut file = std::fs::File::create(&path).unwrap();
    for (more, expected) in
        [("1000 10 a\n2000 10 half", "a|?"), (" done\n", "a|half done"), ("1000 8 b\n", "?|half done")]
    {
        file.write_all(more.as_bytes()).unwrap();
        assert_eq!(now(), expected);
    }
    std::fs::write(&path, "2000 10 another process, with a longer map than the first\n").unwrap();
    assert_eq!(now(), "?|another process, with a longer map than the first");
    std::fs::write(&path, "1000 10 c\n").unwrap();
    assert_eq!(now(), "c|?");
}

#[cfg(target_os = "linux")]
#[test]
fn map_that_is_older_than_its_live_process_names_nothing() {
    use std::time::{Duration, SystemTime};
    let (folder, pid, running) = (tempfile::tempdir().unwrap(), std::process::id(), names as *const () as u64);
    let path = folder.path().join(format!("perf-{pid}.map"));
    // With the pid, the process's own `/tmp` would come first, and may have a map that is not ours.
    let shadowed = std::fs::exists(format!("/tmp/perf-{pid}.map")).unwrap();
    let mut file = std::fs::File::create(&path).unwrap();
    writeln!(file, "{running:x} 10 live\n1000 10 recorded").unwrap();
    let ask = |symbols: &NativeSymbolizer, address: u64| {
        names(Mapping::new(address..address + 0x10, 0, &path).with_pid(pid), symbols, &[address])
    };
    let symbols = NativeSymbolizer::new();
    assert_eq!(ask(&symbols, running).0, "live");

    file.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
    let (name, report) = ask(&symbols, running);
    assert!(name == "?" && report.contains("by an earlier or later process"), "{name}: {report}");
    assert_eq!(ask(&NativeSymbolizer::new().with_debug_dir(folder.path()), running).0, "live");
    // This process has no code there, so the mapping is the earlier one's, too.
    assert!(ask(&symbols, 0x1000).0 == "recorded" || shadowed);
}

#[cfg(target_os = "linux")]
#[test]
fn names_are_unverified_unless_a_process_confirms_the_map() {
    use std::time::{Duration, SystemTime};
    let (folder, own, running) = (tempfile::tempdir().unwrap(), std::process::id(), names as *const () as u64);
    let (now, old) = (SystemTime::now(), SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000));
    for (pid, address, written, is_confirmed) in [
        (own, running, now, true),
        (own, running, old, false),
        (own, 0x1000, now, false),
        (PID, running, now, false),
        (PID, running, old, false),
    ] {
        let path = folder.path().join(format!("perf-{pid}.map"));
        let mut file = std::fs::File::create(&path).unwrap();
        writeln!(file, "{address:x} 10 f").and_then(|()| file.set_modified(written)).unwrap();
        for symbols in [NativeSymbolizer::new(), NativeSymbolizer::new().with_debug_dir(folder.path())] {
            let (name, report) = names(Mapping::new(address..address + 0x10, 0, &path), &symbols, &[address]);
            assert_eq!((&*name, !report.contains("could not be verified")), ("f", is_confirmed), "{report}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn reused_address_has_its_new_name_in_profiles_that_began_after_the_change() {
    use pprof_deck::{AddressSpace, ProfileBuilder, Sample};
    use std::time::{Duration, SystemTime};
    let (protection, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses free addresses.
    let code = unsafe { libc::mmap(std::ptr::null_mut(), 4096, protection, flags, -1, 0) } as u64;
    let (folder, space) = (tempfile::tempdir().unwrap(), AddressSpace::current_process().unwrap());
    let symbols = NativeSymbolizer::new().with_debug_dir(folder.path());
    let name_in_profile_from = |start| {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &[code], &[1])).unwrap();
        builder.set_time(start, Duration::from_secs(60));
        let profile = builder.take().resolve(&symbols);
        profile.samples().next().unwrap().frames().next().map(|frame| frame.name().to_owned())
    };
    write(folder.path(), &format!("perf-{}.map", std::process::id()), format!("{code:x} 10 old\n{code:x} 10 new\n"));
    let (now, margin) = (SystemTime::now(), Duration::from_secs(30));
    assert_eq!([now - margin, now + margin].map(name_in_profile_from), [None, Some("new".into())]);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs cc"]
fn leftover_map_is_refused_even_after_the_process_has_ended() {
    use std::io::Read;
    use std::process::{Command, Stdio};
    use std::time::{Duration, SystemTime};
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <sys/mman.h>\n#include <unistd.h>\nint main(void) {
        void *code = mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        return write(1, &code, 8) + read(0, &code, 1);
    }";
    write(folder.path(), "jit.c", source);
    crate::support::run(Command::new("cc").args(["jit.c", "-o", "jit"]).current_dir(&folder));
    let mut child =
        Command::new(folder.path().join("jit")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut bytes = [0; 8];
    child.stdout.take().unwrap().read_exact(&mut bytes).unwrap();
    let (code, space) = (u64::from_ne_bytes(bytes), pprof_deck::AddressSpace::for_process(child.id(), 0).unwrap());
    child.wait().unwrap();

    let path = format!("/tmp/perf-{}.map", child.id());
    let (mut map, _removed) =
        (std::fs::File::create(&path).unwrap(), tempfile::TempPath::try_from_path(&path).unwrap());
    writeln!(map, "{code:x} 10 jitted").unwrap();
    let name = || crate::names_in(&space, &NativeSymbolizer::new(), &[code]).0;
    assert_eq!(name(), "jitted");
    map.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
    assert_eq!(name(), "?");
}

#[test]
fn only_anonymous_code_is_named_from_the_map() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), &format!("tmp/{MAP}"), "1000 10 jitted\n");
    let symbols = NativeSymbolizer::new().with_sysroot(root.path());
    for path in
        ["", "//anon", "[anon:v8]", "/memfd:doublemapper", "/dev/zero", "/anon_hugepage", "/tmp/perf-5000000.map"]
    {
        assert_eq!(names(code(path), &symbols, &[0x1000]).0, "jitted", "{path}");
    }
    for other in [code("/usr/lib/libgone.so"), code("/memfd:library").with_build_id("77c1"), code("").with_pid(PID + 1)]
    {
        assert_eq!(names(other, &symbols, &[0x1000]).0, "?");
    }
    let (_, report) = names(code("").with_pid(PID + 1), &symbols, &[0x1000]);
    assert!(report.contains("found no perf map; looked for") && report.contains("perf-5000001.map"), "{report}");
}

#[test]
fn answers_are_the_same_when_nothing_may_stay_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), MAP, "1000 10 a\n");
    let symbols = NativeSymbolizer::new().with_debug_dir(folder.path()).with_max_debug_memory(0);
    assert_eq!([(); 2].map(|()| names(code(""), &symbols, &[0x1000]).0), ["a", "a"]);
}

#[cfg(unix)]
#[test]
fn fifo_in_place_of_a_map_does_not_block() {
    let folder = tempfile::tempdir().unwrap();
    crate::support::run(std::process::Command::new("mkfifo").arg(folder.path().join(MAP)));
    let (_, report) = names(code(""), &NativeSymbolizer::new().with_debug_dir(folder.path()), &[0x1000]);
    assert!(report.contains("not a regular file"), "{report}");
}
