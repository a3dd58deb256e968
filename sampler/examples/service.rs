//! An axum service with four faults, and the endpoints that find them. It listens on loopback.
//!
//! ```text
//! cargo run --release -p pprof-deck-sampler --features tracing,flamegraph --example service 6060
//! ```
//!
//! | While this is requested | `go tool pprof -top` of this | Shows |
//! |---|---|---|
//! | `/search` | `/debug/pprof/profile?seconds=5` | A hot function, `rank_results` |
//! | `/checkout` | `/debug/pprof/wall?seconds=5` | A contended lock, in `reserve_stock` |
//! | `/profile` | `/debug/pprof/wait?seconds=5` | A slow await, `fetch_avatar` |
//! | `/login` | `/debug/pprof/heap` | A leak, in `remember_session` |
#![forbid(unsafe_code)]

use axum::{Router, routing::get};
use std::sync::Mutex;
use std::time::Duration;
use tracing::{Instrument, Span, info_span};

/// All that the service has for profiling.
mod profiling {
    use axum::http::{StatusCode, Uri, header::CONTENT_TYPE};
    use axum::{Router, extract::MatchedPath, extract::Request, middleware, middleware::Next, routing::any};
    use pprof_deck_sampler::{Endpoints, HeapProfiler, SpanLayer};
    use std::{alloc::System, sync::LazyLock};
    use tracing::Instrument;
    use tracing_subscriber::prelude::*;

    #[global_allocator]
    static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);
    static ENDPOINTS: LazyLock<Endpoints> = LazyLock::new(|| Endpoints::new().with_heap(&HEAP));

    pub fn add_to(app: Router) -> Router {
        tracing_subscriber::registry().with(SpanLayer::new(["route"])).init();
        let in_span = |route: MatchedPath, request: Request, next: Next| {
            next.run(request).instrument(tracing::info_span!("request", route = route.as_str()))
        };
        let pprof = any(|uri: Uri| async move {
            let answer = tokio::task::spawn_blocking(move || ENDPOINTS.respond(&uri.to_string())).await.unwrap();
            let status = StatusCode::from_u16(answer.status()).unwrap();
            (status, [(CONTENT_TYPE, answer.content_type())], answer.into_body())
        });
        let app = app.route_layer(middleware::from_fn(in_span));
        app.route("/debug/pprof/", pprof.clone()).route("/debug/pprof/{name}", pprof)
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let port = std::env::args().nth(1).and_then(|port| port.parse().ok()).unwrap_or(6060);
    serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await?).await
}

/// Runs until the process ends.
pub async fn serve(listener: tokio::net::TcpListener) -> std::io::Result<()> {
    let app = Router::new()
        .route("/search", get(|| on_blocking_pool(rank_results)))
        .route("/checkout", get(|| on_blocking_pool(reserve_stock)))
        .route("/profile", get(show_profile))
        .route("/login", get(|| async { remember_session() }));
    let app = profiling::add_to(app);
    println!("http://{}/debug/pprof/", listener.local_addr()?);
    axum::serve(listener, app).await
}

/// The work carries its span, as it would for the sake of its log lines.
async fn on_blocking_pool(work: fn() -> String) -> String {
    let span = Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.unwrap_or_default()
}

#[inline(never)]
fn rank_results() -> String {
    let (mut score, mut round) = (std::hint::black_box(1u64), 0);
    while round < 20_000_000 {
        score = (score ^ score >> 7).wrapping_mul(0x2545_f491_4f6c_dd1d);
        round += 1;
    }
    format!("{score}\n")
}

#[inline(never)]
fn reserve_stock() -> String {
    static RESERVED: Mutex<u64> = Mutex::new(0);
    let mut reserved = RESERVED.lock().unwrap();
    // The fault: it waits for the warehouse while it holds the lock.
    std::thread::sleep(Duration::from_millis(20));
    *reserved += 1;
    format!("{reserved}\n")
}

async fn show_profile() -> &'static str {
    let call = |milliseconds| tokio::time::sleep(Duration::from_millis(milliseconds));
    tokio::join!(call(5).instrument(info_span!("fetch_name")), call(200).instrument(info_span!("fetch_avatar")));
    "profile\n"
}

#[inline(never)]
fn remember_session() -> String {
    static SESSIONS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    let mut sessions = SESSIONS.lock().unwrap();
    // The fault: nothing ever removes one.
    sessions.push(vec![0; 256 << 10]);
    format!("{}\n", sessions.len())
}
