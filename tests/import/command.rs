//! The command, run as users run it.

use crate::{bytes, listing, named, read, texts};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tempfile::TempDir;

pub struct Folder(pub TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, bytes)| std::fs::write(folder.0.path().join(name), bytes).unwrap());
        folder
    }

    fn set_modified(&self, name: &str, time: SystemTime) {
        std::fs::File::options().write(true).open(self.0.path().join(name)).unwrap().set_modified(time).unwrap();
    }

    fn standard() -> Self {
        let [count, heap, ..] = texts();
        let (old, new) = (named(&[(&["*b", "a"], 5), (&["c", "a"], 1)]), named(&[(&["*b", "a"], 2), (&["c", "a"], 8)]));
        let bad = b"x profile: total 1\n1 @ 0x40zz\n";
        Self::with(&[
            ("count", count.as_bytes()),
            ("heap", heap.as_bytes()),
            ("old", &bytes(&old)),
            ("new", &bytes(&new)),
            ("bad", bad),
        ])
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pprof-deck"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Outcome { status: output.status.code().unwrap(), stdout: output.stdout, stderr }
    }

    pub fn stdout(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.stderr);
        String::from_utf8(outcome.stdout).unwrap()
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn convert_writes_the_librarys_bytes_and_sums_them_up() {
    let folder = Folder::standard();
    // That is no time, so the profile takes none from its file.
    folder.set_modified("count", UNIX_EPOCH);
    let expected = bytes(&read(folder.file("count")));
    for flags in ["", "--no-symbolize", "--threads 1", "--threads 3 --stacks physical"] {
        let outcome = folder.run(&format!("convert count -o out {flags}"));
        assert!(outcome.stderr.starts_with("5 goroutine in 2 distinct stacks\nnamed 0 of 3"), "{outcome:?}");
        assert!(outcome.stdout.is_empty() && folder.file("out") == expected);
    }
    let piped = folder
        .command("convert - -o - -q")
        .stdin(std::fs::File::open(folder.0.path().join("count")).unwrap())
        .output()
        .unwrap();
    assert_eq!((piped.stdout, piped.stderr), (expected, vec![]));
}

#[test]
fn the_format_follows_the_outputs_name_unless_it_is_given() {
    let folder = Folder::standard();
    for (name, flags, start) in [
        ("a.pb.gz", "", &b"\x1f\x8b"[..]),
        ("a.SVG", "", b"<?xml"),
        ("a.folded", "", b"a;b 5\na;c 1\n"),
        ("a.collapsed", "--mark-inlined", b"a;b_[i] 5\n"),
        ("a.txt", "", b"total: 6 calls/count\n"),
        ("b.svg", "--format folded", b"a;b 5\n"),
    ] {
        folder.stdout(&format!("convert old -o {name} {flags}"));
        assert!(folder.file(name).starts_with(start), "{name}");
    }
}

#[test]
fn merge_adds_diff_subtracts_and_a_budget_keeps_the_total() {
    let folder = Folder::standard();
    assert_eq!(folder.stdout("merge old new old -f folded"), "a;b 12\na;c 10\n");
    assert_eq!(folder.stdout("diff old new -f folded"), "a;b -3\na;c 7\n");
    folder.stdout("merge old new -o out --budget pyroscope --max-samples 1");
    let fitted = read(folder.file("out"));
    assert_eq!((listing(&fitted).len(), fitted.totals()), (1, vec![16]));
}

#[test]
fn a_profile_without_a_time_takes_its_files_or_the_one_given() {
    let folder = Folder::standard();
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    let start = |arguments: &str| {
        folder.stdout(&format!("convert {arguments} -o out"));
        read(folder.file("out")).start_time()
    };
    for input in ["count", "old"] {
        folder.set_modified(input, at(1_600_000_000));
        assert_eq!(start(input), Some(at(1_600_000_000)), "{input}");
    }
    for time in ["1700000000", "2023-11-14T22:13:20Z", "2023-11-15T00:43:20+02:30", "2023-11-14T17:13:20-05:00"] {
        assert_eq!(start(&format!("count --time {time}")), Some(at(1_700_000_000)), "{time}");
    }
    assert_eq!(start("out"), Some(at(1_700_000_000)), "a profile's own time stays");
}

#[test]
fn top_lists_flat_and_cumulative_values() {
    let folder = Folder::standard();
    let expected = "\
calls/count: 6 in total; 2 of 3 functions
flat   flat%  cum     cum%  function
   0   0.00%    6  100.00%  a
   5  83.33%    5   83.33%  b (inlined)
";
    assert_eq!(folder.stdout("top old --cum -n 2"), expected);
    assert!(folder.stdout("top old --hide b -n 1").ends_with("5  83.33%    6  100.00%  a\n"));
    assert_eq!(folder.stdout("convert old --hide b -f folded"), "a 5\na;c 1\n");
    assert!(folder.stdout("top heap -s alloc_space").starts_with("alloc_space/bytes: 405B in total"));
}

#[test]
fn a_failure_has_its_status_and_cause_and_leaves_the_output_alone() {
    let folder = Folder::standard();
    std::fs::write(folder.0.path().join("out"), "precious 1").unwrap();
    for (arguments, status, message) in [
        ("convert bad -o out", 1, "pprof-deck: bad:2: \"0x40zz\" is not an address\n"),
        ("convert absent -o out", 1, "absent: "),
        ("convert . -o out", 1, ".: "),
        ("convert - -o out", 1, "standard input: the input is empty"),
        ("convert count -o absent/out", 1, "absent/out: "),
        ("convert count -o .", 1, ".: "),
        ("convert count -o out --binary absent", 1, "absent: "),
        ("convert count -o out --debug-dir absent", 1, "absent: there is no such folder"),
        ("convert count -o out --max-bytes 1", 1, "byte"),
        ("merge count old -o out", 1, "count and old: the sample types differ: [goroutine/count] and [calls/count]"),
        ("", 2, "Usage"),
        ("convert count", 2, "--output"),
        ("convert count -o out --stacks other", 2, "physical, logical"),
        ("convert count -o out.svg.gz", 2, "only pprof"),
        ("convert count -o out -f folded -s cpu", 2, "[goroutine/count]"),
        ("convert count -o out -s goroutine", 2, "--sample-type"),
        ("convert count -o out --label a", 2, "KEY=VALUE"),
        ("convert count -o out --from 2 --to 1", 2, "--to must be later"),
        ("convert count -o out --from nan", 2, "number of seconds"),
        ("convert count -o out --from 1", 1, "count: its samples have no times"),
        ("convert count -o out --time yesterday", 2, "Unix seconds"),
        ("convert count -o out --time 1e12", 2, "2262"),
        ("top count --by file", 2, "label:KEY"),
        ("top count --normalize", 2, "--base"),
        ("top count --by label:a --callers b", 2, "no callers"),
        ("top count --base old", 1, "old and count: the sample types differ"),
        ("top - --base -", 2, "only once"),
        ("convert ./out -o out -f text", 2, "also an input"),
        ("merge old out -o out -f svg", 2, "also an input"),
        ("diff - - -o out", 2, "only once"),
    ] {
        let outcome = folder.run(arguments);
        assert!(outcome.status == status && outcome.stderr.contains(message), "{arguments}: {outcome:?}");
        assert_eq!(folder.file("out"), b"precious 1");
        assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 6, "{arguments}");
    }
}

#[test]
fn pprof_may_replace_its_input_but_not_a_read_only_file() {
    let folder = Folder::standard();
    folder.stdout("merge old new -o old");
    let path = folder.0.path().join("old");
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(path, permissions).unwrap();
    let outcome = folder.run("convert new -o old");
    assert!(outcome.status == 1 && outcome.stderr.contains("old: the file is read-only"), "{outcome:?}");
    assert_eq!(read(folder.file("old")).totals(), [16]);
}

#[test]
fn a_binary_without_a_build_id_is_used_beside_a_sysroot() {
    let raw = "x profile: total 1\n1 @ 0x7271\nMAPPED_LIBRARIES:\n7000-8000: /gone/server\n";
    let folder = Folder::with(&[
        ("app", include_bytes!("../fixtures/elf/bin/no-id")),
        ("raw", raw.as_bytes()),
        ("pprof", &bytes(&read(raw))),
        ("mapless", b"x profile: total 1\n1 @ 0x271\n"),
    ]);
    let root = folder.0.path().join("root");
    std::fs::create_dir(&root).unwrap();
    for input in ["raw", "pprof", "mapless"] {
        let folded = folder.stdout(&format!("convert {input} --binary app --sysroot root -f folded"));
        assert!(folded.starts_with("other"), "{input}: {folded}");
    }
}

#[test]
fn every_command_has_help() {
    let folder = Folder::with(&[]);
    for command in ["convert", "top", "merge", "diff"] {
        assert!(folder.stdout("--help").contains(&format!("pprof-deck {command} ")));
        assert!(folder.stdout(&format!("{command} --help")).contains("--debug-dir"));
    }
}

#[test]
fn a_closed_pipe_is_silent() {
    let folder = Folder::standard();
    for arguments in ["top -", "convert - -o -", "convert - -f folded", "convert - -f text", "convert - -f svg"] {
        let (_, mut writer) = std::io::pipe().unwrap();
        // Another test's child may hold the reading end between its fork and its exec.
        while writer.write(b"x").is_ok() {
            std::thread::yield_now();
        }
        let mut command = folder.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&folder.file("old")).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[cfg(unix)]
#[test]
fn devices_and_links_are_written_through_and_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::standard();
    let path = |name| folder.0.path().join(name);
    assert_eq!(folder.stdout("convert old -f folded -o /dev/stdout"), "a;b 5\na;c 1\n");
    assert_eq!(folder.stdout("convert old -o /dev/null"), "");

    symlink("new", path("link")).unwrap();
    std::fs::set_permissions(path("new"), PermissionsExt::from_mode(0o600)).unwrap();
    folder.stdout("convert old -o link");
    assert!(path("link").is_symlink() && read(folder.file("new")).totals() == [6]);
    assert_eq!(path("new").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_half_way_leaves_the_old_file() {
    let folder = Folder::standard();
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" convert old -f svg -o new";
    let before = folder.file("new");
    let output = Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_pprof-deck")])
        .current_dir(&folder.0)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(folder.file("new") == before && std::fs::read_dir(&folder.0).unwrap().count() == 5);
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_during_output_leaves_the_old_file_and_no_other() {
    use std::os::unix::process::ExitStatusExt;
    // As text, this small profile is 100 MB, so the signal comes long before the end.
    let name = "f".repeat(10_000);
    let folder = Folder::with(&[("in", &bytes(&named(&[(&vec![&*name; 10_000], 1)]))), ("out", b"precious 1")]);
    let files = || std::fs::read_dir(&folder.0).unwrap().count();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let mut command = folder.command("convert in -f text -o out");
        let obey = move || {
            // SAFETY: `signal` is async-signal-safe. A shell makes its background jobs ignore some signals.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: the closure makes one async-signal-safe call.
        let mut child = unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, obey) }.spawn().unwrap();
        while files() == 2 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(2));
        }
        // SAFETY: the pid is that of our own child, which has not been waited for.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!((files(), folder.file("out")), (2, b"precious 1".to_vec()));
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs script, from util-linux"]
fn a_terminal_gets_a_progress_bar_for_long_work_and_never_binary() {
    let folder = Folder::standard();
    let on_terminal = |line: &str| {
        let mut script = Command::new("script");
        script.args(["-qec", line, "/dev/null"]).env("DECK", env!("CARGO_BIN_EXE_pprof-deck")).env("TERM", "xterm");
        let output = script.current_dir(&folder.0).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let (status, shown) = on_terminal("\"$DECK\" convert count -o -");
    assert!(status == 2 && shown.contains("terminal"), "{shown}");
    let (status, shown) = on_terminal("(sleep 3; cat count) | \"$DECK\" convert - -o out");
    assert!(status == 0 && shown.contains("reading"), "{shown}");
}
