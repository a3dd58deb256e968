//! Servers that are dead, slow, or send what they should not.

use super::server::{MockServer, send};
use super::symbol_server::cabinet;
use super::{Home, NAMED, pdb_target, pe};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// Starts an answer whose length is not stated.
fn open_ended(stream: &mut TcpStream) -> bool {
    stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nMicrosoft C/C++").is_ok()
}

/// Waits until the command has gone.
fn hang(stream: &mut TcpStream) {
    _ = stream.read(&mut [0]);
}

fn damaged_cabinet(stream: &mut TcpStream, at: usize) {
    let mut bytes = cabinet(&pe("x64.pdb"));
    bytes[at] ^= 0x55;
    send(stream, "200 OK", &bytes);
}

#[test]
fn bad_answer_costs_the_names_with_a_note_and_leaves_nothing() {
    let (patient, small) = (("DEBUGINFOD_TIMEOUT", "60"), ("DEBUGINFOD_MAXSIZE", "20000"));
    let rows: [(fn(&mut TcpStream), _, _); 16] = [
        (|_| {}, patient, "x64.pdb: "),
        (|stream| send(stream, "503 Busy", b""), patient, "HTTP status 503"),
        (|stream| send(stream, "302 Found\r\nLocation: x64.pdb", b""), patient, "redirects"),
        (|stream| send(stream, "200 OK", b"\x1b[2J<html>"), patient, r#"no binary or debug file, but "\x1b[2J"#),
        (|stream| send(stream, "200 OK", b""), patient, "does not have the wanted id"),
        (|stream| send(stream, "200 OK", &pe("x86.pdb")), patient, "does not have the wanted id"),
        (|stream| send(stream, "200 OK", &pe("x64.pdb")[..30_000]), patient, "does not have the wanted id"),
        (|stream| send(stream, "200 OK", &pe("x64.dll")), patient, "a binary in the place of its PDB"),
        (|stream| _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nMicro"), patient, "broke off"),
        (|stream| damaged_cabinet(stream, 50), patient, "cannot be expanded"),
        (|stream| damaged_cabinet(stream, 300), patient, "cannot be expanded"),
        (|stream| send(stream, "200 OK", &pe("x64.pdb")), small, "over the limit of 20000 bytes"),
        (|stream| send(stream, "200 OK", &cabinet(&pe("x64.pdb"))), small, "over the limit of 20000 bytes"),
        (|stream| while open_ended(stream) {}, small, "over the limit of 20000 bytes"),
        (hang, ("DEBUGINFOD_MAXTIME", "1"), "not done after 1 s"),
        (
            |stream| {
                while open_ended(stream) {
                    std::thread::sleep(Duration::from_millis(100));
                }
            },
            ("DEBUGINFOD_TIMEOUT", "1"),
            "less than 100 kB in 1 s",
        ),
    ];
    std::thread::scope(|scope| {
        for (answer, variable, note) in rows {
            scope.spawn(move || {
                let server = MockServer::new(move |target, stream| match target == pdb_target("x64.pdb") {
                    true => answer(stream),
                    false => send(stream, "404 Not Found", b""),
                });
                let (home, url) = (Home::new().trace(&["x64.pdb"]), server.url.replace("//", "//user:secret@"));
                let printed = home.convert(&["--symbol-server", &url], &[variable]);
                let warning = printed.notes.lines().find(|line| line.starts_with("warning: http")).unwrap_or_default();
                assert!(warning.contains(note) && !printed.notes.contains("secret"), "{note}: {printed:?}");
                assert!(!printed.stacks.contains(NAMED) && home.kept().is_empty(), "{note}: {:?}", home.kept());
            });
        }
    });
}

#[test]
fn dead_server_is_given_up_and_the_next_one_serves() {
    let (dead, good) = (MockServer::new(|_, _| {}), MockServer::with_files([(pdb_target("x64.pdb"), pe("x64.pdb"))]));
    let home = Home::new().trace(&["x64.pdb"; 30]);
    let printed = home.convert(&["--symbol-server", &dead.url, "--symbol-server", &good.url, "--threads", "1"], &[]);
    assert!(printed.stacks.contains(NAMED) && printed.notes.contains("it has stopped answering"), "{printed:?}");
    assert_eq!(printed.notes.matches("warning: http").count(), 1);
    // Three failures, and those that were under way by then. Each is tried three times.
    assert!(dead.take_targets().len() <= 3 * (3 + 8));
    // A failure is not remembered as a miss.
    home.convert(&["--symbol-server", &dead.url], &[]);
    assert!(!dead.take_targets().is_empty());
}

#[test]
fn command_that_is_killed_in_a_download_leaves_nothing() {
    let (sender, sent) = std::sync::mpsc::channel();
    let server = MockServer::new(move |target, stream| {
        if !target.ends_with(".pdb") {
            return send(stream, "404 Not Found", b"");
        }
        // More than sockets hold, so the command has written some.
        _ = open_ended(stream) && stream.write_all(&vec![0; 32 << 20]).is_ok();
        sender.send(()).unwrap();
        hang(stream);
    });
    let home = Home::new().trace(&["x64.pdb"]);
    let mut child =
        home.command(&["--symbol-server", &server.url], &[]).stderr(std::process::Stdio::null()).spawn().unwrap();
    sent.recv_timeout(Duration::from_secs(60)).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(home.kept(), [""; 0]);
}
