//! `OutputFile`: what each kind of path keeps.

use pprof_deck::{Error, ErrorKind, OutputFile, Result};
use std::fs;
use std::path::Path;

fn put(path: impl AsRef<Path>, text: &str) -> Result<()> {
    OutputFile::new(path)?.write(|out| Ok(out.write_all(text.as_bytes())?))
}

/// A write that fails after more bytes than a buffer holds.
fn fail(path: impl AsRef<Path>) -> Error {
    let half = |out: &mut dyn std::io::Write| {
        out.write_all(&[b'x'; 100_000])?;
        Err(Error::new(ErrorKind::Io, "disk full"))
    };
    OutputFile::new(path).unwrap().write(half).unwrap_err()
}

#[test]
fn failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cpu.pb.gz");
    put(&path, "old").unwrap();
    assert_eq!(fail(&path).to_string(), format!("{}: disk full", path.display()));
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
}

#[test]
fn faults_are_found_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let read_only = folder.path().join("kept");
    put(&read_only, "old").unwrap();
    let mut permissions = read_only.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&read_only, permissions).unwrap();
    for path in [&read_only, folder.path(), &folder.path().join("missing/file"), Path::new("")] {
        assert!(OutputFile::new(path).is_err(), "{path:?}");
    }
    OutputFile::new(folder.path().join("new")).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn link_stays_whether_or_not_its_target_exists() {
    let folder = tempfile::tempdir().unwrap();
    let [link, target, cycle] = ["link", "target", "cycle"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("target", &link).unwrap();
    for text in ["made", "replaced"] {
        put(&link, text).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&target).unwrap(), text);
    }
    std::os::unix::fs::symlink("cycle", &cycle).unwrap();
    assert!(put(&cycle, "").unwrap_err().to_string().ends_with("too many levels of symbolic links"));
}

#[cfg(target_os = "linux")]
#[test]
fn descriptor_keeps_what_the_host_writes_before_and_after() {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;

    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["log", "link"].map(|name| folder.path().join(name));
    let mut log = fs::File::create(&path).unwrap();
    let number = log.as_raw_fd();
    std::os::unix::fs::symlink(format!("/dev/fd/{number}"), &link).unwrap();
    for name in [link, format!("/dev/./fd/{number}").into(), format!("/proc/{}/fd/{number}", std::process::id()).into()]
    {
        log.write_all(b"<").unwrap();
        put(name, "profile").unwrap();
        log.write_all(b">").unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), "<profile>".repeat(3));

    // Under systemd, standard output is a socket, which no path can open again.
    let (sender, mut receiver) = std::os::unix::net::UnixStream::pair().unwrap();
    put(format!("/dev/fd/{}", sender.as_raw_fd()), "sent").unwrap();
    let mut received = [0; 4];
    receiver.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"sent");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the right to make namespaces"]
fn mounted_file_is_overwritten_whole_or_not_at_all() {
    use std::process::Command;

    const INSIDE: &str = "PPROF_DECK_TEST_MOUNTED";
    if std::env::var_os(INSIDE).is_some() {
        for path in ["writable/out", "read-only/out"] {
            for text in ["longer than before", "short"] {
                put(path, text).unwrap();
                fail(path);
                assert!(put(path, &"x".repeat(1 << 20)).is_err(), "the disk holds 64 KiB");
                assert_eq!(fs::read_to_string("small/file").unwrap(), text);
            }
        }
        return assert_eq!(fs::read_dir("writable").unwrap().count(), 1);
    }
    let script = r#"
        mkdir small writable read-only
        mount -t tmpfs -o size=64k none small
        mount -t tmpfs none read-only
        touch small/file writable/out read-only/out
        mount -o remount,bind,ro read-only
        mount --bind small/file writable/out
        mount --bind small/file read-only/out
        "$0" --exact --include-ignored "$1"
    "#;
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
    command.args(["--map-root-user", "--mount", "bash", "-ec", script]).arg(std::env::current_exe().unwrap());
    command.arg(std::thread::current().name().unwrap()).env(INSIDE, "1").current_dir(&folder);
    assert!(crate::support::run(&mut command).contains("1 passed"));
}
