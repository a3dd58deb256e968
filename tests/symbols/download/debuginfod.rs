//! `--debuginfod`.

use super::Home;
use super::server::{MockServer, send};
use crate::elf::{Program, fixture};
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

const NAMED: &str = "outer;middle;leaf 1";

/// A home whose `input` has one sample in a program that is not on this host, and that program's build id.
fn home() -> (Home, String) {
    let (home, program) = (Home::new(), Program::new("stripped"));
    let module = program.at("/gone/app").with_build_id(program.build_id.to_uppercase());
    let profile = crate::ask::profile(&(), &module, &program.marks[..1]);
    profile.write_gzip(std::fs::File::create(home.path("input")).unwrap()).unwrap();
    (home, program.build_id)
}

fn serving(id: &str, debug_file: Vec<u8>) -> MockServer {
    let files = [("executable", bytes("stripped")), ("debuginfo", debug_file)];
    MockServer::with_files(files.map(|(kind, file)| (format!("/buildid/{id}/{kind}"), file)))
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

#[test]
fn files_come_from_the_first_server_that_has_them_and_stay_in_the_clients_cache() {
    let (home, id) = home();
    let (empty, full) = (MockServer::with_files([]), serving(&id, bytes("clang5.debug")));
    let urls = format!(" ima:ignore {}/  {}", empty.url, full.url);
    let secrets = Home::new();
    std::fs::write(secrets.path("headers"), "X-Token: 1234\r\n\n").unwrap();
    let headers = secrets.path("headers").display().to_string();
    for requests in [2, 0] {
        let printed =
            home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &urls), ("DEBUGINFOD_HEADERS_FILE", &headers)]);
        assert!(printed.stacks.contains(NAMED), "{printed:?}");
        assert_eq!(empty.take_targets().len(), requests);
        assert_eq!(full.take_heads().iter().filter(|head| head.contains("x-token: 1234")).count(), requests);
    }
    assert_eq!(home.kept(), ["debuginfo", "executable"].map(|kind| format!(".cache/debuginfod_client/{id}/{kind}")));
    assert!(home.convert(&[], &[]).stacks.contains(NAMED));
}

#[test]
fn miss_is_an_empty_file_that_holds_for_the_caches_own_time() {
    let (home, id) = home();
    let (empty, full) = (MockServer::with_files([]), serving(&id, bytes("clang5.debug")));
    let ask = |server: &MockServer| {
        home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &server.url), ("DEBUGINFOD_CACHE_PATH", "cache")])
    };
    ask(&empty);
    assert_eq!(home.path(&format!("cache/{id}/debuginfo")).metadata().unwrap().len(), 0);
    assert!(ask(&full).notes.contains("in the last 600 s") && full.take_targets().is_empty());
    std::fs::write(home.path("cache/cache_miss_s"), "0\n").unwrap();
    assert!(ask(&full).stacks.contains(NAMED));
}

#[test]
fn file_that_is_not_the_whole_debug_file_is_not_kept() {
    let whole = bytes("clang5.debug");
    for (file, note) in [
        (bytes("clang4-fixed.debug"), "does not have the wanted id"),
        (whole[..whole.len() - 100].to_vec(), "cut short"),
        (bytes("stripped"), "has no debug info"),
    ] {
        let (home, id) = home();
        let printed = home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &serving(&id, file).url)]);
        assert!(!printed.stacks.contains(NAMED) && printed.notes.contains(note), "{printed:?}");
        assert_eq!(home.kept(), [format!(".cache/debuginfod_client/{id}/executable")]);
    }
}

#[test]
fn servers_that_need_signatures_and_bad_entries_are_skipped_with_a_warning() {
    let (home, id) = home();
    let (signed, own) = (serving(&id, bytes("clang5.debug")), serving(&id, bytes("clang5.debug")));
    let fedora = format!("ima:enforcing {} ima:ignore", signed.url);
    let printed = home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &fedora)]);
    assert!(printed.notes.contains(&format!("set DEBUGINFOD_URLS={}", signed.url)), "{printed:?}");
    // No miss is on record, so the next run asks.
    let urls = format!("{fedora} {} http:// {}", own.url.replace("http", "ftp"), own.url);
    let printed = home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &urls), ("DEBUGINFOD_HEADERS_FILE", "gone")]);
    assert!(printed.stacks.contains(NAMED) && printed.notes.matches("is skipped").count() == 3, "{printed:?}");
    assert_eq!(signed.take_targets(), [""; 0]);
}

#[test]
fn file_url_is_a_folder_with_a_servers_layout() {
    let ((home, id), served) = (home(), Home::new());
    let folder = served.path(&format!("buildid/{id}"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(fixture("stripped"), folder.join("executable")).unwrap();
    std::fs::copy(fixture("clang5.debug"), folder.join("debuginfo")).unwrap();
    let url = format!("file://{}", served.path("").display());
    assert!(home.convert(&["--debuginfod"], &[("DEBUGINFOD_URLS", &url)]).stacks.contains(NAMED));
}

#[test]
fn failure_that_may_pass_is_retried_up_to_the_limit() {
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n\x7fELF";
    let answer = |status| format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    // The server fails twice, and would then send the file.
    for (failure, limit, requests) in [
        (answer("503 Busy"), "", 3),
        (answer("429 Slow Down\r\nRetry-After: 0"), "", 3),
        (cut_short.into(), "", 3),
        (String::new(), "", 3),
        (answer("503 Busy"), "1", 2),
        (answer("503 Busy"), "0", 1),
        (answer("401 Unauthorized"), "", 1),
        (answer("404 Not Found"), "", 1),
    ] {
        let (asked, row) = (AtomicU32::new(0), format!("{failure:?} {limit}"));
        let server = MockServer::new(move |target, stream| match target.ends_with("debuginfo") {
            true if asked.fetch_add(1, Ordering::Relaxed) < 2 => _ = stream.write_all(failure.as_bytes()),
            true => send(stream, "200 OK", &bytes("clang5.debug")),
            false => send(stream, "200 OK", &bytes("stripped")),
        });
        let variables = [("DEBUGINFOD_URLS", &*server.url), ("DEBUGINFOD_RETRY_LIMIT", limit)];
        let printed = home().0.convert(&["--debuginfod"], &variables);
        let asked = server.take_targets().iter().filter(|target| target.ends_with("debuginfo")).count();
        assert_eq!((asked, printed.stacks.contains(NAMED)), (requests, requests == 3), "{row}");
    }
}

#[test]
fn token_and_password_follow_a_redirect_to_the_same_origin_only() {
    for (user, headers, secret) in [
        ("", "\u{feff}Authorization: Bearer 1234\r\n", "authorization: Bearer 1234"),
        ("", "X-Token: 1234", "x-token: 1234"),
        ("a:b@", "", "authorization: Basic YTpi"),
    ] {
        let (home, id) = home();
        // It differs only in its port.
        let storage = serving(&id, bytes("clang5.debug"));
        let storage_url = storage.url.clone();
        let server = MockServer::new(move |target, stream| {
            let location = match target.strip_prefix("/moved") {
                Some(rest) => format!("{storage_url}{rest}"),
                None => format!("http://{}/moved{target}", stream.local_addr().unwrap()),
            };
            send(stream, &format!("302 Found\r\nLocation: {location}"), b"");
        });
        std::fs::write(home.path("headers"), headers).unwrap();
        let url = server.url.replace("//", &format!("//{user}"));
        let variables = [("DEBUGINFOD_URLS", &*url), ("DEBUGINFOD_HEADERS_FILE", "headers")];
        assert!(home.convert(&["--debuginfod"], &variables).stacks.contains(NAMED));
        let with_secret = |server: &MockServer| Vec::from_iter(server.take_heads().iter().map(|h| h.contains(secret)));
        assert_eq!((with_secret(&server), with_secret(&storage)), (vec![true; 4], vec![false; 2]), "{secret}");
    }
}

/// That server listens on every interface, so it gets a network of its own. All processes there end with the shell.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs debuginfod, iproute2, and the right to make namespaces"]
fn real_server_gives_files_that_the_real_client_then_finds_in_the_cache() {
    let script = r#"
        ip link set lo up
        DEBUGINFOD_URLS= debuginfod -F -d :memory: -p 8002 "$1" >/dev/null 2>&1 &
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        for kind in executable debuginfo; do
            until curl -sfo /dev/null "$DEBUGINFOD_URLS/buildid/$2/$kind"; do sleep 0.1; done
        done
        "$0" convert input -f folded --debuginfod
        kill -9 $!
        debuginfod-find debuginfo "$2"
    "#;
    let ((home, id), served) = (home(), Home::new());
    for name in ["stripped", "clang5.debug"] {
        std::fs::copy(fixture(name), served.path(name)).unwrap();
    }
    let mut command = std::process::Command::new("timeout");
    command.args("-s KILL 60 unshare --map-root-user --net --pid --kill-child bash -ec".split(' '));
    command.args([script, env!("CARGO_BIN_EXE_pprof-deck")]).arg(served.path("")).arg(&id).current_dir(home.path(""));
    let printed = crate::support::run(command.env_clear().env("HOME", home.path("")).env("PATH", "/usr/sbin:/usr/bin"));
    assert!(printed.contains(NAMED) && printed.ends_with(&format!("debuginfod_client/{id}/debuginfo\n")), "{printed}");
}
