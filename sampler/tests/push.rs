//! Runs `examples/push.rs` against servers on loopback that are down at first.
#![cfg(all(supported, feature = "otlp"))]

#[path = "../../tests/support/backends/mod.rs"]
mod backends;
#[path = "../examples/push.rs"]
#[allow(dead_code, reason = "the test brings its own interval")]
mod push;

use backends::{otlp_bytes, pprof_bytes, pyroscope};
use pprof_deck::{LabelValue, OtlpRevision, Profile};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, SystemTime};

/// A request's head in lower case, its body, and where to answer it.
fn receive(server: &TcpListener) -> (String, Vec<u8>, TcpStream) {
    let mut client = BufReader::new(server.accept().unwrap().0);
    let lines = client.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    client.read_exact(&mut body).unwrap();
    (head, body, client.into_inner())
}

fn answer(mut client: TcpStream, status: u16) {
    write!(client, "HTTP/1.1 {status} X\r\nRetry-After: 0\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
}

#[test]
fn example_feeds_both_backends_and_keeps_a_bounded_queue_for_one_that_is_down() {
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let urls = servers.each_ref().map(|server| format!("http://{}", server.local_addr().unwrap()));
    let [pyroscope, collector] = &servers;
    let _kept = std::hint::black_box(Vec::<u8>::with_capacity(64 << 20));
    std::thread::spawn(move || push::push_every(Duration::from_millis(20), &urls[0], &urls[1]).unwrap());

    // Pyroscope is busy, and gets the same profile again each time. The collector's go on meanwhile.
    let (_, first, client) = receive(pyroscope);
    answer(client, 503);
    let mut heap_profiles = 0;
    for _ in 0..3 * push::MAX_WAITING {
        let (head, body, client) = receive(collector);
        answer(client, 200);
        assert!(head.starts_with("post /v1development/profiles ") && head.contains("content-encoding: gzip"), "{head}");
        let profile = Profile::read_otlp(&body[..], OtlpRevision::V1_10).unwrap();
        assert!(profile.samples().all(|sample| sample.label("service.name") == Some(LabelValue::Text("checkout"))));
        let totals = pyroscope::ingest_otlp(&otlp_bytes(&profile));
        heap_profiles += usize::from(totals.get("inuse_space") >= Some(&(64 << 20)));
        let (_, again, client) = receive(pyroscope);
        assert_eq!(again, first);
        answer(client, 429);
    }
    assert!(heap_profiles > 0);

    // Once it is back, it gets the one that was being sent and a full queue, and then none from the time in between.
    let back_at = SystemTime::now();
    let stale = std::iter::repeat_with(|| {
        let (head, body, client) = receive(pyroscope);
        answer(client, 200);
        assert!(head.starts_with("post /ingest?name=checkout&format=pprof "), "{head}");
        let profile = Profile::read(&body[..]).unwrap();
        pyroscope::ingest_pprof(&pprof_bytes(&profile));
        pyroscope::check_time(&pprof_bytes(&profile));
        profile.start_time().unwrap() + profile.duration()
    });
    let stale = stale.take_while(|&taken_at| taken_at < back_at).count();
    // Two more may have been on their way into the queue.
    assert!((1 + push::MAX_WAITING..=3 + push::MAX_WAITING).contains(&stale), "{stale}");
}
