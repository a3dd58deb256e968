//! The example of `docs/sampler.md`, around a tokio service with a blocking pool. `PPROF_DECK_SOAK_SECONDS` says for how long.

use crate::host::*;
use axum::routing::get;
use pprof_deck::NativeSymbolizer;
use pprof_deck_sampler::CpuProfiler;
use std::io::{Read, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tokio::runtime::Builder;

/// Each route, and the milliseconds of a request. The last two use the blocking pool.
const ROUTES: [(&str, u64); 4] = [("/lookup", 1), ("/search", 3), ("/hash", 2), ("/resize", 7)];
static TRUTHS: LazyLock<[Truth; 4]> = LazyLock::new(Default::default);

async fn serve(index: usize) {
    let (route, millis) = ROUTES[index];
    let work = move || TRUTHS[index].run(route, || burn(millis));
    if index < 2 { work() } else { tokio::task::spawn_blocking(work).await.unwrap() }
}

/// Gives each route about the same CPU time, in bursts.
fn send_requests(address: std::net::SocketAddr, duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        for (route, millis) in ROUTES {
            for _ in 0..21 / millis {
                let (mut server, mut reply) = (std::net::TcpStream::connect(address).unwrap(), String::new());
                server.write_all(format!("GET {route} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
                server.read_to_string(&mut reply).unwrap();
                assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
            }
        }
    }
}

#[test]
fn each_route_of_a_tokio_service_has_its_cpu_time() {
    check_routes(&mut Builder::new_multi_thread());
}

#[test]
fn each_route_has_its_cpu_time_when_the_blocking_pool_ends_between_bursts() {
    check_routes(Builder::new_multi_thread().thread_keep_alive(Duration::from_millis(20)));
}

fn check_routes(runtime: &mut Builder) {
    let seconds = std::env::var("PPROF_DECK_SOAK_SECONDS").map_or(3, |seconds| seconds.parse().unwrap());
    if !is_own_process(seconds + 120) {
        return;
    }
    let cpu = CpuProfiler::start(100).unwrap();
    let runtime = runtime.worker_threads(4).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let add = |router: axum::Router, index: usize| router.route(ROUTES[index].0, get(move || serve(index)));
    runtime.spawn(axum::serve(listener, (0..ROUTES.len()).fold(axum::Router::new(), add)).into_future());
    std::thread::scope(|clients| {
        (0..2).for_each(|_| _ = clients.spawn(|| send_requests(address, Duration::from_secs(seconds))));
    });

    let profile = cpu.take().resolve(&NativeSymbolizer::new());
    ROUTES.iter().zip(&*TRUTHS).for_each(|((route, _), truth)| truth.check(&profile, route));
    println!("lost: {:?}", losses(&profile));
    assert_mostly_whole(&profile);
}
