//! `--symbol-server`, with servers that behave.

use super::server::{MockServer, send};
use super::{Home, NAMED, PDB_ID, pdb_target, pe, writer};
use crate::support::{project, run};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

fn with_pdb() -> MockServer {
    MockServer::with_files([(pdb_target("x64.pdb"), pe("x64.pdb"))])
}

pub fn cabinet(file: &[u8]) -> Vec<u8> {
    let mut builder = cab::CabinetBuilder::new();
    builder.add_folder(cab::CompressionType::MsZip).add_file("../../outside.pdb");
    let mut writer = builder.build(std::io::Cursor::new(Vec::new())).unwrap();
    writer.next_file().unwrap().unwrap().write_all(file).unwrap();
    writer.finish().unwrap().into_inner()
}

#[test]
fn image_and_pdb_of_a_sampled_module_are_fetched_once() {
    let (time_stamp, size) = writer::image_key(&pe("x64.dll"));
    let image = format!("/m1.dll/{time_stamp:08X}{size:x}/m1.dll");
    let files = [(format!("/sym{image}"), pe("x64.dll")), (format!("/sym{}", pdb_target("x64.pdb")), pe("x64.pdb"))];
    let (home, server) = (Home::new().trace(&["x64.pdb"]), MockServer::with_files(files.clone()));
    for asked in [&files[..], &[]] {
        let printed = home.convert(&["--symbol-server", &format!("{}/sym/", server.url)], &[]);
        assert!(printed.stacks.contains(NAMED), "{printed:?}");
        assert_eq!(server.take_targets(), Vec::from_iter(asked.iter().map(|file| file.0.clone())));
    }
    assert_eq!(home.kept(), [image, pdb_target("x64.pdb")].map(|file| format!(".cache/pprof-deck/symbols{file}")));
}

#[test]
fn chain_names_the_cache_whose_layout_is_kept_and_later_servers_are_tried() {
    let (home, empty, full) = (Home::new().trace(&["x64.pdb"]), MockServer::with_files([]), with_pdb());
    std::fs::create_dir(home.path("store")).unwrap();
    std::fs::write(home.path("store/index2.txt"), "").unwrap();
    let path = format!(r"C:\app;SRV*store*{};srv*store*{}", empty.url, full.url);
    let printed = home.convert(&["--symbol-server", &path], &[]);
    assert!(printed.stacks.contains(NAMED) && printed.notes.contains(r"C:\app is a Windows folder"), "{printed:?}");
    assert_eq!(home.kept(), [format!("store/x6{}", pdb_target("x64.pdb"))]);
    assert!(home.convert(&["--debug-dir", "store"], &[]).stacks.contains(NAMED));
}

#[test]
fn cabinets_gzip_redirects_and_proxies_give_the_same_file() {
    let compressed = MockServer::with_files([(pdb_target("x64.pd_"), cabinet(&pe("x64.pdb")))]);
    let gzipped = MockServer::new(|_, stream| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&pe("x64.pdb")).unwrap();
        send(stream, "200 OK\r\nContent-Encoding: gzip", &encoder.finish().unwrap());
    });
    let (plain, behind_proxy) = (with_pdb(), MockServer::with_files([]));
    let elsewhere = plain.url.clone();
    let moved = MockServer::new(move |target, stream| {
        send(stream, &format!("302 Found\r\nLocation: {elsewhere}{target}"), b"")
    });
    for (server, variables) in [
        (&compressed, &[][..]),
        (&gzipped, &[]),
        (&moved, &[]),
        (&behind_proxy, &[("http_proxy", &*plain.url)]),
        (&plain, &[("http_proxy", &*behind_proxy.url), ("no_proxy", "127.0.0.1")]),
    ] {
        let home = Home::new().trace(&["x64.pdb"]);
        let printed = home.convert(&["--symbol-server", &format!("srv*store*{}", server.url)], variables);
        assert!(printed.stacks.contains(NAMED), "{printed:?}");
        assert!(std::fs::read(home.path(&format!("store{}", pdb_target("x64.pdb")))).unwrap() == pe("x64.pdb"));
    }
    assert_eq!(behind_proxy.take_targets(), [""; 0]);
}

#[test]
fn miss_is_remembered_for_a_while_and_for_its_server_only() {
    let (home, server) = (Home::new().trace(&["x64.pdb"]), MockServer::with_files([]));
    let ask = |server: &MockServer| home.convert(&["--symbol-server", &format!("srv*store*{}", server.url)], &[]);
    assert!(ask(&server).notes.contains(&format!("x64.pdb: not found on {}", server.url)));
    let asked = server.take_targets();
    assert_eq!(asked[3..], ["x64.pdb", "x64.pd_", "file.ptr"].map(pdb_target));
    assert!(ask(&server).notes.contains("in the last 600 s") && server.take_targets().is_empty());

    for miss in std::fs::read_dir(home.path("store/pprof-deck-misses")).unwrap() {
        let file = std::fs::File::options().write(true).open(miss.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(601)).unwrap();
    }
    ask(&server);
    assert_eq!(server.take_targets(), asked);
    assert!(ask(&with_pdb()).stacks.contains(NAMED));
}

#[test]
fn compressed_name_is_tried_after_a_refusal_or_a_page_and_bad_entries_cost_nothing() {
    for status in ["403 Forbidden", "200 OK"] {
        let server = MockServer::new(move |target, stream| match target {
            _ if target == pdb_target("x64.pd_") => send(stream, "200 OK", &cabinet(&pe("x64.pdb"))),
            _ if target.starts_with("/x64.pdb") => send(stream, status, b"<Error>AccessDenied</Error>"),
            _ => send(stream, "404 Not Found", b""),
        });
        let path = format!("no-such-folder;srv*{};srv*{}", server.url.replace("http", "ftp"), server.url);
        let printed = Home::new().trace(&["x64.pdb"]).convert(&["--symbol-server", &path], &[]);
        assert!(printed.stacks.contains(NAMED) && !printed.notes.contains("warning: http"), "{printed:?}");
        assert_eq!(printed.notes.matches("and is skipped").count(), 2);
    }
}

#[test]
fn pointer_is_noted_and_not_followed() {
    let pointer = format!("PATH:{}", project("tests/fixtures/pe/x64.pdb").display());
    let server = MockServer::with_files([(pdb_target("file.ptr"), pointer.clone().into())]);
    let printed = Home::new().trace(&["x64.pdb"]).convert(&["--symbol-server", &server.url], &[]);
    assert!(
        !printed.stacks.contains(NAMED) && printed.notes.contains(&format!("not followed: {pointer}")),
        "{printed:?}"
    );
}

#[test]
fn several_files_are_asked_for_at_once_whatever_the_cores() {
    // How many requests have come, and whether one has given up waiting for the fourth.
    let state = Arc::new((Mutex::new((0, false)), Condvar::new()));
    let shared = state.clone();
    let server = MockServer::new(move |_, stream| {
        let mut seen = shared.0.lock().unwrap();
        seen.0 += 1;
        shared.1.notify_all();
        let (mut seen, wait) = shared.1.wait_timeout_while(seen, Duration::from_secs(20), |seen| seen.0 < 4).unwrap();
        seen.1 |= wait.timed_out();
        send(stream, "404 Not Found", b"");
    });
    let home = Home::new().trace(&["a.pdb", "b.pdb", "c.pdb", "d.pdb"]);
    home.convert(&["--symbol-server", &server.url, "--threads", "1"], &[]);
    assert_eq!(*state.0.lock().unwrap(), (4 * 6, false));
}

#[test]
fn names_stay_one_part_of_the_url_and_inside_the_cache() {
    let server = MockServer::new(|_, stream| send(stream, "200 OK", &pe("x64.pdb")));
    for (name, sent, kept) in [
        (r"..\..\a b#%2e@é.pdb", Some("a%20b%23%252e%40%C3%A9.pdb"), Some("a /a b#%2e@é.pdb")),
        ("../../x.pdb", Some("x.pdb"), Some("x./x.pdb")),
        ("ntoskrnl.pdb", Some("ntkrnlmp.pdb"), Some("nt/ntkrnlmp.pdb")),
        ("..", None, None),
        ("..x.pdb", None, None),
        ("a.pdb?b", None, None),
        ("c:x.pdb", None, None),
        ("a\r\nHost: b.pdb", None, None),
        ("index2.txt", None, None),
    ] {
        let home = Home::new().trace(&[name]);
        std::fs::create_dir_all(home.path("deep/store")).unwrap();
        std::fs::write(home.path("deep/store/index2.txt"), "").unwrap();
        home.convert(&["--symbol-server", &format!("srv*deep/store*{}/base", server.url)], &[]);
        // The first two requests are for the image, plain and compressed.
        assert_eq!(
            server.take_targets()[2..],
            Vec::from_iter(sent.map(|name| format!("/base/{name}/{PDB_ID}/{name}")))
        );
        let path = kept.map(|folder| format!("deep/store/{folder}/{PDB_ID}/{}", folder.rsplit('/').next().unwrap()));
        assert_eq!(home.kept(), Vec::from_iter(path), "{name}");
    }
}

#[test]
fn cache_that_cannot_be_written_costs_no_names() {
    let printed =
        Home::new().trace(&["x64.pdb"]).convert(&["--symbol-server", &format!("srv*input*{}", with_pdb().url)], &[]);
    assert!(printed.stacks.contains(NAMED) && printed.notes.contains("cannot be kept"), "{printed:?}");
}

#[test]
#[ignore = "needs gcab, openssl and python3"]
fn https_needs_a_trusted_certificate_and_reads_gcabs_cabinet() {
    let (home, site) = (Home::new().trace(&["x64.pdb"]), Home::new());
    let folder = site.path(&pdb_target("")[1..]);
    std::fs::create_dir_all(&folder).unwrap();
    run(Command::new("gcab").arg("-czn").arg(folder.join("x64.pd_")).arg(project("tests/fixtures/pe/x64.pdb")));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    run(Command::new("openssl").args(request.split(' ')).current_dir(site.path("")));
    // It ends when its standard input does.
    let mut python = Command::new("python3");
    python.arg(project("tests/symbols/download/https.py")).current_dir(site.path("")).stderr(Stdio::null());
    let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let untrusted = home.convert(&["--symbol-server", &url], &[]);
    assert!(untrusted.notes.contains("certificate") && home.kept().is_empty(), "{untrusted:?}");
    let trusted =
        home.convert(&["--symbol-server", &url], &[("SSL_CERT_FILE", site.path("cert.pem").to_str().unwrap())]);
    assert!(trusted.stacks.contains(NAMED), "{trusted:?}");
    server.wait().unwrap();
}
