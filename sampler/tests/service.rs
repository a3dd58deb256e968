//! The endpoints, by themselves and in `examples/service.rs` under load.
#![cfg(all(supported, feature = "tracing", feature = "flamegraph", feature = "otlp"))]

#[path = "../examples/service.rs"]
#[allow(dead_code, reason = "the test brings its own listener")]
mod service;
#[path = "../../tests/support/mod.rs"]
mod support;

use pprof_deck::{LabelValue, OtlpRevision, Profile};
use pprof_deck_sampler::Endpoints;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn bad_requests_get_their_status_and_cause() {
    let endpoints = Endpoints::new();
    for (target, status, cause) in [
        ("profile?seconds=0", 400, "from 0.001 to 600"),
        ("profile?seconds=601", 400, "from 0.001 to 600"),
        ("wall?seconds=NaN", 400, "seconds=NaN"),
        ("wait?seconds=-1", 400, "seconds=-1"),
        ("profile?seconds", 400, "must be a number"),
        ("profile?hz=0", 400, "from 1 to 1000"),
        ("profile?second=1", 400, "the parameters are"),
        ("heap?hz=5", 400, "the parameters are"),
        ("profile?format=<script>", 400, "svg, pprof, otlp, text"),
        ("goroutine", 404, "there are profile, wall, wait, heap, allocs"),
        ("heap", 404, "with_heap"),
    ] {
        let response = endpoints.respond(&format!("/debug/pprof/{target}"));
        assert_eq!((response.status(), response.content_type()), (status, "text/plain; charset=utf-8"), "{target}");
        let body = String::from_utf8(response.into_body()).unwrap();
        assert!(body.contains(cause), "{target}: {body}");
    }
}

#[test]
fn overlapping_requests_get_each_format() {
    let endpoints = Endpoints::new();
    let targets = ["profile?", "profile?hz=250&format=otlp&", "wall?format=svg&", "wall?debug=1&"];
    let [pprof, otlp, svg, text] = std::thread::scope(|threads| {
        let ask = |target| endpoints.respond(&format!("/debug/pprof/{target}seconds=0.3"));
        targets.map(|target| threads.spawn(move || ask(target))).map(|thread| {
            let response = thread.join().unwrap();
            assert_eq!(response.status(), 200, "{}", String::from_utf8_lossy(&response.into_body()));
            response.into_body()
        })
    });
    assert_eq!(Profile::read(&pprof[..]).unwrap().period(), Some((("cpu", "nanoseconds"), 10_000_000)));
    let otlp = Profile::read_otlp(&otlp[..], OtlpRevision::V1_10).unwrap();
    assert!(otlp.duration().as_secs_f64() >= 0.3);
    assert!(String::from_utf8(svg).unwrap().contains("<svg"));
    assert!(String::from_utf8(text).unwrap().contains("wall/nanoseconds"));
}

#[test]
fn example_has_at_most_25_lines_for_profiling() {
    let source = include_str!("../examples/service.rs");
    let module = source.split_once("mod profiling {\n").unwrap().1.split_once("\n}\n").unwrap().0;
    let calls = source.matches("profiling::").count();
    assert!(module.lines().filter(|line| !line.is_empty()).count() + calls <= 25);
}

/// The share of a profile, in percent, that `go tool pprof` puts under a function and a route.
fn percent_under(file: &std::path::Path, function: &str, route: &str) -> f64 {
    let filters = [format!("-focus={function}"), format!("-tagfocus=route=^{route}$")];
    let top =
        support::run(Command::new("go").args(["tool", "pprof", "-top", "-nodefraction=0"]).args(filters).arg(file));
    let share =
        top.lines().find_map(|line| line.strip_prefix("Showing nodes accounting for ")?.split([',', '%']).nth(1));
    share.unwrap_or_else(|| panic!("{top}")).trim().parse().unwrap()
}

#[test]
#[ignore = "needs go and curl"]
fn go_tool_pprof_finds_each_fault_of_the_service_under_its_route() {
    let folder = tempfile::tempdir().unwrap();
    if let Some(output) = support::in_own_process(folder.path()) {
        return print!("{output}");
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(service::serve(listener));

    let curl = |path: &str| {
        support::run(Command::new("curl").args(["-sSf", "--noproxy", "*"]).arg(format!("{address}{path}")))
    };
    // The tool builds itself at its first use.
    support::run(Command::new("go").args(["tool", "-n", "pprof"]));
    curl("/login?[1-400]");
    assert!(curl("/debug/pprof/").contains("href=\"wait?seconds=10&amp;format=svg\""));
    let is_done = AtomicBool::new(false);
    let [cpu, wall, wait, heap] = std::thread::scope(|threads| {
        for path in [["/search?[1-20]"; 2].as_slice(), &["/checkout?[1-20]"; 3], &["/profile?[1-5]"]].concat() {
            let (curl, is_done) = (&curl, &is_done);
            threads.spawn(move || (0..300).take_while(|_| !is_done.load(Relaxed)).for_each(|_| _ = curl(path)));
        }
        let fetch = |query: &str| {
            let (file, url) = (std::path::PathBuf::from(&query[..4]), format!("{address}/debug/pprof/{query}"));
            let mut go = Command::new("go");
            support::run(
                go.args(["tool", "pprof", "-timeout=300", "-proto", "-output"])
                    .arg(&file)
                    .arg(url)
                    .env("PPROF_TMPDIR", "."),
            );
            file
        };
        // Alone, since the other profiles' own work is no request's.
        let cpu = fetch("profile?seconds=4&hz=1000");
        let [wall, wait, heap] = ["wall?seconds=3", "wait?seconds=3", "heap"]
            .map(|query| threads.spawn(move || fetch(query)))
            .map(|thread| thread.join().unwrap());
        is_done.store(true, Relaxed);
        [cpu, wall, wait, heap]
    });

    let hot = percent_under(&cpu, "rank_results", "/search");
    let slow = [percent_under(&wait, "fetch_avatar", "/profile"), percent_under(&wait, ".", "/profile")];
    let lock =
        [percent_under(&wall, "lock_contended", "/checkout"), percent_under(&wall, "reserve_stock", "/checkout")];
    let leak = percent_under(&heap, "remember_session", "/login");
    println!("percent: hot function {hot}, slow await {slow:?}, contended lock {lock:?}, leak {leak}");
    assert!(hot > 80.0 && slow[0] > 0.8 * slow[1] && lock[0] > 0.3 * lock[1] && lock[1] > 0.0 && leak > 90.0);
    for (file, function) in [(&cpu, "rank_results"), (&wall, "reserve_stock"), (&heap, "remember_session")] {
        let profile = Profile::read(std::fs::File::open(file).unwrap()).unwrap();
        let mut inside =
            profile.samples().filter(|sample| sample.frames().any(|frame| frame.name().ends_with(function)));
        assert!(inside.all(|sample| sample.label("route").is_some()), "{function}");
    }

    // The server's threads also accept connections and parse requests, which happens outside any route.
    let mut profile = Profile::read(std::fs::File::open(cpu).unwrap()).unwrap();
    profile.retain_samples(
        |sample| matches!(sample.label("thread"), Some(LabelValue::Text(name)) if name.starts_with("tokio")),
    );
    let all = profile.totals()[1] as f64;
    profile.retain_samples(|sample| sample.label("route").is_some());
    let with_route = profile.totals()[1] as f64 / all;
    println!("CPU time of the server's threads that has a route: {:.1}%", 100.0 * with_route);
    assert!(with_route >= 0.95);
}
